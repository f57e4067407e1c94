//! The gets that a card issues for the offers that it matches.

use super::*;

const FIRST_CARD_TICKET: u8 = (TICKETS - CARD_TICKETS) as u8;

/// A matcher, and a script that makes offers.
struct Offered {
    node: Node,
    matcher: Matcher,
    peer: Peer,
    responses: Peer,
}

impl Offered {
    fn new(kind: CardKind) -> Self {
        let (node, matcher, peer) = matcher_and_peer(kind);
        Self { node, matcher, responses: peer.responses(), peer }
    }

    /// Posts a receive whose tag is its name.
    fn post(&mut self, name: u16, room: usize) -> Guarded {
        let buffer = self.matcher.process.buffer(usize::from(name) % LINE_BYTES, room);
        self.matcher.post([Receive::new(name, name.into()).with_buffer(&buffer)]);
        buffer
    }

    /// Offers `bytes`, at an offset that is the tag.
    fn offer(&mut self, tag: u16, bytes: usize) {
        let body = offer(tag.into(), &self.peer.region().get(tag.into(), bytes));
        self.peer.send(self.matcher.queue.treated(Treatment::Offer), &body);
    }

    /// The new gets, each with its number.
    fn gets(&mut self) -> Vec<(i32, Request)> {
        let gets =
            self.peer.packets().into_iter().filter(|seen| seen.header.kind == PacketKind::Get);
        let request = |seen: &Seen| Request {
            kind: PacketKind::Get,
            to: Target { node: self.peer.id, envelope: seen.envelope },
            access: seen.access(),
            rest: Vec::new(),
        };
        gets.map(|seen| (seen.number, request(&seen))).collect()
    }

    #[track_caller]
    fn only_get(&mut self) -> (i32, Request) {
        let [get] = self.gets().try_into().unwrap_or_else(|gets| panic!("not one get: {gets:?}"));
        get
    }

    fn reply(&mut self, get: &Request, offset: usize, data: &[u8]) {
        self.responses.reply(&self.matcher.process, get, offset, data);
    }
}

#[apply(each_card)]
fn card_gets_as_much_of_an_offer_as_the_receive_has_room_for(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let (sender, most) = (rig.peer.region(), u32::MAX as usize);
    for (name, room, bytes) in
        [(1, 100, 100), (2, 100, 1), (0xffff, 1, 100), (4, most, 1 << 31), (5, 1 << 31, most)]
    {
        rig.matcher.post([Receive { buffer: (0, room), ..Receive::new(name, 7) }.any_source()]);
        let offered = sender.get(0xfe_dcba_9876, bytes);
        let payload = [offer(7, &offered), pattern(0, usize::from(name) % 3 * 40)].concat();
        rig.peer.send(rig.matcher.queue.treated(Treatment::Offer).on_lane(4, true), &payload);
        let [slot] = &rig.matcher.slots()[..] else { panic!("not one slot") };
        assert_eq!((slot.mark.kind, slot.mark.receive, &slot.payload), (Fetching, name, &payload));

        let packets = rig.peer.packets();
        let get = packets.iter().find(|seen| seen.header.kind == PacketKind::Get).expect("a get");
        let (key, length) = (sender.owner.envelope.key, ACCESS_BYTES as u16);
        let envelope = Envelope { key, length, context: PEER.1, ..Envelope::default() };
        assert_eq!((get.header.context, get.envelope), (rig.matcher.process.context, envelope));
        let Access { target, extent } = get.access();
        assert_eq!((target, extent.remaining as usize), (offered.access.target, room.min(bytes)));
        assert!(extent.ticket >= FIRST_CARD_TICKET, "{extent:?}");
    }
}

#[apply(each_card)]
fn nothing_is_fetched_without_an_offer_a_receive_data_and_room(kind: CardKind) {
    let mut rig = Offered::new(kind);
    for (name, room) in [(1, 0), (2, 100), (3, 100)] {
        rig.post(name, room);
    }
    rig.offer(1, 100);
    rig.offer(2, 0);
    rig.peer.send(rig.matcher.queue, &offer(3, &rig.peer.region().get(0, 100)));
    rig.offer(4, 100);
    assert_eq!(rig.matcher.outcomes(), [(Matched, 1), (Matched, 2), (Matched, 3), (Unexpected, 0)]);
    assert_eq!(
        (rig.gets().len(), rig.matcher.process.fetches(), rig.matcher.places()),
        (0, vec![], 0)
    );
    rig.post(4, 100);
}

