//! Remote memory.

mod atomics;
mod counts;
mod puts;
mod regions;
mod replies;
mod tickets;
mod traffic;

use crate::rig::*;

/// Every card has room for so many gets and atomics.
const LEAST_ROOM: usize = 16;

/// A card with an open region, and a script that reaches for it.
struct Exposed {
    node: Node,
    process: Process,
    memory: Guarded,
    region: Region,
    peer: Peer,
    responses: Peer,
}

fn exposed(kind: CardKind, bytes: usize) -> Exposed {
    let (node, mut process, peer) = card_and_peer(kind);
    let memory = process.buffer(0, bytes);
    let region = process.expose(7, &memory, EVERYTHING);
    Exposed { node, process, memory, region, responses: peer.responses(), peer }
}

/// An initiator on one card, and a target on another.
fn two_processes(from: CardKind, to: CardKind) -> (Process, Process) {
    let nodes = Node::several(&[from, to], 1);
    (Process::open(&nodes[0], 2), Process::open(&nodes[1], 3))
}

/// The offset in a line and the length of ranges that start and end at every place in one, with
/// some that cross a TLP's or a page's end.
fn awkward_ranges() -> impl Iterator<Item = (usize, usize)> {
    let short = (0..LINE_BYTES).flat_map(|lead| {
        [1, 2, 3, 5, 64 - lead, 65 - lead, 97 + 2 * lead].map(|bytes| (lead, bytes))
    });
    let long = [0, 1, 63, 255, PAGE_BYTES - 1, PAGE_BYTES - 70];
    short.chain(
        long.into_iter().flat_map(|lead| [2, 256, 513, 4095, 4096].map(|bytes| (lead, bytes))),
    )
}

/// The word that a sum of one leaves.
fn incremented(word: &[u8]) -> [u8; 8] {
    word_at(word, 0).wrapping_add(1).to_le_bytes()
}
