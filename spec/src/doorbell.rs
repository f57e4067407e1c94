//! The doorbell BAR: one write-only page for each context, mapped by the process that owns it.

use crate::limits::{CONTEXTS, QUEUES};

constants! {
    /// The number of the doorbell BAR.
    DOORBELL_BAR: u8 = 2;
    /// The distance between two contexts' pages.
    DOORBELL_PAGE_BYTES: u64 = 0x1_0000;
    /// The size of the BAR.
    DOORBELL_BAR_BYTES: u64 = DOORBELL_PAGE_BYTES * CONTEXTS as u64;
    /// Where in its page a context pushes a command, in pieces of any size and order.
    PUSH_OFFSET: u64 = 0x80;
    /// The width of the count of a context's events.
    EVENT_BITS: u32 = 24;
}

layouts! {
    /// Where a ring lies.
    RingSetup: 32 bits in u32 {
        /// Its offset in the window, in pages.
        page: u32 = 0..20,
        /// It has 2^`entries_log2` entries.
        entries_log2: u8 = 20..24,
    }

    /// Where a receive queue lies.
    QueueSetup: 32 bits in u32 {
        /// Its offset in the window, in pages.
        page: u32 = 0..20,
        /// It has 2^`slots_log2` slots.
        slots_log2: u8 = 20..24,
        /// A slot has 2^`lines_log2` lines: 0 to 6.
        lines_log2: u8 = 24..27,
        /// The queue takes messages.
        open: bool = 31..32,
    }

    /// A position in a ring or queue. It counts without regard to the size, and wraps at 2^16.
    RingIndex: 32 bits in u32 {
        /// The position.
        index: u16 = 0..16,
    }

    /// A request for one interrupt.
    Arm: 32 bits in u32 {
        /// How many events the host has seen since the context was switched on.
        seen: u32 = 0..24,
    }
}

registers! {
    /// Announces every command before this index.
    COMMAND_TAIL: write RingIndex = 0x00;
    /// Interrupts once, as soon as the context's count of events differs from the host's.
    ARM: write Arm = 0x04;
    /// Places the command ring. Written once, before the first command.
    COMMAND_RING: write RingSetup = 0x08;
    /// Places the completion ring. Written once, before the first command.
    COMPLETION_RING: write RingSetup = 0x0c;
    /// Places the regions' counts. Only `page` matters. Written once, before the first region opens.
    REGION_COUNTS: write RingSetup = 0x10;
    /// The low half of the context's usual mask. Written while it has no receive on the card.
    USUAL_MASK_LOW: write u32 = 0x18;
    /// The high half.
    USUAL_MASK_HIGH: write u32 = 0x1c;
    /// Opens or closes a receive queue. Either way it starts again at `FIRST_INDEX`.
    QUEUE_SETUP: write QueueSetup = 0x20 [QUEUES, 4];
    /// Gives back every slot before this index.
    QUEUE_FREED: write RingIndex = 0x40 [QUEUES, 4];
}
