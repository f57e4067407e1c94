//! The buffers that the card fetches messages from.

use verve_spec::limits::MAX_PAYLOAD;

/// Each size of buffer, and how many there are. A buffer is busy from doorbell to completion, so it
/// takes many short ones to fill the wire and few long ones.
const SIZES: [(usize, usize); 2] = [(512, 512), (MAX_PAYLOAD, 128)];

#[derive(Clone, Copy)]
pub struct Buffer {
    size: u8,
    at: u32,
}

impl Buffer {
    /// Its offset in the memory that holds the buffers.
    pub fn at(self) -> usize {
        self.at as usize
    }
}

/// The free buffers, by size.
pub struct Buffers([Vec<Buffer>; SIZES.len()]);

impl Buffers {
    pub const BYTES: usize = SIZES[0].0 * SIZES[0].1 + SIZES[1].0 * SIZES[1].1;

    /// Divides the [`Buffers::BYTES`] from `start` on.
    pub fn new(start: usize) -> Self {
        let mut end = start;
        Self(std::array::from_fn(|size| {
            let (bytes, count) = SIZES[size];
            end += bytes * count;
            (1..=count)
                .map(|back| Buffer { size: size as u8, at: (end - back * bytes) as u32 })
                .collect()
        }))
    }

    #[inline]
    pub fn has_room(&self, length: usize) -> bool {
        self.size_for(length).is_some()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<Buffer> {
        self.0[self.size_for(length)?].pop()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.0[usize::from(buffer.size)].push(buffer);
    }

    #[inline]
    fn size_for(&self, length: usize) -> Option<usize> {
        (0..SIZES.len()).find(|&size| length <= SIZES[size].0 && !self.0[size].is_empty())
    }
}
