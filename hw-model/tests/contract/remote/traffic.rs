//! Seeded random puts, gets and atomics between many processes, against plain memory.
//!
//! Each stream has a region to itself, so the oracle does its operations one after another. All
//! streams to a process also add to one word there, whose old values must all differ.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use verve_driver::flow::{Flow, Lanes};
use verve_model::Faults;
use verve_model::profile::duration;

use super::atomics::outcome;
use super::*;

const NODES: usize = 3;
const STREAMS: usize = 14;
const REGION_BYTES: usize = 20_000;
/// With no progress for so many cycles, the traffic is stuck.
const PATIENCE: u64 = 20_000_000;

struct Operation {
    request: Request,
    command: Command,
    /// The bytes of its stream's region that it touches.
    range: Range<usize>,
    status: Status,
    /// Where its reply goes.
    result: Option<Guarded>,
    ended: bool,
}

impl Operation {
    fn has_reply(&self) -> bool {
        self.request.kind != PacketKind::Put
    }

    /// Whether the contract leaves the order of the two open, although it matters.
    fn races(&self, earlier: &Self) -> bool {
        let overlaps = self.range.start < earlier.range.end && earlier.range.start < self.range.end;
        !earlier.ended
            && earlier.has_reply()
            && overlaps
            && self.request.kind != earlier.request.kind
    }
}

struct Stream {
    from: usize,
    to: usize,
    region: Region,
    memory: Guarded,
    flow: Flow<usize>,
    operations: Vec<Operation>,
    admitted: usize,
    /// What its region's count comes to.
    count: u64,
    /// Where the old values of the target's shared word go.
    tallies: Vec<usize>,
}

/// A process, with what its driver would keep.
struct Rank {
    process: Process,
    tally: (Region, Guarded),
    lanes: [Lanes; NODES],
    free_tickets: Vec<u8>,
    serial: u32,
    /// The stream, operation and ticket of each token.
    in_flight: HashMap<u16, (usize, usize, Option<u8>)>,
}

impl Rank {
    fn open(node: &Node, context: u8, random: &mut Rng) -> Self {
        let mut process = Process::with_rings(node, context, 11);
        let mut word = process.buffer(0, 8);
        word.write(0, &[0; 8]);
        let tally = (process.expose(255, &word, EVERYTHING), word);
        let lanes = [Lanes::new(random.usize(2..=LANES)); NODES];
        let free_tickets = Vec::from_iter(0..TICKETS as u8);
        Self { process, tally, lanes, free_tickets, serial: 0, in_flight: HashMap::new() }
    }
}

impl Stream {
    /// Makes up an operation, and does it to what the region is expected to hold.
    fn invent(&mut self, process: &mut Process, tally: Region, random: &mut Rng) {
        let bytes = 1 + (random.usize(..REGION_BYTES) >> random.u8(..12));
        let offset = random.usize(..=REGION_BYTES - bytes);
        match random.u8(..16) {
            0..6 => self.add_put(process, offset, bytes, random),
            6..10 => {
                let mut into = process.buffer(random.usize(..LINE_BYTES), bytes);
                into.expect(0, &self.memory.expected()[offset..][..bytes]);
                self.add_asking(
                    self.region.get(offset, bytes),
                    offset..offset + bytes,
                    Accepted,
                    into,
                );
                self.count += 1;
            }
            10..13 => self.add_atomic(process, random),
            13 => self.add_mistake(process, random),
            14 => self.add_asking(self.region.flush(), 0..0, Accepted, process.buffer(0, 0)),
            _ => {
                let (request, old) = (tally.fetch_and(AtomicOp::Sum, 0, 8), process.allocate(8, 8));
                self.add(request.command(old), request, 0..0, Accepted, None);
                self.tallies.push(old);
            }
        }
    }

    fn add_put(&mut self, process: &mut Process, offset: usize, bytes: usize, random: &mut Rng) {
        let data = pattern(random.usize(..), bytes);
        for (part, done) in data.chunks(MAX_PAYLOAD).zip((0..).step_by(MAX_PAYLOAD)) {
            let (start, lead) = (offset + done, random.usize(..LINE_BYTES));
            let put = self.region.part_of_put(start, part, bytes - done);
            self.add(
                process.put_command(&put, lead),
                put,
                start..start + part.len(),
                Accepted,
                None,
            );
        }
        self.memory.expect(offset, &data);
        self.count += 1;
    }

