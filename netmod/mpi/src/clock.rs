//! `MPI_Wtime`, which gives simulated time under `verve run --clock sim`.

#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::{env, mem, process};

use crate::mpi;

type Clock = extern "C" fn() -> f64;

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    let is_simulated = env::var_os("VERVE_CLOCK").is_some_and(|clock| clock == "sim");
    let function = if is_simulated { providers_clock() } else { Some(mpi::find(c"PMPI_Wtime")) };
    let Some(function) = function else {
        eprintln!("error: MPI_Wtime cannot find Verve's provider, which keeps the simulated clock");
        eprintln!("help: leave FI_PROVIDER_PATH as `verve run` sets it");
        process::exit(1)
    };
    // SAFETY: both functions have this signature, and their libraries are never closed.
    unsafe { mem::transmute::<NonNull<c_void>, Clock>(function) }
});

/// libfabric loads the same file, before or after this, and so the same copy of the clock.
fn providers_clock() -> Option<NonNull<c_void>> {
    let folders = env::var_os("FI_PROVIDER_PATH")?;
    let mut files = env::split_paths(&folders).map(|folder| folder.join("libverve-fi.so"));
    let path = CString::new(files.find(|file| file.exists())?.into_os_string().into_vec()).ok()?;
    // SAFETY: the provider does nothing as it loads.
    let provider = NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) })?;
    // SAFETY: the handle is open.
    NonNull::new(unsafe { libc::dlsym(provider.as_ptr(), c"verve_simulated_seconds".as_ptr()) })
}

// SAFETY: the signature is the one that the MPI standard gives this symbol.
#[unsafe(export_name = "MPI_Wtime")]
extern "C" fn public() -> f64 {
    CLOCK()
}

// SAFETY: as above.
#[unsafe(export_name = "PMPI_Wtime")]
extern "C" fn profiled() -> f64 {
    CLOCK()
}
