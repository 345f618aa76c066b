//! Intercepts the OpenGL functions that a module links directly, by changing its table of imports.
//!
//! Exporting `glLinkProgram` and the rest would be simpler, but many games keep their function
//! pointers in *variables* of those very names, which the loader would then bind to our code.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{ptr, slice};

use libc::dl_phdr_info;

use crate::loader::{self, Library, Symbol};
use crate::process::lock;
use crate::stubs::{self, Hook};

type FindHook = fn(&CStr) -> Option<&'static Hook>;

/// How the names of libGL, libGLX, libGLESv2 and the others begin. Only their users are searched.
const GL_LIBRARIES: [&[u8]; 3] = [b"libGL", b"libOpenGL", b"libEGL"];
const PAGE: usize = 4096;

const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
/// The tags of the address and the size of each table of relocations: `DT_JMPREL`, and `DT_RELA` or
/// `DT_REL`.
const RELOCATION_TABLES: [(usize, usize); 2] =
    [(23, 2), if usize::BITS == 64 { (7, 8) } else { (17, 18) }];
/// `GLOB_DAT` and `JUMP_SLOT`, which have the same numbers on both architectures.
const IMPORT_TYPES: [usize; 2] = [6, 7];
/// A relocation is an offset, a word with its type and its symbol, and in 64 bits an addend.
const RELOCATION_WORDS: usize = if usize::BITS == 64 { 3 } else { 2 };
const TYPE_BITS: u32 = if usize::BITS == 64 { 32 } else { 8 };

/// For each hook, the stub that was last written into a module.
static LATEST: Mutex<Vec<(&Hook, usize)>> = Mutex::new(Vec::new());

/// A word through which a module calls a function that has a hook.
struct Import {
    slot: usize,
    hook: &'static Hook,
    name: CString,
}

struct ImportingModule {
    path: CString,
    bias: usize,
    extent: Range<usize>,
    /// The pages that the loader protects once it has filled them in.
    read_only: Range<usize>,
    imports: Vec<Import>,
}

/// Redirects the imports of the modules that have been loaded since the last call.
pub(crate) fn redirect(find: FindHook) {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    // One thread must not protect a page again while another writes to it.
    static REDIRECTING: Mutex<()> = Mutex::new(());
    let mut loads = 0;
    for_each_module(&mut |module| {
        loads = module.dlpi_adds;
        false
    });
    if LOADS_SEEN.load(Relaxed) == loads {
        return;
    }
    // Waiting could deadlock, if this thread is in a constructor and so holds the loader's lock.
    let Ok(_turn) = REDIRECTING.try_lock() else {
        return;
    };
    let mut modules = Vec::new();
    for_each_module(&mut |module| {
        // SAFETY: the loader lists only modules that are mapped, and unmaps none meanwhile.
        modules.extend(unsafe { ImportingModule::read(module, find) });
        true
    });
    for module in modules {
        module.redirect();
    }
    LOADS_SEEN.store(loads, Relaxed);
}

/// The stub for `hook` of the module that [`redirect`] changed last.
pub(crate) fn latest_stub(hook: &'static Hook) -> Option<usize> {
    let latest = lock(&LATEST);
    Some(latest.iter().find(|it| ptr::eq(it.0, hook))?.1)
}

/// Goes on as long as `visit` returns true.
fn for_each_module(mut visit: &mut dyn FnMut(&dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(module: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module, and the pointer that it was given below.
        let goes_on = unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info) -> bool>())(&*module) };
        (!goes_on).into()
    }
    // SAFETY: the callback takes its last argument for what it is.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

