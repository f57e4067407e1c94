//! `fi_eq`. Every control operation finishes within its call, so the only events are those that
//! the application writes itself.

use std::{
    collections::VecDeque,
    ffi::{c_char, c_int, c_void},
    slice,
    sync::{Condvar, Mutex},
};

use super::{
    Deadline, Table, argument, check_wait_object, count,
    fabric::Fabric,
    object::{Class, create, get},
    status, table,
};
use crate::{
    error::{Errno, require},
    sys::*,
};

struct EventQueue {
    events: Mutex<VecDeque<(u32, Vec<u8>)>>,
    written: Condvar,
    _fabric: Fabric,
}

// SAFETY: `fid_eq` starts with a `fid`.
unsafe impl Class for EventQueue {
    type Fid = fid_eq;
    const CLASS: usize = FI_CLASS_EQ;
}

static OPS: fi_ops_eq = fi_ops_eq {
    read: Some(read),
    readerr: Some(read_error),
    write: Some(write),
    sread: Some(wait),
    strerror: Some(explain),
    ..Table::UNSUPPORTED
};

pub unsafe extern "C" fn open(
    fabric: *mut fid_fabric,
    attr: *mut fi_eq_attr,
    handle: *mut *mut fid_eq,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the contract.
    status(|| unsafe {
        let attr = argument(attr)?;
        require(attr.flags & !(FI_WRITE | FI_AFFINITY) == 0, FI_EBADFLAGS)?;
        check_wait_object(attr.wait_obj)?;
        let _fabric = get::<Fabric>(fabric).clone();
        let queue = EventQueue { events: Mutex::default(), written: Condvar::new(), _fabric };
        create(handle, context, |fid| Ok((fid_eq { fid, ops: table(&OPS) }, queue)))
    })
}

unsafe extern "C" fn write(
    queue: *mut fid_eq,
    kind: u32,
    bytes: *const c_void,
    length: usize,
    _flags: u64,
) -> isize {
    count(|| {
        require(!bytes.is_null(), FI_EINVAL)?;
        // SAFETY: the contract.
        let (queue, bytes) =
            unsafe { (get::<EventQueue>(queue), slice::from_raw_parts(bytes.cast(), length)) };
        queue.events.lock().or(Err(Errno(FI_EOTHER)))?.push_back((kind, bytes.to_vec()));
        queue.written.notify_all();
        Ok(length)
    })
}

unsafe extern "C" fn read(
    queue: *mut fid_eq,
    kind: *mut u32,
    into: *mut c_void,
    room: usize,
    flags: u64,
) -> isize {
    // SAFETY: the contract.
    unsafe { wait(queue, kind, into, room, 0, flags) }
}

unsafe extern "C" fn wait(
    queue: *mut fid_eq,
    kind: *mut u32,
    into: *mut c_void,
    room: usize,
    timeout: c_int,
    flags: u64,
) -> isize {
    count(|| {
        // SAFETY: the contract.
        let EventQueue { events, written, .. } = unsafe { get(queue) };
        let events = events.lock().or(Err(Errno(FI_EOTHER)))?;
        let timeout = Deadline::after(timeout).remaining();
        let waited = written.wait_timeout_while(events, timeout, |events| events.is_empty());
        let (mut events, _) = waited.or(Err(Errno(FI_EOTHER)))?;
        let (event, bytes) = events.front().ok_or(Errno(FI_EAGAIN))?;
        let length = bytes.len();
        require(!kind.is_null() && !into.is_null(), FI_EINVAL)?;
        require(length <= room, FI_ETOOSMALL)?;
        // SAFETY: the contract, and the event fits.
        unsafe {
            kind.write(*event);
            into.cast::<u8>().copy_from(bytes.as_ptr(), length);
        }
        if flags & FI_PEEK == 0 {
            events.pop_front();
        }
        Ok(length)
    })
}

extern "C" fn read_error(_: *mut fid_eq, _: *mut fi_eq_err_entry, _: u64) -> isize {
    -(FI_EAGAIN as isize)
}

extern "C" fn explain(
    _: *mut fid_eq,
    _: c_int,
    _: *const c_void,
    _: *mut c_char,
    _: usize,
) -> *const c_char {
    c"an event queue reports no errors".as_ptr()
}
