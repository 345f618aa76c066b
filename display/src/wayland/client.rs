//! The few functions of libwayland-client that are needed, and the two interfaces of
//! `presentation-time.xml` at version 1.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

/// A `wl_proxy`, such as a display or a surface.
pub(super) type Proxy = *mut c_void;
pub(super) type EventQueue = *mut c_void;

/// `wl_argument`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) union Argument {
    pub(super) number: u32,
    pub(super) text: *const c_char,
    pub(super) object: Proxy,
}

impl Argument {
    /// The place of a new object, which libwayland fills in.
    pub(super) const NEW: Self = Self {
        object: ptr::null_mut(),
    };
}

/// `wl_dispatcher_func_t`: it gets our pointer, the object, the event's number, its description and
/// its arguments.
pub(super) type Dispatcher =
    unsafe extern "C" fn(*mut c_void, Proxy, u32, *const c_void, *const Argument) -> c_int;

/// `wl_message`.
#[repr(C)]
struct Message {
    name: *const c_char,
    signature: *const c_char,
    types: *const usize,
}

/// `wl_interface`.
#[repr(C)]
pub(super) struct Interface {
    pub(super) name: *const c_char,
    version: c_int,
    request_count: c_int,
    requests: *const Message,
    event_count: c_int,
    events: *const Message,
}

// SAFETY: it points only at constants.
unsafe impl Sync for Interface {}

const fn message(name: &'static CStr, signature: &'static CStr) -> Message {
    /// A null pointer for each argument: libwayland then accepts an object of any interface.
    const ANY_TYPES: &[usize] = &[0; 7];
    Message {
        name: name.as_ptr(),
        signature: signature.as_ptr(),
        types: ANY_TYPES.as_ptr(),
    }
}

const fn interface(
    name: &'static CStr,
    requests: &'static [Message],
    events: &'static [Message],
) -> Interface {
    Interface {
        name: name.as_ptr(),
        version: 1,
        request_count: requests.len() as c_int,
        requests: requests.as_ptr(),
        event_count: events.len() as c_int,
        events: events.as_ptr(),
    }
}

pub(super) const PRESENTATION_NAME: &CStr = c"wp_presentation";
pub(super) static PRESENTATION: Interface = interface(
    PRESENTATION_NAME,
    &[message(c"destroy", c""), message(c"feedback", c"on")],
    &[message(c"clock_id", c"u")],
);
pub(super) static FEEDBACK: Interface = interface(
    c"wp_presentation_feedback",
    &[],
    &[
        message(c"sync_output", c"o"),
        message(c"presented", c"uuuuuuu"),
        message(c"discarded", c""),
    ],
);

/// Each request's and event's place in its interface.
pub(super) mod opcode {
    pub(crate) const GET_REGISTRY: u32 = 1;
    pub(crate) const BIND: u32 = 0;
    pub(crate) const GLOBAL: u32 = 0;
    pub(crate) const DESTROY: u32 = 0;
    pub(crate) const FEEDBACK: u32 = 1;
    pub(crate) const PRESENTED: u32 = 1;
    pub(crate) const DISCARDED: u32 = 2;
}

macro_rules! symbols {
    ($($name:ident: $type:ty,)*) => {
        /// The game's own copy of libwayland-client.
        pub(super) struct Client {
            $(pub(super) $name: $type,)*
        }

        impl Client {
            fn resolve(library: *mut c_void) -> Option<Self> {
                Some(Self {$(
                    // SAFETY: the library is open, and each type is the one that its header declares.
                    $name: unsafe {
                        let name = concat!(stringify!($name), "\0");
                        let address = libc::dlsym(library, name.as_ptr().cast());
                        mem::transmute::<*mut c_void, Option<$type>>(address)?
                    },
                )*})
            }
        }
    };
}

symbols! {
    wl_display_interface: &'static Interface,
    wl_registry_interface: &'static Interface,
    wl_display_create_queue: unsafe extern "C" fn(Proxy) -> EventQueue,
    wl_display_dispatch_queue_pending: unsafe extern "C" fn(Proxy, EventQueue) -> c_int,
    wl_event_queue_destroy: unsafe extern "C" fn(EventQueue),
    wl_proxy_create_wrapper: unsafe extern "C" fn(Proxy) -> Proxy,
    wl_proxy_wrapper_destroy: unsafe extern "C" fn(Proxy),
    wl_proxy_set_queue: unsafe extern "C" fn(Proxy, EventQueue),
    wl_proxy_add_dispatcher: unsafe extern "C" fn(Proxy, Dispatcher, *mut c_void, *mut c_void) -> c_int,
    wl_proxy_marshal_array: unsafe extern "C" fn(Proxy, u32, *mut Argument),
    wl_proxy_marshal_array_constructor_versioned:
        unsafe extern "C" fn(Proxy, u32, *mut Argument, &Interface, u32) -> Proxy,
    wl_proxy_destroy: unsafe extern "C" fn(Proxy),
}

impl Client {
    /// `None` unless the game has loaded it. It then stays loaded.
    pub(super) fn get() -> Option<&'static Self> {
        static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
        let find = || {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
            // SAFETY: nothing new is loaded, so no code runs.
            let library = unsafe { libc::dlopen(c"libwayland-client.so.0".as_ptr(), flags) };
            let client = (!library.is_null()).then(|| Self::resolve(library));
            client.flatten().or_else(|| {
                // The game is not to find our error.
                // SAFETY: the call has no arguments.
                unsafe { libc::dlerror() };
                None
            })
        };
        CLIENT.get_or_init(find).as_ref()
    }
}
