// Gives the members of a large set their turns, in rising order and round again.
//
// A turn lasts until `next_i`. It was chosen a cycle earlier, so its member may have left the set since.
module round_robin #(
    parameter int unsigned N = 64,
    localparam type member_t = logic [$clog2(N)-1:0]
) (
    input logic clk_i,
    input logic rst_i,

    input logic [N-1:0] members_i,

    output member_t turn_o,
    output logic    valid_o,
    input  logic    next_i
);
  // Searching by groups keeps the logic shallow.
  localparam int unsigned GROUP = 8;

  function automatic logic [2:0] lowest_of_group(logic [GROUP-1:0] set);
    logic [2:0] result = '0;
    for (int n = GROUP - 1; n >= 0; n--) if (set[n]) result = 3'(n);
    return result;
  endfunction

  function automatic member_t lowest(logic [N-1:0] set);
    logic [GROUP-1:0] occupied = '0;
    logic [2:0] group;
    for (int n = 0; n < N / GROUP; n++) occupied[n] = set[GROUP*n+:GROUP] != 0;
    group = lowest_of_group(occupied);
    return member_t'({group, lowest_of_group(set[GROUP*group+:GROUP])});
  endfunction

  logic [N-1:0] later;
  assign later = members_i & (~N'(1) << turn_o);

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      valid_o <= 1'b0;
      turn_o  <= '0;
    end else if (next_i || !valid_o) begin
      valid_o <= members_i != 0;
      if (later != 0) turn_o <= lowest(later);
      else if (members_i != 0) turn_o <= lowest(members_i);
    end
  end

  if (N > GROUP * GROUP || N % GROUP != 0) begin : g_size_check
    $error("round_robin takes a multiple of 8 members, up to 64");
  end
endmodule
