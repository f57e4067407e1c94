use fastrand::Rng;

use super::*;
use crate::raw::{
    Atomic, AtomicOp, Config, Envelope, Key, Mode, Place, QueueId, Reach, Selector, Sent, Width,
    frame::Announcement,
};
use crate::sys::span::Room;

/// A wire that is busy at random, and loses what it takes.
struct Sink(Rng);

impl Wire for Sink {
    fn max_payload(&self, _: &Contact) -> usize {
        16
    }

    fn transmit(&mut self, _: &Contact, _: Header, _: Span<'_>, _: Option<Token>) -> Transmit {
        if self.0.bool() { Transmit::Arrived } else { Transmit::Busy }
    }

    fn lend(&mut self, _: Span<'static>, _: usize) -> Option<Loan> {
        None
    }

    fn start(&mut self, _: &Contact, _: Errand, _: Transfer<'_>) -> Started {
        Started::Unable
    }
}

/// A frame whose small numbers often name something that is under way.
fn random_frame(rng: &mut Rng) -> (Header, Vec<u8>) {
    let tag = if rng.u8(..8) == 0 { rng.u64(..) } else { rng.u64(..3) };
    let header = Header { control: rng.u64(..4) << 32 | rng.u64(..64), tag };
    let length = if rng.bool() { rng.usize(..) } else { rng.usize(..40) };
    let mut payload = Announcement::new(rng.u32(..4), length, rng.bool().then(Default::default))
        .to_bytes()
        .to_vec();
    if rng.bool() {
        payload.resize(rng.usize(..48), rng.u8(..));
    }
    (header, payload)
}

#[test]
fn whatever_a_peer_says_each_operation_completes_exactly_once() {
    static BYTES: [u8; 40] = [0; 40];
    const SUM: Atomic = Atomic { op: AtomicOp::Sum, width: Width::Bits32, operand: 1, compare: 0 };
    let own = Address { node: 0, context: None, process: 1, socket: 1, key: 1 };
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (mut protocol, mut wire) =
            (Protocol::new(own, Ledger::open(&Config::default()).unwrap()), Sink(rng.fork()));
        let peer = protocol.peers.add(Address { key: 2, ..own }).unwrap();
        protocol.open_queue(QueueId(0), 1, 8);
        let mut pending = Vec::new();
        for id in 0..12 {
            let mode = rng.choice([Mode::Standard, Mode::Delivered, Mode::Synchronous]).unwrap();
            let (envelope, bytes) = (Envelope::tagged(0), BYTES[..rng.usize(..40)].into());
            if let Ok(Sent::Pending) =
                protocol.send(&mut wire, peer, envelope, bytes, mode, id.into())
            {
                pending.push(id);
            }
            let place = Place { peer, key: Key(0), offset: 0 };
            let work = if rng.bool() {
                Work::Put(Source::Lent(bytes), Reach::Local)
            } else {
                Work::Atomic(SUM)
            };
            if protocol.access(place, work, (100 + id).into()).is_ok() {
                pending.push(100 + id);
            }
            protocol.flush(&mut wire);
            let (header, payload) = random_frame(&mut rng);
            protocol.deliver(peer, header, payload[..].into());
            if let Ok(Some((_, claim))) = protocol.claim(Selector::tagged(None, 0, 1)) {
                protocol.receive_claimed(claim, Room::NONE, None).unwrap();
            }
        }
        protocol.lose(peer, Cause::PeerGone);
        let mut completed: Vec<u64> =
            std::iter::from_fn(|| protocol.next_completion()).map(|done| done.token.id).collect();
        completed.sort_unstable();
        pending.sort_unstable();
        assert_eq!(completed, pending, "seed {seed}");
    }
}
