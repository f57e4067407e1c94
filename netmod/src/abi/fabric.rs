//! `fi_fabric`.

use std::{
    ffi::{c_int, c_void},
    sync::Arc,
};

use super::{
    Table, argument, domain, event_queue,
    object::{Class, create},
    status, table,
};
use crate::{
    error::{Result, require},
    sys::*,
};

/// Each object that was opened from a fabric holds a clone of it.
#[derive(Clone, Default)]
pub struct Fabric(Arc<()>);

// SAFETY: `fid_fabric` starts with a `fid`.
unsafe impl Class for Fabric {
    type Fid = fid_fabric;
    const CLASS: usize = FI_CLASS_FABRIC;

    fn close(&self) -> Result {
        require(Arc::strong_count(&self.0) == 1, FI_EBUSY)
    }
}

static OPS: fi_ops_fabric = fi_ops_fabric {
    domain: Some(domain::open),
    eq_open: Some(event_queue::open),
    ..Table::UNSUPPORTED
};

pub unsafe extern "C" fn open(
    attr: *mut fi_fabric_attr,
    handle: *mut *mut fid_fabric,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the contract.
    status(|| unsafe {
        let api_version = argument(attr)?.api_version;
        create(handle, context, |fid| {
            Ok((fid_fabric { fid, ops: table(&OPS), api_version }, Fabric::default()))
        })
    })
}
