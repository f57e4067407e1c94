//! How libfabric finds the provider, and `fi_getinfo`.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
    sync::OnceLock,
};

use verve::raw::Address;

use super::{fabric, status};
use crate::{
    error::{Errno, require},
    info::{self, Attributes, NAME, Unmet},
    sys::*,
};

const VERSION: u32 =
    info::version(number(env!("CARGO_PKG_VERSION_MAJOR")), number(env!("CARGO_PKG_VERSION_MINOR")));

const fn number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("a version is made of numbers"),
    }
}

/// libfabric keeps its own notes in this, so it is only ever reached through pointers.
static mut PROVIDER: fi_provider = fi_provider {
    version: VERSION,
    fi_version: 0,
    context: fi_context { internal: [ptr::null_mut(); _] },
    name: NAME.as_ptr(),
    getinfo: Some(getinfo),
    fabric: Some(fabric::open),
    cleanup: None,
};

/// The source address of an info. An endpoint gets its real one when it opens.
const ANY_ADDRESS: [u8; Address::SIZE] = [0; _];

static LIBFABRIC: OnceLock<Option<Libfabric>> = OnceLock::new();

/// The libfabric that loaded the provider. Looking its functions up, instead of linking to them,
/// gives their newest versions, whose structures are the size that this libfabric expects.
struct Libfabric {
    version: unsafe extern "C" fn() -> u32,
    dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    log_enabled: unsafe extern "C" fn(*const fi_provider, c_int, c_int) -> c_int,
    log: unsafe extern "C" fn(
        *const fi_provider,
        c_int,
        c_int,
        *const c_char,
        c_int,
        *const c_char,
        ...
    ),
}

impl Libfabric {
    fn get() -> Option<&'static Libfabric> {
        // SAFETY: each name is that of a libfabric function with the type of its field.
        let find = || unsafe {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
            let library = ptr::NonNull::new(libc::dlopen(c"libfabric.so.1".as_ptr(), flags))?;
            Some(Libfabric {
                version: function(library.as_ptr(), c"fi_version")?,
                dupinfo: function(library.as_ptr(), c"fi_dupinfo")?,
                log_enabled: function(library.as_ptr(), c"fi_log_enabled")?,
                log: function(library.as_ptr(), c"fi_log")?,
            })
        };
        LIBFABRIC.get_or_init(find).as_ref()
    }

    /// Tells whoever set `FI_LOG_LEVEL=info` why the provider was left out.
    fn log_unmet(&self, wish: Unmet) {
        let (provider, format) = (&raw const PROVIDER, c"does not offer %s\n".as_ptr());
        // SAFETY: the provider is registered, and the format takes one string.
        unsafe {
            if (self.log_enabled)(provider, FI_LOG_INFO, FI_LOG_CORE) != 0 {
                let place = c"getinfo".as_ptr();
                (self.log)(provider, FI_LOG_INFO, FI_LOG_CORE, place, 0, format, wish.as_ptr());
            }
        }
    }
}

/// # Safety
/// `library` is open, and `F` is the type of a pointer to its function `name`.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        ptr::NonNull::new(libc::dlsym(library, name.as_ptr())).map(|f| mem::transmute_copy(&f))
    }
}

/// What libfabric calls when it has loaded the provider.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut fi_provider {
    let Some(libfabric) = Libfabric::get() else { return ptr::null_mut() };
    // libfabric skips a provider that is older than what the application asks for, and MPICH asks
    // for the running version. What later versions add is optional, and is left zero.
    // SAFETY: libfabric calls this under its start-up lock, before it has the pointer.
    unsafe { PROVIDER.fi_version = (libfabric.version)() };
    &raw mut PROVIDER
}

/// The values of an `fi_info`, with zeros for whatever is missing.
///
/// # Safety
/// The pointers in `info` are null or valid.
pub unsafe fn attributes(info: &fi_info) -> Attributes {
    // SAFETY: the caller's promise.
    unsafe {
        Attributes {
            caps: info.caps,
            addr_format: info.addr_format,
            tx: info.tx_attr.as_ref().copied().unwrap_or_default(),
            rx: info.rx_attr.as_ref().copied().unwrap_or_default(),
            endpoint: info.ep_attr.as_ref().copied().unwrap_or_default(),
            domain: info.domain_attr.as_ref().copied().unwrap_or_default(),
        }
    }
}

/// # Safety
/// The pointers in `hints` are null or valid.
unsafe fn offer(api: u32, hints: Option<&fi_info>) -> Result<Attributes, Unmet> {
    // An application without hints takes whatever is demanded of it.
    let Some(hints) = hints else {
        let domain = fi_domain_attr { mr_mode: !0, ..Default::default() };
        return info::offer(api, &Attributes { domain, ..Default::default() });
    };
    // SAFETY: the caller's promise: a source address is as long as it says.
    let any_source = hints.src_addr.is_null()
        || hints.src_addrlen == Address::SIZE
            && unsafe { hints.src_addr.cast::<[u8; _]>().read() } == ANY_ADDRESS;
    if !any_source || !hints.dest_addr.is_null() {
        return Err(c"addresses other than those from fi_getname");
    }
    // SAFETY: the caller's promise.
    let (wishes, fabric) = unsafe { (attributes(hints), hints.fabric_attr.as_ref()) };
    for name in [wishes.domain.name, fabric.map_or(ptr::null_mut(), |fabric| fabric.name)] {
        // SAFETY: the caller's promise.
        if !name.is_null() && unsafe { CStr::from_ptr(name) } != NAME {
            return Err(c"a fabric or domain of this name");
        }
    }
    info::offer(api, &wishes)
}

unsafe extern "C" fn getinfo(
    api: u32,
    node: *const c_char,
    service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    result: *mut *mut fi_info,
) -> c_int {
    status(|| {
        let libfabric = Libfabric::get().ok_or(Errno(FI_ENODATA))?;
        let offer = if node.is_null() && service.is_null() {
            // SAFETY: the contract.
            unsafe { offer(api, hints.as_ref()) }
        } else {
            Err(c"nodes and services by name")
        };
        let offer =
            offer.inspect_err(|wish| libfabric.log_unmet(wish)).or(Err(Errno(FI_ENODATA)))?;

        // SAFETY: without an original, `fi_dupinfo` allocates a zeroed info with all its parts.
        let info = unsafe { (libfabric.dupinfo)(ptr::null()) };
        require(!info.is_null(), FI_ENOMEM)?;
        // SAFETY: as above, and the contract. `fi_freeinfo` frees what it points to with `free`.
        unsafe {
            (*info).caps = offer.caps;
            (*info).addr_format = offer.addr_format;
            (*info).src_addr = libc::calloc(1, ANY_ADDRESS.len());
            (*info).src_addrlen = ANY_ADDRESS.len();
            *(*info).tx_attr = offer.tx;
            *(*info).rx_attr = offer.rx;
            *(*info).ep_attr = offer.endpoint;
            *(*info).domain_attr = offer.domain;
            (*(*info).domain_attr).name = libc::strdup(NAME.as_ptr());
            (*(*info).fabric_attr).name = libc::strdup(NAME.as_ptr());
            result.write(info);
        }
        Ok(())
    })
}
