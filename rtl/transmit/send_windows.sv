// The sending end of every connection: numbers packets, hears answers and keeps time-outs.
//
// It does one of those in each cycle, and knows packets only by their count. What has to be done with
// the packets themselves leaves as a job for `flight_lists`.
module send_windows
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input logic [7:0] retry_limit_i,

    // Reservations on one connection are at least two cycles apart.
    input  departure_t departure_i,
    input  logic       claimed_i,            // There may be a departure, so nothing else is done.
    input  node_t      command_node_i,
    output logic       command_window_full_o,
    input  node_t      reply_node_i,
    output logic       reply_window_full_o,
    output logic       window_opened_o,
    output logic       calm_o,               // Packets are welcome. A few may still follow its fall.
    output logic       steady_o,             // Calm, and not about to give up.

    input  answer_t answer_i,
    input  logic    answer_valid_i,
    output logic    answer_ready_o,

    // A watched connection is given a tick every half time-out, and must ask again to get the next.
    input  connection_t tick_i,
    input  logic  tick_valid_i,
    output logic  tick_ready_o,
    output connection_t watch_o,
    output logic  watch_valid_o,

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_room_i,
    input  logic recovered_i,  // A job that sends again, or gives up, is done.

    output tally_t tally_o,
    output logic   busy_o
);
  typedef logic [$clog2(SEND_WINDOW)-1:0] place_t;

  typedef struct packed {
    logic watched;
    logic [7:0] timeouts;  // In a row.
    logic [MAX_BACKOFF+1:0] ticks;  // Since the last progress or time-out.
    entry_t newest;
    logic [$clog2(REPLY_WINDOW):0] unnumbered;  // Replies that have their place, and wait for their data.
    place_t reach;  // Where the reserved places would end with one more.
    psn_t next;
    psn_t oldest;
  } window_t;

  localparam window_t NEW_WINDOW = '{
      oldest: psn_t'(FIRST_PSN),
      next: psn_t'(FIRST_PSN),
      reach: place_t'(FIRST_PSN + 1),
      default: '0
  };

  typedef enum logic [2:0] {
    NOTHING,
    DEPARTURE,
    ACK,
    NAK,
    TICK
  } cause_e;

  typedef struct packed {
    cause_e cause;
    departure_t departure;  // Its `connection` serves every cause.
    status_e verdict;
    logic [7:0] run;
    psn_t psn;
  } operation_t;

  // ---- Choosing an operation ----

  operation_t reading_q, changing_q;
  psn_t run_start_q, run_end_q;  // Of an `Ack`: its first packet, and the one after its last.
  logic [5:0] recoveries_q;
  logic [2:0] ticked_q;
  logic recovery_begun_q, operates;
  connection_t connection;

  assign steady_o = calm_o && ticked_q == 0;
  assign tick_ready_o = tick_valid_i && calm_o && !claimed_i;
  assign answer_ready_o = answer_valid_i && job_room_i && !claimed_i && !(tick_valid_i && calm_o);
  assign operates = claimed_i || tick_ready_o || answer_ready_o;
  assign connection = claimed_i ? departure_i.connection : tick_valid_i && calm_o ? tick_i : answer_i.connection;

  always_ff @(posedge clk_i) begin
    // While packets are being sent again, new ones would only lengthen the next go-back, and a
    // time-out would blame a node for what has not left yet.
    calm_o   <= job_room_i && recoveries_q == 0 && !recovery_begun_q;
    ticked_q <= {ticked_q[1:0], tick_ready_o};

    if (operates) begin
      reading_q <= '{
          cause: NOTHING,
          departure: departure_i,
          verdict: answer_i.verdict,
          run: answer_i.run,
          psn: answer_i.psn
      };
      reading_q.departure.connection <= connection;
    end
    if (rst_i || !operates) reading_q.cause <= NOTHING;
    else if (claimed_i) reading_q.cause <= DEPARTURE;
    else if (tick_ready_o) reading_q.cause <= TICK;
    else reading_q.cause <= answer_i.nak ? NAK : ACK;

    changing_q <= reading_q;
    run_start_q <= reading_q.psn - psn_t'(reading_q.run);
    run_end_q <= reading_q.psn + 1'b1;
  end

  // ---- The protocol ----

  window_t window, window_d;
  departure_t departure;
  logic [3:0] backoff;
  logic [MAX_BACKOFF:0] periods;
  logic numbers, empty, in_window, expired, timed_out, gives_up, settles;

  state_table #(
      .state_t(window_t),
      .DEPTH  (CONNECTIONS),
      .INITIAL(NEW_WINDOW)
  ) windows (
      .clk_i,
      .rst_i,
      .lookup_i (operates),
      .address_i(connection),
      .state_o  (window),
      .state_i  (window_d)
  );

  assign departure = changing_q.departure;
  assign numbers = changing_q.cause == DEPARTURE && departure.departs && departure.route == ROUTE_PACKET;

  assign empty = packets_t'(window.next) == packets_t'(window.oldest);
  assign in_window = !precedes(changing_q.psn, window.oldest) && precedes(changing_q.psn, window.next);
  assign settles = changing_q.cause == ACK && in_window && !precedes(window.oldest, run_start_q);

  // The first tick may come at once, so a time-out takes one more than twice its multiple.
  assign backoff = window.timeouts < 8'(MAX_BACKOFF) ? window.timeouts[3:0] : 4'(MAX_BACKOFF);
  assign periods = window.ticks[MAX_BACKOFF+1:1];
  assign expired = periods[backoff];
  assign gives_up = 9'(window.timeouts) + 1'b1 >= 9'(retry_limit_i);

  // Giving up on replies waits for those that have no number yet, or they would follow a hole in their get.
  assign timed_out = changing_q.cause == TICK && !empty && expired
      && !(gives_up && window.unnumbered != 0);

  always_comb begin
    window_d = window;
    job_valid_o = 1'b0;
    job_o = '{
        kind: JOB_RESEND,
        status: changing_q.verdict,
        oldest: empty,
        count: packets_t'(window.next) - packets_t'(window.oldest),
        unreadable: departure.unreadable,
        connection: departure.connection,
        previous: window.newest,
        entry: departure.entry,
        psn: window.oldest
    };

    case (changing_q.cause)
      DEPARTURE: begin
        job_valid_o = departure.departs;
        job_o.kind = departure.route == ROUTE_PACKET ? JOB_APPEND : departure.route == ROUTE_FRAME ? JOB_FRAME
            : JOB_REJECT;
        job_o.psn = window.next;
        if (departure.reserves) window_d.reach = window.reach + 1'b1;
        if (departure.connection.response && departure.reserves) window_d.unnumbered = window.unnumbered + 1'b1;
        if (departure.connection.response && numbers) window_d.unnumbered = window.unnumbered - 1'b1;
        if (numbers) begin
          window_d.next = window.next + 1'b1;
          window_d.newest = departure.entry;
          window_d.watched = 1'b1;
        end
      end
      ACK: begin
        job_valid_o = settles;
        job_o.kind  = JOB_SETTLE;
        job_o.count = packets_t'(run_end_q) - packets_t'(window.oldest);
        if (settles) begin
          window_d.oldest = run_end_q;
          window_d.timeouts = '0;
          window_d.ticks = '0;
        end
      end
      NAK: job_valid_o = in_window;
      TICK: begin
        job_valid_o = timed_out;
        window_d.watched = !empty;
        window_d.ticks = empty || timed_out ? '0 : expired ? window.ticks : window.ticks + 1'b1;
        if (timed_out) window_d.timeouts = gives_up ? '0 : window.timeouts + 1'b1;
        if (gives_up) begin
          job_o.kind   = JOB_SETTLE;
          job_o.status = STATUS_UNREACHABLE;
        end
        if (timed_out && gives_up) window_d.oldest = window.next;
      end
      default: ;
    endcase
  end

  // ---- What follows from it ----

  // The full windows are marked apart from the table, because a submission must know at once.
  place_t window_mask;
  logic fills, frees;
  logic [1:0] marked_full;

  assign window_mask = departure.connection.response ? place_t'(REPLY_WINDOW - 1) : place_t'(SEND_WINDOW - 1);
  assign fills = changing_q.cause == DEPARTURE && departure.reserves
      && ((window.reach ^ place_t'(window.oldest)) & window_mask) == 0;
  assign frees = settles || (timed_out && gives_up);
  assign busy_o = reading_q.cause != NOTHING;

  for (genvar response = 0; response < 2; response++) begin : g_space
    lut_ram #(.DEPTH(NODES)) full_windows (
        .clk_i,
        .clear_i(rst_i),
        .write_i((fills || frees) && departure.connection.response == 1'(response)),
        .write_address_i(departure.connection.node),
        .item_i(fills),
        .read_address_i(response == 1 ? reply_node_i : command_node_i),
        .item_o(marked_full[response])
    );
  end

  assign command_window_full_o = marked_full[0] || (fills && departure.connection == {1'b0, command_node_i});
  assign reply_window_full_o = marked_full[1];

  always_ff @(posedge clk_i) begin
    window_opened_o <= frees;
    watch_o <= departure.connection;
    watch_valid_o <= changing_q.cause == TICK ? !empty : numbers && !window.watched;

    recovery_begun_q <= timed_out || (changing_q.cause == NAK && in_window);
    recoveries_q <= rst_i ? '0 : recoveries_q + 6'(recovery_begun_q) - 6'(recovered_i);

    tally_o <= '0;
    tally_o[COUNTER_TIMEOUTS] <= timed_out;

    if (!rst_i && numbers) keeps_to_the_window : assert (window.next - window.oldest < SEND_WINDOW);
  end
endmodule
