//! Lengths that do not fit 32 bits.

use anyhow::Result;
use memmap2::MmapMut;

use crate::case::*;

cases![a_message_of_more_than_4_gib_arrives];

fn a_message_of_more_than_4_gib_arrives(case: &Case) -> Result<()> {
    const LENGTH: usize = (4 << 30) + LARGE;
    /// Only the end of each stretch is written, so that the sender's pages need little memory.
    const STRETCH: usize = (16 << 20) + 1;

    let mut pages = MmapMut::map_anon(LENGTH)?;
    if case.sends {
        for (stretch, seed) in pages.rchunks_mut(STRETCH).zip(0..) {
            let start = stretch.len() - MEDIUM;
            stretch[start..].copy_from_slice(&payload(seed, MEDIUM));
        }
        return Ok(case.port.send(case.partner, 0, &pages)?);
    }
    pages.fill(UNTOUCHED);
    let message = case.port.recv(case.partner, 0, &mut pages)?;
    assert_eq!(message.bytes().len(), LENGTH);
    let zeros = vec![0; STRETCH];
    for (stretch, seed) in message.bytes().rchunks(STRETCH).zip(0..) {
        let (blank, mark) = stretch.split_at(stretch.len() - MEDIUM);
        assert!(blank == &zeros[..blank.len()], "stretch {seed} is damaged");
        assert_payload(mark, seed, MEDIUM);
    }
    Ok(())
}
