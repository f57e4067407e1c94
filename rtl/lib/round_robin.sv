// Gives the members of a set of 64 their turns, in rising order and round again.
//
// A turn lasts until `next_i`. It was chosen a cycle earlier, so its member may have left the set since.
module round_robin #(
    localparam type member_t = logic [5:0]
) (
    input logic clk_i,
    input logic rst_i,

    input logic [63:0] members_i,

    output member_t turn_o,
    output logic    valid_o,
    input  logic    next_i
);
  // The turn's own group and the other groups are searched side by side, which keeps the logic shallow.
  localparam int unsigned SIDE = 8;

  typedef logic [SIDE-1:0] row_t;
  typedef logic [$clog2(SIDE)-1:0] place_t;

  function automatic place_t lowest(row_t row);
    place_t result = '0;
    for (int n = SIDE - 1; n >= 0; n--) if (row[n]) result = place_t'(n);
    return result;
  endfunction

  function automatic row_t after(row_t row, place_t place);
    return row & (~row_t'(1) << place);
  endfunction

  function automatic member_t successor(row_t [SIDE-1:0] groups, place_t group, place_t place);
    row_t occupied, later;
    place_t next_group;
    member_t first_of_next = '0;
    for (int n = 0; n < SIDE; n++) occupied[n] = groups[n] != 0;
    next_group = after(occupied, group) != 0 ? lowest(after(occupied, group)) : lowest(occupied);
    for (int n = 0; n < SIDE; n++) if (next_group == place_t'(n)) first_of_next |= {place_t'(n), lowest(groups[n])};
    later = after(groups[group], place);
    return later != 0 ? {group, lowest(later)} : first_of_next;
  endfunction

  place_t turn_group, turn_place;
  assign {turn_group, turn_place} = turn_o;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      valid_o <= 1'b0;
      turn_o  <= '0;
    end else if (next_i || !valid_o) begin
      valid_o <= members_i != 0;
      if (members_i != 0) turn_o <= successor(members_i, turn_group, turn_place);
    end
  end
endmodule
