//! `fi_msg` and `fi_tagged`: eighteen ways to call `inject`, `send` and `receive`.

use super::{argument, calls::*};
use crate::{
    domain::{Buffer, Transfer},
    error::Result,
    sys::*,
};

entry_points! {
    UNTAGGED: fi_ops_msg {}
    recv(start: Out, length: usize, _: Descriptor, from: fi_addr_t, context: Context)
        => receive(whole(start, length)?, untagged(from).context(context));
    recvv(iov: Pieces, _: *mut Descriptor, count: usize, from: fi_addr_t, context: Context)
        => receive(pieces(iov, count)?, untagged(from).context(context));
    recvmsg(message: *const fi_msg, flags: u64)
        => receive(argument(message)?.buffer()?, argument(message)?.transfer(flags));
    send(start: In, length: usize, _: Descriptor, to: fi_addr_t, context: Context)
        => send(whole(start, length)?, untagged(to).context(context));
    sendv(iov: Pieces, _: *mut Descriptor, count: usize, to: fi_addr_t, context: Context)
        => send(pieces(iov, count)?, untagged(to).context(context));
    sendmsg(message: *const fi_msg, flags: u64)
        => send(argument(message)?.buffer()?, argument(message)?.transfer(flags));
    senddata(start: In, length: usize, _: Descriptor, data: u64, to: fi_addr_t, context: Context)
        => send(whole(start, length)?, untagged(to).data(data).context(context));
    inject(start: In, length: usize, to: fi_addr_t)
        => inject(whole(start, length)?, untagged(to));
    injectdata(start: In, length: usize, data: u64, to: fi_addr_t)
        => inject(whole(start, length)?, untagged(to).data(data));
}

entry_points! {
    TAGGED: fi_ops_tagged {}
    recv(start: Out, length: usize, _: Descriptor, from: fi_addr_t, tag: u64, ignore: u64,
        context: Context)
        => receive(whole(start, length)?, tagged(from, tag, ignore).context(context));
    recvv(iov: Pieces, _: *mut Descriptor, count: usize, from: fi_addr_t, tag: u64, ignore: u64,
        context: Context)
        => receive(pieces(iov, count)?, tagged(from, tag, ignore).context(context));
    recvmsg(message: *const fi_msg_tagged, flags: u64)
        => receive(argument(message)?.receive_buffer(flags)?, argument(message)?.transfer(flags));
    send(start: In, length: usize, _: Descriptor, to: fi_addr_t, tag: u64, context: Context)
        => send(whole(start, length)?, tagged(to, tag, 0).context(context));
    sendv(iov: Pieces, _: *mut Descriptor, count: usize, to: fi_addr_t, tag: u64, context: Context)
        => send(pieces(iov, count)?, tagged(to, tag, 0).context(context));
    sendmsg(message: *const fi_msg_tagged, flags: u64)
        => send(argument(message)?.buffer()?, argument(message)?.transfer(flags));
    senddata(start: In, length: usize, _: Descriptor, data: u64, to: fi_addr_t, tag: u64,
        context: Context)
        => send(whole(start, length)?, tagged(to, tag, 0).data(data).context(context));
    inject(start: In, length: usize, to: fi_addr_t, tag: u64)
        => inject(whole(start, length)?, tagged(to, tag, 0));
    injectdata(start: In, length: usize, data: u64, to: fi_addr_t, tag: u64)
        => inject(whole(start, length)?, tagged(to, tag, 0).data(data));
}

#[inline]
fn tagged(peer: fi_addr_t, tag: u64, ignore: u64) -> Transfer {
    Transfer { tag, ignore, ..Transfer::new(FI_TAGGED, peer) }
}

#[inline]
fn untagged(peer: fi_addr_t) -> Transfer {
    Transfer::new(FI_MSG, peer)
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
