//! `fi_rma`.

use super::{argument, calls::*};
use crate::{
    domain::{Buffer, Target, Transfer},
    error::{Result, require},
    sys::*,
};

entry_points! {
    OPS: fi_ops_rma {}
    read(start: Out, length: usize, _: Descriptor, from: fi_addr_t, offset: u64, key: u64,
        context: Context)
        => read(whole(start, length)?, Target { offset, key }, rma(from).context(context));
    readv(iov: Pieces, _: *mut Descriptor, count: usize, from: fi_addr_t, offset: u64, key: u64,
        context: Context)
        => read(pieces(iov, count)?, Target { offset, key }, rma(from).context(context));
    readmsg(message: *const fi_msg_rma, flags: u64)
        => read(buffer(message)?, target(message)?, argument(message)?.transfer(flags));
    write(start: In, length: usize, _: Descriptor, to: fi_addr_t, offset: u64, key: u64,
        context: Context)
        => write(whole(start, length)?, Target { offset, key }, rma(to).context(context));
    writev(iov: Pieces, _: *mut Descriptor, count: usize, to: fi_addr_t, offset: u64, key: u64,
        context: Context)
        => write(pieces(iov, count)?, Target { offset, key }, rma(to).context(context));
    writemsg(message: *const fi_msg_rma, flags: u64)
        => write(buffer(message)?, target(message)?, argument(message)?.transfer(flags));
    writedata(start: In, length: usize, _: Descriptor, data: u64, to: fi_addr_t, offset: u64,
        key: u64, context: Context)
        => write(whole(start, length)?, Target { offset, key }, rma(to).data(data).context(context));
    inject(start: In, length: usize, to: fi_addr_t, offset: u64, key: u64)
        => write(whole(start, length)?, Target { offset, key }, rma(to).injected());
    injectdata(start: In, length: usize, data: u64, to: fi_addr_t, offset: u64, key: u64)
        => write(whole(start, length)?, Target { offset, key }, rma(to).data(data).injected());
}

fn rma(peer: fi_addr_t) -> Transfer {
    Transfer::new(FI_RMA, peer)
}

/// # Safety
/// The message is null or valid, and its pieces are as for [`pieces`].
unsafe fn buffer(message: *const fi_msg_rma) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe { argument(message).and_then(|message| pieces(message.msg_iov, message.iov_count)) }
}

/// # Safety
/// As for [`buffer`].
unsafe fn target(message: *const fi_msg_rma) -> Result<Target> {
    // SAFETY: the caller's promise.
    let (local, remote) = unsafe {
        let fi_msg_rma { rma_iov, rma_iov_count, .. } = *argument(message)?;
        (buffer(message)?, only(rma_iov, rma_iov_count)?)
    };
    require(local.len() <= remote.len, FI_EINVAL)?;
    Ok(Target { offset: remote.addr, key: remote.key })
}

impl fi_msg_rma {
    fn transfer(&self, flags: u64) -> Transfer {
        rma(self.addr).context(self.context).flags(flags, self.data)
    }
}
