// A table in block RAM whose lookups take two cycles and are never out of date: the item that appears
// shows every write up to the cycle before. It stays until the next one appears.
//
// Holding `clear_i` for `DEPTH` cycles sets every item to `INITIAL`.
module forwarding_ram #(
    parameter type item_t = logic,
    parameter int unsigned DEPTH = 512,
    parameter logic [$bits(item_t)-1:0] INITIAL = '0,
    localparam type address_t = logic [$clog2(DEPTH)-1:0]
) (
    input logic clk_i,
    input logic clear_i,

    input logic     write_i,
    input address_t write_address_i,
    input item_t    item_i,

    input  logic     lookup_i,
    input  address_t address_i,
    output item_t    item_o
);
  logic reading_q, collided_q;
  address_t address_q;
  item_t stored, written_q;

  block_ram #(
      .item_t (item_t),
      .DEPTH  (DEPTH),
      .INITIAL(INITIAL)
  ) items (
      .clk_i,
      .clear_i,
      .write_i,
      .write_address_i,
      .item_i,
      .read_i(lookup_i),
      .read_address_i(address_i),
      .item_o(stored)
  );

  always_ff @(posedge clk_i) begin
    reading_q <= lookup_i;
    if (lookup_i) begin
      address_q  <= address_i;
      collided_q <= write_i && write_address_i == address_i;
      written_q  <= item_i;
    end
    if (reading_q) begin
      if (write_i && write_address_i == address_q) item_o <= item_i;
      else if (collided_q) item_o <= written_q;
      else item_o <= stored;
    end
  end
endmodule
