//! Frames from one process to one other, through memory that both map.
//!
//! ```text
//! | control: 3 x 128 bytes | slots: 64 bytes each | data |
//! ```
//!
//! Every frame takes one slot, which is one cache line. A payload of up to 48 bytes is in the slot;
//! a longer one takes the next whole lines of the data area. A slot's first word is written last
//! and holds the parity of the lap, so the reader polls the very line that brings the frame. The
//! writer reads the reader's position only when it runs out of the room that it knows of.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::OwnedFd,
    ptr,
    sync::atomic::{
        AtomicBool, AtomicU64,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
        compiler_fence,
    },
};

use crate::{
    raw::frame::Header,
    sys::{
        memory::SharedMemory,
        prefetch,
        span::{Room, Span},
    },
};

const LINE: usize = 64;
const INLINE: usize = LINE - Header::SIZE;

/// How many frames ahead a writer in a burst takes lines. Any nearer, the reader is polling them.
const LEAD: u32 = 2;
/// The most lines of a payload that are prefetched. More slow a long copy down.
const PREFETCHED_LINES: u32 = 8;
/// For how many polls after a frame the reader expects another like it.
const EXPECTANT_POLLS: u32 = 256;

// The ring's part of a header's control word.
const LENGTH_SHIFT: u32 = 16;
const LENGTH_MASK: u64 = 0x7fff;
const LAP: u64 = 1 << 31;

/// The size of a ring. Both are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Geometry {
    slots: u32,
    data: u32,
}

impl Geometry {
    pub(super) const WIDE: Geometry = Geometry { slots: 256, data: 256 << 10 };
    pub(super) const NARROW: Geometry = Geometry { slots: 128, data: 32 << 10 };

    /// The longest payload. Several fit at once, so that both sides can copy at the same time.
    #[inline]
    pub(super) fn max_payload(self) -> usize {
        (self.data as usize / 4).min(16 << 10)
    }

    fn size(self) -> usize {
        size_of::<Control>() + self.slots as usize * LINE + self.data as usize
    }
}

/// Keeps a value out of its neighbours' lines, which processors fetch in pairs.
#[repr(C, align(128))]
struct Apart<T>(T);

#[repr(C)]
struct Control {
    /// The reader's [`Cursor`].
    consumed: Apart<AtomicU64>,
    reader_sleeps: Apart<Flag>,
    writer_sleeps: Apart<Flag>,
}

/// Says that one side wants to be woken when the other has moved.
///
/// The side that moves pays for no fence before it looks, so it can miss a flag raised in the same
/// instant. The sleeper makes up for that: see [`NAP`](crate::raw::waiting::NAP).
#[repr(transparent)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    /// True if it was not raised already.
    pub(super) fn raise(&self) -> bool {
        !self.0.swap(true, SeqCst)
    }

    /// True if it was raised.
    #[inline]
    pub(super) fn lower(&self) -> bool {
        compiler_fence(SeqCst);
        self.0.load(Relaxed) && self.0.swap(false, Relaxed)
    }
}

/// How many slots and bytes of data have been used since the start. Both wrap.
#[derive(Clone, Copy, Default)]
struct Cursor {
    slots: u32,
    data: u32,
}

impl Cursor {
    #[inline]
    fn pack(self) -> u64 {
        u64::from(self.data) << 32 | u64::from(self.slots)
    }

    fn unpack(word: u64) -> Cursor {
        Cursor { slots: word as u32, data: (word >> 32) as u32 }
    }
}

/// Where a frame lies. Writer and reader work it out alike, from its length.
struct Place {
    slot: *mut u8,
    payload: *mut [u8],
    after: Cursor,
}

struct Ring {
    memory: SharedMemory,
    geometry: Geometry,
    cursor: Cursor,
}

impl Ring {
    #[inline]
    fn control(&self) -> &Control {
        // SAFETY: the mapping starts with a `Control`, which is all atomics and valid when zeroed.
        unsafe { &*self.memory.start().cast() }
    }

    #[inline]
    fn line(&self, index: u32) -> *mut u8 {
        self.memory.start().wrapping_add(size_of::<Control>() + index as usize * LINE)
    }

    #[inline]
    fn slot(&self, ahead: u32) -> *mut u8 {
        self.line(self.cursor.slots.wrapping_add(ahead) & (self.geometry.slots - 1))
    }

    /// The line of the data area that is so many after the cursor.
    #[inline]
    fn data_line(&self, ahead: u32) -> *mut u8 {
        let offset = self.cursor.data.wrapping_add(ahead * LINE as u32) & (self.geometry.data - 1);
        self.line(self.geometry.slots).wrapping_add(offset as usize)
    }

    /// The mark of a slot written in this lap. Fresh memory bears the other one.
    #[inline]
    fn lap(&self) -> u64 {
        if self.cursor.slots & self.geometry.slots == 0 { LAP } else { 0 }
    }

