// What the card's blocks say to each other, and the sizes that they agree on.
package verve_pkg;
  import verve_spec_pkg::*;
  import verve_port_pkg::*;

  // ---- Sizes ----

  // A command has an entry of the pool from its arrival to its completion.
  localparam int unsigned POOL_ENTRIES = 1024;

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

  // A place in a window, in lines. The spare top bit keeps a transfer from wrapping back into it.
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
    COUNTER_LOW,
    COUNTER_HIGH,
    CONTEXT_SWITCH,
    CONTEXT_KEY,
    CONTEXT_WINDOW_LOW,
    CONTEXT_WINDOW_HIGH,
    CONTEXT_STATE,
    CONTEXT_COMMANDS,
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
    logic [OFFSET_BITS:0] offset;
  } dma_beat_t;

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

  // What the card needs of a command to schedule and complete it.
  typedef struct packed {
    opcode_e opcode;  // `OPCODE_INVALID` for any bad command.
    ctx_t ctx;
    logic [15:0] token;
    length_t length;
    logic [OFFSET_BITS-LINE_BITS-1:0] source;
  } descriptor_t;

  // What goes from a command to the wire unchanged.
  typedef struct packed {
    envelope_t envelope;
    logic [8*INLINE_BYTES-1:0] payload;
  } body_t;

  // Asks for a part of a command, which appears in the next cycle and stays until the next lookup.
  typedef struct packed {
    logic   valid;
    entry_t entry;
  } lookup_t;

  // A command whose turn it is. It is sent unless it needs a window that is full.
  typedef struct packed {
    logic valid;
    opcode_e opcode;
    node_t node;
    entry_t entry;
  } submission_t;

  // The transmitter's side of that.
  typedef struct packed {
    logic room;  // For more submissions. Two may still follow its fall.
    logic blocked;  // This one is turned away.
    logic window_opened;  // Those that were turned away may try again.
  } admission_t;

  // A command that has ended.
  typedef struct packed {
    logic valid;
    status_e status;
    ctx_t ctx;
    logic [15:0] token;
    entry_t entry;
  } ending_t;

  function automatic logic is_verdict(status_e status);
    return status inside {STATUS_ACCEPTED, STATUS_REFUSED, STATUS_NO_RECEIVER, STATUS_TOO_LONG};
  endfunction

  // A completion that has been written.
  typedef struct packed {
    logic valid;
    ctx_t ctx;
    index_t next_index;
    entry_t entry;
  } completed_t;

  // ---- Sending ----

  typedef enum logic [2:0] {
    JOB_APPEND,  // Send a new packet, and add it to its node's list.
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
    packets_t count;
    node_t node;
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
    opcode_e opcode;
    passage_t passage;
    logic oldest;
    ctx_t ctx;
    length_t length;
    node_t node;
    entry_t entry;
    psn_t psn;
  } send_t;

  // The frame builder has no more need of a command.
  typedef struct packed {
    logic valid;
    passage_t passage;
    entry_t entry;
  } sent_t;

  // An `Ack` or a `Nak`, from or to `node`.
  typedef struct packed {
    logic nak;
    status_e verdict;
    logic [7:0] run;
    node_t node;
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

  // A frame that has arrived. A foreign one is given the envelope of the service's queue.
  typedef struct packed {
    logic valid;
    logic foreign;
    lines_t stored;  // The lines that it has in the receive buffer.
    transport_header_t header;
    envelope_t envelope;
  } packet_t;

  // What is to become of a frame. Each stage of the receiver may narrow it down.
  typedef enum logic [3:0] {
    FATE_NONE,  // There is no frame.
    FATE_STRAY,
    FATE_BAD_CRC,
    FATE_OVERRUN,
    FATE_FOREIGN,
    FATE_ANSWER,  // An `Ack` or a `Nak`.
    FATE_NUMBERED,  // A `Message` or a `Void`, which becomes one of those below.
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

  // What to do with the oldest frame in the receive buffer.
  typedef struct packed {
    logic lands;  // Otherwise it is dropped.
    lines_t stored;
    lines_t body_lines;  // The lines that follow the slot's first.
    ctx_t ctx;
    line_offset_t slot;
    slot_mark_t mark;
  } delivery_t;

  // ---- Arithmetic ----

  function automatic lines_t lines_for(length_t length);
    return lines_t'((length + length_t'(LINE_BYTES - 1)) >> LINE_BITS);
  endfunction

  function automatic line_offset_t page_offset(logic [19:0] page);
    return line_offset_t'(page) << $clog2(PAGE_LINES);
  endfunction

  // The place of an index in a ring or queue of 2^`size_log2` entries.
  function automatic index_t wrapped(index_t index, logic [3:0] size_log2);
    return index & ~(16'hffff << size_log2);
  endfunction

  // How many of `lines` one request may cover. It must not cross a multiple of `limit`, a power of two.
  function automatic logic [3:0] chunk_lines(line_offset_t offset, lines_t lines, logic [3:0] limit);
    logic [3:0] room = (~offset[3:0] & (limit - 4'd1)) + 4'd1;
    return lines < lines_t'(room) ? lines[3:0] : room;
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
