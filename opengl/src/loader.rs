//! Questions to the dynamic loader. None of them loads a library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

pub(crate) type Handle = *mut c_void;
type Dlsym = unsafe extern "C" fn(Handle, *const c_char) -> usize;

/// The oldest version of `dlsym`, which every glibc has.
const DLSYM_VERSION: &CStr = match usize::BITS {
    64 => c"GLIBC_2.2.5",
    _ => c"GLIBC_2.0",
};

/// Remembers an address without a lock. `dlsym` is called from inside `malloc`, and by sanitizers
/// before the C library works.
fn cached(cache: &AtomicUsize, find: impl FnOnce() -> usize) -> usize {
    if cache.load(Relaxed) == 0 {
        cache.store(find(), Relaxed);
    }
    cache.load(Relaxed)
}

/// glibc's own `dlsym`. Other replacements of it have no version, so `dlvsym` passes over them.
fn glibc_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: both strings are terminated.
    cached(&ADDRESS, || unsafe {
        libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) as usize
    })
}

/// The `dlsym` that the game would call without this library: an overlay's, or glibc's.
pub(crate) fn next_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    cached(&ADDRESS, || {
        look_up_with(glibc_dlsym(), libc::RTLD_NEXT, c"dlsym").unwrap_or(0)
    })
}

/// A failure stays for `dlerror`.
pub(crate) fn look_up_with(dlsym: usize, handle: Handle, name: &CStr) -> Option<usize> {
    // SAFETY: the address is null or that of a `dlsym`.
    let dlsym = unsafe { mem::transmute::<usize, Option<Dlsym>>(dlsym) }?;
    // SAFETY: the handle is the loader's, and the name is terminated.
    Some(unsafe { dlsym(handle, name.as_ptr()) }).filter(|address| *address != 0)
}

/// As [`look_up`], but a failure stays for `dlerror`.
pub(crate) fn look_up_aloud(handle: Handle, name: &CStr) -> Option<usize> {
    look_up_with(glibc_dlsym(), handle, name)
}

/// A symbol's address. `RTLD_NEXT` means the libraries after this one.
pub(crate) fn look_up(handle: Handle, name: &CStr) -> Option<usize> {
    let address = look_up_aloud(handle, name);
    clear_error();
    address
}

/// The game is not to find our error.
pub(crate) fn clear_error() {
    // SAFETY: the call has no arguments.
    unsafe { libc::dlerror() };
}

/// What the loader knows of an address.
struct Location {
    module: libc::Dl_info,
    symbol: *const Symbol,
}

#[cfg(target_pointer_width = "64")]
pub(crate) type Symbol = libc::Elf64_Sym;
#[cfg(target_pointer_width = "32")]
pub(crate) type Symbol = libc::Elf32_Sym;

fn locate(address: usize) -> Option<Location> {
    const RTLD_DL_SYMENT: c_int = 1;
    // SAFETY: `Dl_info` is plain pointers, for which zero is valid.
    let mut module: libc::Dl_info = unsafe { mem::zeroed() };
    let mut symbol = ptr::null_mut();
    // SAFETY: both results are valid for writing, and the address is not read.
    let found = unsafe { libc::dladdr1(address as _, &mut module, &mut symbol, RTLD_DL_SYMENT) };
    let symbol = symbol.cast_const().cast();
    (found != 0).then_some(Location { module, symbol })
}

fn are_in_one_module(first: usize, second: usize) -> bool {
    let base = |address| locate(address).map(|it| it.module.dli_fbase);
    base(first).is_some_and(|first| Some(first) == base(second))
}

pub(crate) fn is_in_this_library(address: usize) -> bool {
    are_in_one_module(address, is_in_this_library as *const () as usize)
}

/// Whether this library exports a symbol.
pub(crate) fn is_exported(name: &CStr) -> bool {
    let own = Library::holding(is_exported as *const () as usize);
    (own.and_then(|it| look_up(it.0, name))).is_some_and(is_in_this_library)
}

pub(crate) fn is_in_executable(address: usize) -> bool {
    // SAFETY: the call has no pointers.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    are_in_one_module(address, program_headers as usize)
}

/// Whether a symbol's address may be wrapped. A game may have a *variable* that is named like a GL
/// function. And where an executable takes the address of an imported function, the symbol is its
/// own jump to that function, which would lead back to the wrapper.
pub(crate) fn is_foreign_function(address: usize) -> bool {
    const STT_FUNC: u8 = 2;
    // SAFETY: the symbol is part of the module, which is loaded since the game is about to use it.
    let symbol = locate(address).and_then(|it| unsafe { it.symbol.as_ref() });
    let is_function = symbol.is_none_or(|it| it.st_info & 0xf == STT_FUNC && it.st_shndx != 0);
    is_function && !is_in_this_library(address)
}

/// A module that stays loaded until this is dropped.
pub(crate) struct Library(pub(crate) Handle);

impl Library {
    /// An empty name means the executable. If another thread is still loading the module, this
    /// waits for it.
    pub(crate) fn if_loaded(name: &CStr) -> Option<Self> {
        // SAFETY: the name is terminated, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        clear_error();
        (!handle.is_null()).then(|| Self(handle))
    }

    pub(crate) fn holding(address: usize) -> Option<Self> {
        let name = locate(address)?.module.dli_fname;
        // SAFETY: the loader's name for a module is terminated.
        Self::if_loaded((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?)
    }

    /// What the loader has added to the addresses in its file.
    pub(crate) fn bias(&self) -> Option<usize> {
        let mut link_map: *const usize = ptr::null();
        let result = (&raw mut link_map).cast();
        // SAFETY: the handle is open, and the request's result is one pointer.
        unsafe { libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, result) };
        // SAFETY: a `link_map` begins with the bias.
        unsafe { link_map.as_ref().copied() }
    }

    /// Looks in the module and its dependencies.
    pub(crate) fn function(&self, name: &CStr) -> Option<usize> {
        look_up(self.0, name).filter(|address| is_foreign_function(*address))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Keeps the module of a function loaded for good, so that its address may be remembered.
pub(crate) fn pin(function: usize) -> usize {
    mem::forget(Library::holding(function));
    function
}

/// A function of the system's GLX or EGL, whoever has loaded that.
pub(crate) fn system_function(name: &CStr) -> Option<usize> {
    let libraries = [c"libGL.so.1", c"libGLX.so.0", c"libEGL.so.1"];
    (libraries.into_iter()).find_map(|library| Library::if_loaded(library)?.function(name))
}
