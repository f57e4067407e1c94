// A long queue in block RAM, with its oldest item in a register. An item that finds the queue empty
// can be popped in the cycle after its push; any other takes three.
//
// `room_o` falls in the second cycle after the RAM has reached `ROOM` items. `DEPTH` is a power of two.
module deep_fifo #(
    parameter type item_t = logic,
    parameter int unsigned DEPTH = 512,
    parameter int unsigned ROOM = DEPTH - 2
) (
    input logic clk_i,
    input logic rst_i,

    input  item_t item_i,
    input  logic  push_i,
    output logic  room_o,

    output item_t item_o,
    output logic  valid_o,
    input  logic  pop_i
);
  localparam int unsigned ADDRESS_BITS = $clog2(DEPTH);
  typedef logic [ADDRESS_BITS:0] count_t;

  count_t head_q, tail_q;
  item_t staged;
  logic staged_q, stored, vacant, bypass, read;

  assign stored = head_q != tail_q;
  assign vacant = !valid_o || pop_i;
  assign bypass = vacant && !staged_q && !stored;
  assign read   = stored && (vacant || !staged_q);

  block_ram #(
      .item_t(item_t),
      .DEPTH (DEPTH)
  ) items (
      .clk_i,
      .clear_i(1'b0),
      .write_i(push_i),
      .write_address_i(tail_q[ADDRESS_BITS-1:0]),
      .item_i,
      .read_i(read),
      .read_address_i(head_q[ADDRESS_BITS-1:0]),
      .item_o(staged)
  );

  always_ff @(posedge clk_i) begin
    if (vacant && staged_q) item_o <= staged;
    else if (vacant && push_i) item_o <= item_i;
    room_o <= count_t'(tail_q - head_q) < count_t'(ROOM);

    if (rst_i) begin
      head_q   <= '0;
      tail_q   <= '0;
      staged_q <= 1'b0;
      valid_o  <= 1'b0;
    end else begin
      if (push_i && !bypass) tail_q <= tail_q + 1'b1;
      if (read) head_q <= head_q + 1'b1;
      if (vacant) valid_o <= staged_q || (push_i && bypass);
      staged_q <= read || (staged_q && !vacant);

      if (push_i) never_overflows : assert (count_t'(tail_q - head_q) != count_t'(DEPTH));
      pops_only_items : assert (valid_o || !pop_i);
    end
  end
endmodule
