//! What a command asks for, before it has a place in the ring.

use verve_spec::Layout;
use verve_spec::limits::OFFSET_BITS;
use verve_spec::remote::{
    ACCESS_BYTES, ATOMIC_BODY_BYTES, Access, AtomicSetup, COMPARE_AT, EXTENT_AT, Extent, LOCAL_AT,
    OPERAND_AT, REGION_BODY_BYTES, RegionSetup, SETUP_AT,
};
use verve_spec::rings::{INLINE_BYTES, Opcode, Source, Treatment, word_at};

/// The most data that a put carries in its command.
pub const INLINE_PUT_BYTES: usize = INLINE_BYTES - ACCESS_BYTES;

/// A request that its command holds whole.
#[derive(Clone, Copy)]
pub struct Brief {
    pub opcode: Opcode,
    pub treatment: Treatment,
    /// Of the packet's body.
    pub length: u16,
    pub body: [u8; INLINE_BYTES],
}

impl Brief {
    #[inline]
    pub fn empty(opcode: Opcode, length: usize) -> Self {
        Self { opcode, treatment: Treatment::Plain, length: length as u16, body: [0; INLINE_BYTES] }
    }

    #[inline]
    pub fn put_inline(access: Access, data: &[u8]) -> Self {
        Self::about(Opcode::PutInline, access, ACCESS_BYTES + data.len()).with(ACCESS_BYTES, data)
    }

    #[inline]
    pub fn put_fetched(access: Access, from: Source, bytes: usize) -> Self {
        Self::about(Opcode::PutFetched, access, ACCESS_BYTES + bytes)
            .with_word(LOCAL_AT, from.pack())
    }

    #[inline]
    pub fn get(access: Access, into: Source) -> Self {
        Self::about(Opcode::Get, access, ACCESS_BYTES).with_word(LOCAL_AT, into.pack())
    }

    pub fn atomic(
        access: Access,
        setup: AtomicSetup,
        [operand, compare]: [u64; 2],
        old: Source,
    ) -> Self {
        Self::about(Opcode::Atomic, access, ATOMIC_BODY_BYTES)
            .with_word(SETUP_AT, setup.pack())
            .with_word(OPERAND_AT, operand)
            .with_word(COMPARE_AT, compare)
            .with_word(LOCAL_AT, old.pack())
    }

    pub fn set_region(access: Access, setup: RegionSetup) -> Self {
        Self::about(Opcode::SetRegion, access, REGION_BODY_BYTES).with_word(SETUP_AT, setup.pack())
    }

    /// Whether it waits for a reply.
    #[inline]
    pub fn needs_ticket(&self) -> bool {
        matches!(self.opcode, Opcode::Get | Opcode::Atomic)
    }

    pub fn with_ticket(self, ticket: u8, serial: u32) -> Self {
        let extent = Extent::unpack(word_at(&self.body, EXTENT_AT));
        self.with_word(EXTENT_AT, Extent { ticket, serial, ..extent }.pack())
    }

    #[inline]
    pub fn with_word(self, at: usize, word: u64) -> Self {
        self.with(at, &word.to_le_bytes())
    }

    #[inline]
    pub fn with(mut self, at: usize, bytes: &[u8]) -> Self {
        self.body[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    #[inline]
    fn about(opcode: Opcode, access: Access, length: usize) -> Self {
        Self::empty(opcode, length).with(0, &access.to_bytes())
    }
}

/// A request, with the payload that the driver has to copy for it.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Brief(Brief),
    /// The card fetches `parts`, which have `length` bytes together, from one of the driver's buffers.
    Buffered {
        opcode: Opcode,
        treatment: Treatment,
        parts: &'a [&'a [u8]],
        length: usize,
    },
}

impl<'a> Request<'a> {
    pub fn frame(frame: &'a [&'a [u8]; 1]) -> Self {
        let (opcode, treatment) = (Opcode::SendFrame, Treatment::Plain);
        Self::Buffered { opcode, treatment, parts: frame, length: frame[0].len() }
    }

    #[inline]
    pub fn message(treatment: Treatment, parts: &'a [&'a [u8]], length: usize) -> Self {
        if length > INLINE_BYTES {
            return Self::Buffered { opcode: Opcode::SendFetched, treatment, parts, length };
        }
        let empty = Brief { treatment, ..Brief::empty(Opcode::SendInline, length) };
        Self::Brief(placed(parts).fold(empty, |brief, (at, part)| brief.with(at, part)))
    }
}

/// A refused request. It holds no token, buffer or ticket, so that a full queue keeps nothing that
/// other flows need.
pub enum Kept {
    Brief(Brief),
    Message(Treatment, Box<[u8]>),
}

impl Kept {
    pub fn as_request<T>(&self, then: impl FnOnce(Request) -> T) -> T {
        match self {
            Self::Brief(brief) => then(Request::Brief(*brief)),
            Self::Message(treatment, payload) => {
                then(Request::message(*treatment, &[payload], payload.len()))
            }
        }
    }
}

/// An offset that is too large for its field stays past the end of every region, instead of
/// wrapping into one.
#[inline]
pub fn within_field(offset: u64) -> u64 {
    offset.min((1 << OFFSET_BITS) - 1)
}

/// Each part, with its offset in the whole.
#[inline]
pub fn placed<'a>(parts: &'a [&'a [u8]]) -> impl Iterator<Item = (usize, &'a [u8])> {
    parts.iter().scan(0, |end, &part| Some((std::mem::replace(end, *end + part.len()), part)))
}
