//! What can go wrong in a simulation.

use crate::pcie::MapError;
use crate::profile::Cycle;

/// The result of a call that runs the simulation or changes it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a cluster failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A card broke a rule. The simulation cannot go on, and every later run gives this error.
    #[error(
        "in cycle {cycle}, the card of node {node} {violation}\nhelp: this is a bug in the card; in-process, the same seed repeats it"
    )]
    Card {
        /// Whose card.
        node: usize,
        /// When.
        cycle: Cycle,
        /// What it did.
        violation: Violation,
    },
    /// A card is stuck. This ends the simulation too.
    #[error("the card of node {node} does not answer {to}\nhelp: this is a bug in the card")]
    NoAnswer {
        /// Whose card.
        node: usize,
        /// What it ignores.
        to: &'static str,
    },
    /// What was waited for did not happen.
    #[error("what was awaited did not happen within {0} simulated cycles")]
    TimedOut(Cycle),
    /// The IOMMU refused a mapping.
    #[error("cannot map {bytes} bytes at IOVA {iova:#x}: {reason}")]
    Map {
        /// Where.
        iova: u64,
        /// How much.
        bytes: usize,
        /// Why not.
        reason: MapError,
    },
}

/// A rule of PCIe, of the card's ports or of the RTL itself that a card broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Violation {
    #[error("made a request of {bytes} bytes at {iova:#x}, where the limit is {limit}")]
    TooLong { iova: u64, bytes: usize, limit: usize },
    #[error("made a request of {bytes} bytes at {iova:#x}, which crosses a 4 KiB boundary")]
    CrossesPage { iova: u64, bytes: usize },
    #[error("read {bytes} bytes at {iova:#x}, which are not whole lines")]
    PartialLine { iova: u64, bytes: usize },
    #[error("wrote to {iova:#x} with no byte enabled")]
    EmptyWrite { iova: u64 },
    #[error("used tag {0} for a second read before the first had ended")]
    TagInUse(u8),
    #[error("began a request while bus mastering was off")]
    NotBusMaster,
    #[error("broke the rules of its ports: {0}")]
    Port(&'static str),
    #[error("failed an assertion: {0}")]
    Assertion(String),
}
