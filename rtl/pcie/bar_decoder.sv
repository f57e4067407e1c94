// Turns the host's BAR requests into register accesses and pieces of pushes, in their order.
//
// Doorbell writes pass at a word a cycle. Any other access is given time to take effect before the
// next one starts. Nothing here waits for the wire or for DMA.
module bar_decoder
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  bar_request_t request_i,
    input  line_t        request_data_i,
    input  logic         request_valid_i,
    output logic         request_ready_o,

    output bar_completion_t completion_o,
    output logic            completion_valid_o,
    input  logic            completion_ready_i,

    input ctx_set_t enabled_i,
    input ctx_set_t drained_i,

    output access_t     access_o,
    input  logic [31:0] value_i,
    input  logic        room_i,     // Another access may start.
    input  logic        pending_i,  // An earlier one has yet to take effect.

    output piece_t piece_o,
    output line_t  piece_data_o,

    output logic busy_o
);
  // By then every block has answered an access, or has raised `pending_i`.
  localparam int unsigned SETTLE_CYCLES = 4;
  localparam int unsigned PAGE_BITS = $clog2(DOORBELL_PAGE_BYTES);

  typedef logic [PAGE_BITS-1:0] place_t;

  typedef struct packed {
    register_e  name;
    logic [9:0] index;
  } located_t;

  // Zero unless `place` is one of a row of registers. Every row is aligned to its size.
  function automatic located_t row(place_t place, register_e name, int unsigned first,
                                  int unsigned count = 1, int unsigned stride = 4);
    place_t index_bits = place_t'(((1 << $clog2(count)) - 1) * stride);
    if ((place & ~index_bits) != place_t'(first)) return '0;
    return '{name: name, index: 10'((place & index_bits) >> $clog2(stride))};
  endfunction

  `define VERVE_ROW(PREFIX, NAME) \
      row(place, NAME, PREFIX``NAME, PREFIX``NAME``_COUNT, PREFIX``NAME``_STRIDE)

  function automatic located_t control_register(place_t place);
    return row(place, IDENTITY, REG_IDENTITY)
         | row(place, CARD_STATE, REG_CARD_STATE)
         | row(place, CARD_SWITCH, REG_CARD_SWITCH)
         | row(place, POSITION, REG_POSITION)
         | row(place, OWN_IP, REG_OWN_IP)
         | row(place, OWN_MAC_LOW, REG_OWN_MAC_LOW)
         | row(place, OWN_MAC_HIGH, REG_OWN_MAC_HIGH)
         | row(place, INCARNATION, REG_INCARNATION)
         | row(place, RETRY, REG_RETRY)
         | row(place, SEGMENT, REG_SEGMENT)
         | `VERVE_ROW(REG_, COUNTER_LOW)
         | `VERVE_ROW(REG_, COUNTER_HIGH)
         | `VERVE_ROW(REG_, CONTEXT_SWITCH)
         | `VERVE_ROW(REG_, CONTEXT_KEY)
         | `VERVE_ROW(REG_, CONTEXT_WINDOW_LOW)
         | `VERVE_ROW(REG_, CONTEXT_WINDOW_HIGH)
         | `VERVE_ROW(REG_, CONTEXT_STATE)
         | `VERVE_ROW(REG_, CONTEXT_COMMANDS)
         | `VERVE_ROW(REG_, CONTEXT_PLACES)
         | `VERVE_ROW(REG_, QUEUE_PROGRESS)
         | `VERVE_ROW(REG_, PEER_IP)
         | `VERVE_ROW(REG_, PEER_MAC_LOW)
         | `VERVE_ROW(REG_, PEER_MAC_HIGH)
         | `VERVE_ROW(REG_, MSIX_ADDRESS_LOW)
         | `VERVE_ROW(REG_, MSIX_ADDRESS_HIGH)
         | `VERVE_ROW(REG_, MSIX_DATA)
         | `VERVE_ROW(REG_, MSIX_CONTROL)
         | `VERVE_ROW(REG_, MSIX_PENDING);
  endfunction

  function automatic located_t doorbell_register(ctx_t page, place_t place);
    located_t of_queue = `VERVE_ROW(BELL_, QUEUE_SETUP) | `VERVE_ROW(BELL_, QUEUE_FREED);
    located_t of_context = row(place, COMMAND_TAIL, BELL_COMMAND_TAIL)
                        | row(place, ARM, BELL_ARM)
                        | row(place, COMMAND_RING, BELL_COMMAND_RING)
                        | row(place, COMPLETION_RING, BELL_COMPLETION_RING)
                        | row(place, REGION_COUNTS, BELL_REGION_COUNTS)
                        | row(place, USUAL_MASK_LOW, BELL_USUAL_MASK_LOW)
                        | row(place, USUAL_MASK_HIGH, BELL_USUAL_MASK_HIGH);
    if (of_queue.name == NO_REGISTER) return '{name: of_context.name, index: 10'(page)};
    return '{name: of_queue.name, index: 10'({page, of_queue.index[$clog2(QUEUES)-1:0]})};
  endfunction

  `undef VERVE_ROW

  // A context's key and window cannot change under its traffic.
  function automatic located_t guarded(located_t target, ctx_set_t drained);
    logic fixed = target.name inside {CONTEXT_KEY, CONTEXT_WINDOW_LOW, CONTEXT_WINDOW_HIGH};
    return fixed && !drained[ctx_t'(target.index)] ? '{name: NO_REGISTER, index: target.index} : target;
  endfunction

  bar_request_t request_q;  // Its offset and length follow the word that is being served.
  logic valid_q, pushing_q, second_word_q;
  logic [LINE_BYTES/4-1:0] words_q;
  logic [SETTLE_CYCLES-1:0] settling_q;

  ctx_t ctx;
  place_t place;
  logic quick, start, settled, word_done, request_done;

  assign {ctx, place} = request_q.offset;
  assign quick = request_q.doorbell && request_q.write;
  assign start = valid_q && !pushing_q && settling_q == 0 && room_i && (request_q.write || !completion_valid_o);
  assign settled = settling_q[SETTLE_CYCLES-1] && !pending_i;
  assign word_done = quick ? start : settled;
  assign request_done = pushing_q || (word_done && (request_q.words == 1 || (second_word_q && !request_q.write)));

  // The gap after a whole line keeps a context's pushes two cycles apart, as `command_rings` needs.
  assign request_ready_o = !valid_q || (request_done && !(&words_q));
  assign busy_o = valid_q || completion_valid_o;

  assign piece_o.discard = !pushing_q;
  assign piece_o.valid = pushing_q ? valid_q && enabled_i[ctx]
                                   : start && quick && place == place_t'(BELL_COMMAND_TAIL);
  assign piece_o.ctx = ctx;
  assign piece_o.words = words_q;

  always_ff @(posedge clk_i) begin
    if (request_done) valid_q <= 1'b0;
    if (word_done) begin
      request_q.offset[LINE_BITS-1:0] <= request_q.offset[LINE_BITS-1:0] + LINE_BITS'(4);
      request_q.words <= request_q.words - 1'b1;
      second_word_q <= 1'b1;
    end
    if (request_valid_i && request_ready_o) begin
      valid_q <= 1'b1;
      request_q <= request_i;
      piece_data_o <= request_data_i;
      second_word_q <= 1'b0;
      words_q <= ~(16'hffff << request_i.words) << request_i.offset[LINE_BITS-1:2];
      pushing_q <= request_i.doorbell && request_i.write
          && place_t'(request_i.offset) >> LINE_BITS == place_t'(PUSH_OFFSET / LINE_BYTES);
    end

    access_o.valid <= start && (!request_q.doorbell || enabled_i[ctx] || !request_q.write);
    if (start) begin
      access_o.write <= request_q.write;
      access_o.data  <= piece_data_o[32*place[LINE_BITS-1:2]+:32];
      if (request_q.doorbell) {access_o.name, access_o.index} <= doorbell_register(ctx, place);
      else {access_o.name, access_o.index} <= guarded(control_register(place), drained_i);
    end

    if (settled) settling_q <= '0;
    else if (settling_q != 0 || (start && !quick)) settling_q <= {settling_q[SETTLE_CYCLES-2:0], 1'b1};

    if (completion_ready_i) completion_valid_o <= 1'b0;
    if (settled && !request_q.write) begin
      completion_o.requester <= request_q.requester;
      completion_o.data <= second_word_q ? {value_i, completion_o.data[31:0]} : {32'b0, value_i};
      completion_valid_o <= request_done;
    end

    if (rst_i) begin
      valid_q <= 1'b0;
      settling_q <= '0;
      access_o.valid <= 1'b0;
      completion_valid_o <= 1'b0;
    end
  end
endmodule
