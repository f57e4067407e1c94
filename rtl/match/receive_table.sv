// Keeps the receives in chains, oldest first, and carries out one search after another on them.
//
// Exact receives are chained by their bucket, and wild ones by their context. A message that finds its
// receive first in a bucket takes three cycles and a post one, and each further link takes four. While
// its context has wild receives a message scouts its bucket, looks for an older wild one, and only then
// settles for the exact one.
module receive_table
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_match_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  search_t search_i,
    output logic    taken_o,

    // The search that is next, and what its status would be if it is a post and starts now.
    output search_t    coming_o,
    output logic       coming_has_wild_o,
    input  status_e    post_status_i,
    input  logic       may_start_i,
    input  ctx_event_t opened_i,           // No search ends in the next cycle.

    // A search ends. What it has found is in `receive_o` during the next cycle.
    output finding_t finding_o,
    output receive_t receive_o,

    output logic busy_o
);
  typedef logic [$clog2(RECEIVES)-1:0] place_t;

  typedef struct packed {
    logic   occupied;
    place_t head;
    place_t tail;
  } chain_t;

  typedef enum logic [2:0] {
    IDLE,
    READ,
    LOAD,
    COMPARE,
    DECIDE
  } step_e;

  step_e step_q;
  search_t search_q;
  chain_t wild_chains_q[CONTEXTS];
  chain_t bucket, bucket_q, chain_q, changed;
  logic starts, ends, in_wild_q, rewrites;
  ctx_event_t opened_q;

  // ---- The coming search reads its bucket until no search ahead of it can change that ----

  logic current_q, clashes;

  assign taken_o = !coming_o.valid || starts;
  assign coming_has_wild_o = wild_chains_q[coming_o.ctx].occupied;
  assign clashes = taken_o
      ? (step_q != IDLE && search_q.bucket == search_i.bucket) || (coming_o.valid && coming_o.bucket == search_i.bucket)
      : step_q != IDLE && search_q.bucket == coming_o.bucket;

  // What a search takes with it as it starts must not be changed by the one that ends in that cycle.
  assign starts = coming_o.valid && current_q && may_start_i && (step_q == IDLE
      || (ends && !in_wild_q && !(search_q.kind != SEARCH_MESSAGE && coming_o.kind == SEARCH_POST)));

  block_ram #(
      .item_t(chain_t),
      .DEPTH (2 ** $bits(bucket_t))
  ) buckets (
      .clk_i,
      .clear_i(rst_i),
      .write_i(rewrites && !in_wild_q),
      .write_address_i(search_q.bucket),
      .item_i(changed),
      .read_i(search_i.valid || coming_o.valid),
      .read_address_i(taken_o ? search_i.bucket : coming_o.bucket),
      .item_o(bucket)
  );

  always_ff @(posedge clk_i) begin
    current_q <= !clashes;
    if (taken_o) coming_o.valid <= 1'b0;
    if (taken_o && search_i.valid) coming_o <= search_i;
    if (rst_i) coming_o.valid <= 1'b0;
  end

  // ---- Walking a chain ----

  receive_t stored;
  place_t place_q, previous_q, next, next_q, vacant;
  age_t clock_q, rival_age_q;
  status_e status_q;
  logic scouts_q, has_rival_q, found_q, at_head_q, at_tail_q, can_land_q, is_over, goes_wild, goes_back;

  assign is_over = step_q == DECIDE && (found_q || at_tail_q);
  assign goes_wild = is_over && scouts_q;
  assign goes_back = is_over && has_rival_q && !found_q;
  assign ends = is_over && !scouts_q && !goes_back && !opened_q.valid;
  assign busy_o = coming_o.valid || step_q != IDLE;

  function automatic logic is_wanted();
    logic same_source = receive_o.source == search_q.source;
    tag_t difference = receive_o.tag ^ search_q.tag;
    if (receive_o.ctx != search_q.ctx) return 1'b0;
    case (search_q.kind)
      SEARCH_MESSAGE:
      return (same_source || receive_o.any_source) && (difference & ~receive_o.ignore) == 0
          && (!has_rival_q || receive_o.age < rival_age_q);
      SEARCH_CANCEL:
      return same_source && difference == 0 && {receive_o.any_source, receive_o.ignore, receive_o.name}
          == {search_q.order.any_source, search_q.order.ignore, search_q.order.name};
      default: return 1'b1;
    endcase
  endfunction

  // A post only needs the chain's ends, and an empty chain has nothing to read.
  task automatic begin_chain(chain_t chain, logic posts, step_e first_step);
    chain_q <= chain;
    place_q <= chain.head;
    {found_q, at_head_q, at_tail_q} <= 3'b011;
    step_q <= chain.occupied && !posts ? first_step : DECIDE;
  endtask

  always_ff @(posedge clk_i) begin
    opened_q <= opened_i;

    case (step_q)
      READ: step_q <= LOAD;
      LOAD: begin
        step_q <= COMPARE;
        receive_o <= stored;
        next_q <= next;
      end
      COMPARE: begin
        step_q <= DECIDE;
        found_q <= is_wanted();
        at_tail_q <= place_q == chain_q.tail;
        can_land_q <= receive_o.landing.bytes != 0;
      end
      DECIDE:
      if (!is_over) begin
        step_q <= READ;
        {previous_q, place_q, at_head_q} <= {place_q, next_q, 1'b0};
      end else if (goes_wild) begin
        begin_chain(wild_chains_q[search_q.ctx], 1'b0, READ);
        {scouts_q, in_wild_q, has_rival_q, rival_age_q} <= {2'b01, found_q, receive_o.age};
      end else if (goes_back) begin
        begin_chain(bucket_q, 1'b0, READ);
        {in_wild_q, has_rival_q} <= '0;
      end else if (ends) step_q <= IDLE;
      default: ;
    endcase

    if (starts) begin
      if (coming_o.wild) begin_chain(wild_chains_q[coming_o.ctx], coming_o.kind == SEARCH_POST, READ);
      else begin_chain(bucket, coming_o.kind == SEARCH_POST, LOAD);
      search_q <= coming_o;
      bucket_q <= bucket;
      status_q <= post_status_i;
      in_wild_q <= coming_o.wild;
      scouts_q <= coming_o.kind == SEARCH_MESSAGE && coming_has_wild_o;
      has_rival_q <= 1'b0;
    end

    if (rst_i) step_q <= IDLE;
  end

  // ---- Changing it ----

  logic adds, removes, reads, vacant_valid;

  assign adds = ends && search_q.kind == SEARCH_POST && status_q == STATUS_ACCEPTED;
  assign removes = ends && found_q;
  assign rewrites = adds || removes;
  assign reads = starts || step_q == READ;

  always_comb begin
    if (!found_q) changed = '{occupied: 1'b1, head: chain_q.occupied ? chain_q.head : vacant, tail: vacant};
    else
      changed = '{
          occupied: !(at_head_q && at_tail_q),
          head: at_head_q ? next_q : chain_q.head,
          tail: at_tail_q ? previous_q : chain_q.tail
      };
  end

  assign finding_o = '{
      valid: ends,
      kind: search_q.kind,
      ctx: search_q.ctx,
      source: search_q.source,
      found: found_q,
      wild: in_wild_q,
      offers: search_q.offers,
      fetches: found_q && search_q.offers && can_land_q,
      status: search_q.kind == SEARCH_POST ? status_q : found_q ? STATUS_ACCEPTED : STATUS_NOT_POSTED,
      token: search_q.order.token
  };

  block_ram #(
      .item_t(receive_t),
      .DEPTH (RECEIVES)
  ) receives (
      .clk_i,
      .clear_i(1'b0),
      .write_i(adds),
      .write_address_i(vacant),
      .item_i(receive_t'{
          ctx: search_q.ctx,
          source: search_q.source,
          any_source: search_q.order.any_source,
          tag: search_q.tag,
          ignore: search_q.order.ignore,
          name: search_q.order.name,
          landing: search_q.order.landing,
          age: clock_q
      }),
      .read_i(reads),
      .read_address_i(step_q == READ ? place_q : bucket.head),
      .item_o(stored)
  );

  block_ram #(
      .item_t(place_t),
      .DEPTH (RECEIVES)
  ) links (
      .clk_i,
      .clear_i(1'b0),
      .write_i((adds && chain_q.occupied) || (removes && !at_head_q)),
      .write_address_i(found_q ? previous_q : chain_q.tail),
      .item_i(found_q ? next_q : vacant),
      .read_i(reads),
      .read_address_i(step_q == READ ? place_q : bucket.head),
      .item_o(next)
  );

  free_list #(
      .number_t(place_t),
      .COUNT(RECEIVES)
  ) vacancies (
      .clk_i,
      .rst_i,
      .number_o(vacant),
      .valid_o(vacant_valid),
      .take_i(adds),
      .number_i(place_q),
      .give_i(removes)
  );

  always_ff @(posedge clk_i) begin
    if (adds) clock_q <= clock_q + 1'b1;
    if (opened_q.valid || (rewrites && in_wild_q))
      wild_chains_q[opened_q.valid ? opened_q.ctx : search_q.ctx] <= opened_q.valid ? '0 : changed;

    if (rst_i) clock_q <= '0;
    else if (adds) a_post_has_its_place : assert (vacant_valid);
  end
endmodule
