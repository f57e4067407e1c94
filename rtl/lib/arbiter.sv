// Grants one of a few requests within the cycle. Whoever was granted last comes last.
module arbiter #(
    parameter int unsigned N = 2
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [N-1:0] requests_i,
    input  logic         room_i,      // Without it nothing is granted.
    output logic [N-1:0] grants_o
);
  logic [N-1:0] ahead_q, candidates, above;

  // Bit n of the result says whether a bit below n is set.
  function automatic logic [N-1:0] above_lowest(logic [N-1:0] set);
    logic [N-1:0] result = '0;
    for (int n = 1; n < N; n++) result |= set << n;
    return result;
  endfunction

  assign candidates = (requests_i & ahead_q) != 0 ? requests_i & ahead_q : requests_i;
  assign above = above_lowest(candidates);
  assign grants_o = room_i ? candidates & ~above : '0;

  always_ff @(posedge clk_i) begin
    if (rst_i) ahead_q <= '0;
    else if (room_i && requests_i != 0) ahead_q <= above;
  end
endmodule
