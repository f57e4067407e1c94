//! The userspace driver of the Verve card.
