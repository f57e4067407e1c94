use verve_driver::{Context, News, Posted, QueueShape, Receive, Remote, Rights, SendError};
use verve_spec::matching::{CONTEXT_RECEIVES, OFFER_BYTES, TAG_AT};
use verve_spec::rings::{SlotKind, Treatment};

use crate::{Pair, is_interrupted, outcome, until};

/// A sender, and a receiver whose queue 0 has `slots`.
fn two_contexts(pair: &mut Pair, slots: usize) -> (Context, Context) {
    let (sender, mut receiver) = (pair.open(0), pair.open(1));
    receiver.open_queue(0, QueueShape { slots, message_bytes: 200, batched: false }).unwrap();
    pair.settle();
    (sender, receiver)
}

/// An exact receive, whose tag is its name.
fn from(sender: &Context, name: u16) -> Receive {
    let source = Some((sender.grant().node, sender.grant().context));
    Receive { name, source, tag: name.into(), ignore: 0, buffer: None }
}

fn tagged<const BYTES: usize>(tag: u16) -> [u8; BYTES] {
    let mut message = [0; BYTES];
    message[TAG_AT..][..2].copy_from_slice(&tag.to_le_bytes());
    message
}

fn send(sender: &mut Context, to: &Context, treatment: Treatment, message: &[u8]) {
    let flow = sender.flow(to.destination(0)).unwrap();
    assert_eq!(sender.stage_for(treatment, flow, &[message], 0).unwrap(), Posted::Yes);
    sender.announce();
}

fn news(context: &mut Context) -> (u16, News) {
    until(context, |context| {
        assert_eq!(context.poll_sent(), None);
        context.take_news()
    })
}

fn take_slot(context: &mut Context) -> Option<(SlotKind, u16)> {
    let slot = context.peek(0)?;
    let outcome = (slot.kind(), slot.receive());
    slot.release();
    Some(outcome)
}

#[test]
fn a_post_succeeds_once_the_unexpected_slot_is_released() {
    for mut pair in Pair::of_each_kind() {
        let (mut sender, mut receiver) = two_contexts(&mut pair, 4);
        send(&mut sender, &receiver, Treatment::Tagged, &tagged::<16>(9));
        until(&mut receiver, |receiver| receiver.peek(0).map(drop));
        assert_eq!(receiver.post(&from(&sender, 1)), Posted::Yes);
        assert_eq!(news(&mut receiver), (1, News::Raced));

        assert_eq!(take_slot(&mut receiver), Some((SlotKind::Unexpected, 0)));
        assert_eq!(receiver.post(&from(&sender, 1)), Posted::Yes);
        for _ in 0..2 {
            assert_eq!(receiver.cancel(&from(&sender, 1)), Posted::Yes);
        }
        for due in [News::Posted, News::Cancelled, News::NotPosted] {
            assert_eq!(news(&mut receiver), (1, due));
        }
    }
}

#[test]
fn no_post_overtakes_a_failure_that_the_caller_has_yet_to_hear_of() {
    for mut pair in Pair::of_each_kind() {
        let (mut sender, mut receiver) = two_contexts(&mut pair, 4);
        send(&mut sender, &receiver, Treatment::Tagged, &tagged::<16>(9));
        pair.settle();
        assert_eq!(receiver.post(&from(&sender, 1)), Posted::Yes);
        receiver.announce();
        pair.settle();
        assert_eq!(receiver.poll_sent(), None);
        take_slot(&mut receiver).unwrap();

        assert_eq!(receiver.post(&from(&sender, 2)), Posted::Yes);
        assert_eq!(news(&mut receiver), (1, News::Raced));
        assert_eq!(receiver.post(&from(&sender, 1)), Posted::FlowBusy);
        assert_eq!(news(&mut receiver), (2, News::Raced));
        assert_eq!(receiver.post(&from(&sender, 1)), Posted::Yes);
        assert_eq!(news(&mut receiver), (1, News::Posted));
    }
}

#[test]
fn a_refused_message_is_still_matched_when_it_is_repeated() {
    for mut pair in Pair::of_each_kind() {
        let (mut sender, mut receiver) = two_contexts(&mut pair, 1);
        for name in 0..3 {
            assert_eq!(receiver.post(&from(&sender, name)), Posted::Yes);
            assert_eq!(news(&mut receiver), (name, News::Posted));
        }
        for message in [&tagged::<16>(0)[..], &tagged::<16>(1), &tagged::<200>(2)] {
            send(&mut sender, &receiver, Treatment::Tagged, message);
        }
        for name in 0..3 {
            outcome(&mut sender).unwrap();
            assert_eq!(until(&mut receiver, take_slot), (SlotKind::Matched, name));
        }
    }
}

#[test]
fn a_full_table_of_offers_is_fetched_while_the_receiver_sleeps() {
    const NAMES: std::ops::Range<u16> = 0..CONTEXT_RECEIVES as u16;
    for mut pair in Pair::of_each_kind() {
        let (mut sender, mut receiver) = two_contexts(&mut pair, CONTEXT_RECEIVES);
        let [mut data, landing] =
            [&mut sender, &mut receiver].map(|side| side.allocate(8 * CONTEXT_RECEIVES).unwrap());
        let rights = Rights { read: true, write: false, counted: true };
        let key =
            sender.open_region(data.at(0), 8 * CONTEXT_RECEIVES as u64 - 1, rights, 0).unwrap();
        outcome(&mut sender).unwrap();
        for name in NAMES {
            let buffer = Some((landing.at(8 * usize::from(name)), 8));
            assert_eq!(receiver.post(&Receive { buffer, ..from(&sender, name) }), Posted::Yes);
        }
        NAMES.for_each(|name| assert_eq!(news(&mut receiver), (name, News::Posted)));
        assert_eq!(receiver.arm(), None);

        for name in NAMES {
            let (mut offer, offset) = (tagged::<OFFER_BYTES>(name), 8 * u64::from(name));
            data.memory.write(offset as usize, &(!offset).to_le_bytes());
            sender.describe_offer(&mut offer, Remote { key, offset }, 8);
            send(&mut sender, &receiver, Treatment::Offer, &offer);
        }
        pair.settle();
        assert_eq!(sender.region_count(key), CONTEXT_RECEIVES as u32 - 1);
        assert!(is_interrupted(&receiver));

        let mut fetched = Vec::from_iter(NAMES.map(|_| news(&mut receiver)));
        fetched.sort_by_key(|&(name, _)| name);
        assert_eq!(fetched.pop(), Some((NAMES.end - 1, News::Fetched(Err(SendError::OutOfRange)))));
        for (name, news) in NAMES.zip(fetched) {
            assert_eq!(news, (name, News::Fetched(Ok(()))));
            assert_eq!(landing.memory.read_mark(8 * usize::from(name)), !(8 * u64::from(name)));
        }
        NAMES.for_each(|name| {
            assert_eq!(take_slot(&mut receiver), Some((SlotKind::Fetching, name)))
        });
        assert_eq!(receiver.arm(), None);
        pair.settle();
        assert!(!is_interrupted(&receiver), "the driver has miscounted its events");
    }
}
