//! Asks the processor for a cache line early. These are hints: they never fault, whatever the
//! address, and a program cannot tell them from nothing but by its speed.
#![allow(unsafe_code)]

use std::arch::asm;

macro_rules! hint {
    ($line:expr, x86_64: $x86:literal, aarch64: $arm:literal) => {
        // SAFETY: a prefetch neither faults nor changes memory.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!($x86, in(reg) $line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!($arm, in(reg) $line, options(nostack, readonly, preserves_flags));
        }
    };
}

#[inline(always)]
pub(crate) fn to_read(line: *const u8) {
    hint!(line, x86_64: "prefetcht0 [{}]", aarch64: "prfm pldl1keep, [{}]");
}

/// Also takes the line out of other cores' caches.
#[inline(always)]
pub(crate) fn to_write(line: *const u8) {
    hint!(line, x86_64: "prefetchw [{}]", aarch64: "prfm pstl1keep, [{}]");
}
