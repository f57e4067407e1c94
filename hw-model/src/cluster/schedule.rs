//! Which node runs next.

use std::collections::BTreeSet;

use crate::profile::{Cycle, NEVER};

/// The next cycle in which each node has work. Nodes that are due together run in their order.
pub(super) struct Schedule {
    due: Vec<Cycle>,
    order: BTreeSet<(Cycle, usize)>,
}

impl Schedule {
    pub fn new(nodes: usize) -> Self {
        Self { due: vec![NEVER; nodes], order: BTreeSet::new() }
    }

    /// Makes sure that `node` runs no later than in `cycle`.
    pub fn wake(&mut self, node: usize, cycle: Cycle) {
        let due = &mut self.due[node];
        if cycle < *due {
            if *due != NEVER {
                self.order.remove(&(*due, node));
            }
            self.order.insert((cycle, node));
            *due = cycle;
        }
    }

    pub fn next_event(&self) -> Cycle {
        self.order.first().map_or(NEVER, |&(cycle, _)| cycle)
    }

    pub fn take_due(&mut self, now: Cycle) -> Option<usize> {
        if self.next_event() > now {
            return None;
        }
        let (_, node) = self.order.pop_first()?;
        self.due[node] = NEVER;
        Some(node)
    }
}
