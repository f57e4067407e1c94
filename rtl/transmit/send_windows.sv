// The sending end of every connection: numbers packets, hears answers and keeps time-outs.
//
// It does one of those in each cycle, and knows packets only by their count. What has to be done with
// the packets themselves leaves as a job for `flight_lists`.
module send_windows
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input logic [7:0] retry_limit_i,

    // Submissions are at least two cycles apart.
    input  submission_t submission_i,
    output admission_t  admission_o,
    input  logic        wire_has_room_i,

    input  answer_t answer_i,
    input  logic    answer_valid_i,
    output logic    answer_ready_o,

    // A watched node is given a tick every half time-out, and must ask again to get the next.
    input  node_t tick_i,
    input  logic  tick_valid_i,
    output logic  tick_ready_o,
    output node_t watch_o,
    output logic  watch_valid_o,

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_room_i,
    input  logic resent_i,     // A `JOB_RESEND` is done.

    output tally_t tally_o,
    output logic   busy_o
);
  typedef struct packed {
    logic watched;
    logic [7:0] timeouts;  // In a row.
    logic [MAX_BACKOFF+1:0] ticks;  // Since the last progress or time-out.
    entry_t newest;
    packets_t unsettled;
    psn_t oldest;
  } window_t;

  localparam window_t NEW_WINDOW = '{oldest: psn_t'(FIRST_PSN), default: '0};

  typedef enum logic [2:0] {
    NOTHING,
    PACKET,
    FRAME,
    BAD,
    ACK,
    NAK,
    TICK
  } cause_e;

  typedef struct packed {
    cause_e cause;
    status_e verdict;
    logic [7:0] run;
    node_t node;
    entry_t entry;
    psn_t psn;
  } operation_t;

  // ---- Choosing an operation ----

  operation_t reading_q, changing_q;
  logic [31:8] high_less_one_q;
  logic [5:0] resends_q;
  logic calm, numbered, full;
  node_t node;

  // While packets are being sent again, new ones would only lengthen the next go-back, and a
  // time-out would blame a node for what has not left yet.
  assign calm = job_room_i && resends_q == 0;
  assign numbered = submission_i.opcode inside {OPCODE_SEND_INLINE, OPCODE_SEND_FETCHED};
  assign admission_o.room = calm && wire_has_room_i;
  assign admission_o.blocked = numbered && full;

  assign tick_ready_o = tick_valid_i && calm && !submission_i.valid;
  assign answer_ready_o = answer_valid_i && job_room_i && !submission_i.valid && !tick_ready_o;
  assign node = submission_i.valid ? submission_i.node : tick_ready_o ? tick_i : answer_i.node;

  always_ff @(posedge clk_i) begin
    if (submission_i.valid || tick_ready_o || answer_ready_o) begin
      reading_q <= '{
          cause: NOTHING,
          verdict: answer_i.verdict,
          run: answer_i.run,
          node: node,
          entry: submission_i.entry,
          psn: answer_i.psn
      };
    end
    if (rst_i) reading_q.cause <= NOTHING;
    else if (submission_i.valid && numbered) reading_q.cause <= full ? NOTHING : PACKET;
    else if (submission_i.valid) reading_q.cause <= submission_i.opcode == OPCODE_SEND_FRAME ? FRAME : BAD;
    else if (tick_ready_o) reading_q.cause <= TICK;
    else if (answer_ready_o) reading_q.cause <= answer_i.nak ? NAK : ACK;
    else reading_q.cause <= NOTHING;
    changing_q <= reading_q;
    high_less_one_q <= reading_q.psn[31:8] - 1'b1;
  end

  // ---- The protocol ----

  window_t window, window_d;
  psn_t next_psn;
  logic [$clog2(SEND_WINDOW)-1:0] position;
  logic borrows, near, in_window, timed_out, gives_up, settles;

  state_table #(
      .state_t(window_t),
      .DEPTH  (NODES),
      .INITIAL(NEW_WINDOW)
  ) windows (
      .clk_i,
      .rst_i,
      .lookup_i (submission_i.valid || tick_ready_o || answer_ready_o),
      .address_i(node),
      .state_o  (window),
      .state_i  (window_d)
  );

  assign next_psn = window.oldest + psn_t'(window.unsettled);

  // The answer's place in the window. Comparing the high bits both ways is quicker than a long borrow.
  assign {borrows, position} = 9'(changing_q.psn[7:0]) - 9'(window.oldest[7:0]);
  assign near = borrows ? window.oldest[31:8] == high_less_one_q : window.oldest[31:8] == changing_q.psn[31:8];
  assign in_window = near && packets_t'(position) < window.unsettled;
  assign settles = changing_q.cause == ACK && in_window && position <= changing_q.run;

  // The first tick may come at once, so a time-out takes one more than twice its multiple.
  assign timed_out = changing_q.cause == TICK && window.unsettled != 0
      && (window.timeouts < 8'(MAX_BACKOFF) ? window.ticks[4'(window.timeouts[2:0])+4'd1] : window.ticks[MAX_BACKOFF+1]);
  assign gives_up = 9'(window.timeouts) + 1'b1 >= 9'(retry_limit_i);

  always_comb begin
    window_d = window;
    job_valid_o = 1'b0;
    job_o = '{
        kind: JOB_RESEND,
        status: changing_q.verdict,
        oldest: window.unsettled == 0,
        count: window.unsettled,
        node: changing_q.node,
        previous: window.newest,
        entry: changing_q.entry,
        psn: window.oldest
    };

    case (changing_q.cause)
      PACKET: begin
        job_valid_o = 1'b1;
        job_o.kind = JOB_APPEND;
        job_o.psn = next_psn;
        window_d.unsettled = window.unsettled + 1'b1;
        window_d.newest = changing_q.entry;
        window_d.watched = 1'b1;
      end
      FRAME, BAD: begin
        job_valid_o = 1'b1;
        job_o.kind  = changing_q.cause == FRAME ? JOB_FRAME : JOB_REJECT;
      end
      ACK: begin
        job_valid_o = settles;
        job_o.kind  = JOB_SETTLE;
        job_o.count = packets_t'(position) + 1'b1;
        if (settles) begin
          window_d.oldest = changing_q.psn + 1'b1;
          window_d.unsettled = window.unsettled + ~packets_t'(position);
          window_d.timeouts = '0;
          window_d.ticks = '0;
        end
      end
      NAK: job_valid_o = in_window;
      TICK: begin
        job_valid_o = timed_out;
        window_d.watched = window.unsettled != 0;
        window_d.ticks = window.unsettled == 0 || timed_out ? '0 : window.ticks + 1'b1;
        if (timed_out) window_d.timeouts = gives_up ? '0 : window.timeouts + 1'b1;
        if (gives_up) begin
          job_o.kind   = JOB_SETTLE;
          job_o.status = STATUS_UNREACHABLE;
        end
        if (timed_out && gives_up) begin
          window_d.oldest = next_psn;
          window_d.unsettled = '0;
        end
      end
      default: ;
    endcase
  end

  // ---- What follows from it ----

  logic fills, frees, marked_full, resends_begun_q, window_opened_q;

  assign fills = changing_q.cause == PACKET && window.unsettled == packets_t'(SEND_WINDOW - 1);
  assign frees = settles || (timed_out && gives_up);
  assign full = marked_full || (fills && changing_q.node == submission_i.node);
  assign admission_o.window_opened = window_opened_q;
  assign busy_o = reading_q.cause != NOTHING;

  // Apart from the table, because a submission must know at once.
  lut_ram #(.DEPTH(NODES)) full_windows (
      .clk_i,
      .clear_i(rst_i),
      .write_i(fills || frees),
      .write_address_i(changing_q.node),
      .item_i(fills),
      .read_address_i(submission_i.node),
      .item_o(marked_full)
  );

  always_ff @(posedge clk_i) begin
    window_opened_q <= frees;
    watch_o <= changing_q.node;
    watch_valid_o <= changing_q.cause == TICK ? window.unsettled != 0 : changing_q.cause == PACKET && !window.watched;

    resends_begun_q <= job_valid_o && job_o.kind == JOB_RESEND;
    resends_q <= rst_i ? '0 : resends_q + 6'(resends_begun_q) - 6'(resent_i);

    tally_o <= '0;
    tally_o[COUNTER_TIMEOUTS] <= timed_out;

    if (!rst_i && changing_q.cause == PACKET) keeps_to_the_window : assert (window.unsettled < packets_t'(SEND_WINDOW));
  end
endmodule
