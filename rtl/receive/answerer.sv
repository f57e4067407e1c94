// Records verdicts, and queues the `Ack` or `Nak` that a packet has earned. A packet is shown two
// cycles before its fate and verdict.
//
// While the card has other things to send, an `Ack` lingers a little, in case the next one covers it.
// Answers that find no room are lost, as they might be on the wire.
module answerer
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input packet_t coming_i,
    input packet_t packet_i,
    input fate_e   fate_i,
    input status_e verdict_i,
    input psn_t    missing_i,

    input  logic    sending_i,
    output answer_t answer_o,
    output logic    answer_valid_o,
    input  logic    answer_ready_i,

    output logic busy_o
);
  // Three long packets, or sixteen short ones: well within a time-out, and within a window.
  localparam int unsigned LINGER_CYCLES = 192;
  localparam int unsigned LINGER_PACKETS = 16;

  // A verdict in three bits. A cleared table says `STATUS_ACCEPTED`.
  typedef logic [2:0] code_t;

  // A word of the history has a row for each bit of the verdicts of several consecutive requests.
  localparam int unsigned WORD_VERDICTS = 32;
  localparam int unsigned WORD_BITS = $clog2(WORD_VERDICTS);
  typedef logic [$bits(code_t)-1:0][WORD_VERDICTS-1:0] word_t;

  typedef struct packed {
    code_t code;
    logic [7:0] length;
  } run_t;

  // ---- The record ----

  run_t run, run_d;
  word_t history, history_d;
  code_t code, recorded;
  logic [WORD_BITS-1:0] place;
  logic judged, extends_run;

  state_table #(
      .state_t(run_t),
      .DEPTH  (CONNECTIONS)
  ) runs (
      .clk_i,
      .rst_i,
      .lookup_i (coming_i.valid),
      .address_i(connection_of(coming_i.header)),
      .state_o  (run),
      .state_i  (run_d)
  );

  state_table #(
      .state_t(word_t),
      .DEPTH  (NODES * SEND_WINDOW / WORD_VERDICTS)
  ) histories (
      .clk_i,
      .rst_i,
      .lookup_i (coming_i.valid),
      .address_i({node_t'(coming_i.header.node), coming_i.header.psn[$clog2(SEND_WINDOW)-1:WORD_BITS]}),
      .state_o  (history),
      .state_i  (history_d)
  );

  assign place = packet_i.header.psn[WORD_BITS-1:0];
  assign code = code_t'(verdict_i - STATUS_ACCEPTED);
  assign judged = is_judged(fate_i);
  assign extends_run = fate_i == FATE_EXPECTED && code == run.code;

  always_comb begin
    run_d = run;
    history_d = history;
    if (judged) begin
      run_d = '{code: code, length: !extends_run ? '0 : &run.length ? run.length : run.length + 1'b1};
    end

    // A response is always accepted, so it needs no record.
    recorded = '0;
    for (int row = 0; row < $bits(code_t); row++) begin
      if (!packet_i.header.response) recorded[row] = history[row][place];
      if (!packet_i.header.response && judged) history_d[row][place] = code[row];
    end
  end

  // ---- The answer ----

  answer_t newest_q, held_q;
  logic newest_valid_q, newest_judged_q, held_valid_q, held_judged_q;
  logic [$clog2(LINGER_CYCLES)-1:0] lingered_q;
  logic [$clog2(LINGER_PACKETS):0] covers_q;
  logic covered, impatient, releases, room;

  assign covered = newest_valid_q && newest_judged_q && held_judged_q && newest_q.run != 0
      && newest_q.connection == held_q.connection;
  assign impatient = lingered_q == $bits(lingered_q)'(LINGER_CYCLES) || covers_q == $bits(covers_q)'(LINGER_PACKETS)
      || !held_judged_q || !(sending_i || answer_valid_o);
  assign releases = held_valid_q && (impatient || (newest_valid_q && !covered));
  assign busy_o = held_valid_q;

  always_ff @(posedge clk_i) begin
    newest_valid_q <= judged || fate_i inside {FATE_BEHIND, FATE_FIRST_AHEAD};
    if (packet_i.valid) begin
      newest_judged_q <= judged;
      newest_q <= '{
          nak: fate_i == FATE_FIRST_AHEAD,
          verdict: judged ? verdict_i : fate_i == FATE_BEHIND ? status_e'(4'(recorded) + STATUS_ACCEPTED)
              : STATUS_EMPTY,
          run: judged ? run_d.length : '0,
          connection: connection_of(packet_i.header),
          incarnation: packet_i.header.incarnation,
          psn: fate_i == FATE_FIRST_AHEAD ? missing_i : packet_i.header.psn
      };
    end

    lingered_q   <= held_valid_q && !releases ? lingered_q + 1'b1 : '0;
    covers_q <= (held_valid_q && !releases ? covers_q : '0) + $bits(covers_q)'(newest_valid_q);
    held_valid_q <= (newest_valid_q || (held_valid_q && !releases)) && !rst_i;
    if (newest_valid_q) begin
      held_q <= newest_q;
      held_judged_q <= newest_judged_q;
    end
  end

  deep_fifo #(.item_t(answer_t)) answers (
      .clk_i,
      .rst_i,
      .item_i (held_q),
      .push_i (releases && room),
      .room_o (room),
      .item_o (answer_o),
      .valid_o(answer_valid_o),
      .pop_i  (answer_ready_i)
  );
endmodule
