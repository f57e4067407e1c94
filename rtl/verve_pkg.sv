// What the card's blocks say to each other, and the sizes that they agree on.
package verve_pkg;
  import verve_spec_pkg::*;
  import verve_port_pkg::*;

  // ---- Sizes ----

  // A command or a reply has an entry of the pool until it is settled. Replies have their own entries,
  // so that none waits for a command, and one node can take only half of them.
  localparam int unsigned POOL_ENTRIES = 1024;
  localparam int unsigned REPLY_ENTRIES = 128;
  localparam int unsigned COMMAND_ENTRIES = POOL_ENTRIES - REPLY_ENTRIES;
  localparam int unsigned REPLY_WINDOW = REPLY_ENTRIES / 2;

  // The gets and atomics that the card can be serving at once.
  localparam int unsigned DUTIES = 256;

  // The gets that it can have under way for matched offers.
  localparam int unsigned BERTHS = 64;

  // The lines that each DMA reader, and the receive buffer, can hold.
  localparam int unsigned BUFFER_LINES = 512;

  // The longest DMA read and write, in lines.
  localparam int unsigned READ_LINES = 8;
  localparam int unsigned WRITE_LINES = 4;

  // The depth of the deepest table, which a reset must last long enough to clear.
  localparam int unsigned RESET_CYCLES = 8192;

  localparam int unsigned LINE_BITS = $clog2(LINE_BYTES);
  localparam int unsigned PAGE_LINES = PAGE_BYTES / LINE_BYTES;

  typedef logic [$clog2(CONTEXTS)-1:0] ctx_t;
  typedef logic [CONTEXTS-1:0] ctx_set_t;
  typedef logic [$clog2(NODES)-1:0] node_t;
  typedef logic [$clog2(POOL_ENTRIES)-1:0] entry_t;
  typedef logic [$clog2(SEND_WINDOW):0] packets_t;
  typedef logic [31:0] psn_t;
  typedef logic [15:0] index_t;
  typedef logic [12:0] length_t;
  typedef logic [6:0] lines_t;
  typedef logic [$clog2(REGIONS)-1:0] region_t;
  typedef logic [$clog2(DUTIES)-1:0] duty_number_t;

  // A sequence space, to or from a node.
  typedef struct packed {
    logic  response;
    node_t node;
  } connection_t;

  localparam int unsigned CONNECTIONS = 2 * NODES;

  // A place in a window, in bytes and in lines. The spare top bit keeps a transfer from wrapping back into it.
  typedef logic [OFFSET_BITS:0] offset_t;
  typedef logic [OFFSET_BITS-LINE_BITS:0] line_offset_t;

  // One bit for each `counter_e`, high for a cycle to count one. Blocks' tallies are merged by OR.
  typedef logic [COUNTERS-1:0] tally_t;

  // Something that happens to a context in this cycle.
  typedef struct packed {
    logic valid;
    ctx_t ctx;
  } ctx_event_t;

  // ---- Registers ----

  typedef enum logic [5:0] {
    NO_REGISTER,
    IDENTITY,
    CARD_STATE,
    CARD_SWITCH,
    POSITION,
    OWN_IP,
    OWN_MAC_LOW,
    OWN_MAC_HIGH,
    INCARNATION,
    RETRY,
    SEGMENT,
    COUNTER_LOW,
    COUNTER_HIGH,
    CONTEXT_SWITCH,
    CONTEXT_KEY,
    CONTEXT_WINDOW_LOW,
    CONTEXT_WINDOW_HIGH,
    CONTEXT_STATE,
    CONTEXT_COMMANDS,
    CONTEXT_PLACES,
    QUEUE_PROGRESS,
    PEER_IP,
    PEER_MAC_LOW,
    PEER_MAC_HIGH,
    MSIX_ADDRESS_LOW,
    MSIX_ADDRESS_HIGH,
    MSIX_DATA,
    MSIX_CONTROL,
    MSIX_PENDING,
    COMMAND_TAIL,
    ARM,
    COMMAND_RING,
    COMPLETION_RING,
    REGION_COUNTS,
    USUAL_MASK_LOW,
    USUAL_MASK_HIGH,
    QUEUE_SETUP,
    QUEUE_FREED
  } register_e;

  // The host's access to one register, shown to every block. A block answers a read in its
  // `value_o`, which it sets at every access: to zero in the bits that are not its own.
  typedef struct packed {
    logic valid;
    logic write;
    register_e name;
    logic [9:0] index;  // Which counter, context, queue, node or vector.
    logic [31:0] data;
  } access_t;

  function automatic logic writes(access_t access, register_e name);
    return access.valid && access.write && access.name == name;
  endfunction

  // What the node service has said of this card.
  typedef struct packed {
    logic enabled;
    length_t segment;
    logic [47:0] mac;
    logic [31:0] ip;
    logic [31:0] incarnation;
    position_t position;
    retry_t retry;
  } settings_t;

  // ---- DMA ----

  // A beat of a read or write in a context's window.
  typedef struct packed {
    logic write;
    logic last;
    logic announces;  // The write completes an event of the context.
    logic [7:0] tag;
    logic [9:0] bytes;
    ctx_t ctx;
    offset_t offset;
  } dma_beat_t;

  // The card's readers, with the tags that each has.
  typedef enum logic [1:0] {
    PAYLOAD_READER,
    COMMAND_READER,
    RESEND_READER,
    ATOMIC_READER
  } reader_e;

  localparam int unsigned READERS = 4;
  localparam int unsigned READER_FIRST_TAG[READERS] = '{0, 128, 192, 224};
  localparam int unsigned READER_TAGS[READERS] = '{128, 64, 32, 32};

  // A request of one beat. What it writes is in `word`, twice if it is four bytes long.
  typedef struct packed {
    logic valid;
    dma_beat_t beat;
    logic [63:0] word;
  } dma_word_t;

  // A beat of the answer to such a read.
  typedef struct packed {
    logic valid;
    logic failed;
    logic [7:0] tag;
    logic [3:0] lines;  // Still to come, with this one. Zero for a failure or a flush.
  } dma_answer_t;

  // A read of any number of whole lines, or of none to flush the writes before it.
  typedef struct packed {
    ctx_t ctx;
    lines_t lines;
    line_offset_t offset;
  } read_t;

  typedef struct packed {
    logic failed;
    ctx_t ctx;
    lines_t lines;
  } read_result_t;

  typedef struct packed {
    logic [31:0] data;
    logic [63:0] address;
  } interrupt_t;

  // ---- Commands ----

  // Some words of a push. With `discard` it is a doorbell instead, which ends an unfinished push.
  typedef struct packed {
    logic valid;
    logic discard;
    ctx_t ctx;
    logic [LINE_BYTES/4-1:0] words;
  } piece_t;

  typedef enum logic [1:0] {
    ROUTE_PACKET,
    ROUTE_FRAME,  // Sent as it is, and once.
    ROUTE_BAD     // Completed at once.
  } route_e;

  // Tells a ticket's present use from its others.
  typedef struct packed {
    logic own;  // The card has issued the get by itself.
    logic [25:0] serial;
    logic [$clog2(TICKETS)-1:0] ticket;
  } claim_t;

  // What the responder needs to know when a reply is settled.
  typedef struct packed {
    logic [13:0] unused;
    logic last;  // Of its duty.
    logic in_region;  // The duty is no flush.
    logic counted;
    region_t region;
    duty_number_t duty;
  } receipt_t;

  // Comes back when an entry is settled: a `claim_t` for a get or an atomic, a `receipt_t` for a
  // response, and otherwise the command's token.
  typedef logic [32:0] note_t;

  // What the card needs of a command or a reply to send and settle it.
  typedef struct packed {
    route_e route;
    packet_kind_e kind;
    ctx_t ctx;  // Whose memory it reads.
    length_t length;
    lines_t lines;  // That hold its data in that memory, if any.
    offset_t source;
    note_t note;
  } descriptor_t;

  // What goes from the pool to the wire unchanged.
  typedef struct packed {
    envelope_t envelope;
    logic [8*INLINE_BYTES-1:0] payload;
  } body_t;

  // A reply on its way into the pool.
  typedef struct packed {
    logic valid;
    entry_t entry;
    descriptor_t descriptor;
    body_t body;
  } deposit_t;

  // Asks for a part of an entry, which appears in the next cycle and stays until the next lookup.
  typedef struct packed {
    logic   valid;
    entry_t entry;
  } lookup_t;

  // A command or a reply whose turn it is.
  typedef struct packed {
    logic valid;
    route_e route;
    node_t node;
    entry_t entry;
    read_t read;
  } submission_t;

  // The transmitter's side of that.
  typedef struct packed {
    logic room;  // For submissions.
    logic blocked;  // This one is turned away.
    logic eased;  // Those that were turned away may try again.
  } admission_t;

  typedef enum logic [2:0] {
    ENDS_COMMAND,
    ENDS_REQUEST,  // A get or an atomic is settled. It completes here only if it failed.
    ENDS_TICKET,   // A get or an atomic completes. In place of an entry it has the end of its serial.
    ENDS_ORDER,    // A post or a cancel, which has no entry.
    ENDS_REPLY,
    ENDS_CONTEXT   // Stands for no command. It tells a drain when all before it have been written.
  } ending_kind_e;

  typedef struct packed {
    logic valid;
    ending_kind_e kind;
    status_e status;
    ctx_t ctx;
    entry_t entry;
    note_t note;
  } ending_t;

  function automatic logic is_verdict(status_e status);
    return status != STATUS_EMPTY && !status[3];
  endfunction

  // A command that needs nothing more of the card.
  typedef struct packed {
    logic valid;  // It came from the context's ring.
    logic frees;  // It had an entry.
    ctx_t ctx;
    entry_t entry;
  } settled_t;

  // ---- Sending ----

  // A packet first reserves its place in the window, and is numbered once its data is on the card.
  typedef struct packed {
    logic reserves;
    logic departs;
    logic unreadable;
    route_e route;
    connection_t connection;
    entry_t entry;
  } departure_t;

  typedef enum logic [2:0] {
    JOB_APPEND,  // Send a new packet, and add it to its connection's list.
    JOB_SETTLE,  // Complete the oldest `count` of the list.
    JOB_RESEND,  // Send the whole list, which has `count` packets, again.
    JOB_FRAME,  // Send a frame once, and complete it.
    JOB_REJECT  // Complete a bad command.
  } job_kind_e;

  // What a connection has decided. The fields that its kind does not use mean nothing.
  typedef struct packed {
    job_kind_e kind;
    status_e status;
    logic oldest;
    logic unreadable;
    packets_t count;
    connection_t connection;
    entry_t previous;  // The end of the list so far, unless the new packet is the `oldest`.
    entry_t entry;
    psn_t psn;
  } job_t;

  // Where a command stands with the wire.
  typedef struct packed {
    logic lap;  // Flips each time that the command is sent.
    logic unreadable;  // A read of its payload has failed.
  } passage_t;

  // One packet or frame to put on the wire.
  typedef struct packed {
    logic is_frame;
    logic again;
    packet_kind_e kind;
    passage_t passage;
    logic oldest;
    ctx_t ctx;
    length_t length;
    lines_t lines;  // That have been read for it, even if that failed.
    logic [LINE_BITS-1:0] skew;  // Where in the first of them its data starts.
    connection_t connection;
    entry_t entry;
    psn_t psn;
  } send_t;

  // The frame builder has no more need of a command.
  typedef struct packed {
    logic valid;
    passage_t passage;
    entry_t entry;
  } sent_t;

  // An `Ack` or a `Nak`, on a connection in either direction.
  typedef struct packed {
    logic nak;
    status_e verdict;
    logic [7:0] run;
    connection_t connection;
    logic [31:0] incarnation;
    psn_t psn;
  } answer_t;

  // ---- The wire ----

  typedef struct packed {
    logic [47:0] mac;
    logic [15:0] ip_sum;  // The address's share of an IP checksum.
    logic [31:0] ip;
  } peer_t;

  typedef struct packed {
    logic loops;  // The frame is a packet to the card's own node.
    frame_beat_t frame;
    line_t line;
  } outgoing_beat_t;

  typedef struct packed {
    frame_beat_t frame;
    line_t line;
  } incoming_beat_t;

  // ---- Receiving ----

  // A frame that has arrived. A foreign one is dressed as a message to the service's queue.
  typedef struct packed {
    logic valid;
    logic foreign;
    lines_t stored;  // The lines that it has in the receive buffer.
    transport_header_t header;
    envelope_t envelope;
    target_t target;  // The start of the body, read as if it were about remote memory.
    extent_t extent;
    logic [63:0] setup;
    offer_terms_t terms;  // An offer has its tag in place of `extent`, and its target in place of `setup`.
  } packet_t;

  function automatic connection_t connection_of(transport_header_t header);
    return '{response: header.response, node: node_t'(header.node)};
  endfunction

  function automatic logic has_body(packet_kind_e kind);
    return kind inside {PACKET_KIND_MESSAGE, [PACKET_KIND_PUT : PACKET_KIND_FAILURE]};
  endfunction

  function automatic logic is_response(packet_kind_e kind);
    return kind inside {PACKET_KIND_REPLY, PACKET_KIND_FAILURE};
  endfunction

  function automatic logic uses_ticket(packet_kind_e kind);
    return kind inside {PACKET_KIND_GET, PACKET_KIND_ATOMIC};
  endfunction

  function automatic logic body_fits(packet_kind_e kind, length_t length);
    case (kind)
      PACKET_KIND_MESSAGE: return length <= length_t'(MAX_PAYLOAD);
      PACKET_KIND_PUT, PACKET_KIND_REPLY:
      return length >= length_t'(ACCESS_BYTES) && length <= length_t'(ACCESS_BYTES + MAX_PAYLOAD);
      PACKET_KIND_GET, PACKET_KIND_FAILURE: return length == length_t'(ACCESS_BYTES);
      PACKET_KIND_ATOMIC: return length == length_t'(ATOMIC_BODY_BYTES);
      PACKET_KIND_SET_REGION: return length == length_t'(REGION_BODY_BYTES);
      default: return 1'b0;
    endcase
  endfunction

  // What is to become of a frame. Each stage of the receiver may narrow it down.
  typedef enum logic [3:0] {
    FATE_NONE,  // There is no frame.
    FATE_STRAY,
    FATE_BAD_CRC,
    FATE_OVERRUN,
    FATE_FOREIGN,
    FATE_ANSWER,  // An `Ack` or a `Nak`.
    FATE_NUMBERED,  // Any other packet, which becomes one of those below.
    FATE_EXPECTED,
    FATE_PICKED_UP,  // Expected, and the first of a new run.
    FATE_FIRST_AHEAD,
    FATE_AHEAD,
    FATE_BEHIND,
    FATE_FAR_BEHIND
  } fate_e;

  function automatic logic is_judged(fate_e fate);
    return fate inside {FATE_EXPECTED, FATE_PICKED_UP};
  endfunction

  // What to do with the oldest frame in the receive buffer. A count alone passes as an empty put.
  typedef struct packed {
    logic lands;  // Otherwise it is dropped.
    packet_kind_e kind;
    logic counted;
    logic is_matched;  // The matcher has an outcome for it.
    lines_t stored;
    ctx_t ctx;
    region_t region;
    node_t node;
    ctx_t sender;
    length_t length;  // Of its data.
    offset_t offset;  // Of its slot or its data: in the window, or for a reply in its get.
    logic [63:0] word;  // A message's `slot_mark_t`, a put's count, or else its `extent_t`.
  } delivery_t;

  typedef enum logic [1:0] {
    THEN_NOTHING,
    THEN_MARK,   // Writes a slot's first line.
    THEN_COUNT,
    THEN_SERVE   // Hands a get or an atomic to the responder.
  } sequel_e;

  // Who asked for a get or an atomic, and of what.
  typedef struct packed {
    logic atomic;
    logic counted;
    region_t region;
    node_t node;
    ctx_t sender;
  } petition_t;

  // The same delivery as a plan: write its data, if it has any, and then do one more thing.
  typedef struct packed {
    lines_t stored;
    ctx_t ctx;
    length_t length;
    logic after_access;  // The data starts `ACCESS_BYTES` into the body.
    offset_t offset;
    sequel_e sequel;
    offset_t sequel_offset;
    petition_t petition;
    logic [63:0] word;
  } transfer_t;

  // ---- Remote memory ----

  // A ticket, as its command opened it.
  typedef struct packed {
    logic own;
    logic stores;
    node_t node;
    logic [25:0] serial;
    logic [15:0] token;
    logic [31:0] bytes;
    logic [OFFSET_BITS-1:0] destination;
  } ticket_t;

  typedef struct packed {
    logic valid;
    ctx_t ctx;
    logic [$clog2(TICKETS)-1:0] number;
    ticket_t ticket;
  } ticket_opening_t;

  // Asks about a ticket, and stays until it is answered.
  typedef struct packed {
    logic valid;
    logic failure;  // Of a response: it is a `Failure`.
    ctx_t ctx;
    node_t node;
    length_t length;
    logic [OFFSET_BITS-1:0] offset;
    extent_t extent;
  } ticket_query_t;

  typedef struct packed {
    logic valid;
    logic honoured;  // A reply's data is to be stored, or a failed request is to be completed.
    logic [15:0] token;
    offset_t offset;
  } ticket_answer_t;

  // A get or an atomic that the card has accepted.
  typedef struct packed {
    duty_number_t number;
    petition_t petition;
    ctx_t ctx;
    offset_t source;  // Of the bytes that remain.
    extent_t extent;
  } duty_t;

  typedef struct packed {
    atomic_op_e op;
    logic [63:0] operand;
    logic [63:0] compare;
  } atomic_t;

  // A duty whose last response has been settled, or which has been dropped.
  typedef struct packed {
    logic in_region;
    logic counted;
    ctx_t ctx;
    region_t region;
  } discharge_t;

  // ---- Tag matching ----

  typedef logic [63:0] tag_t;
  typedef logic [11:0] bucket_t;
  typedef logic [$clog2(BERTHS)-1:0] berth_t;

  // How many posts there had been before a receive's. At full rate it lasts for years.
  typedef logic [53:0] age_t;

  typedef struct packed {
    node_t node;
    ctx_t  ctx;
  } sender_t;

  // An accepted message that is for matching.
  typedef struct packed {
    logic valid;
    logic offers;  // It is an offer of at least one byte.
    ctx_t ctx;
    sender_t source;
    tag_t tag;
  } arrival_t;

  typedef struct packed {
    target_t target;
    offer_terms_t terms;
  } offer_t;

  // What its slot says of it.
  typedef struct packed {
    slot_kind_e  kind;
    logic [15:0] receive;
  } outcome_t;

  typedef struct packed {
    logic [31:0] bytes;
    logic [OFFSET_BITS-1:0] offset;
  } landing_place_t;

  // What a post or a cancel has that a message has not.
  typedef struct packed {
    logic follows;
    logic any_source;
    logic [15:0] token;
    logic [15:0] name;
    logic [UNEXPECTED_BITS-1:0] seen;
    tag_t ignore;
    landing_place_t landing;
  } order_terms_t;

  // A post or a cancel.
  typedef struct packed {
    logic valid;
    logic cancels;
    ctx_t ctx;
    sender_t source;
    tag_t tag;
    order_terms_t terms;
  } order_t;

  typedef struct packed {
    logic any_source;
    ctx_t ctx;
    sender_t source;
    logic [15:0] name;
    age_t age;
    landing_place_t landing;
    tag_t ignore;
    tag_t tag;
  } receive_t;

  typedef enum logic [1:0] {
    SEARCH_MESSAGE,
    SEARCH_POST,
    SEARCH_CANCEL,
    SEARCH_PURGE  // Takes any one receive of the context from the chain.
  } search_kind_e;

  // One visit to the table of receives.
  typedef struct packed {
    logic valid;
    search_kind_e kind;
    logic wild;  // It is about the context's wild receives, and not about its bucket.
    logic offers;
    bucket_t bucket;
    ctx_t ctx;
    sender_t source;
    tag_t tag;
    order_terms_t order;
  } search_t;

  // How a search has ended. A receive that it has found is no longer in the table.
  typedef struct packed {
    logic valid;
    search_kind_e kind;
    logic found;
    logic wild;
    logic offers;
    logic fetches;
    status_e status;  // Of a post or a cancel.
    ctx_t ctx;
    sender_t source;
    logic [15:0] token;
  } finding_t;

  // A matched offer whose data the card has to get.
  typedef struct packed {
    ctx_t ctx;
    sender_t source;
    logic [15:0] name;
    landing_place_t landing;
    offer_t offer;
  } fetch_t;

  // A command that the card gives itself. It stays until it is taken.
  typedef struct packed {
    logic  valid;
    ctx_t  ctx;
    line_t line;
  } own_get_t;

  typedef struct packed {
    logic   valid;
    logic   settled;
    logic   closed;   // Its ticket.
    logic   refused;
    berth_t berth;
  } get_news_t;

  // ---- Arithmetic ----

  // For numbers that wrap.
  function automatic logic precedes(psn_t a, psn_t b);
    psn_t difference = a - b;
    return difference[$bits(psn_t)-1];
  endfunction

  function automatic lines_t lines_for(length_t length);
    return lines_t'((length + length_t'(LINE_BYTES - 1)) >> LINE_BITS);
  endfunction

  function automatic line_offset_t page_offset(logic [19:0] page);
    return line_offset_t'(page) << $clog2(PAGE_LINES);
  endfunction

  function automatic offset_t in_bytes(line_offset_t offset);
    return {offset, LINE_BITS'(0)};
  endfunction

  function automatic line_offset_t line_of(offset_t offset);
    return offset[OFFSET_BITS:LINE_BITS];
  endfunction

  // The place of an index in a ring or queue of 2^`size_log2` entries.
  function automatic index_t wrapped(index_t index, logic [3:0] size_log2);
    return index & ~(16'hffff << size_log2);
  endfunction

  // The lines from `offset` to the next multiple of `limit`, a power of two, which no request may cross.
  function automatic logic [3:0] lines_to_limit(line_offset_t offset, logic [3:0] limit);
    return (~offset[3:0] & (limit - 4'd1)) + 4'd1;
  endfunction

  // The lines that a PCIe size limit allows, up to `most`.
  function automatic logic [3:0] limit_lines(logic [2:0] encoded, logic [3:0] most);
    logic [3:0] allowed = encoded == 0 ? 4'd2 : encoded == 1 ? 4'd4 : 4'd8;
    return allowed < most ? allowed : most;
  endfunction

  function automatic line_t first_bytes(line_t line, logic [6:0] bytes);
    return line & ~({$bits(line_t) {1'b1}} << {bytes, 3'b0});
  endfunction

endpackage