    /// The next frame's place, which lies within the mapping. `None` if no frame is that long.
    #[inline]
    fn place(&self, length: usize) -> Option<Place> {
        let slot = self.slot(0);
        let mut after = Cursor { slots: self.cursor.slots.wrapping_add(1), ..self.cursor };
        let start = if length <= INLINE {
            slot.wrapping_add(Header::SIZE)
        } else if length <= self.geometry.max_payload() {
            let size = length.next_multiple_of(LINE) as u32;
            let mut offset = after.data & (self.geometry.data - 1);
            if offset + size > self.geometry.data {
                after.data = after.data.wrapping_add(self.geometry.data - offset);
                offset = 0;
            }
            after.data = after.data.wrapping_add(size);
            self.line(self.geometry.slots).wrapping_add(offset as usize)
        } else {
            return None;
        };
        Some(Place { slot, payload: ptr::slice_from_raw_parts_mut(start, length), after })
    }
}

/// How many lines of the data area a payload takes.
#[inline]
fn data_lines(length: usize) -> u32 {
    if length <= INLINE { 0 } else { length.div_ceil(LINE) as u32 }
}

/// The sending end.
pub(super) struct Writer {
    ring: Ring,
    /// The reader's cursor when it was last read.
    consumed: Cursor,
}

impl Writer {
    /// Makes a ring, and the descriptor for [`Reader::open`].
    pub(super) fn create(geometry: Geometry) -> io::Result<(Writer, OwnedFd)> {
        let (memory, file) = SharedMemory::create("verve-ring", geometry.size())?;
        let ring = Ring { memory, geometry, cursor: Cursor::default() };
        Ok((Writer { ring, consumed: Cursor::default() }, file))
    }

    #[inline]
    pub(super) fn max_payload(&self) -> usize {
        self.ring.geometry.max_payload()
    }

    /// False if there is no room for the frame.
    #[inline(always)]
    pub(super) fn push(&mut self, header: Header, payload: Span<'_>) -> bool {
        let Some(place) = self.ring.place(payload.len()) else { return false };
        if !(self.has_room(place.after) || self.catch_up() && self.has_room(place.after)) {
            return false;
        }
        let control = header.control | (payload.len() as u64) << LENGTH_SHIFT | self.ring.lap();
        self.ring.cursor = place.after;
        // SAFETY: the place is in the mapping and aligned, and the reader has finished with it.
        unsafe {
            Room::new(place.payload).fill(payload);
            place.slot.cast::<u64>().add(1).write(header.tag);
            AtomicU64::from_ptr(place.slot.cast()).store(control, Release);
        }
        true
    }

    /// Takes the lines of a later frame of this length from the reader's cache, where each store
    /// would otherwise have to wait for its own. A lone frame is better without: the reader looks
    /// at the next slot before it hands a frame on, and would then wait for that line.
    #[inline]
    pub(super) fn prepare_for_more(&self, length: usize) {
        prefetch::to_write(self.ring.slot(LEAD));
        let lines = data_lines(length);
        for line in 0..lines.min(PREFETCHED_LINES) {
            prefetch::to_write(self.ring.data_line(LEAD * lines + line));
        }
    }

    /// Learns how far the reader has got. True if that is further than was known.
    #[inline]
    pub(super) fn catch_up(&mut self) -> bool {
        let consumed = Cursor::unpack(self.ring.control().consumed.0.load(Acquire));
        std::mem::replace(&mut self.consumed, consumed).slots != consumed.slots
    }

    #[inline]
    fn has_room(&self, after: Cursor) -> bool {
        after.slots.wrapping_sub(self.consumed.slots) <= self.ring.geometry.slots
            && after.data.wrapping_sub(self.consumed.data) <= self.ring.geometry.data
    }

    #[inline]
    pub(super) fn reader_sleeps(&self) -> &Flag {
        &self.ring.control().reader_sleeps.0
    }

    pub(super) fn writer_sleeps(&self) -> &Flag {
        &self.ring.control().writer_sleeps.0
    }
}

/// A slot holds a length that no writer gives.
#[derive(Debug)]
pub(super) struct Corrupt;

/// The receiving end.
pub(super) struct Reader {
    ring: Ring,
    /// How many lines of data the last frame had, and for how many more polls that matters.
    expected_lines: u32,
    expectant_polls: u32,
}

impl Reader {
    pub(super) fn open(file: &OwnedFd, geometry: Geometry) -> io::Result<Reader> {
        let memory = SharedMemory::map(file, geometry.size())?;
        let ring = Ring { memory, geometry, cursor: Cursor::default() };
        Ok(Reader { ring, expected_lines: 0, expectant_polls: 0 })
    }

