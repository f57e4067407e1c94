// Stretches a reset until every table is clear and every read from before it has been answered.
// No block can then mistake a late answer for one of its own.
module reset_sequencer
  import verve_pkg::*;
(
    input logic clk_i,
    input logic start_i,
    input logic reads_ended_i,

    output logic rst_o,
    output logic busy_o
);
  logic [$clog2(RESET_CYCLES):0] cycles_q;
  logic resetting_q, cleared;

  assign cleared = cycles_q[$clog2(RESET_CYCLES)];
  assign rst_o   = start_i || resetting_q;
  assign busy_o  = start_i || !cleared;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      cycles_q <= '0;
      resetting_q <= 1'b1;
    end else if (!cleared) cycles_q <= cycles_q + 1'b1;
    else if (reads_ended_i) resetting_q <= 1'b0;
  end
endmodule