impl ImportingModule {
    /// `None` unless the module has imports that are still to be redirected.
    ///
    /// # Safety
    /// The module must be mapped. The loader has read the same tables, so they are sound.
    unsafe fn read(module: &dl_phdr_info, find: FindHook) -> Option<Self> {
        let bias = module.dlpi_addr as usize;
        // SAFETY: the loader gives the number of program headers.
        let headers = unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        let segments = |kind| {
            (headers.iter().filter(move |it| it.p_type == kind)).map(|it| {
                let start = bias.wrapping_add(it.p_vaddr as usize);
                start..start + it.p_memsz as usize
            })
        };
        let extent = segments(libc::PT_LOAD).reduce(|first, last| first.start..last.end)?;
        let dynamic = segments(libc::PT_DYNAMIC).next()?;
        let count = dynamic.len() / size_of::<[usize; 2]>();
        // SAFETY: the segment is mapped, and is made of pairs of a tag and a value.
        let dynamic = unsafe { slice::from_raw_parts(dynamic.start as *const [usize; 2], count) };
        let values = |tag| {
            let entries = dynamic.iter().take_while(|it| it[0] != 0);
            entries.filter(move |it| it[0] == tag).map(|it| it[1])
        };
        // glibc adds the bias to these entries in place, unless they are read-only.
        let address = |tag| {
            let value = values(tag).next()?;
            ([value, value.wrapping_add(bias)].into_iter()).find(|it| extent.contains(it))
        };
        let (strings, symbols) = (address(DT_STRTAB)?, address(DT_SYMTAB)? as *const Symbol);
        // SAFETY: the offsets are the module's own, into its table of terminated strings.
        let text = |offset: usize| unsafe { CStr::from_ptr((strings + offset) as *const c_char) };
        let is_gl = |name: &CStr| {
            let file = name.to_bytes().rsplit(|byte| *byte == b'/').next();
            (GL_LIBRARIES.iter()).any(|start| file.is_some_and(|it| it.starts_with(start)))
        };
        values(DT_NEEDED).map(text).find(|name| is_gl(name))?;

        let tables = RELOCATION_TABLES.iter().filter_map(|&(start, size)| {
            let count = values(size).next()? / size_of::<[usize; RELOCATION_WORDS]>();
            let first = address(start)? as *const [usize; RELOCATION_WORDS];
            // SAFETY: the table has that size.
            Some(unsafe { slice::from_raw_parts(first, count) })
        });
        let import = |relocation: &[usize; RELOCATION_WORDS]| {
            let (slot, info) = (bias.wrapping_add(relocation[0]), relocation[1]);
            let is_import = IMPORT_TYPES.contains(&(info & ((1 << TYPE_BITS) - 1)));
            // SAFETY: such a relocation has the index of a symbol.
            let symbol = is_import.then(|| unsafe { &*symbols.add(info >> TYPE_BITS) })?;
            let name = (symbol.st_shndx == 0).then(|| text(symbol.st_name as usize))?;
            let hook = find(name)?;
            // SAFETY: the slot is an aligned word of the module.
            let current = unsafe { AtomicUsize::from_ptr(slot as _) }.load(Relaxed);
            let name = (!stubs::is_stub(current)).then(|| name.into())?;
            Some(Import { slot, hook, name })
        };
        let imports = Vec::from_iter(tables.flatten().filter_map(import));
        let protected = segments(libc::PT_GNU_RELRO).next().unwrap_or_default();
        (!imports.is_empty()).then(|| Self {
            // SAFETY: the loader's name for a module is terminated.
            path: unsafe { CStr::from_ptr(module.dlpi_name) }.into(),
            bias,
            extent,
            read_only: protected.start / PAGE * PAGE..protected.end / PAGE * PAGE,
            imports,
        })
    }

    fn redirect(&self) -> Option<()> {
        // From here on the module is fully relocated, and no other thread can unload it.
        let library = Library::if_loaded(&self.path).filter(|it| it.bias() == Some(self.bias))?;
        for import in &self.imports {
            // SAFETY: the slot is an aligned word of the module.
            let slot = unsafe { AtomicUsize::from_ptr(import.slot as _) };
            if let Some(target) = self.target(&library, import, slot.load(Relaxed)) {
                let stub = stubs::wrap(import.hook, loader::pin(target));
                self.write(slot, stub);
                let mut latest = lock(&LATEST);
                latest.retain(|it| !ptr::eq(it.0, import.hook));
                latest.push((import.hook, stub));
            }
        }
        Some(())
    }

    /// The function that the import would lead to without this library.
    fn target(&self, library: &Library, import: &Import, current: usize) -> Option<usize> {
        // A library that is preloaded ahead of this one passes the call on to our export. Its own work
        // is the game's, and no part of the call.
        let first = loader::look_up(libc::RTLD_DEFAULT, &import.name);
        let is_ahead = |it| !loader::is_in_this_library(it) && loader::is_foreign_function(it);
        if loader::is_exported(&import.name) && first.is_some_and(is_ahead) {
            return None;
        }
        // Until its first call, a lazy import leads to a piece of its own module.
        if !self.extent.contains(&current) && !loader::is_in_this_library(current) {
            // A weak import that nobody defines is null.
            return (current != 0 && loader::is_foreign_function(current)).then_some(current);
        }
        let scopes = [libc::RTLD_DEFAULT, libc::RTLD_NEXT, library.0].into_iter();
        let mut definitions = scopes.filter_map(|scope| loader::look_up(scope, &import.name));
        definitions.find(|address| loader::is_foreign_function(*address))
    }

    fn write(&self, slot: &AtomicUsize, value: usize) {
        let page = slot.as_ptr() as usize / PAGE * PAGE;
        let protect = |rights| {
            // SAFETY: the page holds only data, and stays readable.
            !self.read_only.contains(&page)
                || unsafe { libc::mprotect(page as _, PAGE, rights) } == 0
        };
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            slot.store(value, Release);
            protect(libc::PROT_READ);
        }
    }
}
