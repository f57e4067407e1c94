// A short queue in LUT RAM. An item can be popped in the cycle after its push.
//
// `room_o` is high while it holds fewer than `ROOM` items. The rest of `DEPTH`, a power of two, is
// for what a pipeline that cannot stall still has on its way.
module fifo #(
    parameter type item_t = logic,
    parameter int unsigned DEPTH = 16,
    parameter int unsigned ROOM = DEPTH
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
  typedef logic [$clog2(DEPTH):0] count_t;

  logic [$clog2(DEPTH)-1:0] head_q, tail_q;
  count_t count_q;

  lut_ram #(
      .item_t(item_t),
      .DEPTH (DEPTH)
  ) items (
      .clk_i,
      .clear_i(1'b0),
      .write_i(push_i),
      .write_address_i(tail_q),
      .item_i,
      .read_address_i(head_q),
      .item_o
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      head_q  <= '0;
      tail_q  <= '0;
      count_q <= '0;
      valid_o <= 1'b0;
      room_o  <= 1'b1;
    end else begin
      if (push_i) tail_q <= tail_q + 1'b1;
      if (pop_i) head_q <= head_q + 1'b1;
      if (push_i != pop_i) begin
        count_q <= push_i ? count_q + 1'b1 : count_q - 1'b1;
        valid_o <= push_i || count_q != 1;
        room_o  <= push_i ? count_q < count_t'(ROOM - 1) : count_q <= count_t'(ROOM);
        never_overflows : assert (pop_i || count_q != count_t'(DEPTH));
      end
      pops_only_items : assert (valid_o || !pop_i);
    end
  end
endmodule
