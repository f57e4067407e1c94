// Buffers arriving payloads until their verdict, and then writes them to their slots or drops them.
// The line with the slot's mark is written last.
module slot_writer
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input logic [2:0] max_payload_i,

    input  line_t line_i,
    input  logic  store_i,
    output logic  room_o,        // For one more line, after those on their way.
    output logic  frame_fits_o,  // Room for the longest frame.

    // One for each frame that has stored a line, in their order.
    input delivery_t delivery_i,
    input logic      delivery_valid_i,

    output dma_beat_t write_o,
    output line_t     write_data_o,
    output logic      write_valid_o,
    input  logic      write_ready_i,

    // Every slot that had been accepted by the fence before this one has now been written.
    output logic fence_o,
    output logic busy_o
);
  typedef logic [$clog2(BUFFER_LINES):0] place_t;

  typedef enum logic [1:0] {
    BEGIN,
    BODY,
    MARK
  } step_e;

  delivery_t delivery;
  step_e step_q;
  place_t end_q, start_q, body_at_q;
  line_t line;
  logic delivery_valid, advance, begins, writes_body, writes_mark, finishes;

  assign advance = !write_valid_o || write_ready_i;
  assign begins = step_q == BEGIN && delivery_valid && advance;
  assign writes_body = step_q == BODY && advance;
  assign writes_mark = (step_q == MARK && advance) || (begins && delivery.lands && delivery.body_lines == 0);
  assign finishes = writes_mark || (begins && !delivery.lands);

  // As deep as the buffer, so that it is never what runs out.
  deep_fifo #(
      .item_t(delivery_t),
      .DEPTH (BUFFER_LINES)
  ) deliveries (
      .clk_i,
      .rst_i,
      .item_i (delivery_i),
      .push_i (delivery_valid_i),
      .room_o (),
      .item_o (delivery),
      .valid_o(delivery_valid),
      .pop_i  (finishes)
  );

  // Under a long payload's mark lies a copy of its last line, which belongs to no other packet.
  block_ram #(
      .item_t(line_t),
      .DEPTH (BUFFER_LINES)
  ) buffer (
      .clk_i,
      .clear_i(1'b0),
      .write_i(store_i),
      .write_address_i(end_q[$clog2(BUFFER_LINES)-1:0]),
      .item_i(line_i),
      .read_i(begins || writes_body),
      .read_address_i(step_q == BODY ? body_at_q[$clog2(BUFFER_LINES)-1:0] : start_q[$clog2(BUFFER_LINES)-1:0]),
      .item_o(line)
  );

  // ---- Writing ----

  slot_mark_t mark_q;
  line_offset_t offset_q;
  lines_t left_q;
  logic [3:0] limit_q, lines;
  logic starts_write_q, ends_write;

  assign lines = chunk_lines(offset_q, left_q, limit_q);
  assign ends_write = left_q == 1 || (~offset_q[3:0] & (limit_q - 1'b1)) == 0;

  always_comb begin
    write_data_o = line;
    if (write_o.announces) write_data_o[8*SLOT_MARK_AT+:$bits(mark_q)] = mark_q;
  end

  always_ff @(posedge clk_i) begin
    if (advance) write_valid_o <= writes_body || writes_mark;

    if (begins) begin
      if (!finishes) step_q <= BODY;
      limit_q <= limit_lines(max_payload_i, 4'(WRITE_LINES));
      offset_q <= delivery.slot + 1'b1;
      left_q <= delivery.body_lines;
      body_at_q <= start_q;
      starts_write_q <= 1'b1;
      mark_q <= delivery.mark;
      write_o.ctx <= delivery.ctx;
    end

    if (writes_body) begin
      if (left_q == 1) step_q <= MARK;
      offset_q <= offset_q + 1'b1;
      left_q <= left_q - 1'b1;
      body_at_q <= body_at_q + 1'b1;
      starts_write_q <= ends_write;
      write_o.last <= ends_write;
      write_o.announces <= 1'b0;
      if (starts_write_q) begin
        write_o.bytes  <= {lines, LINE_BITS'(0)};
        write_o.offset <= {offset_q, LINE_BITS'(0)};
      end
    end

    if (writes_mark) begin
      step_q <= BEGIN;
      write_o.last <= 1'b1;
      write_o.announces <= 1'b1;
      write_o.bytes <= 10'(LINE_BYTES);
      write_o.offset <= {delivery.slot, LINE_BITS'(0)};
    end
    write_o.write <= 1'b1;
    write_o.tag   <= '0;

    if (rst_i) begin
      step_q <= BEGIN;
      write_valid_o <= 1'b0;
    end
  end

  // ---- The buffer's account ----

  place_t used;
  assign used = end_q - start_q;

  always_ff @(posedge clk_i) begin
    if (store_i) end_q <= end_q + 1'b1;
    if (finishes) start_q <= start_q + place_t'(delivery.stored);
    room_o <= used < place_t'(BUFFER_LINES - 4);
    frame_fits_o <= used < place_t'(BUFFER_LINES - 2 * MAX_FRAME_BYTES / LINE_BYTES);

    if (rst_i) {end_q, start_q} <= '0;
    else if (store_i) buffer_never_overflows : assert (used < place_t'(BUFFER_LINES));
  end

  // ---- The fence ----

  // The accepted slots that have not been written, and how many of them are older than the last fence.
  place_t owed_q, owed_to_fence_q;
  logic accepts_q, wrote_q;

  assign fence_o = owed_to_fence_q == 0;
  assign busy_o = begins || writes_body || wrote_q;

  always_ff @(posedge clk_i) begin
    accepts_q <= delivery_valid_i && delivery_i.lands;
    wrote_q <= write_ready_i && write_o.announces;
    owed_q <= owed_q + place_t'(accepts_q) - place_t'(wrote_q);
    owed_to_fence_q <= (fence_o ? owed_q : owed_to_fence_q) - place_t'(wrote_q);

    if (rst_i) {owed_q, owed_to_fence_q} <= '0;
    else if (wrote_q) writes_only_accepted_slots : assert (owed_q != 0);
  end
endmodule
