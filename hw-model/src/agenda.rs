//! A queue of things that are due at given times.

use std::collections::BTreeMap;

use crate::profile::{Cycle, NEVER, Picos, edge_after, start_of};

/// Hands out items in the order of their times, and those of one time in the order in which they came.
pub(crate) struct Agenda<T> {
    items: BTreeMap<(Picos, u64), T>,
    added: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), added: 0 }
    }
}

impl<T> Agenda<T> {
    pub fn add(&mut self, time: Picos, item: T) {
        self.items.insert((time, self.added), item);
        self.added += 1;
    }

    /// The cycle in which the first item is due.
    pub fn next_event(&self) -> Cycle {
        self.items.first_key_value().map_or(NEVER, |(&(time, _), _)| edge_after(time))
    }

    /// Takes the first item and its time, if it is due by `now`.
    pub fn take_due(&mut self, now: Cycle) -> Option<(Picos, T)> {
        let first = self.items.first_entry().filter(|first| first.key().0 <= start_of(now))?;
        Some((first.key().0, first.remove()))
    }
}
