// The receiving end of every connection: says where a numbered packet stands in its sequence.
//
// A packet is shown two cycles before its fate. The narrower fate follows in the cycle after that.
module receive_windows
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input packet_t coming_i,
    input packet_t packet_i,
    input fate_e   fate_i,

    output fate_e fate_o,
    output psn_t  missing_o  // For `FATE_FIRST_AHEAD`.
);
  typedef struct packed {
    logic heard;
    logic nak_sent;
    logic [31:0] incarnation;
    psn_t expected;
  } window_t;

  window_t window, window_d;
  logic [31:0] seniority;
  psn_t lead;
  logic numbered, earlier, unknown, expected, ahead, remembered, picks_up;

  state_table #(
      .state_t(window_t),
      .DEPTH  (CONNECTIONS)
  ) windows (
      .clk_i,
      .rst_i,
      .lookup_i (coming_i.valid),
      .address_i(connection_of(coming_i.header)),
      .state_o  (window),
      .state_i  (window_d)
  );

  assign seniority = packet_i.header.incarnation - window.incarnation;
  assign lead = packet_i.header.psn - window.expected;

  assign numbered = fate_i == FATE_NUMBERED;
  assign earlier = window.heard && seniority[31];
  assign unknown = !window.heard || packet_i.header.incarnation != window.incarnation;
  assign expected = packet_i.header.psn == window.expected;
  assign ahead = !lead[31] && !expected;
  assign remembered = &lead[31:$clog2(SEND_WINDOW)];
  assign picks_up = numbered && !earlier && packet_i.header.oldest && (unknown || ahead);

  always_comb begin
    window_d = window;
    if (numbered && !unknown && ahead) window_d.nak_sent = 1'b1;
    if (picks_up || (numbered && !unknown && expected)) begin
      window_d = '{
          heard: 1'b1,
          nak_sent: 1'b0,
          incarnation: packet_i.header.incarnation,
          expected: packet_i.header.psn + 1'b1
      };
    end
  end

  always_ff @(posedge clk_i) begin
    if (!numbered) fate_o <= fate_i;
    else if (earlier) fate_o <= FATE_STRAY;
    else if (picks_up) fate_o <= FATE_PICKED_UP;
    else if (unknown) fate_o <= FATE_AHEAD;
    else if (expected) fate_o <= FATE_EXPECTED;
    else if (ahead) fate_o <= window.nak_sent ? FATE_AHEAD : FATE_FIRST_AHEAD;
    else fate_o <= remembered ? FATE_BEHIND : FATE_FAR_BEHIND;
    missing_o <= window.expected;
  end
endmodule
