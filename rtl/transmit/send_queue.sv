// Holds sends in order while their payloads are read. A send leaves once its whole payload is on the
// card, so that its frame has no gaps.
module send_queue
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input logic [2:0] max_read_i,

    input  send_t                           send_i,
    input  logic [OFFSET_BITS-LINE_BITS-1:0] source_i,
    input  logic                            send_valid_i,
    output logic                            send_room_o,
    output logic                            short_o,       // New commands should be let in.

    output dma_beat_t   read_o,
    output logic        read_valid_o,
    input  logic        read_ready_i,
    input  dma_answer_t answer_i,
    input  line_t       answer_data_i,

    // If a read was made, its lines must all be taken, even those of an unreadable payload.
    output send_t send_o,
    output logic  was_read_o,
    output logic  send_valid_o,
    input  logic  send_ready_i,
    input  logic  next_line_i,
    output line_t line_o,

    output logic busy_o
);
  // Five full packets cover the time of a read, and any more would only delay a newcomer.
  localparam int unsigned BACKLOG_BEATS = 5 * (MAX_PAYLOAD / LINE_BYTES + 2);

  typedef logic [16:0] beats_t;

  function automatic logic needs_read(send_t send);
    return send.opcode != OPCODE_SEND_INLINE && !send.passage.unreadable;
  endfunction

  function automatic beats_t beats_of(length_t length);
    return beats_t'(length[12:LINE_BITS]) + beats_t'(2);
  endfunction

  // ---- In ----

  // The pool's RAM is slow to show a command, so only the queue's own register may take it at once.
  read_t fetch;
  ctx_t ctx_q;
  length_t length_q;
  logic [OFFSET_BITS-LINE_BITS-1:0] source_q;
  logic entered_q, fetches_q, queue_room, fetch_room, fetch_valid, fetch_ready;

  assign send_room_o = queue_room && fetch_room;

  always_ff @(posedge clk_i) begin
    entered_q <= send_valid_i;
    fetches_q <= send_valid_i && needs_read(send_i);
    if (send_valid_i) {ctx_q, length_q, source_q} <= {send_i.ctx, send_i.length, source_i};
  end

  fifo #(
      .item_t(read_t),
      .DEPTH (8),
      .ROOM  (6)
  ) fetches (
      .clk_i,
      .rst_i,
      .item_i ({ctx_q, lines_for(length_q), line_offset_t'(source_q)}),
      .push_i (fetches_q),
      .room_o (fetch_room),
      .item_o (fetch),
      .valid_o(fetch_valid),
      .pop_i  (fetch_valid && fetch_ready)
  );

  // ---- Out ----

  send_t oldest;
  read_result_t result;
  logic oldest_valid, result_valid;

  deep_fifo #(.item_t(send_t)) sends (
      .clk_i,
      .rst_i,
      .item_i (send_i),
      .push_i (send_valid_i),
      .room_o (queue_room),
      .item_o (oldest),
      .valid_o(oldest_valid),
      .pop_i  (send_ready_i)
  );

  dma_reader #(.TAG_HALF(1'b1)) reader (
      .clk_i,
      .rst_i,
      .max_read_i,
      .read_i(fetch),
      .read_valid_i(fetch_valid),
      .read_ready_o(fetch_ready),
      .request_o(read_o),
      .request_valid_o(read_valid_o),
      .request_ready_i(read_ready_i),
      .answer_i,
      .answer_data_i,
      .result_o(result),
      .result_valid_o(result_valid),
      .result_ready_i(send_ready_i && was_read_o),
      .next_i(next_line_i),
      .line_o,
      .busy_o
  );

  assign was_read_o   = needs_read(oldest);
  assign send_valid_o = oldest_valid && (result_valid || !was_read_o);

  always_comb begin
    send_o = oldest;
    if (was_read_o) send_o.passage.unreadable = result.failed;
  end

  // ---- The backlog ----

  beats_t entered_beats_q, left_beats_q;

  always_ff @(posedge clk_i) begin
    if (entered_q) entered_beats_q <= entered_beats_q + beats_of(length_q);
    if (send_ready_i) left_beats_q <= left_beats_q + beats_of(oldest.length);
    short_o <= signed'(entered_beats_q - left_beats_q) < signed'(beats_t'(BACKLOG_BEATS));
    if (rst_i) {entered_beats_q, left_beats_q} <= '0;
  end
endmodule
