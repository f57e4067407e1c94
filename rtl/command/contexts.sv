// Switches contexts on and off, and drains them: one at a time, once it has no command in flight, a
// context waits for the slots that were accepted for it, and then flushes its writes with a read.
module contexts
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,

    output ctx_set_t   enabled_o,
    output ctx_set_t   drained_o,
    output ctx_event_t opened_o,   // Give this context fresh state. A reset says so of each in turn.

    input  ctx_event_t completed_i,
    output ctx_t       probe_o,
    input  logic       probe_in_flight_i,
    input  logic       slot_fence_i,

    output ctx_event_t flush_o,
    input  logic       flush_ready_i,
    input  ctx_event_t flushed_i,

    output logic busy_o
);
  typedef enum logic [1:0] {
    PROBE,
    AWAIT_FIRST_FENCE,
    AWAIT_SECOND_FENCE,
    FLUSH
  } step_e;

  step_e step_q;
  ctx_set_t draining_q;  // Off, and not yet flushing.
  ctx_set_t changed_q;  // Worth another probe.
  ctx_t addressed;
  switch_t switch;
  logic opens, closes, turn_valid, probing, unready;

  assign addressed = ctx_t'(access_i.index);
  assign switch = access_i.data;
  assign opens = writes(access_i, CONTEXT_SWITCH) && switch.enabled;
  assign closes = writes(access_i, CONTEXT_SWITCH) && !switch.enabled;

  assign probing = turn_valid && step_q == PROBE;
  assign unready = probe_in_flight_i || !draining_q[probe_o];
  assign flush_o = '{valid: step_q == FLUSH, ctx: probe_o};
  assign busy_o = probing;

  round_robin #(.N(CONTEXTS)) turns (
      .clk_i,
      .rst_i,
      .members_i(draining_q & changed_q),
      .turn_o(probe_o),
      .valid_o(turn_valid),
      .next_i((probing && unready) || flush_ready_i)
  );

  always_ff @(posedge clk_i) begin
    case (step_q)
      PROBE: if (probing && !unready) step_q <= AWAIT_FIRST_FENCE;
      AWAIT_FIRST_FENCE: if (slot_fence_i) step_q <= AWAIT_SECOND_FENCE;
      AWAIT_SECOND_FENCE: if (slot_fence_i) step_q <= FLUSH;
      FLUSH: if (flush_ready_i) step_q <= PROBE;
    endcase

    if (probing) changed_q[probe_o] <= 1'b0;
    if (completed_i.valid) changed_q[completed_i.ctx] <= 1'b1;
    if (flush_ready_i) draining_q[probe_o] <= 1'b0;
    if (flushed_i.valid) drained_o[flushed_i.ctx] <= 1'b1;

    opened_o.valid <= 1'b0;
    if (opens && drained_o[addressed]) begin
      opened_o <= '{valid: 1'b1, ctx: addressed};
      enabled_o[addressed] <= 1'b1;
      drained_o[addressed] <= 1'b0;
    end
    if (closes && enabled_o[addressed]) begin
      enabled_o[addressed]  <= 1'b0;
      draining_q[addressed] <= 1'b1;
      changed_q[addressed]  <= 1'b1;
    end

    if (access_i.valid) begin
      value_o <= '0;
      if (access_i.name == CONTEXT_STATE)
        value_o <= context_state_t'{enabled: enabled_o[addressed], drained: drained_o[addressed], default: '0};
    end

    if (rst_i) begin
      step_q <= PROBE;
      enabled_o <= '0;
      drained_o <= '1;
      draining_q <= '0;
      changed_q <= '0;
      opened_o <= '{valid: 1'b1, ctx: opened_o.ctx + 1'b1};
    end
  end
endmodule
