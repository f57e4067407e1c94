// Writes each command's completion to its context's ring.
//
// A completion follows every slot that the card had accepted before it. So a message to the card's
// own node has landed by the time that its sender hears of it.
module completion_writer
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input access_t    access_i,
    input ctx_event_t opened_i,

    input ending_t ending_i,
    input logic    slot_fence_i,

    output dma_beat_t   write_o,
    output completion_t write_data_o,
    output logic        write_valid_o,
    input  logic        write_ready_i,

    output completed_t completed_o,
    output tally_t     tally_o
);
  typedef logic [$clog2(POOL_ENTRIES):0] count_t;

  ring_setup_t rings_q[CONTEXTS];
  index_t indices_q[CONTEXTS];

  // How many endings have come, had come by the last fence and by the one before, and have been started.
  count_t queued_q, fenced_q, released_q, started_q;

  ending_t oldest, current_q;
  ring_setup_t ring_q;
  logic oldest_valid, start;

  deep_fifo #(
      .item_t(ending_t),
      .DEPTH (POOL_ENTRIES)
  ) endings (
      .clk_i,
      .rst_i,
      .item_i (ending_i),
      .push_i (ending_i.valid),
      .room_o (),
      .item_o (oldest),
      .valid_o(oldest_valid),
      .pop_i  (start)
  );

  // An opening context has the write port of the indices here and, a cycle later, of those in
  // `command_rings`.
  assign start = oldest_valid && started_q != released_q && (!current_q.valid || write_ready_i) && !opened_i.valid;
  assign write_valid_o = current_q.valid && !opened_i.valid;

  index_t index_q;

  assign write_data_o = '{index: index_q, status: current_q.status, token: current_q.token, default: '0};
  assign write_o = '{
      write: 1'b1,
      last: 1'b1,
      announces: 1'b1,
      tag: '0,
      bytes: 10'(COMPLETION_BYTES),
      ctx: current_q.ctx,
      offset: {page_offset(ring_q.page), LINE_BITS'(0)}
          + ((OFFSET_BITS + 1)'(wrapped(index_q, ring_q.entries_log2)) << $clog2(COMPLETION_BYTES))
  };

  always_ff @(posedge clk_i) begin
    if (ending_i.valid) queued_q <= queued_q + 1'b1;
    if (slot_fence_i) begin
      fenced_q   <= queued_q;
      released_q <= fenced_q;
    end

    if (write_ready_i) current_q.valid <= 1'b0;
    if (start) begin
      started_q <= started_q + 1'b1;
      current_q <= oldest;
      index_q <= indices_q[oldest.ctx];
      ring_q <= rings_q[oldest.ctx];
    end

    if (opened_i.valid || start)
      indices_q[opened_i.valid ? opened_i.ctx : oldest.ctx] <= opened_i.valid ? index_t'(FIRST_INDEX) : indices_q[oldest.ctx] + 1'b1;
    if (opened_i.valid || writes(access_i, COMPLETION_RING))
      rings_q[opened_i.valid ? opened_i.ctx : ctx_t'(access_i.index)] <= opened_i.valid ? '0 : access_i.data;

    completed_o <= '{valid: write_ready_i, ctx: current_q.ctx, next_index: index_q + 1'b1, entry: current_q.entry};
    tally_o <= '0;
    tally_o[COUNTER_SENDS_ACCEPTED] <= write_ready_i && current_q.status == STATUS_ACCEPTED;
    tally_o[COUNTER_BAD_COMMANDS] <= write_ready_i && current_q.status == STATUS_BAD_COMMAND;

    if (rst_i) begin
      {queued_q, fenced_q, released_q, started_q} <= '0;
      current_q.valid <= 1'b0;
    end
  end
endmodule
