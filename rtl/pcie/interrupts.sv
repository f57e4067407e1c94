// Counts each context's events, and interrupts an armed context through the MSI-X table.
module interrupts
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t      access_i,
    output logic [31:0]  value_o,
    input  pcie_config_t pcie_config_i,
    input  ctx_set_t     enabled_i,
    input  ctx_event_t   opened_i,
    input  ctx_event_t   event_i,

    output interrupt_t interrupt_o,
    output logic       valid_o,
    input  logic       ready_i,

    output tally_t tally_o,
    output logic   busy_o
);
  typedef logic [EVENT_BITS-1:0] events_t;

  ctx_t addressed;
  assign addressed = ctx_t'(access_i.index);

  // ---- Events and arming ----

  // A count is zero until `counted_q` says otherwise, so that opening a context takes no write port.
  events_t events_q[CONTEXTS];
  ctx_set_t counted_q, armed_q, pending_q, masked_q;
  ctx_event_t missed_q;
  arm_t arm;
  ctx_t turn;

  assign arm = access_i.data;

  function automatic events_t events_of(ctx_t ctx);
    return counted_q[ctx] ? events_q[ctx] : '0;
  endfunction

  ctx_set_t arming, stirred, firing;

  always_comb begin
    arming  = writes(access_i, ARM) ? ctx_set_t'(1) << addressed : '0;
    stirred = ctx_set_t'(event_i.valid) << event_i.ctx;
    firing  = (armed_q | arming) & stirred | armed_q & ctx_set_t'(missed_q.valid) << missed_q.ctx;
  end

  always_ff @(posedge clk_i) begin
    if (event_i.valid) events_q[event_i.ctx] <= events_of(event_i.ctx) + 1'b1;
    counted_q <= (counted_q | stirred) & ~(ctx_set_t'(opened_i.valid) << opened_i.ctx);

    missed_q  <= '0;
    if (writes(access_i, ARM)) missed_q <= '{valid: arm.seen != events_of(addressed), ctx: addressed};

    armed_q   <= (armed_q & ~firing | arming & ~stirred) & enabled_i;
    pending_q <= pending_q & ~(ctx_set_t'(ready_i) << turn) | firing;
    if (rst_i) pending_q <= '0;
  end

  // ---- The MSI-X table ----

  localparam register_e COLUMNS[3] = '{MSIX_ADDRESS_LOW, MSIX_ADDRESS_HIGH, MSIX_DATA};

  logic [2:0][31:0] entry;
  logic host_has_table;

  assign host_has_table = access_i.valid && access_i.name inside {[MSIX_ADDRESS_LOW : MSIX_CONTROL]};

  for (genvar column = 0; column < 3; column++) begin : g_column
    lut_ram #(
        .item_t(logic [31:0]),
        .DEPTH (CONTEXTS)
    ) words (
        .clk_i,
        .clear_i(rst_i),
        .write_i(writes(access_i, COLUMNS[column])),
        .write_address_i(addressed),
        .item_i(access_i.data),
        .read_address_i(host_has_table ? addressed : turn),
        .item_o(entry[column])
    );
  end

  vector_control_t control;
  assign control = access_i.data;

  always_ff @(posedge clk_i) begin
    if (writes(access_i, MSIX_CONTROL)) masked_q[addressed] <= control.masked;
    if (rst_i) masked_q <= '1;

    if (access_i.valid) begin
      case (access_i.name)
        MSIX_ADDRESS_LOW: value_o <= entry[0];
        MSIX_ADDRESS_HIGH: value_o <= entry[1];
        MSIX_DATA: value_o <= entry[2];
        MSIX_CONTROL: value_o <= vector_control_t'{masked: masked_q[addressed], default: '0};
        MSIX_PENDING: value_o <= pending_q[32*addressed[0]+:32];
        default: value_o <= '0;
      endcase
    end
  end

  // ---- Sending ----

  ctx_set_t candidates_q;
  logic allowed_q, turn_valid, due;

  assign due = allowed_q && pending_q[turn] && !masked_q[turn];
  assign busy_o = turn_valid && !valid_o;

  round_robin turns (
      .clk_i,
      .rst_i,
      .members_i(candidates_q),
      .turn_o(turn),
      .valid_o(turn_valid),
      .next_i(ready_i || (!valid_o && !due))
  );

  // The offer is made anew in each cycle, so that masking a vector withdraws it.
  always_ff @(posedge clk_i) begin
    allowed_q <= pcie_config_i.msix_enabled && !pcie_config_i.msix_masked;
    candidates_q <= allowed_q ? pending_q & ~masked_q : '0;
    valid_o <= turn_valid && due && !host_has_table && !ready_i && !rst_i;
    if (turn_valid) interrupt_o <= '{data: entry[2], address: {entry[1], entry[0][31:2], 2'b0}};

    tally_o <= '0;
    tally_o[COUNTER_INTERRUPTS] <= ready_i;
  end
endmodule
