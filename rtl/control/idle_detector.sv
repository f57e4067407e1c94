// Tells a simulator when the card has come to rest. A block that merely waits is not busy, and work
// that is under way makes some block busy at least once in every `QUIET_CYCLES`.
module idle_detector
  import verve_port_pkg::*;
(
    input logic clk_i,

    input pcie_config_t pcie_config_i,
    input logic         woken_i,        // By an input or by the alarm.
    input logic         busy_i,

    output logic idle_o
);
  localparam int unsigned QUIET_CYCLES = 8;

  logic [QUIET_CYCLES-1:0] quiet_q;
  pcie_config_t pcie_config_q;
  logic woken;

  assign woken  = woken_i || pcie_config_i != pcie_config_q;
  assign idle_o = quiet_q[QUIET_CYCLES-1];

  always_ff @(posedge clk_i) begin
    pcie_config_q <= pcie_config_i;
    quiet_q <= woken || busy_i ? '0 : {quiet_q[QUIET_CYCLES-2:0], 1'b1};
    if (idle_o && !woken) rest_is_final : assert (!busy_i);
  end
endmodule
