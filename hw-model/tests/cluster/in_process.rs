use verve_driver::{Card, Context};
use verve_model::CardKind::{Reference, Rtl};
use verve_model::{CardKind, Cluster, Error, Event, Record, SharedCluster};
use verve_spec::limits::NODES;

use crate::{QUEUE, SHAPE, send, stream};

const PAIRS: [[CardKind; 2]; 3] = [[Reference; 2], [Rtl; 2], [Rtl, Reference]];
const FAULTS: &str = "loss=0.02,dup=0.02,reorder=0.02,corrupt=0.02";

fn open(cluster: &SharedCluster, node: usize) -> Context {
    let mut card: Card = cluster.bring_up(node).unwrap();
    let mut context = Context::open(card.device().clone(), card.open_context().unwrap()).unwrap();
    context.open_queue(QUEUE, SHAPE).unwrap();
    context
}

fn pair(cards: [CardKind; 2], seed: u64) -> (SharedCluster, [Context; 2]) {
    let cluster = SharedCluster::new(Cluster::new(&cards, seed));
    let contexts = [0, 1].map(|node| open(&cluster, node));
    cluster.lock().run_until_idle(10_000).unwrap();
    (cluster, contexts)
}

/// All that crosses the ports in a faulty run, but for the frames' bytes, which hold random keys.
fn history(cards: [CardKind; 2], seed: u64) -> Vec<Record> {
    let (cluster, [mut from, mut to]) = pair(cards, seed);
    cluster.lock().set_faults(FAULTS.parse().unwrap());
    cluster.lock().start_trace();
    stream(&mut from, &mut to, 200);
    let mut records = cluster.lock().take_trace();
    for record in &mut records {
        if let Event::FrameSent(frame) | Event::FrameReceived(frame) = &mut record.event {
            frame.fill(0);
        }
    }
    records
}

#[test]
fn a_run_repeats_from_its_seed_and_from_no_other() {
    for cards in PAIRS {
        let first = history(cards, 1);
        assert!(first == history(cards, 1), "{cards:?}");
        assert!(first != history(cards, 2), "{cards:?}");
    }
}

#[test]
fn idle_time_costs_nothing() {
    for cards in PAIRS {
        let (cluster, [mut from, mut to]) = pair(cards, 1);
        stream(&mut from, &mut to, 10);
        cluster.lock().run_until_idle(100_000).unwrap();
        let busy = cluster.lock().busy_cycles();
        cluster.lock().run_for(1 << 40).unwrap();
        assert_eq!(cluster.lock().busy_cycles(), busy);
        stream(&mut from, &mut to, 10);
    }
}

#[test]
fn a_message_waits_out_each_kind_of_blockage() {
    let blockages: [fn(&mut Cluster, bool); 5] = [
        |cluster, on| cluster.set_link(1, !on),
        |cluster, on| cluster.hold_transmit(0, on),
        |cluster, on| cluster.stall_pcie(0, on),
        |cluster, on| cluster.stall_pcie(1, on),
        |cluster, on| cluster.set_bus_master(1, !on),
    ];
    for cards in PAIRS {
        let (cluster, [mut from, mut to]) = pair(cards, 1);
        for block in blockages {
            block(&mut cluster.lock(), true);
            let _ = send(&mut from, to.destination(QUEUE), &[7; 500]);
            cluster.lock().run_for(10_000).unwrap();
            assert!(to.peek(QUEUE).is_none());

            block(&mut cluster.lock(), false);
            cluster.lock().run_until_idle(1_000_000).unwrap();
            let slot = to.peek(QUEUE).unwrap();
            assert_eq!(slot.to_vec(), [7; 500]);
            slot.release();
            assert_eq!(from.poll_sent().unwrap().result, Ok(()));
        }
    }
}

#[test]
fn an_interrupt_signals_its_eventfd() {
    for cards in PAIRS {
        let (cluster, [mut from, mut to]) = pair(cards, 1);
        let is_signalled = |to: &Context| rustix::io::read(to.interrupt(), &mut [0; 8]).is_ok();
        assert_eq!(to.arm(), None);
        let interrupted = |cluster: &Cluster| cluster.pending_interrupts(1) != 0;
        assert_eq!(cluster.lock().run_until(5000, interrupted), Err(Error::TimedOut(5000)));
        assert!(!is_signalled(&to));

        let _ = send(&mut from, to.destination(QUEUE), b"wake");
        cluster.lock().run_until(5000, interrupted).unwrap();
        assert!(is_signalled(&to) && to.peek(QUEUE).is_some());
        assert_eq!(cluster.lock().take_interrupts(1), 1 << to.grant().context);
    }
}

#[test]
fn the_largest_fabric_works_from_end_to_end() {
    let cluster = SharedCluster::new(Cluster::new(&[Reference; NODES], 1));
    let [mut first, mut last] = [0, NODES - 1].map(|node| open(&cluster, node));
    stream(&mut first, &mut last, 100);
    stream(&mut last, &mut first, 100);
}
