//! The program's own MPI library, whichever it is.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::{mem, process, slice};

/// An MPI error code.
pub type Result<T = ()> = std::result::Result<T, c_int>;

pub const UNDEFINED: c_int = -32766;

/// The values of MPICH's ABI.
pub mod mpich {
    use super::{Handle, c_int};

    pub const BYTE: Handle = Handle(0x4c00_010d);
    pub const INFO_NULL: Handle = Handle(0x1c00_0000);
    pub const STREAM_NULL: Handle = Handle(0x3c00_0000);
    pub const PROC_NULL: c_int = -1;
    pub const COMM_TYPE_SHARED: c_int = 1;
    pub const COMM_TYPE_HW_GUIDED: c_int = 2;
    pub const COMM_TYPE_RESOURCE_GUIDED: c_int = 4;
    pub const WIN_CREATE_FLAVOR: c_int = 0x6600_0007;
    pub const WIN_FLAVOR_SHARED: c_int = 4;
    pub const ERR_COMM: c_int = 5;
    pub const ERR_RANK: c_int = 6;
    pub const ERR_ARG: c_int = 12;
    pub const ERR_SIZE: c_int = 51;
    pub const ERR_RMA_SHARED: c_int = 57;
}

/// An MPI object: a pointer in Open MPI, and in MPICH an `int` that travels in the same register
/// and leaves its upper half undefined.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    /// What tells this handle from all others.
    pub fn id(self) -> usize {
        match family() {
            Family::OpenMpi => self.0,
            Family::Mpich => self.0 as u32 as usize,
        }
    }
}

/// The program's variable for a handle. Its size depends on the MPI, so only MPI writes it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Slot(*mut c_void);

impl Slot {
    pub fn of(handle: &mut Handle) -> Self {
        Self((&raw mut *handle).cast())
    }

    pub fn handle(self) -> Handle {
        // SAFETY: a slot outlives the call that it is passed to, and has its family's size.
        Handle(unsafe {
            match family() {
                Family::OpenMpi => self.0.cast::<usize>().read(),
                Family::Mpich => self.0.cast::<u32>().read() as usize,
            }
        })
    }
}

/// An array of `int`s, whose length MPI passes apart.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Array(*const c_int);

impl Array {
    pub fn of(numbers: &[c_int]) -> Self {
        Self(numbers.as_ptr())
    }

    /// MPICH's `MPI_UNWEIGHTED`.
    pub fn unweighted() -> Self {
        // SAFETY: MPICH's header declares this symbol as a constant pointer to `int`.
        unsafe { LIBRARY.find(c"MPI_UNWEIGHTED").cast().read() }
    }

    /// The `length` numbers that the program says it holds, unless it is null.
    pub fn first(&self, length: usize) -> Option<&[c_int]> {
        if length == 0 {
            return Some(&[]);
        }
        // SAFETY: the program vouches for the length, and keeps the array until its call returns.
        (!self.0.is_null()).then(|| unsafe { slice::from_raw_parts(self.0, length) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    Mpich,
}

pub fn family() -> Family {
    LIBRARY.family
}

/// The address of one of MPI's own symbols.
pub fn find(name: &CStr) -> NonNull<c_void> {
    LIBRARY.find(name)
}

struct Library {
    family: Family,
    handle: NonNull<c_void>,
}

// SAFETY: the dynamic loader's handles may be used by any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

/// Found by name, since Python loads MPI where a search of the global scope would miss it.
static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let known = [
        (c"libmpi.so.40", Family::OpenMpi),
        (c"libmpi.so.12", Family::Mpich),
        (c"libmpich.so.12", Family::Mpich),
    ];
    let loaded = known.into_iter().find_map(|(name, family)| {
        // SAFETY: with `RTLD_NOLOAD` no code is loaded or run.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Some(Library { family, handle: NonNull::new(handle)? })
    });
    loaded.unwrap_or_else(|| give_up("has the ABI of neither Open MPI nor MPICH"))
});

impl Library {
    fn find(&self, name: &CStr) -> NonNull<c_void> {
        // SAFETY: the handle is never closed.
        let address = unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) };
        NonNull::new(address).unwrap_or_else(|| give_up(&format!("lacks {name:?}")))
    }
}

