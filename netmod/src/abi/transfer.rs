//! `fi_msg` and `fi_tagged`: eighteen ways to call `inject`, `send` and `receive`.

use std::ffi::c_void;

use super::{argument, endpoint::Endpoint, object::get, status};
use crate::{
    domain::{Buffer, Transfer},
    error::{Errno, Result},
    sys::*,
};

/// Defines a table of entry points. Each names its arguments after the endpoint, and then the
/// method that it calls, with a buffer and a [`Transfer`].
macro_rules! entry_points {
    (
        $table:ident: $type:ident;
        $($name:ident($($argument:tt: $kind:ty),*) => $method:ident($buffer:expr, $transfer:expr);)*
    ) => {
        pub static $table: $type = {
            $(unsafe extern "C" fn $name(endpoint: *mut fid_ep, $($argument: $kind),*) -> isize {
                status(|| {
                    let (endpoint, buffer, transfer) =
                        // SAFETY: the contract, which lends the buffer until the operation ends.
                        unsafe { (get::<Endpoint>(endpoint), $buffer?, $transfer) };
                    endpoint.with(|endpoint, sinks| endpoint.$method(sinks, buffer, transfer))
                }) as isize
            })*
            $type { size: size_of::<$type>(), $($name: Some($name)),* }
        };
    };
}

type In = *const c_void;
type Out = *mut c_void;
type Pieces = *const iovec;
type Context = *mut c_void;
/// What registration gave for a buffer. The provider needs none.
type Descriptor = *mut c_void;

entry_points! {
    UNTAGGED: fi_ops_msg;
    recv(start: Out, length: usize, _: Descriptor, from: fi_addr_t, context: Context)
        => receive(whole(start, length), untagged(from).context(context));
    recvv(iov: Pieces, _: *mut Descriptor, count: usize, from: fi_addr_t, context: Context)
        => receive(pieces(iov, count), untagged(from).context(context));
    recvmsg(message: *const fi_msg, flags: u64)
        => receive(argument(message)?.buffer(), argument(message)?.transfer(flags));
    send(start: In, length: usize, _: Descriptor, to: fi_addr_t, context: Context)
        => send(whole(start, length), untagged(to).context(context));
    sendv(iov: Pieces, _: *mut Descriptor, count: usize, to: fi_addr_t, context: Context)
        => send(pieces(iov, count), untagged(to).context(context));
    sendmsg(message: *const fi_msg, flags: u64)
        => send(argument(message)?.buffer(), argument(message)?.transfer(flags));
    senddata(start: In, length: usize, _: Descriptor, data: u64, to: fi_addr_t, context: Context)
        => send(whole(start, length), untagged(to).data(data).context(context));
    inject(start: In, length: usize, to: fi_addr_t)
        => inject(whole(start, length), untagged(to));
    injectdata(start: In, length: usize, data: u64, to: fi_addr_t)
        => inject(whole(start, length), untagged(to).data(data));
}

entry_points! {
    TAGGED: fi_ops_tagged;
    recv(start: Out, length: usize, _: Descriptor, from: fi_addr_t, tag: u64, ignore: u64,
        context: Context)
        => receive(whole(start, length), tagged(from, tag, ignore).context(context));
    recvv(iov: Pieces, _: *mut Descriptor, count: usize, from: fi_addr_t, tag: u64, ignore: u64,
        context: Context)
        => receive(pieces(iov, count), tagged(from, tag, ignore).context(context));
    recvmsg(message: *const fi_msg_tagged, flags: u64)
        => receive(argument(message)?.receive_buffer(flags), argument(message)?.transfer(flags));
    send(start: In, length: usize, _: Descriptor, to: fi_addr_t, tag: u64, context: Context)
        => send(whole(start, length), tagged(to, tag, 0).context(context));
    sendv(iov: Pieces, _: *mut Descriptor, count: usize, to: fi_addr_t, tag: u64, context: Context)
        => send(pieces(iov, count), tagged(to, tag, 0).context(context));
    sendmsg(message: *const fi_msg_tagged, flags: u64)
        => send(argument(message)?.buffer(), argument(message)?.transfer(flags));
    senddata(start: In, length: usize, _: Descriptor, data: u64, to: fi_addr_t, tag: u64,
        context: Context)
        => send(whole(start, length), tagged(to, tag, 0).data(data).context(context));
    inject(start: In, length: usize, to: fi_addr_t, tag: u64)
        => inject(whole(start, length), tagged(to, tag, 0));
    injectdata(start: In, length: usize, data: u64, to: fi_addr_t, tag: u64)
        => inject(whole(start, length), tagged(to, tag, 0).data(data));
}

/// # Safety
/// As for [`Buffer::new`].
#[inline]
unsafe fn whole(start: In, length: usize) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe { Buffer::new(start.cast(), length) }
}

/// # Safety
/// There are `count` pieces, each as for [`Buffer::new`].
#[inline]
unsafe fn pieces(iov: Pieces, count: usize) -> Result<Buffer> {
    match count {
        0 => Ok(Buffer::EMPTY),
        // SAFETY: the caller's promise.
        1 => unsafe { argument(iov).and_then(|piece| whole(piece.iov_base, piece.iov_len)) },
        _ => Err(Errno(FI_EINVAL)),
    }
}

#[inline]
fn tagged(peer: fi_addr_t, tag: u64, ignore: u64) -> Transfer {
    Transfer { kind: FI_TAGGED, peer, tag, ignore, data: None, context: 0, flags: None }
}

#[inline]
fn untagged(peer: fi_addr_t) -> Transfer {
    Transfer { kind: FI_MSG, ..tagged(peer, 0, 0) }
}

impl Transfer {
    #[inline]
    fn context(self, context: Context) -> Transfer {
        Transfer { context: context.expose_provenance(), ..self }
    }

    /// Only the low four bytes travel, as `cq_data_size` says.
    #[inline]
    fn data(self, data: u64) -> Transfer {
        Transfer { data: Some(data as u32), ..self }
    }

    #[inline]
    fn flags(self, flags: u64, data: u64) -> Transfer {
        let transfer = if flags & FI_REMOTE_CQ_DATA != 0 { self.data(data) } else { self };
        Transfer { flags: Some(flags), ..transfer }
    }
}

impl fi_msg {
    /// # Safety
    /// As for [`pieces`].
    unsafe fn buffer(&self) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe { pieces(self.msg_iov, self.iov_count) }
    }

    fn transfer(&self, flags: u64) -> Transfer {
        untagged(self.addr).context(self.context).flags(flags, self.data)
    }
}

impl fi_msg_tagged {
    /// # Safety
    /// As for [`pieces`].
    unsafe fn buffer(&self) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe { pieces(self.msg_iov, self.iov_count) }
    }

    /// A peek or a discard stores nothing, so its pieces may be anything.
    ///
    /// # Safety
    /// Otherwise as for [`pieces`].
    unsafe fn receive_buffer(&self, flags: u64) -> Result<Buffer> {
        if flags & (FI_PEEK | FI_DISCARD) != 0 {
            return Ok(Buffer::EMPTY);
        }
        // SAFETY: the caller's promise.
        unsafe { self.buffer() }
    }

    fn transfer(&self, flags: u64) -> Transfer {
        tagged(self.addr, self.tag, self.ignore).context(self.context).flags(flags, self.data)
    }
}
