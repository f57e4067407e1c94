// Remembers each context's gets and atomics under way, and closes a ticket on the first of its last
// reply, a failure, and a long silence. It deals with one of those at a time.
//
// A last reply's ending leaves before its data is written. The completion waits for that.
module tickets
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input logic [7:0]      retry_limit_i,
    input ctx_set_t        enabled_i,
    input ticket_opening_t opening_i,

    input  ticket_query_t  response_i,
    output ticket_answer_t response_answer_o,
    input  ticket_query_t  failed_request_i,
    output ticket_answer_t failed_request_answer_o,

    output ending_t ending_o,
    input  logic    ending_ready_i,

    input  logic heartbeat_i,  // Every half time-out, while any ticket is open.
    output logic any_open_o,
    output logic busy_o
);
  typedef logic [$clog2(TICKETS)-1:0] number_t;
  typedef logic [TICKETS-1:0] ticket_set_t;

  typedef struct packed {
    ticket_set_t open;
    ticket_set_t silent;  // Has had no reply since the last sweep.
  } book_t;

  typedef enum logic [2:0] {
    CHOOSE,
    READ,
    LOAD,
    CHECK,
    COMMIT
  } step_e;

  typedef enum logic [1:0] {
    RESPONSE,
    FAILED_REQUEST,
    SWEEP
  } cause_e;

  step_e step_q;
  cause_e cause_q;
  ticket_query_t query_q;
  ticket_t stored, ticket_q;
  book_t books_q[CONTEXTS];
  ctx_set_t holding_q;  // Has an open ticket.

  block_ram #(
      .item_t(ticket_t),
      .DEPTH (CONTEXTS * TICKETS)
  ) records (
      .clk_i,
      .clear_i(1'b0),
      .write_i(opening_i.valid),
      .write_address_i({opening_i.ctx, opening_i.number}),
      .item_i(opening_i.ticket),
      .read_i(step_q == READ),
      .read_address_i({query_q.ctx, query_q.extent.ticket}),
      .item_o(stored)
  );

  // ---- The sweep ----

  // A ticket that is silent from one sweep to the next has waited for between one and two periods.
  localparam int unsigned BEATS_PER_RETRY_LOG2 = MAX_BACKOFF + 2;

  logic [7+BEATS_PER_RETRY_LOG2:0] beats_q;
  struct packed {
    logic active;
    ctx_t ctx;
    number_t ticket;
  } sweep_q;
  logic serves_response, serves_request, sweeps;

  // A query stays up in the cycle of its answer.
  assign serves_request = failed_request_i.valid && !failed_request_answer_o.valid;
  assign serves_response = response_i.valid && !response_answer_o.valid;
  assign sweeps = step_q == CHOOSE && sweep_q.active && (cause_q != SWEEP || !(serves_request || serves_response));

  always_ff @(posedge clk_i) begin
    any_open_o <= holding_q != 0;
    if (heartbeat_i && any_open_o && !sweep_q.active) beats_q <= beats_q + 1'b1;
    if (beats_q != 0 && beats_q[BEATS_PER_RETRY_LOG2+:8] == retry_limit_i) begin
      beats_q <= '0;
      sweep_q <= '{active: 1'b1, default: '1};
    end
    // It counts down, and stops by borrowing its own `active`.
    if (sweeps && holding_q[sweep_q.ctx]) sweep_q <= sweep_q - 1'b1;
    else if (sweeps) sweep_q <= {{sweep_q.active, sweep_q.ctx} - 1'b1, number_t'(TICKETS - 1)};
    if (rst_i) {beats_q, sweep_q} <= '0;
  end

  // ---- One ticket ----

  book_t book;
  offset_t end_q;
  logic was_open_q, was_silent_q, whole_q, heeded_q, closes_q;
  logic same_use, heeded, commits;

  assign same_use = ticket_q.serial == query_q.extent.serial;
  assign heeded = was_open_q && (cause_q == SWEEP || (cause_q == FAILED_REQUEST && same_use)
      || (same_use && ticket_q.node == query_q.node && (query_q.failure || end_q <= offset_t'(ticket_q.bytes))));

  // Opening cannot wait for the books' write port.
  logic port_free, alive;
  assign port_free = !opening_i.valid;
  assign commits = step_q == COMMIT && port_free && ending_ready_i;
  assign alive = holding_q[query_q.ctx];
  assign book = books_q[query_q.ctx];
  assign busy_o = step_q != CHOOSE || sweep_q.active || opening_i.valid;

  assign ending_o = '{
      valid: step_q == COMMIT && port_free && heeded_q && closes_q && cause_q != FAILED_REQUEST,
      kind: ENDS_TICKET,
      status: cause_q == SWEEP ? STATUS_UNREACHABLE : query_q.failure ? STATUS_TARGET_FAULT : STATUS_ACCEPTED,
      ctx: query_q.ctx,
      entry: entry_t'(ticket_q.serial),
      note: {ticket_q.own, 32'(ticket_q.token)}
  };

  always_ff @(posedge clk_i) begin
    response_answer_o.valid <= 1'b0;
    failed_request_answer_o.valid <= 1'b0;

    case (step_q)
      CHOOSE:
      if (sweeps) begin
        if (holding_q[sweep_q.ctx]) step_q <= READ;
        cause_q <= SWEEP;
        {query_q.ctx, query_q.extent.ticket} <= {sweep_q.ctx, sweep_q.ticket};
      end else if (serves_request || serves_response) begin
        step_q  <= READ;
        cause_q <= serves_request ? FAILED_REQUEST : RESPONSE;
        query_q <= serves_request ? failed_request_i : response_i;
      end
      READ: begin
        step_q <= LOAD;
        was_open_q <= alive && book.open[query_q.extent.ticket];
        was_silent_q <= book.silent[query_q.extent.ticket];
        end_q <= offset_t'(query_q.offset) + offset_t'(query_q.length);
        whole_q <= 32'(query_q.length) == query_q.extent.remaining;
      end
      LOAD: begin
        step_q   <= CHECK;
        ticket_q <= stored;
      end
      CHECK: begin
        step_q   <= COMMIT;
        heeded_q <= heeded && alive;
        closes_q <= cause_q == SWEEP ? was_silent_q : cause_q == FAILED_REQUEST || query_q.failure || whole_q;
      end
      default: begin
        if (commits) step_q <= CHOOSE;
        // A drain must not be followed by a completion.
        if (!alive) heeded_q <= 1'b0;
        response_answer_o <= '{
            valid: commits && cause_q == RESPONSE,
            honoured: heeded_q && ticket_q.stores,
            token: '0,
            offset: offset_t'(ticket_q.destination) + offset_t'(query_q.offset)
        };
        failed_request_answer_o <= '{
            valid: commits && cause_q == FAILED_REQUEST,
            honoured: heeded_q,
            token: ticket_q.token,
            offset: '0
        };
      end
    endcase

    if (rst_i) begin
      step_q  <= CHOOSE;
      cause_q <= RESPONSE;
    end
  end

  // ---- The books ----

  // A book is empty unless `holding_q` says otherwise, so that switching a context off drops its tickets.
  ctx_t ctx;
  ticket_set_t chosen;
  book_t old, changed;
  logic committed_q;

  assign ctx = opening_i.valid ? opening_i.ctx : query_q.ctx;
  assign chosen = ticket_set_t'(1) << (opening_i.valid ? opening_i.number : query_q.extent.ticket);
  assign old = books_q[ctx];

  always_comb begin
    changed = '{
        open: old.open,
        silent: cause_q == SWEEP && !opening_i.valid ? old.silent | chosen : old.silent & ~chosen
    };
    if (opening_i.valid) changed.open = holding_q[ctx] ? old.open | chosen : chosen;
    else if (closes_q) changed.open = old.open & ~chosen;
  end

  always_ff @(posedge clk_i) begin
    if (opening_i.valid || (commits && heeded_q)) books_q[ctx] <= changed;

    // In the cycle after a commit, `book` shows what it left.
    committed_q <= commits;
    holding_q <= holding_q & enabled_i;
    if (committed_q && book.open == 0) holding_q[query_q.ctx] <= 1'b0;
    if (opening_i.valid) holding_q[opening_i.ctx] <= 1'b1;
  end
endmodule