fn give_up(reason: &str) -> ! {
    eprintln!("error: this program's MPI library {reason}");
    eprintln!("help: build it with the mpicc of Open MPI 4.1, Open MPI 5 or MPICH 5");
    process::exit(1)
}

/// Declares MPI's own functions. They count as safe because every handle and pointer that this
/// crate gives them is one that the program or MPI itself has vouched for.
macro_rules! functions {
    ($($visible:vis fn $name:ident($($argument:ident: $type:ty),*) = $symbol:literal;)*) => {$(
        #[allow(clippy::too_many_arguments)]
        $visible fn $name($($argument: $type),*) -> Result {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            static FUNCTION: LazyLock<Function> = LazyLock::new(|| {
                // SAFETY: the signature is the one that MPI's headers give this symbol.
                unsafe { mem::transmute(LIBRARY.find($symbol)) }
            });
            // SAFETY: see the macro's description.
            match unsafe { FUNCTION($($argument),*) } {
                0 => Ok(()),
                code => Err(code),
            }
        }
    )*};
}

functions! {
    pub fn comm_call_errhandler(comm: Handle, code: c_int) = c"PMPI_Comm_call_errhandler";
    pub fn comm_rank(comm: Handle, rank: &mut c_int) = c"PMPI_Comm_rank";
    pub fn comm_size(comm: Handle, size: &mut c_int) = c"PMPI_Comm_size";
    pub fn comm_split(comm: Handle, color: c_int, key: c_int, part: Slot) = c"PMPI_Comm_split";
    pub fn comm_split_type(comm: Handle, kind: c_int, key: c_int, info: Handle, part: Slot)
        = c"PMPI_Comm_split_type";
    pub fn comm_test_inter(comm: Handle, is_inter: &mut c_int) = c"PMPI_Comm_test_inter";
    pub fn dist_graph_create(
        comm: Handle, count: c_int, sources: Array, degrees: Array, destinations: Array,
        weights: Array, info: Handle, reorder: c_int, graph: Slot
    ) = c"PMPI_Dist_graph_create";
    pub fn dist_graph_create_adjacent(
        comm: Handle, in_degree: c_int, sources: Array, in_weights: Array,
        out_degree: c_int, destinations: Array, out_weights: Array,
        info: Handle, reorder: c_int, graph: Slot
    ) = c"PMPI_Dist_graph_create_adjacent";
    pub fn stream_progress(stream: Handle) = c"PMPIX_Stream_progress";
    pub fn win_allocate_shared(
        size: isize, unit: c_int, info: Handle, comm: Handle, base: &mut usize, window: Slot
    ) = c"PMPI_Win_allocate_shared";
    pub fn win_call_errhandler(window: Handle, code: c_int) = c"PMPI_Win_call_errhandler";
    pub fn win_create_c(
        base: usize, size: isize, unit: isize, info: Handle, comm: Handle, window: Slot
    ) = c"PMPI_Win_create_c";
    pub fn win_create_dynamic(info: Handle, comm: Handle, window: Slot) = c"PMPI_Win_create_dynamic";
    pub fn win_free(window: Slot) = c"PMPI_Win_free";
    pub fn win_get_attr(window: Handle, key: c_int, value: &mut usize, found: &mut c_int)
        = c"PMPI_Win_get_attr";
    pub fn win_shared_query(
        window: Handle, rank: c_int, size: &mut isize, unit: &mut c_int, base: &mut usize
    ) = c"PMPI_Win_shared_query";
    pub fn win_shared_query_c(
        window: Handle, rank: c_int, size: &mut isize, unit: &mut isize, base: &mut usize
    ) = c"PMPI_Win_shared_query_c";
    pub fn win_sync(window: Handle) = c"PMPI_Win_sync";

    pub fn find_setting(name: *const c_char, index: &mut c_int) = c"mca_base_var_find_by_name";
    pub fn locate_setting(index: c_int, storage: &mut *mut c_int, source: usize, file: usize)
        = c"mca_base_var_get_value";

    fn allgather(
        mine: *const isize, bytes: c_int, element: Handle,
        all: *mut isize, bytes_each: c_int, same_element: Handle, comm: Handle
    ) = c"PMPI_Allgather";
    fn alltoall(
        sent: *const isize, bytes: c_int, element: Handle,
        received: *mut isize, same_bytes: c_int, same_element: Handle, comm: Handle
    ) = c"PMPI_Alltoall";
    fn alltoallv(
        sent: *const c_int, sizes: *const isize, starts: *const isize, element: Handle,
        received: *mut c_int, its_sizes: *const isize, its_starts: *const isize, same_element: Handle,
        comm: Handle
    ) = c"PMPI_Alltoallv_c";
    fn info_get(info: Handle, key: *const c_char, room: c_int, value: *mut u8, found: &mut c_int)
        = c"PMPI_Info_get";
}

