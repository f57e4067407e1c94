// Keeps the contexts' receive queues, and finds each message its slot. A packet is shown two cycles and
// one cycle before its verdict.
//
// The host's orders use the same table, in the cycles that packets leave free. A message has at least
// two beats, so there always are some.
module receive_queues
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,
    output logic        room_o,     // For more accesses.
    output logic        pending_o,  // An access has yet to take effect.
    input  ctx_event_t  opened_i,

    input packet_t coming_i,
    input packet_t near_i,

    // A message takes the slot if it is admitted and the verdict is `STATUS_ACCEPTED`.
    output status_e verdict_o,
    output page_t   page_o,
    output offset_t slot_o,     // From the start of that page.
    output index_t  index_o,
    input  logic    admitted_i
);
  localparam int unsigned QUEUE_BITS = $clog2(QUEUES);

  typedef logic [$clog2(CONTEXTS*QUEUES)-1:0] queue_id_t;

  typedef struct packed {
    logic open;
    logic full;  // Follows from `progress`, but a verdict has no time to work it out.
    logic [2:0] lines_log2;
    logic [3:0] slots_log2;
    page_t page;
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

  always_ff @(posedge clk_i) begin
    if (opened_i.valid) begin
      closing_q <= 1'b1;
      closing_queue_q <= {opened_i.ctx, QUEUE_BITS'(0)};
    end else if (closing_q) begin
      closing_q <= !(&closing_queue_q[QUEUE_BITS-1:0]);
      closing_queue_q <= closing_queue_q + 1'b1;
    end

    reading_order_q.kind <= NO_ORDER;
    if (obeys) reading_order_q <= order;
    order_q <= reading_order_q;
    if (rst_i) closing_q <= 1'b0;
  end

  // ---- The queues ----

  queue_t queue, queue_d;
  queue_setup_t setup;
  ring_index_t freed;
  lines_t body_lines_q;
  logic too_long;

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

  assign setup = order_q.data;
  assign freed = order_q.data;
  assign too_long = body_lines_q >> queue.lines_log2 != 0;

  assign verdict_o = !queue.open ? STATUS_REFUSED : too_long ? STATUS_TOO_LONG : queue.full ? STATUS_REFUSED
      : STATUS_ACCEPTED;
  assign index_o = queue.progress.card;
  assign page_o = queue.page;
  assign slot_o = in_bytes(line_offset_t'(wrapped(index_o, queue.slots_log2)) << queue.lines_log2);

  always_comb begin
    queue_d = queue;
    if (admitted_i && queue.open && !too_long && !queue.full) begin
      queue_d.progress.card = queue.progress.card + 1'b1;
      queue_d.full = wrapped(queue.progress.host + ~queue.progress.card, queue.slots_log2) == 0;
    end
    if (order_q.kind == FREE) begin
      queue_d.progress.host = freed.index;
      queue_d.full = index_t'(queue.progress.card - freed.index) >> queue.slots_log2 != 0;
    end
    if (order_q.kind == SET_UP) begin
      queue_d = '{
          open: setup.open,
          full: 1'b0,
          lines_log2: setup.lines_log2,
          slots_log2: setup.slots_log2,
          page: setup.page,
          progress: {2{index_t'(FIRST_INDEX)}}
      };
    end
  end

  always_ff @(posedge clk_i) begin
    if (near_i.valid)
      body_lines_q <= near_i.envelope.length <= length_t'(SLOT_MARK_AT) ? '0 : lines_for(near_i.envelope.length);

    if (access_i.valid) value_o <= '0;
    else if (order_q.kind == REPORT && queue.open) value_o <= queue.progress;
  end
endmodule
