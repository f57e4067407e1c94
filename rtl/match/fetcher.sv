// Gets the data of matched offers. A fetch waits its turn for one of `CARD_TICKETS` berths, and keeps it
// until its get has been settled and its ticket closed. A get that is refused is issued again.
//
// The berths are visited in turn, for as long as something may have changed.
module fetcher
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input access_t     access_i,
    input logic [31:0] incarnation_i,
    input ctx_set_t    enabled_i,
    input ctx_event_t  opened_i,

    // Each offer is followed by the finding of its message.
    input offer_t   offer_i,
    input logic     offer_valid_i,
    input finding_t finding_i,
    input receive_t receive_i,

    output own_get_t  get_o,
    input  logic      get_taken_i,
    input  get_news_t get_news_i,

    output ctx_event_t returned_o,  // Never in the cycle after an opening.
    output logic       busy_o
);
  typedef struct packed {
    ctx_t ctx;
    sender_t source;
    logic [15:0] name;
    landing_place_t landing;
    offer_t offer;
  } fetch_t;

  typedef logic [CARD_TICKETS-1:0] berth_set_t;

  offer_t offer;
  fetch_t waiting, stored, fetch_q;
  berth_t berth_q;
  logic waiting_valid, moors;

  deep_fifo #(
      .item_t(offer_t),
      .DEPTH (BUFFER_LINES)
  ) offers (
      .clk_i,
      .rst_i,
      .item_i (offer_i),
      .push_i (offer_valid_i),
      .room_o (),
      .item_o (offer),
      .valid_o(),
      .pop_i  (finding_i.valid && finding_i.offers)
  );

  deep_fifo #(
      .item_t(fetch_t),
      .DEPTH (RECEIVES)
  ) fetches (
      .clk_i,
      .rst_i,
      .item_i (fetch_t'{ctx: finding_i.ctx, source: finding_i.source, name: receive_i.name, landing: receive_i.landing, offer: offer}),
      .push_i (finding_i.valid && finding_i.fetches),
      .room_o (),
      .item_o (waiting),
      .valid_o(waiting_valid),
      .pop_i  (moors)
  );

  lut_ram #(
      .item_t(fetch_t),
      .DEPTH (CARD_TICKETS)
  ) berths (
      .clk_i,
      .clear_i(1'b0),
      .write_i(moors),
      .write_address_i(berth_q),
      .item_i(waiting),
      .read_address_i(berth_q),
      .item_o(stored)
  );

  // ---- A visit ----

  typedef enum logic [1:0] {
    LOOK,
    WEIGH,
    ACT,
    ISSUE
  } step_e;

  step_e step_q;
  berth_set_t occupied_q, unissued_q, unsettled_q, open_q;
  logic [$clog2(CARD_TICKETS)+1:0] visits_q;  // Still to make.
  logic [25:0] serial_q;
  logic alive_q, at_rest_q, truncates_q, stirred, acts;

  assign stirred = get_news_i.valid || writes(access_i, CONTEXT_SWITCH) || (waiting_valid && occupied_q != '1);
  assign acts = step_q == ACT && !opened_i.valid;
  assign moors = acts && !occupied_q[berth_q] && waiting_valid;
  assign busy_o = visits_q != 0 || step_q != LOOK;

  always_ff @(posedge clk_i) begin
    returned_o.valid <= 1'b0;

    case (step_q)
      LOOK:
      if (visits_q != 0) begin
        step_q   <= WEIGH;
        fetch_q  <= stored;
        visits_q <= visits_q - 1'b1;
      end
      WEIGH: begin
        step_q <= ACT;
        alive_q <= enabled_i[fetch_q.ctx];
        // A context that is switched off has its tickets dropped, with no news.
        at_rest_q <= occupied_q[berth_q] && !unsettled_q[berth_q] && !(open_q[berth_q] && enabled_i[fetch_q.ctx]);
        truncates_q <= fetch_q.landing.bytes < fetch_q.offer.terms.bytes;
      end
      ACT:
      if (moors) begin
        step_q <= LOOK;
        {occupied_q[berth_q], unissued_q[berth_q], unsettled_q[berth_q], open_q[berth_q]} <= 4'b1100;
      end else if (acts && at_rest_q && unissued_q[berth_q] && alive_q) begin
        step_q <= ISSUE;
        {unissued_q[berth_q], unsettled_q[berth_q], open_q[berth_q]} <= 3'b011;
        serial_q <= serial_q + 1'b1;
      end else if (acts) begin
        step_q <= LOOK;
        berth_q <= berth_q + 1'b1;
        returned_o <= '{valid: at_rest_q, ctx: fetch_q.ctx};
        if (at_rest_q) occupied_q[berth_q] <= 1'b0;
      end
      ISSUE:
      if (get_taken_i) begin
        step_q  <= LOOK;
        berth_q <= berth_q + 1'b1;
      end
    endcase

    if (get_news_i.valid) begin
      if (get_news_i.settled) unsettled_q[get_news_i.berth] <= 1'b0;
      if (get_news_i.closed) open_q[get_news_i.berth] <= 1'b0;
      if (get_news_i.refused) unissued_q[get_news_i.berth] <= 1'b1;
    end
    if (stirred) visits_q <= $bits(visits_q)'(CARD_TICKETS + 1);

    // Replies to an earlier incarnation are unlikely to have these serials.
    if (writes(access_i, CARD_SWITCH)) serial_q <= {incarnation_i[9:0], 16'b0};

    if (rst_i) begin
      step_q <= LOOK;
      {occupied_q, visits_q, berth_q} <= '0;
    end
  end

  // ---- The get, as a host would write it ----

  always_comb begin
    get_o = '{valid: step_q == ISSUE, ctx: fetch_q.ctx, line: '0};
    get_o.line[8*TARGET_AT+:64] = fetch_q.offer.target;
    get_o.line[8*EXTENT_AT+:64] = extent_t'{
        remaining: truncates_q ? fetch_q.landing.bytes : fetch_q.offer.terms.bytes,
        ticket: $clog2(TICKETS)'(TICKETS - CARD_TICKETS) | $clog2(TICKETS)'(berth_q),
        serial: serial_q
    };
    get_o.line[8*LOCAL_AT+:OFFSET_BITS] = fetch_q.landing.offset;
    get_o.line[8*COMMAND_ENVELOPE_AT+:64] = envelope_t'{
        key: fetch_q.offer.terms.key,
        length: length_t'(ACCESS_BYTES),
        ctx: fetch_q.source.ctx,
        treatment: TREATMENT_PLAIN,
        default: '0
    };
    get_o.line[8*COMMAND_HEADER_AT+:64] = command_header_t'{
        opcode: OPCODE_GET,
        node: 16'(fetch_q.source.node),
        token: fetch_q.name,
        default: '0
    };
  end
endmodule
