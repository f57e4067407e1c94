// Switches contexts on and off, and drains them one at a time. Once a context has no command in flight
// and no get or atomic to serve, its last call follows its writes through the card, and then a read
// flushes them.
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

    input  ctx_event_t settled_i,
    output ctx_t       probe_o,
    input  logic       probe_in_flight_i,
    input  ctx_set_t   on_duty_i,

    output ctx_event_t last_call_o,
    input  logic       last_call_ready_i,
    input  logic       last_call_passed_i,

    output ctx_event_t flush_o,
    input  logic       flush_ready_i,
    input  ctx_event_t flushed_i,

    output logic busy_o
);
  // A request that arrives as its context is switched off takes this long to show in `on_duty_i`.
  localparam int unsigned CLOSING_CYCLES = 4;

  typedef enum logic [1:0] {
    PROBE,
    CALL,
    AWAIT_CALL,
    FLUSH
  } step_e;

  step_e step_q;
  ctx_set_t draining_q;  // Off, and not yet flushing.
  ctx_set_t changed_q;  // Worth another probe.
  ctx_set_t candidates_q;
  ctx_t addressed, closed_q;
  logic [CLOSING_CYCLES-1:0] closing_q;
  switch_t switch;
  logic opens, closes, turn_valid, probing, unready;

  assign addressed = ctx_t'(access_i.index);
  assign switch = access_i.data;
  assign opens = writes(access_i, CONTEXT_SWITCH) && switch.enabled;
  assign closes = writes(access_i, CONTEXT_SWITCH) && !switch.enabled;

  assign probing = turn_valid && step_q == PROBE;
  assign unready = probe_in_flight_i || !draining_q[probe_o];
  assign last_call_o = '{valid: step_q == CALL, ctx: probe_o};
  assign flush_o = '{valid: step_q == FLUSH, ctx: probe_o};
  assign busy_o = probing || closing_q != 0;

  round_robin turns (
      .clk_i,
      .rst_i,
      .members_i(candidates_q),
      .turn_o(probe_o),
      .valid_o(turn_valid),
      .next_i((probing && unready) || flush_ready_i)
  );

  always_ff @(posedge clk_i) begin
    case (step_q)
      PROBE: if (probing && !unready) step_q <= CALL;
      CALL: if (last_call_ready_i) step_q <= AWAIT_CALL;
      AWAIT_CALL: if (last_call_passed_i) step_q <= FLUSH;
      FLUSH: if (flush_ready_i) step_q <= PROBE;
    endcase

    candidates_q <= draining_q & changed_q & ~on_duty_i;
    if (probing) changed_q[probe_o] <= 1'b0;
    if (settled_i.valid) changed_q[settled_i.ctx] <= 1'b1;
    if (flush_ready_i) draining_q[probe_o] <= 1'b0;
    if (flushed_i.valid) drained_o[flushed_i.ctx] <= 1'b1;

    opened_o.valid <= 1'b0;
    if (opens && drained_o[addressed]) begin
      opened_o <= '{valid: 1'b1, ctx: addressed};
      enabled_o[addressed] <= 1'b1;
      drained_o[addressed] <= 1'b0;
    end
    closing_q <= {closing_q[CLOSING_CYCLES-2:0], closes && enabled_o[addressed]};
    if (closes) begin
      enabled_o[addressed] <= 1'b0;
      closed_q <= addressed;
    end
    if (closing_q[CLOSING_CYCLES-1]) begin
      draining_q[closed_q] <= 1'b1;
      changed_q[closed_q]  <= 1'b1;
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
