//! Regions and the requests that reach them, as commands of a process or as packets of a peer.

use verve_model::Memory;

use super::{Target, *};

/// Every right, and counted. [`Process::expose`] fills in the size.
pub const EVERYTHING: RegionSetup =
    RegionSetup { bytes: 0, readable: true, writable: true, counted: true };
/// How many bytes on either side of a buffer are watched.
const GUARD_BYTES: usize = 2 * LINE_BYTES;

/// A buffer full of noise, with guard bytes around it, and what all of those should hold.
pub struct Guarded {
    pub start: usize,
    memory: Memory,
    expected: Vec<u8>,
}

impl Guarded {
    pub fn expected(&self) -> &[u8] {
        &self.expected[GUARD_BYTES..self.expected.len() - GUARD_BYTES]
    }

    /// Notes that the card should write `data` at `offset`.
    pub fn expect(&mut self, offset: usize, data: &[u8]) {
        self.expected[GUARD_BYTES + offset..][..data.len()].copy_from_slice(data);
    }

    /// Writes as the process itself.
    pub fn write(&mut self, offset: usize, data: &[u8]) {
        self.expect(offset, data);
        self.memory.write(self.start + offset, data);
    }

    #[track_caller]
    pub fn check(&self) {
        let mut found = vec![0; self.expected.len()];
        self.memory.read(self.start - GUARD_BYTES, &mut found);
        if let Some(at) = found.iter().zip(&self.expected).position(|(found, due)| found != due) {
            let (shown, byte) = (at..found.len().min(at + 16), at as isize - GUARD_BYTES as isize);
            let (found, due) = (&found[shown.clone()], &self.expected[shown]);
            let (length, start) = (self.expected().len(), self.start);
            panic!("byte {byte} of the {length} at {start:#x}: {found:02x?} instead of {due:02x?}");
        }
    }
}

/// A region, as those who use it know it.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub owner: Target,
    pub number: u8,
    pub generation: u16,
}

impl Region {
    fn request(self, kind: PacketKind, offset: usize, bytes: usize, rest: Vec<u8>) -> Request {
        let target =
            Place { offset: offset as u64, region: self.number, generation: self.generation };
        let extent = Extent { remaining: bytes as u32, ..Extent::default() };
        Request { kind, to: self.owner, access: Access { target, extent }, rest }
    }

    pub fn put(self, offset: usize, data: &[u8]) -> Request {
        self.part_of_put(offset, data, data.len())
    }

    pub fn part_of_put(self, offset: usize, data: &[u8], remaining: usize) -> Request {
        self.request(PacketKind::Put, offset, remaining, data.into())
    }

    pub fn get(self, offset: usize, bytes: usize) -> Request {
        self.request(PacketKind::Get, offset, bytes, Vec::new())
    }

    pub fn flush(self) -> Request {
        self.get(0, 0)
    }

    pub fn atomic(
        self,
        offset: usize,
        width: usize,
        setup: AtomicSetup,
        values: [u64; 2],
    ) -> Request {
        let words = [setup.pack(), values[0], values[1]].map(u64::to_le_bytes);
        self.request(PacketKind::Atomic, offset, width, words.concat())
    }

    /// An atomic that fetches, with an operand of one.
    pub fn fetch_and(self, op: AtomicOp, offset: usize, width: usize) -> Request {
        self.atomic(offset, width, AtomicSetup { op, fetch: true }, [1, 0])
    }

    pub fn set(self, start: usize, setup: RegionSetup) -> Request {
        self.request(PacketKind::SetRegion, start, 0, setup.pack().to_le_bytes().into())
    }

    pub fn close(self) -> Request {
        self.set(0, RegionSetup::default())
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: PacketKind,
    pub to: Target,
    pub access: Access,
    /// What follows the access in the packet's body.
    pub rest: Vec<u8>,
}

impl Request {
    pub fn body(&self) -> Vec<u8> {
        [&self.access.to_bytes()[..], &self.rest].concat()
    }

    pub fn with_ticket(mut self, ticket: u8, serial: u32) -> Self {
        self.access.extent = Extent { ticket, serial, ..self.access.extent };
        self
    }

    pub fn on_lane(self, lane: u8, follows: bool) -> Self {
        Self { to: self.to.on_lane(lane, follows), ..self }
    }

    pub fn with_wrong_key(self) -> Self {
        Self { to: self.to.with_wrong_key(), ..self }
    }

    /// The command for all that fits in one. `local` is where its own side's memory is.
    pub fn command(&self, local: usize) -> Command {
        self.command_as(self.inline_opcode(), &self.body(), local)
    }

    /// The command for a put whose data the card fetches from `local`.
    pub fn fetching(&self, local: usize) -> Command {
        self.command_as(Opcode::PutFetched, &self.access.to_bytes(), local)
    }

    fn inline_opcode(&self) -> Opcode {
        match self.kind {
            PacketKind::Put => Opcode::PutInline,
            PacketKind::Get => Opcode::Get,
            PacketKind::Atomic => Opcode::Atomic,
            _ => Opcode::SetRegion,
        }
    }

