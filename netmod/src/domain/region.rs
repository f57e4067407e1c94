//! Registered memory. A region that peers may reach is open on exactly one endpoint.

#![allow(unsafe_code, reason = "the engine is lent the application's memory")]

use verve::raw::{Key, Rights};

use super::{Buffer, Endpoint, Objects, Sinks};
use crate::{
    error::{Errno, Result, require},
    info::INWARD,
    sys::*,
};

pub struct Region {
    memory: Buffer,
    /// Which of `FI_REMOTE_READ` and `FI_REMOTE_WRITE` it allows.
    access: u64,
    /// What stands for the key until the region is open.
    requested_key: u64,
    endpoint: Option<usize>,
    key: Option<Key>,
}

// SAFETY: the application lends the memory to the domain, whichever thread calls it.
unsafe impl Send for Region {}

impl Region {
    /// The memory is lent until the region is closed.
    pub fn new(memory: Buffer, access: u64, requested_key: u64) -> Region {
        Region { memory, access: access & INWARD, requested_key, endpoint: None, key: None }
    }

    pub fn bind(&mut self, endpoint: usize) -> Result {
        require(*self.endpoint.get_or_insert(endpoint) == endpoint, FI_EINVAL)
    }
}

impl Objects {
    /// Returns the region's index and key. Unless it `will_be_bound`, it opens at once, on the
    /// domain's one endpoint.
    pub fn register(&mut self, mut region: Region, will_be_bound: bool) -> Result<(usize, u64)> {
        let mut targets = self.endpoints.iter().filter(|(_, it)| it.caps & INWARD != 0);
        if will_be_bound || region.access == 0 {
            let key = if region.access == 0 { region.requested_key } else { u64::MAX };
            return Ok((self.regions.insert(region), key));
        }
        let (Some((endpoint, _)), None) = (targets.next(), targets.next()) else {
            return Err(Errno(FI_EOPBADSTATE));
        };
        region.endpoint = Some(endpoint);
        let key = self.endpoints[endpoint].open_region(&region)?;
        Ok((self.regions.insert(Region { key: Some(key), ..region }), key.0))
    }

    /// Opens the region on the endpoint that it is bound to, and returns its key.
    pub fn enable_region(&mut self, index: usize) -> Result<u64> {
        let region = &mut self.regions[index];
        if region.key.is_none() && region.access != 0 {
            let endpoint = region.endpoint.ok_or(Errno(FI_EOPBADSTATE))?;
            region.key = Some(self.endpoints[endpoint].open_region(region)?);
        }
        Ok(region.key.map_or(region.requested_key, |key| key.0))
    }

    /// Returns once no peer can touch the memory.
    pub fn close_region(&mut self, index: usize) -> Result {
        if let Region { endpoint: Some(endpoint), key: Some(key), .. } = self.regions[index] {
            self.endpoints[endpoint].close_region(&mut self.sinks, key)?;
        }
        self.regions.remove(index);
        Ok(())
    }

    /// Takes an endpoint out of the domain. Its regions close when it is dropped.
    pub fn remove_endpoint(&mut self, index: usize) -> Endpoint {
        for (_, region) in self.regions.iter_mut().filter(|(_, it)| it.endpoint == Some(index)) {
            (region.endpoint, region.key) = (None, None);
        }
        self.endpoints.remove(index)
    }
}

impl Endpoint {
    fn open_region(&mut self, region: &Region) -> Result<Key> {
        let access = region.access & self.caps;
        let rights = Rights {
            read: access & FI_REMOTE_READ != 0,
            write: access & FI_REMOTE_WRITE != 0,
            counted: self.caps & FI_RMA_EVENT != 0,
        };
        // SAFETY: the memory is lent until the region is closed, which closes it here first.
        let opened = unsafe { self.engine.open_region(region.memory.0, rights) };
        let key = opened.map_err(|error| self.refusal(&error))?;
        self.counted.extend(rights.counted.then_some((key, 0)));
        Ok(key)
    }

    fn close_region(&mut self, sinks: &mut Sinks, key: Key) -> Result {
        self.count_accesses(sinks);
        self.counted.retain(|&(counted, _)| counted != key);
        self.engine.close_region(key).map_err(|error| self.refusal(&error))
    }

    /// Adds what peers have done to the regions since the last time to the endpoint's counter.
    pub(super) fn count_accesses(&mut self, sinks: &mut Sinks) {
        for (key, known) in &mut self.counted {
            let count = self.engine.region_count(*key).unwrap_or(*known);
            self.receives.count(sinks, INWARD, count - std::mem::replace(known, count));
        }
    }
}
