// Queues each context's commands, and submits one every other cycle, from the contexts in turn.
//
// Commands wait here, before they have a sequence number, so that a context with much to send or with
// a silent peer holds up no other. A queue is a list of pool entries that ends in an empty one, which
// the next command fills. Submitting takes three overlapping cycles: look, read and offer.
module command_scheduler
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  ctx_event_t  taken_i,
    input  descriptor_t descriptor_i,
    input  node_t       node_i,
    output entry_t      entry_o,       // Where the command belongs.
    input  entry_t      free_entry_i,

    // Two more submissions may follow the fall of `admission_i.room`.
    output submission_t submission_o,
    input  admission_t  admission_i,

    output logic busy_o
);
  typedef struct packed {
    route_e route;
    node_t node;
    lines_t lines;
    line_offset_t source;
    entry_t next;
  } link_t;

  entry_t heads_q[CONTEXTS], tails_q[CONTEXTS];
  ctx_set_t waiting_q;  // May have a command.
  ctx_set_t parked_q;  // Its next command was turned away.
  ctx_t sweep_q;  // May start anywhere.

  ctx_event_t appended_q, reading_q, offer_q;
  entry_t entry_q;  // Serves both later cycles, as no look overlaps a read.
  link_t link, link_q;

  ctx_t turn, ctx;
  entry_t entry;
  logic turn_valid, looking, follows_offer, empty, blocked;

  assign entry_o = tails_q[taken_i.ctx];

  // With nobody waiting, a new command need not wait for its turn to come up.
  assign ctx = turn_valid ? turn : appended_q.ctx;
  assign looking = (turn_valid || appended_q.valid) && admission_i.room && !reading_q.valid;
  assign follows_offer = offer_q.valid && offer_q.ctx == ctx;
  assign entry = follows_offer ? link_q.next : heads_q[ctx];
  assign empty = entry == tails_q[ctx];

  assign blocked = admission_i.blocked;
  assign submission_o = '{
      valid: offer_q.valid,
      route: link_q.route,
      node: link_q.node,
      entry: entry_q,
      read: '{ctx: offer_q.ctx, lines: link_q.lines, offset: link_q.source}
  };
  assign busy_o = appended_q.valid || looking || offer_q.valid;

  round_robin turns (
      .clk_i,
      .rst_i,
      .members_i(waiting_q & ~parked_q),
      .turn_o(turn),
      .valid_o(turn_valid),
      .next_i(looking)
  );

  block_ram #(
      .item_t(link_t),
      .DEPTH (POOL_ENTRIES)
  ) links (
      .clk_i,
      .clear_i(1'b0),
      .write_i(taken_i.valid),
      .write_address_i(entry_o),
      .item_i({descriptor_i.route, node_i, descriptor_i.lines, line_of(descriptor_i.source), free_entry_i}),
      .read_i(looking),
      .read_address_i(entry),
      .item_o(link)
  );

  always_ff @(posedge clk_i) begin
    appended_q <= taken_i;
    reading_q <= '{valid: looking && !empty && !(follows_offer && blocked), ctx: ctx};
    offer_q <= reading_q;
    if (looking) entry_q <= entry;
    if (reading_q.valid) link_q <= link;

    if (looking && empty) waiting_q[ctx] <= 1'b0;
    if (taken_i.valid) waiting_q[taken_i.ctx] <= 1'b1;
    if (offer_q.valid && blocked) begin
      waiting_q[offer_q.ctx] <= 1'b1;
      parked_q[offer_q.ctx]  <= 1'b1;
    end
    if (admission_i.eased) parked_q <= '0;

    // A reset gives each context the entry of its own number.
    if (rst_i || taken_i.valid) tails_q[rst_i ? sweep_q : taken_i.ctx] <= rst_i ? entry_t'(sweep_q) : free_entry_i;
    if (rst_i || (offer_q.valid && !blocked))
      heads_q[rst_i ? sweep_q : offer_q.ctx] <= rst_i ? entry_t'(sweep_q) : link_q.next;

    if (rst_i) begin
      sweep_q <= sweep_q + 1'b1;
      waiting_q <= '0;
      parked_q <= '0;
      reading_q.valid <= 1'b0;
    end
  end
endmodule
