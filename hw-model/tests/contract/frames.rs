//! Frames that are not good packets, frames of other protocols, and loopback.

use std::net::Ipv4Addr;

use crate::rig::*;

/// A frame that is not IP.
fn foreign(to: [u8; 6], length: usize) -> Vec<u8> {
    let mut frame = pattern(length, length);
    frame[..14].copy_from_slice(&[&to[..], &station(1).mac, &[0x08, 0x06]].concat());
    frame
}

fn changed(mut frame: Vec<u8>, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    change(&mut frame);
    seal(&mut frame);
    frame
}

fn frame_command(offset: usize, length: usize) -> Command {
    let mut command =
        Target { node: u16::MAX, envelope: Envelope::default() }.fetching(offset, length);
    command.header.opcode = Opcode::SendFrame;
    command
}

#[apply(each_card)]
fn damaged_packet_has_no_effect(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    let (queue, payload) = (process.open_queue(0, 4, 256), pattern(0, 125));
    let (frame, mark) = (peer.message(0, true, queue, &payload).to_frame(), node.mark());
    let (mut bad_crcs, mut strays) = (0, 0);
    for at in (0..frame.len()).filter(|&at| at >= LINE_BYTES || CRC_IGNORES >> at & 1 == 0) {
        let mut damaged = frame.clone();
        damaged[at] ^= 1 << (at % 8);
        let is_foreign = [12, 13, 14, 23, 36, 37].contains(&at);
        *(if is_foreign { &mut strays } else { &mut bad_crcs }) += 1;
        node.inject(damaged);
    }
    assert_eq!((node.dma_since(mark), peer.answers()), (vec![], vec![]));
    node.assert_counts(&[(Counter::BadCrcs, bad_crcs), (Counter::Strays, strays)]);
    assert_eq!(peer.ask(queue, &payload), Accepted);
    assert_eq!(process.payloads(0), [payload]);
}

#[apply(each_card)]
fn damaged_ack_settles_nothing(kind: CardKind) {
    let (node, mut process, peer) = card_and_peer(kind);
    process.send(peer.target(), b"");
    node.settle();
    let mut ack = peer.packet(PacketKind::Ack, 0);
    ack.header.verdict = Accepted;
    let mut damaged = ack.to_frame();
    damaged[MIN_FRAME_BYTES - 1] ^= 1;
    node.inject(damaged);
    assert_eq!(process.statuses(), []);
    node.inject(ack.to_frame());
    assert_eq!(process.statuses(), [Accepted]);
}

#[apply(each_card)]
fn router_may_change_what_the_crc_ignores(kind: CardKind) {
    let (node, mut process, peer) = card_and_peer(kind);
    let mut frame = peer.message(0, true, process.open_queue(0, 4, 64), b"routed").to_frame();
    (SOURCE_MAC_AT..64).filter(|at| CRC_IGNORES >> at & 1 == 1).for_each(|at| frame[at] ^= 0xff);
    node.inject(frame);
    assert_eq!(process.payloads(0), [b"routed"]);
}

