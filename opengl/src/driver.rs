//! Finds the functions that the library calls itself, and what a context can do.
//!
//! No call here can raise a GL error, since the game would take it for its own, and `glGetError` is
//! never called, since that would take the game's away.

use std::ffi::{CStr, c_char};
use std::mem;
use std::sync::Mutex;

use crate::loader::{self, Library};
use crate::process::lock;

const RENDERER: u32 = 0x1F01;
const VERSION: u32 = 0x1F02;
const EXTENSIONS: u32 = 0x1F03;
const NUM_EXTENSIONS: u32 = 0x821D;
const QUERY_COUNTER_BITS: u32 = 0x8864;
pub(crate) const TIMESTAMP: u32 = 0x8E28;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Glx,
    Egl,
}

/// The GLX or the EGL that the game uses.
#[derive(Clone, Copy)]
pub(crate) struct WindowSystem {
    pub(crate) api: Api,
    current_context: unsafe extern "C" fn() -> usize,
    proc_address: unsafe extern "C" fn(*const c_char) -> usize,
}

impl WindowSystem {
    /// The one that `function` is part of or, if that is an overlay's, the system's.
    pub(crate) fn of(api: Api, function: usize) -> Option<Self> {
        static KNOWN: Mutex<Vec<(usize, Option<WindowSystem>)>> = Mutex::new(Vec::new());
        if let Some(known) = lock(&KNOWN).iter().find(|it| it.0 == function) {
            return known.1;
        }
        let found = Self::find(api, loader::pin(function));
        lock(&KNOWN).push((function, found));
        found
    }

    fn find(api: Api, function: usize) -> Option<Self> {
        let names = match api {
            Api::Glx => [c"glXGetCurrentContext", c"glXGetProcAddressARB"],
            Api::Egl => [c"eglGetCurrentContext", c"eglGetProcAddress"],
        };
        let own = Library::holding(function).filter(|it| it.function(names[0]).is_some());
        let [current_context, proc_address] = names.map(|name| match &own {
            Some(library) => library.function(name),
            None => loader::system_function(name),
        });
        // SAFETY: these are the types of the two functions, and their libraries stay loaded.
        unsafe {
            Some(Self {
                api,
                current_context: as_function(loader::pin(current_context?))?,
                proc_address: as_function(loader::pin(proc_address?))?,
            })
        }
    }

    /// The thread's context, or 0. It resets `eglGetError`, so it may be called only just before a
    /// call of the game's to EGL, or after one that has succeeded.
    pub(crate) fn current_context(&self) -> usize {
        // SAFETY: the function has no arguments.
        unsafe { (self.current_context)() }
    }

    /// The result says nothing about support: GLX has an address for any name.
    ///
    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F>(&self, name: &str, suffix: &str) -> Option<F> {
        let name = format!("{name}{suffix}\0");
        // SAFETY: the name is terminated, and the caller vouches for the type.
        unsafe { as_function((self.proc_address)(name.as_ptr().cast())) }
    }
}

/// # Safety
/// `address` must be 0, or that of a function of the type `F`.
unsafe fn as_function<F>(address: usize) -> Option<F> {
    // SAFETY: the caller's promise.
    (address != 0).then(|| unsafe { mem::transmute_copy(&address) })
}

/// # Safety
/// `text` must be null, or a result of `glGetString` for a context that is still there.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

/// What a context says of itself.
pub(crate) struct Renderer {
    pub(crate) name: String,
    pub(crate) version: String,
}

impl Renderer {
    /// Of the current context.
    pub(crate) fn of(system: &WindowSystem) -> Option<Self> {
        // SAFETY: that is the function's type, and every version of OpenGL has both strings.
        unsafe {
            let get: unsafe extern "C" fn(u32) -> *const c_char =
                system.function("glGetString", "")?;
            Some(Self {
                name: owned(get(RENDERER))?,
                version: owned(get(VERSION))?,
            })
        }
    }