#[apply(each_card)]
fn fetch_keeps_its_place_and_completes_after_its_data(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let (mut buffer, data) = (rig.post(45, 6000), pattern(1, 5000));
    rig.offer(45, 5000);
    let (number, get) = rig.only_get();
    rig.peer.accept(number, number);
    rig.reply(&get, 0, &data[..4096]);
    assert_eq!(rig.matcher.cancel([Receive::new(45, 45)]), [NotPosted]);
    assert_eq!((rig.matcher.outcomes(), rig.matcher.places()), (vec![(Fetching, 45)], 1));
    assert_eq!(rig.matcher.takers(&mut rig.peer, [45]), [None]);

    rig.matcher.process.write(ARM, Arm { seen: 4 });
    assert_eq!(rig.node.interrupts(), 0);
    rig.reply(&get, 4096, &data[4096..]);
    let Completion { token, status, fetch, .. } = rig.matcher.process.await_completion();
    buffer.expect(0, &data);
    buffer.check();
    assert_eq!((token, status, fetch), (45, Accepted, true));
    assert_eq!((rig.matcher.places(), rig.node.interrupts()), (0, 1 << 2));
    rig.node.assert_counts(&[
        (Counter::Matches, 1),
        (Counter::Fetches, 1),
        (Counter::BytesPlaced, 5000),
    ]);
}

#[apply(each_card)]
fn fetch_holds_a_place_but_not_a_wild_one(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let receive = |name| Receive { buffer: (0, 8), ..Receive::new(name, name.into()) };
    rig.matcher.post((0..WILD_RECEIVES as u16).map(|name| receive(name).any_source()));
    (0..20).for_each(|tag| rig.offer(tag, 8));
    assert_eq!(rig.matcher.outcomes().len(), 20);
    rig.matcher.post((100..120).map(|name| receive(name).any_source()));
    let left = CONTEXT_RECEIVES - WILD_RECEIVES - 20;
    rig.matcher.post((200..).take(left).map(receive));
    assert_eq!(rig.matcher.try_posts([receive(99)]), [NoPlace]);
}

#[apply(each_card)]
fn refused_get_is_repeated_and_never_reported(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let mut buffer = rig.post(1, 8);
    rig.offer(1, 8);
    let (_, first) = rig.only_get();
    let mut get = first.clone();
    for number in 0..20 {
        rig.peer.answer(Answer::Ack(number, number, Refused));
        get = rig.only_get().1;
        assert_eq!((get.access.target, get.to.envelope), (first.access.target, first.to.envelope));
    }
    assert_eq!((rig.matcher.process.fetches(), rig.matcher.places()), (vec![], 1));
    rig.reply(&get, 0, b"at last!");
    assert_eq!(rig.matcher.process.fetches(), [(1, Accepted)]);
    buffer.expect(0, b"at last!");
    buffer.check();
}

#[apply(each_card)]
fn failed_fetch_says_why_and_frees_its_place(kind: CardKind) {
    let mut rig = Offered::new(kind);
    for (name, status) in
        (1..).zip([NoReceiver, NoRegion, NoRights, OutOfRange, TargetFault, Unreachable])
    {
        if status == Unreachable {
            rig.node.write(RETRY, Retry { timeout: 10_000, limit: 1 });
        }
        let buffer = rig.post(name, 8);
        rig.offer(name, 8);
        let (number, get) = rig.only_get();
        match status {
            Unreachable => rig.node.run(20_000),
            TargetFault => {
                rig.peer.accept(number, number);
                rig.responses.respond(PacketKind::Failure, 2, &get, 0, &[]);
            }
            verdict => rig.peer.answer(Answer::Ack(number, number, verdict)),
        }
        assert_eq!(
            (rig.matcher.process.fetches(), rig.matcher.places()),
            (vec![(name, status)], 0)
        );
        rig.reply(&get, 0, b"too late");
        assert_eq!(rig.matcher.process.fetches(), []);
        buffer.check();
    }
    rig.node.assert_counts(&[(Counter::Fetches, 0)]);
}

