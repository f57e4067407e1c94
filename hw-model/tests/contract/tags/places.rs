//! How many receives a card holds, and how contexts share them.

use super::*;

impl Matcher {
    /// Posts more receives than can fit. Returns how many did.
    #[track_caller]
    fn fill(&mut self, most: usize, receive: impl Fn(u16) -> Receive) -> usize {
        let statuses = self.try_posts((0..most as u16 + 2).map(receive));
        let accepted = statuses.iter().take_while(|&&status| status == Accepted).count();
        assert_eq!(statuses[accepted..], vec![NoPlace; most + 2 - accepted]);
        accepted
    }

    #[track_caller]
    fn fill_with_exact(&mut self) -> usize {
        self.fill(CONTEXT_RECEIVES, exact)
    }

    #[track_caller]
    fn fill_with_wild(&mut self) -> usize {
        self.fill(WILD_RECEIVES, wild)
    }
}

fn exact(name: u16) -> Receive {
    Receive::new(name, name.into())
}

fn wild(number: u16) -> Receive {
    let receive = exact(5000 + number);
    if number.is_multiple_of(2) { receive.any_source() } else { receive.ignoring(1 << 40) }
}

#[apply(each_card)]
fn lone_context_fills_its_places_whatever_the_tags(kind: CardKind) {
    let (_node, mut matcher, mut peer) = matcher_and_peer(kind);
    let spreads: [fn(u64) -> u64; 4] = [|n| n, |n| n << 53, |n| n << 32 | n, |_| 7];
    for (shape, spread) in spreads.into_iter().enumerate() {
        let held = matcher.fill(CONTEXT_RECEIVES, |name| Receive::new(name, spread(name.into())));
        assert_eq!((held, matcher.places()), (CONTEXT_RECEIVES, CONTEXT_RECEIVES));
        let mut names = Vec::from_iter(0..CONTEXT_RECEIVES as u16);
        if spread(0) != spread(1) {
            fastrand::Rng::with_seed(1).shuffle(&mut names);
        }
        for batch in names.chunks(64) {
            let takers = matcher.takers(&mut peer, batch.iter().map(|&name| spread(name.into())));
            assert_eq!(takers, Vec::from_iter(batch.iter().copied().map(Some)), "spread {shape}");
        }
        assert_eq!(matcher.places(), 0);
    }
}

#[apply(each_card)]
fn context_gets_a_place_while_it_holds_fewer_than_are_free(kind: CardKind) {
    let (node, mut first, mut peer) = matcher_and_peer(kind);
    let [mut second, mut third] = [3, 63].map(|context| Matcher::open(&node, context));
    assert_eq!(
        [&mut first, &mut second, &mut third].map(Matcher::fill_with_exact),
        [1024, 512, 256]
    );
    assert_eq!(third.try_posts([wild(0)]), [NoPlace]);

    assert_eq!(first.takers(&mut peer, [0]), [Some(0)]);
    assert_eq!(first.cancel([exact(1)]), [Accepted]);
    assert_eq!(first.try_posts([exact(0)]), [NoPlace]);
    assert_eq!(third.try_posts([2000, 2001].map(exact)), [Accepted, NoPlace]);

    first.process.drain();
    assert_eq!(second.fill(CONTEXT_RECEIVES, |number| exact(2000 + number)), 896 - 512);
    assert_eq!([&first, &second, &third].map(Matcher::places), [0, 896, 257]);
    assert_eq!(third.takers(&mut peer, [255, 2000, 256]), [Some(255), Some(2000), None]);
}

#[apply(each_card)]
fn post_without_a_place_fails_those_that_follow_and_a_race_comes_first(kind: CardKind) {
    let (_node, mut matcher, _) = matcher_and_peer(kind);
    assert_eq!(matcher.fill_with_wild(), WILD_RECEIVES);
    let posts = [
        exact(1).post(0, false),
        wild(99).post(0, true),
        exact(2).post(0, true),
        wild(99).post(1, false),
    ];
    assert_eq!(matcher.run(posts), [Accepted, NoPlace, Raced, Raced]);
    assert_eq!(matcher.places(), WILD_RECEIVES + 1);
}

#[apply(each_card)]
fn wild_places_come_back_by_match_cancel_and_drain(kind: CardKind) {
    let (node, mut matcher, mut peer) = matcher_and_peer(kind);
    let _system = [0, 1].map(|context| Process::open(&node, context));
    assert_eq!(matcher.fill_with_wild(), WILD_RECEIVES);
    assert_eq!(matcher.takers(&mut peer, [5010, 5011]), [Some(5010), Some(5011)]);
    assert_eq!(matcher.cancel([wild(63)]), [Accepted]);
    assert_eq!(matcher.fill(3, |number| wild(100 + number)), 3);
    matcher.process.drain();
    assert_eq!(Matcher::open(&node, 5).fill_with_wild(), WILD_RECEIVES);
}

#[apply(each_card)]
fn spare_wild_places_go_one_to_each_context_that_has_none(kind: CardKind) {
    let (node, mut greedy, _) = matcher_and_peer(kind);
    let mut others = Vec::from_iter(
        (3..4 + SPARE_WILD_RECEIVES as u8).map(|context| Matcher::open(&node, context)),
    );
    assert_eq!(greedy.fill_with_wild(), WILD_RECEIVES - SPARE_WILD_RECEIVES);
    let held = Vec::from_iter(others.iter_mut().map(|other| other.fill(1, wild)));
    assert_eq!(held, [&[1; SPARE_WILD_RECEIVES][..], &[0]].concat());
    others.iter().for_each(|other| other.process.drain());
    assert_eq!(greedy.fill(WILD_RECEIVES, |number| wild(100 + number)), SPARE_WILD_RECEIVES);
}

#[apply(each_card)]
fn receive_with_the_usual_mask_is_not_wild(kind: CardKind) {
    const MASK: u64 = 1 << 63 | 1 << 20;
    let (_node, mut matcher, _) = matcher_and_peer(kind);
    matcher.set_usual_mask(MASK);
    assert_eq!(matcher.fill(WILD_RECEIVES, exact), WILD_RECEIVES);
    matcher.post((100..300).map(|name| exact(name).ignoring(MASK)));
    let wild = [
        exact(1000).ignoring(1 << 63),
        exact(1001).ignoring(1 << 20),
        exact(1002).ignoring(MASK).any_source(),
    ];
    assert_eq!(matcher.try_posts(wild), [NoPlace; 3]);
}
