#![allow(unsafe_code, reason = "one test lends heap memory to the card")]

use verve_driver::{
    Atomic, Context, FlowId, Mapped, Pages, Posted, RegionKey, Remote, Rights, SendError,
};
use verve_spec::remote::{AtomicOp, REGIONS};

use crate::{Pair, is_interrupted, outcome, until};

const EVERYTHING: Rights = Rights { read: true, write: true, counted: true };

/// An initiator with memory of its own, and a target with a region of the same size.
struct Link {
    initiator: Context,
    local: Mapped,
    flow: FlowId,
    target: Context,
    exposed: Mapped,
    key: RegionKey,
}

impl Link {
    fn new(pair: &mut Pair, bytes: usize) -> Self {
        let [mut initiator, mut target] = [0, 1].map(|node| pair.open(node));
        let [local, exposed] =
            [&mut initiator, &mut target].map(|side| side.allocate(bytes).unwrap());
        let key = target.open_region(exposed.at(0), bytes as u64, EVERYTHING, 0).unwrap();
        outcome(&mut target).unwrap();
        let flow = initiator.memory_flow(target.destination(0)).unwrap();
        Self { initiator, local, flow, target, exposed, key }
    }

    fn at(&self, offset: u64) -> Remote {
        Remote { key: self.key, offset }
    }

    fn put(&mut self, offset: u64, bytes: usize) -> Result<(), SendError> {
        let posted =
            self.initiator.put(self.flow, self.local.at(0), self.at(offset), bytes as u32, 0);
        assert_eq!(posted, Posted::Yes);
        let result = outcome(&mut self.initiator);
        assert_eq!(self.initiator.flush(self.flow, 0), Posted::Yes);
        outcome(&mut self.initiator).and(result)
    }
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    noise
}

fn contents(mapped: &Mapped) -> Vec<u8> {
    let mut bytes = vec![0; mapped.memory.size()];
    mapped.memory.read(0, &mut bytes);
    bytes
}

#[test]
fn a_put_longer_than_the_ring_arrives_whole_and_counts_once() {
    const BYTES: usize = 5 << 20;
    for mut pair in Pair::of_each_kind() {
        let (mut link, data) = (Link::new(&mut pair, BYTES), noise(BYTES - 10));
        link.local.memory.write(0, &data);
        link.put(7, data.len()).unwrap();
        assert!(contents(&link.exposed) == [&[0; 7], &data[..], &[0; 3]].concat());
        pair.settle();
        assert_eq!(link.target.region_count(link.key), 1);
    }
}

#[test]
fn a_long_put_that_leaves_its_region_fails_once_and_writes_nothing() {
    const BYTES: usize = 1 << 16;
    for mut pair in Pair::of_each_kind() {
        let mut link = Link::new(&mut pair, BYTES);
        link.local.memory.write(0, &noise(BYTES));
        for offset in [1, (1 << 40) - 1, 1 << 40, u64::MAX] {
            assert_eq!(link.put(offset, BYTES), Err(SendError::OutOfRange));
        }
        assert!(link.initiator.is_quiet());
        assert!(contents(&link.exposed) == [0; BYTES]);
    }
}

#[test]
fn more_atomics_than_tickets_each_take_effect_once_and_in_order() {
    const COUNT: usize = 300;
    for mut pair in Pair::of_each_kind() {
        let mut link = Link::new(&mut pair, 4096);
        pair.cluster
            .lock()
            .set_faults("loss=0.02,dup=0.02,reorder=0.02,corrupt=0.02".parse().unwrap());
        let (word, mut posted, mut ended) = (link.at(8), 0, 0);
        until(&mut link.initiator, |initiator| {
            let add = |number: usize| {
                let old = Some(link.local.at(8 * number));
                Atomic { op: AtomicOp::Sum, bytes: 8, operand: 1, compare: 0, old }
            };
            while posted < COUNT && initiator.atomic(link.flow, word, add(posted), 0) == Posted::Yes
            {
                posted += 1;
            }
            while let Some(sent) = initiator.poll_sent() {
                sent.result.unwrap();
                ended += 1;
            }
            (ended == COUNT).then_some(())
        });
        assert!((0..COUNT).all(|number| link.local.memory.read_mark(8 * number) == number as u64));
        assert_eq!(link.exposed.memory.read_mark(8), COUNT as u64);
    }
}

#[test]
fn a_region_closed_under_a_get_of_heap_memory_lets_it_finish_first() {
    const BYTES: usize = 300_000;
    for mut pair in Pair::of_each_kind() {
        let (mut link, data) = (Link::new(&mut pair, BYTES), noise(BYTES));
        // SAFETY: `data` outlives the pin, and the card only reads it.
        let pinned = link.target.pin(unsafe { Pages::new(data.as_ptr(), BYTES, false) }).unwrap();
        let readable = Rights { read: true, ..Rights::default() };
        let key = link.target.open_region(pinned.at(0), BYTES as u64, readable, 0).unwrap();
        outcome(&mut link.target).unwrap();

        let get = |link: &mut Link| {
            let from = Remote { key, offset: 0 };
            assert_eq!(
                link.initiator.get(link.flow, from, link.local.at(0), BYTES as u32, 0),
                Posted::Yes
            );
        };
        get(&mut link);
        until(&mut link.initiator, |_| (link.local.memory.read_mark(0) != 0).then_some(()));
        link.target.close_region(key, 0);
        outcome(&mut link.target).unwrap();
        link.target.unpin(pinned);

        outcome(&mut link.initiator).unwrap();
        assert!(contents(&link.local)[..BYTES] == data);
        get(&mut link);
        assert_eq!(outcome(&mut link.initiator), Err(SendError::NoRegion));
        pair.assert_no_dma_fault();
    }
}

#[test]
fn regions_run_out_by_name_and_come_back_under_new_keys() {
    for mut pair in Pair::of_each_kind() {
        let mut link = Link::new(&mut pair, 4096);
        let open = |link: &mut Link| link.target.open_region(link.exposed.at(0), 8, EVERYTHING, 0);
        link.put(0, 8).unwrap();
        for _ in 1..REGIONS {
            open(&mut link).unwrap();
        }
        assert!(open(&mut link).unwrap_err().to_string().starts_with("all 256 regions"));

        link.target.close_region(link.key, 0);
        (0..REGIONS).for_each(|_| outcome(&mut link.target).unwrap());
        let again = open(&mut link).unwrap();
        outcome(&mut link.target).unwrap();
        assert_eq!((again.region, link.target.region_count(again)), (link.key.region, 0));
        assert_eq!(link.put(0, 8), Err(SendError::NoRegion));
    }
}

#[test]
fn a_put_wakes_a_target_that_counts() {
    for mut pair in Pair::of_each_kind() {
        let mut link = Link::new(&mut pair, 4096);
        for _ in 0..2 {
            until(&mut link.target, |target| target.arm().is_none().then_some(()));
            pair.settle();
            assert!(!is_interrupted(&link.target));
            link.put(0, 100).unwrap();
            pair.settle();
            assert!(is_interrupted(&link.target));
        }
    }
}