#[apply(each_card)]
fn fetch_whose_replies_never_come_times_out(kind: CardKind) {
    let mut rig = Offered::new(kind);
    rig.post(1, 8);
    rig.node.write(RETRY, Retry { timeout: 256, limit: 2 });
    rig.node.flush();
    rig.offer(1, 8);
    let is_get = |seen: &Seen| seen.header.kind == PacketKind::Get;
    rig.node.run_until("the get", || rig.peer.packets_so_far().iter().any(is_get));
    rig.peer.accept(0, 0);
    rig.node.run((6 * 2 * 256) << MAX_BACKOFF);
    assert_eq!((rig.matcher.process.fetches(), rig.matcher.places()), (vec![(1, Unreachable)], 0));
}

#[apply(each_card)]
fn fetches_wait_for_the_cards_tickets_in_order_and_hold_up_nothing(kind: CardKind) {
    const COUNT: u16 = 3 * CARD_TICKETS as u16;
    let mut rig = Offered::new(kind);
    let mut buffers = Vec::from_iter((0..COUNT).map(|name| rig.post(name, 2)));
    (0..COUNT).rev().for_each(|tag| rig.offer(tag, 2));
    assert_eq!(
        rig.matcher.outcomes(),
        Vec::from_iter((0..COUNT).rev().map(|name| (Fetching, name)))
    );
    let mut open = rig.gets();
    assert_eq!(open.len(), CARD_TICKETS);

    let own = rig.peer.region().get(0, 0).with_ticket(FIRST_CARD_TICKET - 1, 1);
    rig.matcher.process.post(own.command(0));
    rig.only_get();
    rig.reply(&own, 0, &[]);
    assert_eq!(rig.matcher.process.statuses(), [Accepted]);

    let mut ended: Vec<Request> = Vec::new();
    for name in (0..COUNT).rev() {
        let (number, get) = open.remove(0);
        assert_eq!(get.access.target.offset, u64::from(name));
        rig.peer.accept(0, number);
        ended.iter().for_each(|stale| rig.reply(stale, 0, b"no"));
        rig.reply(&get, 0, &name.to_le_bytes());
        assert_eq!(rig.matcher.process.fetches(), [(name, Accepted)]);
        buffers[usize::from(name)].expect(0, &name.to_le_bytes());
        open.extend(rig.gets());
        assert_eq!(open.len(), CARD_TICKETS.min(name.into()));
        ended.push(get);
    }
    buffers.iter().for_each(Guarded::check);
}

#[apply(each_card)]
fn context_that_waits_for_tickets_holds_up_no_other(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let receive = |name| Receive { buffer: (0, 8), ..Receive::new(name, name.into()) };
    rig.matcher.post((0..100).map(receive));
    (0..100).for_each(|tag| rig.offer(tag, 8));
    assert_eq!(rig.gets().len(), CARD_TICKETS);

    rig.matcher = Matcher::open(&rig.node, 3);
    rig.post(1, 8);
    rig.offer(1, 8);
    let (_, get) = rig.only_get();
    rig.reply(&get, 0, &[0; 8]);
    assert_eq!(rig.matcher.process.fetches(), [(1, Accepted)]);
}

#[apply(each_card)]
fn drain_drops_fetches_and_their_replies_reach_no_later_life(kind: CardKind) {
    let mut rig = Offered::new(kind);
    let buffers = Vec::from_iter((0..20).map(|name| rig.post(name, 8)));
    (0..20).for_each(|tag| rig.offer(tag, 8));
    let old = rig.gets();
    rig.matcher.process.switch_off();
    rig.node.flush();
    rig.reply(&old[1].1, 0, &[1; 8]);
    rig.peer.answer(Answer::Ack(0, 0, Refused));
    rig.peer.accept(1, old.len() as i32 - 1);
    assert_eq!((rig.gets().len(), rig.matcher.process.fetches()), (0, vec![]));
    assert_eq!((rig.matcher.process.state().drained, rig.matcher.places()), (true, 0));
    buffers.iter().for_each(Guarded::check);

    rig.matcher = Matcher::open(&rig.node, 2);
    let buffer = rig.post(0, 8);
    rig.offer(0, 8);
    rig.only_get();
    old.iter().for_each(|(_, get)| rig.reply(get, 0, &[1; 8]));
    assert_eq!((rig.matcher.process.fetches(), rig.matcher.places()), (vec![], 1));
    buffer.check();
}

