//! `fi_atomic`.

use std::{ffi::c_int, ptr};

use super::{argument, calls::*, status};
use crate::{
    domain::{Atomics, Buffer, Flavor, Operands, Target, Transfer},
    error::{Errno, Result, require},
    info::ATOMIC_LIMIT,
    sys::*,
};

type Arrays = *const fi_ioc;
type Results = *mut fi_ioc;
type Message = *const fi_msg_atomic;

entry_points! {
    OPS: fi_ops_atomic {
        writevalid: plain_limit, readwritevalid: fetching_limit, compwritevalid: comparing_limit
    }
    write(values: In, count: usize, _: Descriptor, to: fi_addr_t, offset: u64, key: u64,
        datatype: fi_datatype, op: fi_op, context: Context)
        => atomic(
            operands(datatype, op, array(values, count), None, None)?,
            Target { offset, key }, atomic(to).context(context));
    writev(values: Arrays, _: *mut Descriptor, count: usize, to: fi_addr_t, offset: u64, key: u64,
        datatype: fi_datatype, op: fi_op, context: Context)
        => atomic(
            operands(datatype, op, only(values, count)?, None, None)?,
            Target { offset, key }, atomic(to).context(context));
    writemsg(message: Message, flags: u64)
        => atomic(described(message, None, None)?, target(message)?, transfer(message, flags)?);
    inject(values: In, count: usize, to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype,
        op: fi_op)
        => atomic(
            operands(datatype, op, array(values, count), None, None)?,
            Target { offset, key }, atomic(to).injected());

    readwrite(values: In, count: usize, _: Descriptor, results: Out, _: Descriptor, to: fi_addr_t,
        offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Context)
        => atomic(
            operands(datatype, op, array(values, count), None, Some(array(results, count)))?,
            Target { offset, key }, atomic(to).context(context));
    readwritev(values: Arrays, _: *mut Descriptor, count: usize, results: Results,
        _: *mut Descriptor, result_count: usize, to: fi_addr_t, offset: u64, key: u64,
        datatype: fi_datatype, op: fi_op, context: Context)
        => atomic(
            operands(datatype, op, only(values, count)?, None, Some(only(results, result_count)?))?,
            Target { offset, key }, atomic(to).context(context));
    readwritemsg(message: Message, results: Results, _: *mut Descriptor, result_count: usize,
        flags: u64)
        => atomic(
            described(message, None, Some(only(results, result_count)?))?,
            target(message)?, transfer(message, flags)?);

    compwrite(values: In, count: usize, _: Descriptor, compares: In, _: Descriptor, results: Out,
        _: Descriptor, to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op,
        context: Context)
        => atomic(
            operands(datatype, op, array(values, count), Some(array(compares, count)),
                Some(array(results, count)))?,
            Target { offset, key }, atomic(to).context(context));
    compwritev(values: Arrays, _: *mut Descriptor, count: usize, compares: Arrays,
        _: *mut Descriptor, compare_count: usize, results: Results, _: *mut Descriptor,
        result_count: usize, to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op,
        context: Context)
        => atomic(
            operands(datatype, op, only(values, count)?, Some(only(compares, compare_count)?),
                Some(only(results, result_count)?))?,
            Target { offset, key }, atomic(to).context(context));
    compwritemsg(message: Message, compares: Arrays, _: *mut Descriptor, compare_count: usize,
        results: Results, _: *mut Descriptor, result_count: usize, flags: u64)
        => atomic(
            described(message, Some(only(compares, compare_count)?),
                Some(only(results, result_count)?))?,
            target(message)?, transfer(message, flags)?);
}

fn atomic(peer: fi_addr_t) -> Transfer {
    Transfer::new(FI_ATOMIC, peer)
}

fn array(start: In, count: usize) -> fi_ioc {
    fi_ioc { addr: start.cast_mut(), count }
}