    fn add_atomic(&mut self, process: &mut Process, random: &mut Rng) {
        let (width, start) = (4 << random.u8(..2), self.memory.start);
        let offset = start.next_multiple_of(width) - start + width * random.usize(..4);
        let setup =
            AtomicSetup { op: *random.choice(AtomicOp::ALL).unwrap(), fetch: random.bool() };
        let (old, operand) = (word_at(self.memory.expected(), offset), random.u64(..));
        let compare = old ^ u64::from(random.bool());
        let mut into = process.buffer(random.usize(..LINE_BYTES), width);
        if setup.fetch {
            into.expect(0, &old.to_le_bytes()[..width]);
        }
        self.memory.expect(offset, &outcome(setup.op, width, [old, operand, compare]));
        let atomic = self.region.atomic(offset, width, setup, [operand, compare]);
        self.add_asking(atomic, offset..offset + width, Accepted, into);
        self.count += 1;
    }

    fn add_mistake(&mut self, process: &mut Process, random: &mut Rng) {
        let stale = Region { generation: 1, ..self.region };
        let (region, offset, status) =
            [(stale, 0, NoRegion), (self.region, REGION_BYTES - 7, OutOfRange)][random.usize(..2)];
        let requests = [
            region.put(offset, &[1; 8]),
            region.get(offset, 8),
            region.fetch_and(AtomicOp::Swap, offset, 8),
        ];
        self.add_asking(random.choice(requests).unwrap(), 0..0, status, process.buffer(0, 8));
    }

    fn add_asking(&mut self, request: Request, range: Range<usize>, status: Status, into: Guarded) {
        self.add(request.command(into.start), request, range, status, Some(into));
    }

    fn add(
        &mut self,
        command: Command,
        request: Request,
        range: Range<usize>,
        status: Status,
        result: Option<Guarded>,
    ) {
        self.operations.push(Operation { request, command, range, status, result, ended: false });
    }

    /// The next operation to post, and its place on a lane.
    fn next(
        &mut self,
        lanes: &mut Lanes,
        now: Duration,
    ) -> Option<(verve_driver::flow::Place, usize)> {
        self.flow.repeat(lanes, now).or_else(|| {
            let (earlier, [next, ..]) = self.operations.split_at(self.admitted) else {
                return None;
            };
            if earlier.iter().any(|earlier| next.races(earlier)) {
                return None;
            }
            let place = self.flow.admit(lanes)?;
            self.admitted += 1;
            Some((place, self.admitted - 1))
        })
    }
}

struct Traffic {
    random: Rng,
    ranks: Vec<Rank>,
    streams: Vec<Stream>,
}

impl Traffic {
    fn plan(nodes: &[Node], seed: u64) -> Self {
        let (mut random, mut ranks) = (Rng::with_seed(seed), Vec::new());
        for node in nodes {
            node.write(SEGMENT, [256, max_segment(1500), MAX_PAYLOAD][random.usize(..3)] as u32);
            for context in random.choose_multiple(0..CONTEXTS as u8, 2) {
                ranks.push(Rank::open(node, context, &mut random));
            }
        }
        let streams = Vec::from_iter((0..STREAMS as u8).map(|number| {
            let [from, to] = [(); 2].map(|()| random.usize(..ranks.len()));
            let memory = ranks[to].process.buffer(random.usize(..PAGE_BYTES), REGION_BYTES);
            let region = ranks[to].process.expose(number, &memory, EVERYTHING);
            let (flow, operations, tallies) = Default::default();
            let mut stream = Stream {
                from,
                to,
                region,
                memory,
                flow,
                operations,
                admitted: 0,
                count: 0,
                tallies,
            };
            let tally = ranks[to].tally.0;
            (0..random.usize(20..120))
                .for_each(|_| stream.invent(&mut ranks[from].process, tally, &mut random));
            stream
        }));
        Self { random, ranks, streams }
    }

    fn post(&mut self, number: usize, now: Duration) {
        let stream = &mut self.streams[number];
        let rank = &mut self.ranks[stream.from];
        let lanes = &mut rank.lanes[usize::from(stream.region.owner.node)];
        for _ in 0..(1 << self.random.u8(..7)).min(rank.free_tickets.len()) {
            let Some((place, which)) = stream.next(lanes, now) else { break };
            let operation = &stream.operations[which];
            let mut command = operation.command;
            (command.envelope.lane, command.envelope.follows) = (place.lane, place.follows);
            let ticket = operation.has_reply().then(|| rank.free_tickets.pop().unwrap());
            if let Some(ticket) = ticket {
                rank.serial += 1;
                let access = operation.request.clone().with_ticket(ticket, rank.serial).access;
                command.body[..ACCESS_BYTES].copy_from_slice(&access.to_bytes());
            }
            let command = rank.process.enqueue(command);
            rank.in_flight.insert(command.header.token, (number, which, ticket));
            if self.random.bool() {
                rank.process.push(&command, 0..LINE_BYTES);
            } else {
                rank.process.ring_doorbell();
            }
        }
    }