#[apply(each_card)]
fn malformed_and_misaddressed_packets_are_strays(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    node.set_peer(FABRIC_NODES.into(), station(1));
    let (queue, long) = (process.open_queue(0, 4, 4096), pattern(0, MAX_PAYLOAD + 1));
    let good = peer.message(0, true, queue, b"12345678");
    let with_header = |header| Packet { header, ..good }.to_frame();
    let with_length =
        |length| Packet { envelope: Envelope { length, ..good.envelope }, ..good }.to_frame();
    let to = |destination| Packet { destination, ..good }.to_frame();
    let mut void = peer.packet(PacketKind::Void, 0);
    void.header.oldest = true;
    let strays = [
        ("one byte", vec![2]),
        ("too short", good.to_frame()[..MIN_FRAME_BYTES - 1].to_vec()),
        ("too long", peer.message(0, true, queue, &long).to_frame()),
        ("jumbo", changed(good.to_frame(), |frame| frame.resize(9000, 0))),
        ("no envelope", changed(good.to_frame(), |frame| frame.truncate(MIN_FRAME_BYTES))),
        ("long void", changed(void.to_frame(), |frame| frame.resize(64, 0))),
        ("unknown kind", changed(good.to_frame(), |frame| frame[TRANSPORT_AT] |= 0xf0)),
        ("no kind", with_header(TransportHeader { kind: PacketKind::Invalid, ..good.header })),
        ("version", with_header(TransportHeader { version: WIRE_VERSION + 1, ..good.header })),
        ("states more", with_length(9)),
        ("states less", with_length(4)),
        ("states 4 KiB more", with_length(8 + 4096)),
        ("other MAC", to(Station { mac: station(2).mac, ..station(0) })),
        ("broadcast", to(Station { mac: [0xff; 6], ..station(0) })),
        ("other IP", to(Station { ip: station(2).ip, ..station(0) })),
        ("names another node", with_header(TransportHeader { node: 2, ..good.header })),
        ("names no node", with_header(TransportHeader { node: FABRIC_NODES, ..good.header })),
        (
            "names a far node",
            with_header(TransportHeader { node: 1 + NODES as u16, ..good.header }),
        ),
    ];
    let mark = node.mark();
    for (count, (what, frame)) in (1..).zip(strays) {
        node.inject(frame);
        assert_eq!(node.dma_since(mark), [], "{what}");
        assert_eq!(node.frames_since(mark), [], "{what}");
        assert_eq!(node.counter(Counter::Strays), count, "{what}");
    }
    assert_eq!(peer.ask(queue, b"good"), Accepted);
    assert_eq!(process.payloads(0), [b"good"]);
}

#[apply(each_card)]
fn card_that_is_off_takes_no_frame(kind: CardKind) {
    let (node, mut process, mut peer) = card_and_peer(kind);
    let queue = process.open_queue(0, 4, 64);
    for (enabled, delivered) in [(false, 0), (true, 1)] {
        node.write(CARD_SWITCH, Switch { enabled });
        node.flush();
        peer.send_numbered(0, true, queue, b"");
        assert_eq!((peer.answers().len(), process.slots(0).len()), (delivered, delivered));
    }
}

#[apply(each_card)]
fn foreign_frames_reach_the_service_whole(kind: CardKind) {
    let (node, mut process, peer) = card_and_peer(kind);
    let mut service = Process::open(&node, SERVICE_CONTEXT);
    service.open_queue(0, 16, 4096);
    let packet =
        peer.message(0, true, process.open_queue(0, 4, 64), b"not for the card").to_frame();
    let mut frames = vec![foreign([0xff; 6], 60)];
    frames.extend([61, 64, 65, 1514, 4032].map(|length| foreign(station(0).mac, length)));
    for at in [IP_AT, IP_PROTOCOL_AT, DESTINATION_PORT_AT + 1] {
        frames.push(changed(packet.clone(), |frame| frame[at] += 1));
    }
    frames.iter().for_each(|frame| node.inject(frame.clone()));
    let slots = service.slots(0);
    assert_eq!(slots.len(), frames.len());
    for ((slot, payload), index) in slots.into_iter().zip(frames).zip(FIRST_INDEX..) {
        let length = payload.len() as u16;
        let mark = SlotMark { length, kind: SlotKind::Frame, index, ..SlotMark::default() };
        assert_eq!(slot, Slot { mark, payload });
    }
    assert_eq!(process.slots(0), []);
    node.assert_counts(&[(Counter::Strays, 0), (Counter::FramesSent, 0)]);
}