#[apply(each_card)]
fn fetch_from_its_own_card_waits_for_room_there(kind: CardKind) {
    let Offered { node, mut matcher, mut peer, mut responses } = Offered::new(kind);
    let mut sender = Process::open(&node, 3);
    let (source, mut buffer) = (sender.buffer(1, 5000), matcher.process.buffer(2, 5000));
    let region = sender.expose(0, &source, EVERYTHING);
    matcher.post([Receive::new(1, 7).any_source().with_buffer(&buffer)]);
    let room = (0..1024).take_while(|_| peer.verdict_on(&region.get(0, 1)) == Accepted).count();
    sender.send(matcher.queue.treated(Treatment::Offer), &offer(7, &region.get(0, 5000)));
    node.run(5000);
    assert!(node.counter(Counter::Refusals) > 1 && matcher.process.poll_completion().is_none());

    let replies = responses.packets_so_far().len() as i32;
    responses.accept(0, replies - 1);
    responses.accept_all();
    assert_eq!(
        (matcher.process.fetches(), sender.count(region)),
        (vec![(1, Accepted)], room as u64 + 1)
    );
    buffer.expect(0, source.expected());
    buffer.check();
}

#[apply(each_pair)]
fn large_messages_cross_both_ways_while_neither_host_acts(left: CardKind, right: CardKind) {
    const COUNT: u16 = 100;
    let nodes = Node::several(&[left, right], 1);
    let mut ends = [0, 1].map(|node| Matcher::open(&nodes[node], 2));
    let bytes = |name: u16| if name == 0 { 200_000 } else { 1 + 97 * usize::from(name) };
    let sources = ends.each_mut().map(|end| {
        let source = end.process.buffer(13, 200_000);
        (end.process.expose(0, &source, EVERYTHING), source)
    });
    let buffers = [0, 1].map(|side| {
        let mut buffers = Vec::from_iter(
            (0..COUNT).map(|name| ends[side].process.buffer(name.into(), bytes(name))),
        );
        let source = Some((1 - side as u16, 2));
        ends[side].post((0..).zip(&buffers).map(|(name, buffer)| Receive {
            source,
            ..Receive::new(name, name.into()).with_buffer(buffer)
        }));
        for (name, buffer) in (0..).zip(&mut buffers) {
            buffer.expect(0, &sources[1 - side].1.expected()[name.into()..][..bytes(name)]);
        }
        buffers
    });
    nodes.iter().for_each(|node| node.write(RETRY, Retry { timeout: 700, limit: 255 }));
    nodes[0].cluster().set_faults("loss=0.02,dup=0.02,reorder=0.02,corrupt=0.02".parse().unwrap());
    for (side, name) in (0..COUNT).flat_map(|name| [(0, name), (1, name)]) {
        let body = offer(name.into(), &sources[side].0.get(name.into(), bytes(name)));
        let to = ends[1 - side].queue.treated(Treatment::Offer);
        ends[side].process.send(to, &body);
    }
    let all_taken = |side: usize| ends[side].process.count(sources[side].0) == u64::from(COUNT);
    let done = (0..2000).any(|_| {
        nodes[0].run(1000);
        all_taken(0) && all_taken(1)
    });
    assert!(done, "the counts never came");
    nodes[0].settle();
    for (end, buffers) in ends.iter_mut().zip(buffers) {
        buffers.iter().for_each(Guarded::check);
        let fetches = std::iter::from_fn(|| end.process.poll_completion()).filter(|new| new.fetch);
        let mut fetches = Vec::from_iter(fetches.map(|new| (new.token, new.status)));
        fetches.sort();
        assert_eq!(fetches, Vec::from_iter((0..COUNT).map(|name| (name, Accepted))));
    }
}
