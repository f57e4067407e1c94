// A table in block RAM. What is read appears in the next cycle, and stays until the next read.
// Reading an item in the cycle in which it is written gives nothing useful.
//
// Holding `clear_i` for `DEPTH` cycles sets every item to `INITIAL`.
module block_ram #(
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

    input  logic     read_i,
    input  address_t read_address_i,
    output item_t    item_o
);
  (* ram_style = "block", no_rw_check *) logic [$bits(item_t)-1:0] items_q[DEPTH];
  address_t sweep_q;  // May start anywhere.

  always_ff @(posedge clk_i) begin
    if (clear_i) sweep_q <= sweep_q + 1'b1;
    if (clear_i || write_i) items_q[clear_i ? sweep_q : write_address_i] <= clear_i ? INITIAL : item_i;
    if (read_i) item_o <= items_q[read_address_i];
  end
endmodule