#[apply(each_card)]
fn foreign_frame_with_no_slot_is_a_stray(kind: CardKind) {
    let node = Node::alone(kind);
    let mut strays = 0;
    let mut assert_stray = |what: &str, frame| {
        node.inject(frame);
        node.settle();
        strays += 1;
        assert_eq!(node.counter(Counter::Strays), strays, "{what}");
    };
    let own = station(0).mac;
    assert_stray("the service is off", foreign(own, 60));
    let mut service = Process::open(&node, SERVICE_CONTEXT);
    assert_stray("its queue is closed", foreign(own, 60));
    service.open_queue(0, 1, 256);
    assert_stray("it is for another card", foreign(station(2).mac, 60));
    assert_stray("it is too short", foreign(own, 59));
    assert_stray("the slot is too small", foreign(own, 193));
    node.inject(foreign(own, 192));
    assert_stray("the queue is full", foreign(own, 60));
    assert_eq!(service.payloads(0), [foreign(own, 192)]);
    node.assert_counts(&[(Counter::Refusals, 0), (Counter::Rejections, 0)]);
}

#[apply(each_card)]
fn service_sends_frames_as_they_are_and_once(kind: CardKind) {
    let node = Node::alone(kind);
    node.write(RETRY, Retry { timeout: 256, limit: 3 });
    let (mut service, mark) = (Process::open(&node, SERVICE_CONTEXT), node.mark());
    let frames = [60, 61, 64, 65, 1514, MAX_PAYLOAD].map(|length| foreign([0xff; 6], length));
    for frame in &frames {
        let command = frame_command(service.store(frame), frame.len());
        service.post(command);
    }
    assert_eq!(service.statuses(), [Accepted; 6]);
    for (offset, length, status) in [
        (0, MIN_FRAME_BYTES - 1, BadCommand),
        (0, MAX_PAYLOAD + 1, BadCommand),
        (4, 60, BadCommand),
        (WINDOW_BYTES, 60, BadAddress),
    ] {
        service.post(frame_command(offset, length));
        assert_eq!(service.statuses(), [status], "{length} bytes at {offset:#x}");
    }
    assert_eq!(Vec::from_iter(node.frames_since(mark).into_iter().map(|(_, frame)| frame)), frames);
}

#[apply(each_card)]
fn packets_for_the_own_node_never_reach_the_wire(kind: CardKind) {
    let (node, mut sender, _) = card_and_peer(kind);
    let mut receiver = Process::open(&node, 3);
    let (queue, mark) = (receiver.open_queue(0, 64, 4096), node.mark());
    sender.send_many(queue, 65, 4000);
    assert_eq!(sender.statuses(), [&[Accepted; 64][..], &[Refused]].concat());
    for (number, slot) in receiver.slots(0).into_iter().enumerate() {
        assert_eq!(
            (slot.mark.node, slot.mark.context, slot.payload),
            (0, 2, pattern(number, 4000))
        );
    }
    assert_eq!(node.frames_since(mark), []);
    let sent = node.counter(Counter::FramesSent);
    assert!(sent > 65);
    node.assert_counts(&[(Counter::FramesReceived, sent), (Counter::MessagesDelivered, 64)]);
}

#[apply(each_card)]
fn last_node_of_the_largest_fabric_is_reached_by_its_current_next_hop(kind: CardKind) {
    let (node, mut process, _) = card_and_peer(kind);
    let last = NODES - 1;
    node.write(POSITION, Position { node: 0, nodes: NODES as u16 });
    node.set_peer(last, station(last));
    let (queue, mut peer) = (process.open_queue(0, 4, 64), Peer::new(&node, last as u16));
    assert_eq!(peer.ask(queue, b""), Accepted);
    assert_eq!(process.slots(0)[0].mark.node, peer.id);

    // These addresses make the IP checksum carry.
    for ip in [Ipv4Addr::new(255, 255, 255, 254), Ipv4Addr::new(116, 181, 0, 0)] {
        let (moved, mark) = (Station { mac: [2, 3, 4, 5, 6, ip.octets()[0]], ip }, node.mark());
        node.set_peer(last, moved);
        process.send(peer.target(), b"");
        peer.packets();
        assert_eq!(Packet::parse(&node.frames_since(mark)[0].1).unwrap().destination, moved);
    }
}