fn flavor(compares: bool, fetches: bool) -> Flavor {
    match (compares, fetches) {
        (true, _) => Flavor::Comparing,
        (false, true) => Flavor::Fetching,
        (false, false) => Flavor::Plain,
    }
}

/// # Safety
/// Each array that the operation uses is as for [`Buffer::new`].
unsafe fn operands(
    datatype: fi_datatype,
    op: fi_op,
    values: fi_ioc,
    compares: Option<fi_ioc>,
    results: Option<fi_ioc>,
) -> Result<Operands> {
    let atomics = Atomics::new(flavor(compares.is_some(), results.is_some()), datatype, op)?;
    let values = atomics.has_operand().then_some(values);
    let count = values.or(results).map_or(0, |array| array.count);
    let buffer = |array: Option<fi_ioc>| {
        let Some(array) = array else { return Ok(Buffer::EMPTY) };
        require(array.count >= count, FI_EINVAL)?;
        // SAFETY: the caller's promise.
        unsafe { whole(array.addr, count.saturating_mul(atomics.size())) }
    };
    let (values, compares, results) = (buffer(values)?, buffer(compares)?, buffer(results)?);
    Ok(Operands { atomics, count, values, compares, results })
}

/// # Safety
/// The message is null or valid, and the arrays are as for [`operands`].
unsafe fn described(
    message: Message,
    compares: Option<fi_ioc>,
    results: Option<fi_ioc>,
) -> Result<Operands> {
    // SAFETY: the caller's promise.
    unsafe {
        let fi_msg_atomic { msg_iov, iov_count, datatype, op, .. } = *argument(message)?;
        let values =
            if op == FI_ATOMIC_READ { array(ptr::null(), 0) } else { only(msg_iov, iov_count)? };
        operands(datatype, op, values, compares, results)
    }
}

/// # Safety
/// The message is null or valid.
unsafe fn target(message: Message) -> Result<Target> {
    // SAFETY: the caller's promise.
    let remote = unsafe { argument(message).and_then(|it| only(it.rma_iov, it.rma_iov_count)) }?;
    Ok(Target { offset: remote.addr, key: remote.key })
}

/// # Safety
/// The message is null or valid.
unsafe fn transfer(message: Message, flags: u64) -> Result<Transfer> {
    // SAFETY: the caller's promise.
    let message = unsafe { argument(message) }?;
    Ok(atomic(message.addr).context(message.context).flags(flags, message.data))
}

/// Defines the calls that ask how many words an operation may have.
macro_rules! limits {
    ($($name:ident: $flavor:expr),*) => {$(
        unsafe extern "C" fn $name(
            _: *mut fid_ep,
            datatype: fi_datatype,
            op: fi_op,
            count: *mut usize,
        ) -> c_int {
            status(|| {
                Atomics::new($flavor, datatype, op)?;
                // SAFETY: the contract.
                *unsafe { count.as_mut() }.ok_or(Errno(FI_EINVAL))? = ATOMIC_LIMIT;
                Ok(())
            })
        }
    )*};
}

limits!(plain_limit: Flavor::Plain, fetching_limit: Flavor::Fetching, comparing_limit: Flavor::Comparing);

/// `fi_query_atomic`.
pub unsafe extern "C" fn query(
    _domain: *mut fid_domain,
    datatype: fi_datatype,
    op: fi_op,
    attr: *mut fi_atomic_attr,
    flags: u64,
) -> c_int {
    status(|| {
        require(flags & FI_TAGGED == 0, FI_EOPNOTSUPP)?;
        require(matches!(flags, 0 | FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC), FI_EBADFLAGS)?;
        let flavor = flavor(flags == FI_COMPARE_ATOMIC, flags == FI_FETCH_ATOMIC);
        let size = Atomics::new(flavor, datatype, op)?.size();
        // SAFETY: the contract.
        let attr = unsafe { attr.as_mut() }.ok_or(Errno(FI_EINVAL))?;
        *attr = fi_atomic_attr { count: ATOMIC_LIMIT, size };
        Ok(())
    })
}
