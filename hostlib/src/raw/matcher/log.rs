//! An ordered list that finds its oldest entry with a given key in constant time.
//!
//! Programs mostly match in order, so the oldest few entries are tried first and adding or removing
//! touches no hash table. Only when those miss is an index made, or brought up to date. A removal
//! leaves a hole. Once holes outnumber entries the list is closed up, which drops the indexes and
//! returns spare memory; the removals since the last time pay for that.

/// An entry that can be looked up in several ways.
pub(super) trait Keyed {
    /// One way of looking entries up.
    type View: Copy + PartialEq;

    /// A well-mixed hash of what the view sees of the entry.
    fn hash(&self, view: Self::View) -> u32;
}

/// Where an entry is, until the next removal. Older entries have lower positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::raw) struct Position(usize);

/// What a look at the oldest entries found.
pub(super) enum Glance {
    Found(Position),
    Absent,
    Inconclusive,
}

/// How many positions a glance covers.
const GLANCE: usize = 8;
/// Further views are served by a plain search, so that memory per entry stays bounded.
const MAX_INDEXES: usize = 6;
/// Holes that are never worth closing up.
const SLACK: usize = 64;
/// Capacity that is never worth returning.
const KEPT: usize = 1024;

pub(super) struct Log<T: Keyed> {
    entries: Vec<Option<T>>,
    /// Everything before this is a hole.
    first: usize,
    live: usize,
    indexes: Vec<(T::View, Index)>,
}

impl<T: Keyed> Default for Log<T> {
    fn default() -> Self {
        Log { entries: Vec::new(), first: 0, live: 0, indexes: Vec::new() }
    }
}

impl<T: Keyed> Log<T> {
    #[inline]
    pub(super) fn push(&mut self, entry: T) {
        self.entries.push(Some(entry));
        self.live += 1;
    }

    #[inline]
    pub(super) fn get(&self, position: Position) -> &T {
        self.entries[position.0].as_ref().expect("positions are of live entries")
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries[self.first..].iter().flatten()
    }

    #[inline]
    pub(super) fn glance(&self, wanted: impl Fn(&T) -> bool) -> Glance {
        let mut position = self.first;
        while let Some(entry) = self.entries.get(position) {
            if entry.as_ref().is_some_and(&wanted) {
                return Glance::Found(Position(position));
            }
            position += 1;
            if position - self.first == GLANCE {
                return Glance::Inconclusive;
            }
        }
        Glance::Absent
    }

    /// The oldest wanted entry among those that have `hash` in `view`.
    pub(super) fn look_up(
        &mut self,
        view: T::View,
        hash: u32,
        wanted: impl Fn(&T) -> bool,
    ) -> Option<Position> {
        let known = self.indexes.iter().position(|(indexed, _)| *indexed == view);
        let which = known.unwrap_or(self.indexes.len());
        if which == MAX_INDEXES {
            let is_wanted = |&at: &usize| self.entries[at].as_ref().is_some_and(&wanted);
            return (self.first..self.entries.len()).find(is_wanted).map(Position);
        }
        if known.is_none() {
            self.indexes.push((view, Index::default()));
        }
        let index = &mut self.indexes[which].1;
        index.catch_up(&self.entries, view);
        index.find(&self.entries, hash, wanted)
    }

    /// The entries added since the last look-up in `view`, or `None` if it has no index.
    pub(super) fn unindexed(&self, view: T::View) -> Option<impl Iterator<Item = &T>> {
        let (_, index) = self.indexes.iter().find(|(indexed, _)| *indexed == view)?;
        Some(self.entries[index.next.len()..].iter().flatten())
    }

    #[inline]
    pub(super) fn remove(&mut self, position: Position) -> T {
        let entry = self.entries[position.0].take().expect("positions are of live entries");
        self.live -= 1;
        if self.indexes.is_empty() {
            // Otherwise the holes behind one old entry would push new ones out of a glance.
            while self.entries.pop_if(|last| last.is_none()).is_some() {}
            self.first = self.first.min(self.entries.len());
        }
        while let Some(None) = self.entries.get(self.first) {
            self.first += 1;
        }
        if self.entries.len() > 2 * self.live + SLACK || self.live == 0 && !self.indexes.is_empty()
        {
            self.close_up();
        }
        entry
    }

    /// Removes the entries that are wanted, oldest first.
    pub(super) fn extract(&mut self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let take = |entry: &mut Option<T>| entry.take_if(|entry| wanted(entry));
        let taken: Vec<T> = self.entries.iter_mut().filter_map(take).collect();
        self.live -= taken.len();
        self.close_up();
        taken
    }

    #[cold]
    fn close_up(&mut self) {
        self.entries.retain(Option::is_some);
        self.first = 0;
        self.indexes.clear();
        if self.entries.capacity() > 4 * self.live.max(KEPT) {
            self.entries.shrink_to(KEPT.max(2 * self.live));
        }
    }
}

const END: u32 = u32::MAX;

/// The positions that share a bucket, oldest first.
#[derive(Clone, Copy)]
struct Chain {
    head: u32,
    tail: u32,
}

/// A hash table that holds only positions, with at least one bucket for each.
#[derive(Default)]
struct Index {
    buckets: Vec<Chain>,
    /// For each position indexed so far, the next in its chain.
    next: Vec<u32>,
}

impl Index {
    fn catch_up<T: Keyed>(&mut self, entries: &[Option<T>], view: T::View) {
        if entries.len() > self.buckets.len() {
            let count = entries.len().next_power_of_two();
            self.buckets = vec![Chain { head: END, tail: END }; count];
            self.next = Vec::with_capacity(count);
        }
        for (position, entry) in entries.iter().enumerate().skip(self.next.len()) {
            self.next.push(END);
            let Some(entry) = entry else { continue };
            let bucket = self.bucket(entry.hash(view));
            let chain = &mut self.buckets[bucket];
            match chain.tail {
                END => chain.head = position as u32,
                tail => self.next[tail as usize] = position as u32,
            }
            chain.tail = position as u32;
        }
    }

    fn bucket(&self, hash: u32) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }

    /// Walks a chain, and unlinks the holes on the way so that each is met once.
    fn find<T>(
        &mut self,
        entries: &[Option<T>],
        hash: u32,
        wanted: impl Fn(&T) -> bool,
    ) -> Option<Position> {
        let bucket = self.bucket(hash);
        let chain = &mut self.buckets[bucket];
        let (mut previous, mut current) = (END, chain.head);
        while current != END {
            let next = self.next[current as usize];
            match &entries[current as usize] {
                Some(entry) if wanted(entry) => return Some(Position(current as usize)),
                Some(_) => previous = current,
                None if previous == END => chain.head = next,
                None => self.next[previous as usize] = next,
            }
            current = next;
        }
        chain.tail = previous;
        None
    }
}
