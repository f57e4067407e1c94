// Takes pushed and fetched commands, one a cycle, and checks them. Pushes cannot wait, so they go first.
//
// A context whose ring could not be read is faulted: neither those commands nor any later are taken.
module command_intake
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,
    input  settings_t   settings_i,
    input  ctx_event_t  opened_i,
    input  ctx_set_t    enabled_i,
    output ctx_set_t    serving_o,

    input ctx_event_t push_i,
    input line_t      push_line_i,
    input logic       push_taken_i,

    input  read_result_t fetch_i,
    input  logic         fetch_valid_i,
    output logic         fetch_ready_o,
    output logic         next_o,
    input  line_t        fetched_line_i,
    output ctx_event_t   flushed_o,

    output ctx_event_t  taken_o,
    output descriptor_t descriptor_o,
    output body_t       body_o,
    output node_t       node_o,
    output logic        discarded_o,

    output tally_t tally_o
);
  typedef struct packed {
    logic valid;
    logic pushed;
    logic failed;
    ctx_t ctx;
  } origin_t;

  origin_t fetched_q, arrived_q;
  line_t line_q;
  lines_t lines_taken_q;
  ctx_set_t faulted_q;

  // ---- One stream from two ----

  logic fetched_moves, flush, last_line;

  // An opening context needs the ring's tables in the cycle in which a command would be counted.
  assign fetched_moves = !push_i.valid && !opened_i.valid;
  assign flush = fetch_valid_i && fetch_i.lines == 0;
  assign next_o = fetch_valid_i && !flush && (!fetched_q.valid || fetched_moves);
  assign last_line = lines_taken_q[3:0] + 1'b1 == fetch_i.lines[3:0];
  assign fetch_ready_o = flush || (next_o && last_line);

  always_ff @(posedge clk_i) begin
    flushed_o <= '{valid: flush, ctx: fetch_i.ctx};

    if (fetched_moves) fetched_q.valid <= 1'b0;
    if (next_o) begin
      fetched_q <= '{valid: 1'b1, pushed: 1'b0, failed: fetch_i.failed, ctx: fetch_i.ctx};
      lines_taken_q <= last_line ? '0 : lines_taken_q + 1'b1;
    end

    arrived_q.valid <= 1'b0;
    if (push_i.valid) begin
      arrived_q <= '{valid: 1'b1, pushed: 1'b1, failed: 1'b0, ctx: push_i.ctx};
      line_q <= push_line_i;
    end else if (fetched_q.valid && fetched_moves) begin
      arrived_q <= fetched_q;
      line_q <= fetched_line_i;
    end

    if (rst_i) begin
      fetched_q.valid <= 1'b0;
      arrived_q.valid <= 1'b0;
      lines_taken_q   <= '0;
    end
  end

  // ---- The checks ----

  command_header_t header;
  envelope_t envelope;
  source_t source;
  logic known_node, aligned, fits, sound, wanted;

  assign header = line_q[8*COMMAND_HEADER_AT+:$bits(header)];
  assign envelope = line_q[8*COMMAND_ENVELOPE_AT+:$bits(envelope)];
  assign source = line_q[0+:$bits(source)];

  assign known_node = header.node < 16'(NODES) && 11'(header.node) < settings_i.position.nodes;
  assign aligned = source.offset[LINE_BITS-1:0] == 0;
  assign fits = envelope.length <= length_t'(MAX_PAYLOAD);

  always_comb begin
    case (header.opcode)
      OPCODE_SEND_INLINE: sound = known_node && envelope.length <= length_t'(INLINE_BYTES);
      OPCODE_SEND_FETCHED: sound = known_node && aligned && fits && envelope.length != 0;
      OPCODE_SEND_FRAME:
      sound = arrived_q.ctx == ctx_t'(SERVICE_CONTEXT) && aligned && fits && envelope.length >= length_t'(MIN_FRAME_BYTES);
      default: sound = 1'b0;
    endcase
  end

  assign serving_o = enabled_i & ~faulted_q;
  assign wanted = !arrived_q.failed && serving_o[arrived_q.ctx];
  assign taken_o = '{valid: arrived_q.valid && (arrived_q.pushed ? push_taken_i : wanted), ctx: arrived_q.ctx};
  assign node_o = node_t'(header.node);
  assign body_o = '{envelope: envelope, payload: line_q[0+:8*INLINE_BYTES]};
  assign descriptor_o = '{
      opcode: sound ? header.opcode : OPCODE_INVALID,
      ctx: arrived_q.ctx,
      token: header.token,
      length: envelope.length,
      source: source.offset[OFFSET_BITS-1:LINE_BITS]
  };

  always_ff @(posedge clk_i) begin
    discarded_o <= arrived_q.valid && !arrived_q.pushed && !wanted;
    if (arrived_q.valid && arrived_q.failed) faulted_q[arrived_q.ctx] <= 1'b1;
    if (opened_i.valid) faulted_q[opened_i.ctx] <= 1'b0;

    tally_o <= '0;
    tally_o[COUNTER_COMMANDS_PUSHED] <= taken_o.valid && arrived_q.pushed;
    tally_o[COUNTER_COMMANDS_FETCHED] <= taken_o.valid && !arrived_q.pushed;

    if (access_i.valid) begin
      value_o <= '0;
      if (access_i.name == CONTEXT_STATE)
        value_o <= context_state_t'{faulted: faulted_q[ctx_t'(access_i.index)], default: '0};
    end
  end
endmodule