    fn command_as(&self, opcode: Opcode, start: &[u8], local: usize) -> Command {
        let mut command = self.to.command(opcode, ACCESS_BYTES + self.rest.len());
        command.body.fill(0xee);
        command.body[LOCAL_AT..].copy_from_slice(&(local as u64).to_le_bytes());
        command.body[..start.len()].copy_from_slice(start);
        command
    }
}

impl Process {
    /// A new buffer that starts `lead` bytes into a page.
    pub fn buffer(&mut self, lead: usize, bytes: usize) -> Guarded {
        let alignment = if lead < LINE_BYTES { LINE_BYTES } else { PAGE_BYTES };
        self.allocate(GUARD_BYTES, 1);
        let start = self.allocate(lead + bytes + GUARD_BYTES, alignment) + lead;
        let expected = pattern(start + usize::from(self.context), bytes + 2 * GUARD_BYTES);
        self.memory.write(start - GUARD_BYTES, &expected);
        Guarded { start, memory: self.memory.clone(), expected }
    }

    pub fn region(&self, number: u8) -> Region {
        Region { owner: self.target(0), number, generation: 0x8000 | u16::from(number) }
    }

    /// Opens a region on the whole of a buffer.
    #[track_caller]
    pub fn expose(&mut self, number: u8, buffer: &Guarded, setup: RegionSetup) -> Region {
        let (region, bytes) = (self.region(number), buffer.expected().len() as u64);
        assert_eq!(
            self.ask(&region.set(buffer.start, RegionSetup { bytes, ..setup }), 0),
            Accepted
        );
        region
    }

    /// The command for a put: inline if that fits, and otherwise from new memory, `lead` bytes into a line.
    pub fn put_command(&mut self, put: &Request, lead: usize) -> Command {
        if ACCESS_BYTES + put.rest.len() <= INLINE_BYTES {
            return put.command(0);
        }
        let mut source = self.buffer(lead, put.rest.len());
        source.write(0, &put.rest);
        put.fetching(source.start)
    }

    pub fn put(&mut self, put: &Request) {
        let command = self.put_command(put, 0);
        self.post(command);
    }

    /// Posts a request, and returns the status of the only new completion.
    #[track_caller]
    pub fn ask(&mut self, request: &Request, local: usize) -> Status {
        self.post(request.command(local));
        match self.statuses()[..] {
            [status] => status,
            ref statuses => panic!("{request:?} ended as {statuses:?}"),
        }
    }
}

impl Seen {
    pub fn access(&self) -> Access {
        Access::from_body(&self.payload)
    }

    pub fn data(&self) -> &[u8] {
        &self.payload[ACCESS_BYTES..]
    }
}

impl Peer {
    /// A region of this node, which exists only in the script.
    pub fn region(&self) -> Region {
        Region { owner: self.target(), number: 200, generation: 0xbeef }
    }

    /// The next packet in order, of any kind that has a body.
    pub fn frame(&self, kind: PacketKind, to: Target, body: &[u8]) -> Vec<u8> {
        let packet = self.message(self.next, self.next == 0, to, body);
        let context = if kind.is_response() { 0 } else { self.context };
        Packet { header: TransportHeader { kind, context, ..packet.header }, ..packet }.to_frame()
    }

    pub fn send_as(&mut self, kind: PacketKind, to: Target, body: &[u8]) {
        self.card.inject(self.frame(kind, to, body));
        self.next += 1;
    }

    pub fn request(&mut self, request: &Request) {
        self.send_as(request.kind, request.to, &request.body());
    }

    #[track_caller]
    pub fn verdict_on(&mut self, request: &Request) -> Status {
        self.request(request);
        self.verdict()
    }

    /// Sends a response to the part of a get or an atomic that starts at `offset`.
    pub fn respond(
        &mut self,
        kind: PacketKind,
        context: u8,
        asked: &Request,
        offset: usize,
        data: &[u8],
    ) {
        let target = Place { offset: offset as u64, ..Place::default() };
        let remaining = asked.access.extent.remaining.saturating_sub(offset as u32);
        let access = Access { target, extent: Extent { remaining, ..asked.access.extent } };
        let to = Target { node: 0, envelope: Envelope { context, ..Envelope::default() } };
        self.send_as(kind, to, &[&access.to_bytes()[..], data].concat());
    }

    pub fn reply(&mut self, to: &Process, asked: &Request, offset: usize, data: &[u8]) {
        self.respond(PacketKind::Reply, to.context, asked, offset, data);
    }

    /// Acknowledges packets until no more come, and returns them.
    pub fn accept_all(&mut self) -> Vec<Seen> {
        let rounds = std::iter::from_fn(|| {
            let packets = self.packets();
            self.accept(packets.first()?.number, packets.last()?.number);
            Some(packets)
        });
        rounds.flatten().collect()
    }

    /// Acknowledges the replies, and returns all their data.
    pub fn fetched(&mut self) -> Vec<u8> {
        self.accept_all().iter().flat_map(Seen::data).copied().collect()
    }
}