    /// How many frames the ring holds at most.
    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.ring.geometry.slots
    }

    #[inline]
    fn control_word(&self) -> Option<u64> {
        // SAFETY: the slot is in the mapping and aligned, and its first word is only used atomically.
        let control = unsafe { AtomicU64::from_ptr(self.ring.slot(0).cast()) }.load(Acquire);
        (control & LAP == self.ring.lap()).then_some(control)
    }

    /// Polls the next slot. For a while it also polls the lines that a frame like the last would
    /// fill, so that they cross from the writer's core beside the slot and not after it.
    #[inline]
    pub(super) fn has_frame(&mut self) -> bool {
        if self.expectant_polls > 0 {
            self.expectant_polls -= 1;
            (0..self.expected_lines).for_each(|line| prefetch::to_read(self.ring.data_line(line)));
        }
        self.control_word().is_some()
    }

    /// Lends the oldest frame to `read` and frees its room. False if there is none.
    #[inline(always)]
    pub(super) fn pop(&mut self, read: impl FnOnce(Header, Span<'_>)) -> Result<bool, Corrupt> {
        let Some(control) = self.control_word() else { return Ok(false) };
        let place =
            self.ring.place((control >> LENGTH_SHIFT & LENGTH_MASK) as usize).ok_or(Corrupt)?;
        // SAFETY: the place is in the mapping and aligned, and stays mapped while `read` runs.
        let (tag, payload) =
            unsafe { (place.slot.cast::<u64>().add(1).read(), Span::new(place.payload)) };
        read(Header { control, tag }, payload);
        self.expected_lines = data_lines(payload.len());
        let is_short = (1..=PREFETCHED_LINES).contains(&self.expected_lines);
        self.expectant_polls = if is_short { EXPECTANT_POLLS } else { 0 };
        self.ring.cursor = place.after;
        self.ring.control().consumed.0.store(place.after.pack(), Release);
        Ok(true)
    }

    pub(super) fn reader_sleeps(&self) -> &Flag {
        &self.ring.control().reader_sleeps.0
    }

    #[inline]
    pub(super) fn writer_sleeps(&self) -> &Flag {
        &self.ring.control().writer_sleeps.0
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::VecDeque, thread};

    use super::*;
    use crate::raw::{Envelope, frame::Kind};

    const TINY: Geometry = Geometry { slots: 4, data: 1024 };

    /// A tiny ring whose counters overflow within a few laps.
    fn ring_near_overflow() -> (Writer, Reader) {
        let (mut writer, file) = Writer::create(TINY).unwrap();
        let mut reader = Reader::open(&file, TINY).unwrap();
        let start = Cursor { slots: 16u32.wrapping_neg(), data: 4096u32.wrapping_neg() };
        (writer.ring.cursor, writer.consumed, reader.ring.cursor) = (start, start, start);
        writer.ring.control().consumed.0.store(start.pack(), Relaxed);
        (writer, reader)
    }

    fn frame(number: u64) -> (Envelope, Vec<u8>) {
        let mut rng = fastrand::Rng::with_seed(number);
        let longest = if rng.bool() { INLINE + 1 } else { TINY.max_payload() };
        let mut payload = vec![0; rng.usize(..=longest)];
        rng.fill(&mut payload);
        let data = rng.bool().then(|| rng.u32(..));
        (Envelope { data, ..Envelope::tagged(rng.u64(..)) }, payload)
    }

    fn push(writer: &mut Writer, (envelope, payload): &(Envelope, Vec<u8>)) -> bool {
        writer.push(Header::new(Kind::Eager, *envelope), payload[..].into())
    }

    fn pop(reader: &mut Reader) -> Option<(Envelope, Vec<u8>)> {
        let mut frame = None;
        let read = |header: Header, payload: Span<'_>| {
            frame = Some((header.envelope(), payload.to_boxed().into_vec()));
        };
        reader.pop(read).unwrap();
        frame
    }

    #[test]
    fn behaves_as_a_bounded_queue_while_its_counters_overflow() {
        let (mut writer, mut reader) = ring_near_overflow();
        let (mut rng, mut expected) = (fastrand::Rng::with_seed(1), VecDeque::new());
        for number in 0..20_000 {
            if rng.bool() {
                assert_eq!(pop(&mut reader), expected.pop_front());
            } else if push(&mut writer, &frame(number)) {
                expected.push_back(frame(number));
                assert!(expected.len() <= TINY.slots as usize);
            } else {
                assert!(expected.len() >= 3, "three frames of any length fit");
            }
        }
    }

    #[test]
    fn frames_cross_between_threads_whole_and_in_order() {
        const FRAMES: u64 = 5_000;
        let (mut writer, mut reader) = ring_near_overflow();
        let sender = thread::spawn(move || {
            for frame in (0..FRAMES).map(frame) {
                while !push(&mut writer, &frame) {
                    thread::sleep(std::time::Duration::from_micros(1));
                }
            }
        });
        for number in 0..FRAMES {
            let received = std::iter::repeat_with(|| pop(&mut reader)).flatten().next();
            assert_eq!(received, Some(frame(number)));
        }
        sender.join().unwrap();
    }

    #[test]
    fn a_length_beyond_the_limit_is_refused_at_both_ends() {
        let (mut writer, mut reader) = ring_near_overflow();
        assert!(!push(&mut writer, &(Envelope::UNTAGGED, vec![0; TINY.max_payload() + 1])));
        assert!(writer.push(Header { control: LENGTH_MASK << LENGTH_SHIFT, tag: 0 }, Span::EMPTY));
        assert!(reader.pop(|_, _| panic!("the frame was lent")).is_err());
    }
}
