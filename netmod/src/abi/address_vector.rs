//! `fi_av`.

use std::ffi::{c_char, c_int, c_void};

use verve::raw::Address;

use super::{
    Table, argument, copy_out, copy_text, count,
    domain::Domain,
    object::{Class, create, get},
    status, table,
};
use crate::{
    domain::Resource,
    error::{Errno, Result, require},
    sys::*,
};

pub struct AddressVector {
    pub domain: Domain,
    pub index: usize,
}

// SAFETY: `fid_av` starts with a `fid`.
unsafe impl Class for AddressVector {
    type Fid = fid_av;
    const CLASS: usize = FI_CLASS_AV;

    fn close(&self) -> Result {
        self.domain.with(|objects| objects.close(Resource::AddressVector(self.index)))
    }
}

static OPS: fi_ops_av = fi_ops_av {
    insert: Some(insert),
    remove: Some(remove),
    lookup: Some(lookup),
    straddr: Some(print),
    ..Table::UNSUPPORTED
};

type AddressBytes = [u8; Address::SIZE];

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    attr: *mut fi_av_attr,
    handle: *mut *mut fid_av,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the contract.
    status(|| unsafe {
        let attr = attr.as_mut().ok_or(Errno(FI_EINVAL))?;
        require(attr.type_ <= FI_AV_TABLE && attr.rx_ctx_bits == 0, FI_EINVAL)?;
        // A vector with a name is shared between processes, and one with events is asynchronous.
        require(attr.name.is_null() && attr.flags & !FI_SYMMETRIC == 0, FI_ENOSYS)?;
        if attr.type_ == FI_AV_UNSPEC {
            attr.type_ = FI_AV_TABLE;
        }
        let domain = get::<Domain>(domain).clone();
        create(handle, context, |fid| {
            let index = domain.with(|objects| Ok(objects.vectors.insert(Default::default())))?;
            Ok((fid_av { fid, ops: table(&OPS) }, AddressVector { domain, index }))
        })
    })
}

/// Returns how many addresses went in. With `FI_SYNC_ERR`, `context` takes each one's error.
unsafe extern "C" fn insert(
    vector: *mut fid_av,
    addresses: *const c_void,
    length: usize,
    names: *mut fi_addr_t,
    flags: u64,
    context: *mut c_void,
) -> c_int {
    count(|| {
        require(flags & !(FI_MORE | FI_SYNC_ERR) == 0, FI_EBADFLAGS)?;
        // SAFETY: the contract.
        let AddressVector { domain, index } = unsafe { get(vector) };
        let mut inserted = 0;
        for at in 0..length {
            // SAFETY: the contract: there are `length` addresses.
            let bytes = unsafe { argument(addresses.cast::<AddressBytes>().wrapping_add(at)) }?;
            let address = Address::from_bytes(bytes).or(Err(Errno(FI_EINVAL)));
            let name = address.and_then(|to| domain.with(|all| all.insert_address(*index, &to)));
            inserted += usize::from(name.is_ok());
            // SAFETY: the contract: each of the two arrays is absent or has `length` elements.
            unsafe {
                if !names.is_null() {
                    names.add(at).write(name.unwrap_or(fi_addr_t::MAX));
                }
                if flags & FI_SYNC_ERR != 0 && !context.is_null() {
                    context.cast::<c_int>().add(at).write(name.err().map_or(0, |errno| errno.0));
                }
            }
        }
        Ok(inserted)
    }) as c_int
}

unsafe extern "C" fn remove(
    vector: *mut fid_av,
    names: *mut fi_addr_t,
    length: usize,
    flags: u64,
) -> c_int {
    // SAFETY: the contract: there are `length` names.
    status(|| unsafe {
        require(flags == 0, FI_EBADFLAGS)?;
        let AddressVector { domain, index } = get(vector);
        (0..length).try_for_each(|at| {
            let name = *argument(names.wrapping_add(at))?;
            domain.with(|objects| objects.remove_address(*index, name))
        })
    })
}

unsafe extern "C" fn lookup(
    vector: *mut fid_av,
    name: fi_addr_t,
    into: *mut c_void,
    length: *mut usize,
) -> c_int {
    // SAFETY: the contract.
    status(|| unsafe {
        let AddressVector { domain, index } = get(vector);
        let address = domain.with(|objects| objects.vectors[*index].lookup(name))?;
        copy_out(&address.to_bytes(), into, length).map(|_fitted| ())
    })
}

unsafe extern "C" fn print(
    _vector: *mut fid_av,
    address: *const c_void,
    into: *mut c_char,
    length: *mut usize,
) -> *const c_char {
    // SAFETY: the contract.
    status(|| unsafe {
        let length = length.as_mut().ok_or(Errno(FI_EINVAL))?;
        let address = Address::from_bytes(argument(address.cast::<AddressBytes>())?);
        let text = address.map_or("(not a Verve address)".into(), |address| address.to_string());
        copy_text(text.as_bytes(), into, *length);
        *length = text.len() + 1;
        Ok(())
    });
    into
}