/// Reports an error as MPI would, and gives the code for the call to return.
pub fn raise(comm: Handle, code: c_int) -> c_int {
    comm_call_errhandler(comm, code).err().unwrap_or(code)
}

/// Every rank's `numbers`, in rank order. For MPICH only.
pub fn gather<const N: usize>(numbers: [isize; N], comm: Handle) -> Result<Vec<[isize; N]>> {
    let mut ranks = 0;
    comm_size(comm, &mut ranks)?;
    let mut all = vec![[0; N]; ranks as usize];
    let bytes = size_of_val(&numbers) as c_int;
    let into = all.as_flattened_mut().as_mut_ptr();
    allgather(numbers.as_ptr(), bytes, mpich::BYTE, into, bytes, mpich::BYTE, comm)?;
    Ok(all)
}

/// Gives each rank its batch, and returns what all gave to this one, in rank order. For MPICH only.
pub fn exchange<const N: usize>(
    batches: &[Vec<[c_int; N]>],
    comm: Handle,
) -> Result<Vec<[c_int; N]>> {
    let sizes: Vec<_> = batches.iter().map(|batch| size_of_val(&batch[..]) as isize).collect();
    let mut their_sizes = vec![0; sizes.len()];
    let word = size_of::<isize>() as c_int;
    alltoall(sizes.as_ptr(), word, mpich::BYTE, their_sizes.as_mut_ptr(), word, mpich::BYTE, comm)?;

    let starts = |sizes: &[isize]| -> Vec<_> {
        sizes.iter().scan(0, |end, size| Some(mem::replace(end, *end + size))).collect()
    };
    let total = their_sizes.iter().sum::<isize>() as usize;
    let mut received = vec![[0; N]; total / size_of::<[c_int; N]>()];
    alltoallv(
        batches.concat().as_flattened().as_ptr(),
        sizes.as_ptr(),
        starts(&sizes).as_ptr(),
        mpich::BYTE,
        received.as_flattened_mut().as_mut_ptr(),
        their_sizes.as_ptr(),
        starts(&their_sizes).as_ptr(),
        mpich::BYTE,
        comm,
    )?;
    Ok(received)
}

/// Whether `info` gives `key` this value. For MPICH only.
pub fn info_says(info: Handle, key: &CStr, value: &CStr) -> Result<bool> {
    const MAX_INFO_VAL: usize = 1024;
    if info.id() == mpich::INFO_NULL.id() {
        return Ok(false);
    }
    let mut text = [0; MAX_INFO_VAL + 1];
    info_get(info, key.as_ptr(), MAX_INFO_VAL as c_int, text.as_mut_ptr(), &mut 0)?;
    Ok(text.starts_with(value.to_bytes_with_nul()))
}
