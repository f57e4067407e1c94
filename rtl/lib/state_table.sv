// A table in block RAM that can read, change and write back one item in every cycle, even the same one.
//
// Two cycles after a lookup, the item is in `state_o` and is replaced by `state_i`. Holding `rst_i`
// for `DEPTH` cycles sets every item to `INITIAL`.
module state_table #(
    parameter type state_t = logic,
    parameter int unsigned DEPTH = 512,
    parameter logic [$bits(state_t)-1:0] INITIAL = '0,
    localparam type address_t = logic [$clog2(DEPTH)-1:0]
) (
    input logic clk_i,
    input logic rst_i,

    input logic     lookup_i,
    input address_t address_i,

    output state_t state_o,
    input  state_t state_i
);
  logic reading_q, changing_q;
  address_t reading_address_q, changing_address_q;

  forwarding_ram #(
      .item_t (state_t),
      .DEPTH  (DEPTH),
      .INITIAL(INITIAL)
  ) states (
      .clk_i,
      .clear_i(rst_i),
      .write_i(changing_q),
      .write_address_i(changing_address_q),
      .item_i(state_i),
      .lookup_i,
      .address_i,
      .item_o(state_o)
  );

  always_ff @(posedge clk_i) begin
    reading_q  <= lookup_i && !rst_i;
    changing_q <= reading_q;
    if (lookup_i) reading_address_q <= address_i;
    changing_address_q <= reading_address_q;
  end
endmodule
