//! What every case is given, and the payloads that cases send.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use verve::{Cause, Error, Job, Key, Place, Port, Queue, Region, Vpid};

/// Fits the smallest slot.
pub const SMALL: usize = 8;
/// Needs a slot of its own size.
pub const MEDIUM: usize = 700;
/// Stays at the sender until it is asked for, on every route.
pub const LARGE: usize = 200_003;
/// One size for each way that a message can travel.
pub const SIZES: [usize; 4] = [SMALL, MEDIUM, 5_000, LARGE];

/// How long a case watches for something that must not happen, or lets a waiter fall asleep.
pub const PAUSE: Duration = Duration::from_millis(50);

/// What a buffer holds where nothing may be written.
pub const UNTOUCHED: u8 = 0xa5;

pub struct Entry {
    pub name: &'static str,
    pub run: fn(&Case) -> Result<()>,
}

/// Defines a module's `CASES`, each named after its function.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {
        pub const CASES: &[$crate::case::Entry] =
            &[$($crate::case::Entry { name: stringify!($case), run: $case }),+];
    };
}
pub(crate) use cases;

pub struct Case<'job> {
    pub job: &'job Job,
    /// A port that no other case uses.
    pub port: Port<'job>,
    pub partner: Vpid,
    /// Whether this is the one of the pair that sends, where only one does.
    pub sends: bool,
    /// The job's first port, which a guest has too.
    pub first_port: Port<'job>,
    /// The job's first queue, which only a guest opens.
    pub first_queue: Queue<'job>,
    meetings: Port<'job>,
}

impl<'job> Case<'job> {
    pub fn new(job: &'job Job) -> Result<Self> {
        let (own, half) = (job.vpid().0, job.size() as u32 / 2);
        Ok(Self {
            job,
            first_port: job.tagged_port()?,
            first_queue: job.queue()?,
            meetings: job.tagged_port()?,
            port: job.tagged_port()?,
            partner: Vpid((own + half) % (2 * half)),
            sends: own < half,
        })
    }

    /// Returns once the partner has called it too.
    pub fn meet(&self) -> verve::Result<()> {
        self.meetings.send(self.partner, 0, &[])?;
        self.meetings.recv(self.partner, 0, &mut []).map(drop)
    }

    /// Sends the partner the payload for `tag`.
    pub fn send(&self, tag: u64, length: usize) -> verve::Result<()> {
        self.port.send(self.partner, tag, &payload(tag, length))
    }

    /// Receives from the partner, and checks that it is the payload for `tag`.
    pub fn expect(&self, tag: u64, length: usize) -> verve::Result<()> {
        let mut buffer = vec![UNTOUCHED; length];
        assert_payload(self.port.recv(self.partner, tag, &mut buffer)?.bytes(), tag, length);
        Ok(())
    }

    /// Gives the partner a key, and returns the start of the region whose key the partner gives.
    pub fn swap_keys(&self, own: Key) -> verve::Result<Place> {
        let mut theirs = [0; 8];
        self.meetings.send(self.partner, 1, &own.0.to_le_bytes())?;
        self.meetings.recv(self.partner, 1, &mut theirs)?;
        Ok(Place::new(self.partner, Key(u64::from_le_bytes(theirs))))
    }

    /// Sends a payload there and back.
    pub fn round_trip(&self, tag: u64, length: usize) -> verve::Result<()> {
        if self.sends {
            self.send(tag, length)?;
            self.expect(tag, length)
        } else {
            self.expect(tag, length)?;
            self.send(tag, length)
        }
    }
}

/// Bytes that differ from those of any other seed, and at every offset.
pub fn payload(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length.next_multiple_of(8)];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.truncate(length);
    bytes
}

pub fn contents<M>(region: &Region<M>) -> Vec<u8> {
    let mut bytes = vec![0; region.size()];
    region.read(0, &mut bytes);
    bytes
}

#[track_caller]
pub fn assert_payload(bytes: &[u8], seed: u64, length: usize) {
    assert_eq!(bytes.len(), length, "the length of payload {seed}");
    let wrong = bytes.iter().zip(payload(seed, length)).position(|(&got, sent)| got != sent);
    assert_eq!(wrong, None, "the first wrong byte of payload {seed}, of {length}");
}

#[track_caller]
pub fn assert_untouched(bytes: &[u8]) {
    assert_eq!(bytes.iter().position(|&byte| byte != UNTOUCHED), None, "the first stray write");
}

#[track_caller]
pub fn assert_failed<T: Debug>(result: verve::Result<T>, peer: Vpid, cause: Cause) {
    match result {
        Err(Error::Peer { vpid, failure }) => assert_eq!((vpid, failure.cause), (peer, cause)),
        other => panic!("expected {cause:?} from VPID {peer}, got {other:?}"),
    }
}
