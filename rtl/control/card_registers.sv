// The registers that describe the card as a whole. They can be read during a reset.
module card_registers
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,

    output settings_t settings_o
);
  switch_t switch;
  position_t position;

  assign switch   = access_i.data;
  assign position = access_i.data;

  always_ff @(posedge clk_i) begin
    if (rst_i) settings_o <= '0;
    else if (access_i.valid && access_i.write) begin
      case (access_i.name)
        CARD_SWITCH: settings_o.enabled <= switch.enabled;
        POSITION: settings_o.position <= '{node: position.node, nodes: position.nodes, default: '0};
        OWN_IP: settings_o.ip <= access_i.data;
        OWN_MAC_LOW: settings_o.mac[31:0] <= access_i.data;
        OWN_MAC_HIGH: settings_o.mac[47:32] <= access_i.data[15:0];
        INCARNATION: settings_o.incarnation <= access_i.data;
        RETRY: settings_o.retry <= access_i.data;
        SEGMENT: settings_o.segment <= length_t'(access_i.data);
        default: ;
      endcase
    end

    if (access_i.valid) begin
      case (access_i.name)
        IDENTITY: value_o <= identity_t'{magic: 16'(MAGIC), version: 16'(CONTRACT_VERSION)};
        CARD_STATE: value_o <= card_state_t'{ready: !rst_i, default: '0};
        CARD_SWITCH: value_o <= switch_t'{enabled: settings_o.enabled, default: '0};
        POSITION: value_o <= settings_o.position;
        OWN_IP: value_o <= settings_o.ip;
        OWN_MAC_LOW: value_o <= settings_o.mac[31:0];
        OWN_MAC_HIGH: value_o <= 32'(settings_o.mac[47:32]);
        INCARNATION: value_o <= settings_o.incarnation;
        RETRY: value_o <= settings_o.retry;
        SEGMENT: value_o <= 32'(settings_o.segment);
        default: value_o <= '0;
      endcase
    end
  end
endmodule