    /// Whether it is zink, or ANGLE on Vulkan, whose work the Vulkan layer sees.
    pub(crate) fn runs_on_vulkan(&self) -> bool {
        self.name.contains("zink") || self.name.contains("Vulkan")
    }

    /// See [`orbit_shared_mem::opengl::span_flag::TILED`].
    pub(crate) fn is_tiled(&self) -> bool {
        self.name.starts_with("llvmpipe")
    }

    /// Whether it is OpenGL ES, and its major and minor version.
    fn level(&self) -> Option<(bool, (u32, u32))> {
        let embedded = self.version.strip_prefix("OpenGL ES ");
        let mut numbers = embedded.unwrap_or(&self.version).split(['.', ' ']);
        let mut next = || numbers.next()?.parse().ok();
        Some((embedded.is_some(), (next()?, next()?)))
    }
}

/// The functions for timestamp queries.
pub(crate) struct QueryFunctions {
    pub(crate) generate: unsafe extern "C" fn(i32, *mut u32),
    pub(crate) delete: unsafe extern "C" fn(i32, *const u32),
    pub(crate) counter: unsafe extern "C" fn(u32, u32),
    pub(crate) result: unsafe extern "C" fn(u32, u32, *mut u64),
    pub(crate) get: unsafe extern "C" fn(u32, *mut u32),
    pub(crate) get_64: unsafe extern "C" fn(u32, *mut u64),
    pub(crate) bind_buffer: unsafe extern "C" fn(u32, u32),
    pub(crate) is_buffer: unsafe extern "C" fn(u32) -> u8,
    pub(crate) flush: unsafe extern "C" fn(),
    pub(crate) has_query_buffers: bool,
    pub(crate) valid_bits: u16,
}

impl QueryFunctions {
    /// `None` unless the current context has timestamps.
    pub(crate) fn of(system: &WindowSystem, renderer: &Renderer) -> Option<Self> {
        let (is_embedded, version) = renderer.level()?;
        let has = |name| has_extension(system, name).is_some();
        let suffix = match is_embedded {
            true if version >= (3, 0) && has(c"GL_EXT_disjoint_timer_query") => "EXT",
            false if version >= (3, 3) => "",
            _ => return None,
        };
        let query_buffers = [c"GL_ARB_query_buffer_object", c"GL_AMD_query_buffer_object"];
        let mut bits = 0;
        // SAFETY: each function has the type of its specification, and the context supports it.
        unsafe {
            let describe: unsafe extern "C" fn(u32, u32, *mut u32) =
                system.function("glGetQueryiv", suffix)?;
            describe(TIMESTAMP, QUERY_COUNTER_BITS, &mut bits);
            Some(Self {
                generate: system.function("glGenQueries", suffix)?,
                delete: system.function("glDeleteQueries", suffix)?,
                counter: system.function("glQueryCounter", suffix)?,
                result: system.function("glGetQueryObjectui64v", suffix)?,
                get: system.function("glGetIntegerv", "")?,
                get_64: system.function("glGetInteger64v", "")?,
                bind_buffer: system.function("glBindBuffer", "")?,
                is_buffer: system.function("glIsBuffer", "")?,
                flush: system.function("glFlush", "")?,
                has_query_buffers: !is_embedded
                    && (version >= (4, 4) || query_buffers.into_iter().any(has)),
                valid_bits: (1..=64).contains(&bits).then_some(bits as u16)?,
            })
        }
    }
}

/// The current context must be of version 3 or later.
fn has_extension(system: &WindowSystem, wanted: &CStr) -> Option<()> {
    let mut count = 0;
    // SAFETY: each function has the type of its specification, and each index is below the count.
    unsafe {
        let get: unsafe extern "C" fn(u32, *mut u32) = system.function("glGetIntegerv", "")?;
        let name: unsafe extern "C" fn(u32, u32) -> *const c_char =
            system.function("glGetStringi", "")?;
        get(NUM_EXTENSIONS, &mut count);
        let mut names = (0..count).map(|index| name(EXTENSIONS, index));
        (names.any(|it| !it.is_null() && CStr::from_ptr(it) == wanted)).then_some(())
    }
}
