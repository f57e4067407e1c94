//! One descriptor that stands for all that can wake an endpoint.

use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use rustix::event::{
    Timespec,
    epoll::{self, CreateFlags, EventData, EventFlags},
};

/// A level-triggered `epoll` set.
#[derive(Clone, Debug)]
pub(crate) struct Poller(Arc<OwnedFd>);

impl Poller {
    pub(crate) const BATCH: usize = 64;

    pub(crate) fn new() -> io::Result<Poller> {
        Ok(Poller(Arc::new(epoll::create(CreateFlags::CLOEXEC)?)))
    }

    pub(crate) fn add(&self, file: impl AsFd, key: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, file, EventData::new_u64(key), EventFlags::IN)?)
    }

    /// Call this before closing: a forked child's copy would keep the descriptor in the set.
    pub(crate) fn remove(&self, file: impl AsFd) {
        _ = epoll::delete(&self.0, file);
    }

    /// The keys of up to [`Poller::BATCH`] descriptors that are readable or closed.
    pub(crate) fn ready(&self) -> Vec<u64> {
        let mut events = [MaybeUninit::uninit(); Self::BATCH];
        match epoll::wait(&self.0, &mut events, Some(&Timespec::default())) {
            Ok((events, _)) => events.iter().map(|event| event.data.u64()).collect(),
            Err(_) => Vec::new(),
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
