// Keeps the contexts' receive queues and the senders' lanes, and gives each message its verdict and
// its slot. A packet is shown two cycles and one cycle before its fate.
//
// The host's orders use the same table, in the cycles that packets leave free. A message has at least
// two beats, so there always are some.
module receive_queues
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,
    output logic        room_o,     // For more accesses.
    output logic        pending_o,  // An access has yet to take effect.
    input  ctx_set_t    enabled_i,
    input  ctx_event_t  opened_i,

    input packet_t coming_i,
    input packet_t near_i,
    input packet_t packet_i,
    input fate_e   fate_i,

    output delivery_t delivery_o,
    output logic      delivery_valid_o,
    output status_e   verdict_o          // In the cycle after the fate.
);
  localparam int unsigned QUEUE_BITS = $clog2(QUEUES);

  typedef logic [$clog2(CONTEXTS*QUEUES)-1:0] queue_id_t;

  typedef struct packed {
    logic open;
    logic [2:0] lines_log2;
    logic [3:0] slots_log2;
    logic [19:0] page;
    progress_t progress;
  } queue_t;

  typedef enum logic [1:0] {
    NO_ORDER,
    SET_UP,
    FREE,
    REPORT
  } order_kind_e;

  typedef struct packed {
    order_kind_e kind;
    queue_id_t queue;
    logic [31:0] data;
  } order_t;

  // ---- The host's orders ----

  order_t new_order, order, reading_order_q, order_q;
  queue_id_t closing_queue_q;
  logic closing_q, order_valid, packet_needs_table, obeys;

  always_comb begin
    new_order = '{kind: NO_ORDER, queue: queue_id_t'(access_i.index), data: access_i.data};
    if (closing_q) new_order = '{kind: SET_UP, queue: closing_queue_q, data: '0};
    else if (writes(access_i, QUEUE_SETUP)) new_order.kind = SET_UP;
    else if (writes(access_i, QUEUE_FREED)) new_order.kind = FREE;
    else if (access_i.valid && !access_i.write && access_i.name == QUEUE_PROGRESS) new_order.kind = REPORT;
  end

  fifo #(
      .item_t(order_t),
      .DEPTH (16),
      .ROOM  (16 - QUEUES - 2)
  ) orders (
      .clk_i,
      .rst_i,
      .item_i (new_order),
      .push_i (new_order.kind != NO_ORDER),
      .room_o,
      .item_o (order),
      .valid_o(order_valid),
      .pop_i  (obeys)
  );

  assign packet_needs_table = coming_i.valid && coming_i.stored != 0;
  assign obeys = order_valid && !packet_needs_table;
  assign pending_o = closing_q || order_valid || reading_order_q.kind != NO_ORDER || order_q.kind != NO_ORDER;

  // A context that opens takes no message until its queues have been closed.
  ctx_set_t receiving_q;

  always_ff @(posedge clk_i) begin
    if (opened_i.valid) begin
      closing_q <= 1'b1;
      closing_queue_q <= {opened_i.ctx, QUEUE_BITS'(0)};
    end else if (closing_q) begin
      closing_q <= !(&closing_queue_q[QUEUE_BITS-1:0]);
      closing_queue_q <= closing_queue_q + 1'b1;
    end
    receiving_q <= pending_o || opened_i.valid ? receiving_q & enabled_i : enabled_i;

    reading_order_q.kind <= NO_ORDER;
    if (obeys) reading_order_q <= order;
    order_q <= reading_order_q;
    if (rst_i) closing_q <= 1'b0;
  end

  // ---- What can be known a cycle early ----

  logic [31:0] key;
  lines_t body_lines_q;
  logic present_q, key_matches_q;

  lut_ram #(
      .item_t(logic [31:0]),
      .DEPTH (CONTEXTS)
  ) keys (
      .clk_i,
      .clear_i(rst_i),
      .write_i(writes(access_i, CONTEXT_KEY)),
      .write_address_i(ctx_t'(access_i.index)),
      .item_i(access_i.data),
      .read_address_i(near_i.envelope.ctx),
      .item_o(key)
  );

  always_ff @(posedge clk_i) begin
    if (near_i.valid) begin
      present_q <= receiving_q[near_i.envelope.ctx];
      key_matches_q <= near_i.envelope.key == key;
      body_lines_q <= near_i.envelope.length <= length_t'(SLOT_MARK_AT) ? '0 : lines_for(near_i.envelope.length);
    end
  end

  // ---- The verdict ----

  // A word of the lanes' table has the lanes of several contexts of one node.
  localparam int unsigned LANE_WORD_BITS = 64;
  localparam int unsigned LANE_WORDS = NODES * CONTEXTS * LANES / LANE_WORD_BITS;

  typedef struct packed {
    logic [$clog2(LANE_WORDS)-1:0] word;
    logic [$clog2(LANE_WORD_BITS)-1:0] position;
  } lane_t;

  function automatic lane_t lane_of(packet_t packet);
    return {node_t'(packet.header.node), packet.header.ctx, packet.envelope.lane};
  endfunction

  queue_t queue, queue_d;
  queue_setup_t setup;
  ring_index_t freed;
  logic [LANE_WORD_BITS-1:0] refused, refused_d;
  lane_t coming_lane, lane;
  status_e verdict;
  logic message, behind_refusal, too_long, full, lands;

  assign coming_lane = lane_of(coming_i);
  assign lane = lane_of(packet_i);

  state_table #(
      .state_t(queue_t),
      .DEPTH  (CONTEXTS * QUEUES)
  ) queues (
      .clk_i,
      .rst_i,
      .lookup_i (packet_needs_table || order_valid),
      .address_i(packet_needs_table ? {coming_i.envelope.ctx, coming_i.envelope.queue} : order.queue),
      .state_o  (queue),
      .state_i  (queue_d)
  );

  state_table #(
      .state_t(logic [LANE_WORD_BITS-1:0]),
      .DEPTH  (LANE_WORDS)
  ) lanes (
      .clk_i,
      .rst_i,
      .lookup_i (packet_needs_table),
      .address_i(coming_lane.word),
      .state_o  (refused),
      .state_i  (refused_d)
  );

  assign setup = order_q.data;
  assign freed = order_q.data;
  assign message = is_judged(fate_i) && packet_i.header.kind == PACKET_KIND_MESSAGE;
  assign behind_refusal = packet_i.envelope.follows && refused[lane.position];
  assign too_long = body_lines_q >> queue.lines_log2 != 0;
  assign full = index_t'(queue.progress.card - queue.progress.host) >> queue.slots_log2 != 0;

  always_comb begin
    if (!present_q || (!key_matches_q && !packet_i.foreign)) verdict = STATUS_NO_RECEIVER;
    else if (behind_refusal || !queue.open) verdict = STATUS_REFUSED;
    else if (too_long) verdict = STATUS_TOO_LONG;
    else verdict = full ? STATUS_REFUSED : STATUS_ACCEPTED;
    lands = (message || fate_i == FATE_FOREIGN) && verdict == STATUS_ACCEPTED;

    refused_d = refused;
    if (message) refused_d[lane.position] = verdict == STATUS_REFUSED;

    queue_d = queue;
    if (lands) queue_d.progress.card = queue.progress.card + 1'b1;
    if (order_q.kind == FREE) queue_d.progress.host = freed.index;
    if (order_q.kind == SET_UP) begin
      queue_d = '{
          open: setup.open,
          lines_log2: setup.lines_log2,
          slots_log2: setup.slots_log2,
          page: setup.page,
          progress: {2{index_t'(FIRST_INDEX)}}
      };
    end
  end

  assign delivery_valid_o = packet_i.valid && packet_i.stored != 0;
  assign delivery_o = '{
      lands: lands,
      stored: packet_i.stored,
      body_lines: body_lines_q,
      ctx: packet_i.envelope.ctx,
      slot: page_offset(queue.page) + (line_offset_t'(wrapped(queue.progress.card, queue.slots_log2)) << queue.lines_log2),
      mark: '{
          index: queue.progress.card,
          ctx: packet_i.foreign ? '0 : packet_i.header.ctx,
          node: packet_i.foreign ? '0 : node_t'(packet_i.header.node),
          kind: packet_i.foreign ? SLOT_KIND_FRAME : SLOT_KIND_MESSAGE,
          length: packet_i.envelope.length,
          default: '0
      }
  };

  always_ff @(posedge clk_i) begin
    verdict_o <= message || packet_i.foreign ? verdict : STATUS_ACCEPTED;
    if (access_i.valid) value_o <= '0;
    else if (order_q.kind == REPORT && queue.open) value_o <= queue.progress;
  end
endmodule