    /// Returns how many operations have ended.
    fn check_completions(&mut self, number: usize, now: Duration) -> usize {
        let (rank, mut ended) = (&mut self.ranks[number], 0);
        while let Some(completion) = rank.process.poll_completion() {
            let sent = rank.in_flight.remove(&completion.token);
            let (stream, which, ticket) =
                sent.unwrap_or_else(|| panic!("{completion:?} has no command"));
            rank.free_tickets.extend(ticket);
            let Stream { region, flow, operations, .. } = &mut self.streams[stream];
            let (operation, lanes) =
                (&mut operations[which], &mut rank.lanes[usize::from(region.owner.node)]);
            if completion.status == Refused {
                flow.refused(which, lanes, now);
                continue;
            }
            assert_eq!(completion.status, operation.status, "{:?}", operation.request);
            operation.result.iter().for_each(Guarded::check);
            flow.finished(lanes);
            operation.ended = true;
            ended += 1;
        }
        ended
    }

    fn run(&mut self, node: &Node, stalls: bool) {
        let mut awaited: usize = self.streams.iter().map(|stream| stream.operations.len()).sum();
        let mut progress = node.cluster().now();
        while awaited > 0 {
            let now = node.cluster().now();
            assert!(now - progress < PATIENCE, "stuck with {:#?}", self.unfinished());
            (0..STREAMS).for_each(|stream| self.post(stream, duration(now)));
            if stalls {
                let (mut cluster, which) = (node.cluster(), self.random.usize(..NODES));
                cluster.stall_pcie(which, self.random.u8(..8) < 2);
                cluster.hold_transmit(which, self.random.u8(..8) < 2);
            }
            node.run(self.random.u64(1..400) + (now - progress) / 8);
            let ended: usize =
                (0..self.ranks.len()).map(|rank| self.check_completions(rank, duration(now))).sum();
            if ended > 0 {
                (awaited, progress) = (awaited - ended, now);
            }
        }
    }

    fn unfinished(&self) -> Vec<String> {
        let describe = |stream: &Stream| {
            let Request { kind, to, access, .. } =
                &stream.operations.iter().find(|operation| !operation.ended)?.request;
            let Process { node, context, .. } = &self.ranks[stream.from].process;
            Some(format!("node {} context {context}: {kind:?} {access:?} to {to:?}", node.id))
        };
        self.streams.iter().filter_map(describe).collect()
    }

    /// Closes every region, which waits for the last acknowledgements, and looks at its memory.
    fn check_memory(&mut self) {
        for stream in &self.streams {
            let target = &mut self.ranks[stream.to].process;
            let closed = (0..1000).any(|_| {
                target.post(stream.region.close().command(0));
                target.await_completion().status == Accepted
            });
            assert!(closed, "{:?} stays busy", stream.region);
            assert_eq!(
                target.count(stream.region),
                stream.count,
                "the count of {:?}",
                stream.region
            );
            stream.memory.check();
            stream
                .operations
                .iter()
                .flat_map(|operation| &operation.result)
                .for_each(Guarded::check);
        }
        for (number, rank) in self.ranks.iter().enumerate() {
            let olds =
                self.streams.iter().filter(|stream| stream.to == number).flat_map(|stream| {
                    stream.tallies.iter().map(|&at| self.ranks[stream.from].process.memory.load(at))
                });
            let mut olds = Vec::from_iter(olds);
            olds.sort_unstable();
            assert_eq!(olds, Vec::from_iter(0..rank.process.memory.load(rank.tally.1.start)));
        }
    }
}

/// Runs the traffic of each seed. The `hardship` counter must show that it was not too easy.
fn try_seeds(kinds: [CardKind; 2], faults: Faults, stalls: bool, hardship: Counter) {
    let mut hardships = 0;
    for seed in seeds(0..2) {
        let nodes = Node::several(&kinds.repeat(2)[..NODES], seed);
        let mut traffic = Traffic::plan(&nodes, seed);
        let timeout = if stalls { 512 } else { 2000 };
        nodes.iter().for_each(|node| node.write(RETRY, Retry { timeout, limit: 255 }));
        nodes[0].cluster().set_faults(faults);
        traffic.run(&nodes[0], stalls);
        for node in 0..NODES {
            nodes[0].cluster().stall_pcie(node, false);
            nodes[0].cluster().hold_transmit(node, false);
        }
        traffic.check_memory();
        for node in &nodes {
            assert_eq!(node.cluster().take_dma_faults(node.id), []);
            hardships += node.counter(hardship);
        }
    }
    assert!(hardships > 0, "there were no {hardship:?}");
}

#[apply(each_pair)]
fn random_operations_under_network_faults_end_as_in_plain_memory(even: CardKind, odd: CardKind) {
    let faults = Faults { loss: 0.02, dup: 0.02, reorder: 0.02, corrupt: 0.02 };
    try_seeds([even, odd], faults, false, Counter::Retransmits);
}

#[apply(each_pair)]
fn random_operations_under_stalls_end_as_in_plain_memory(even: CardKind, odd: CardKind) {
    try_seeds([even, odd], Faults::default(), true, Counter::Timeouts);
}
