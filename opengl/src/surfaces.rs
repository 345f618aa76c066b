//! The calls that tell which window of X11 or Wayland is behind a drawable or a surface.
//!
//! Neither GLX nor EGL can be asked afterwards, and display times need that window.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use orbit_display::{NativeWindow, is_wayland_display};

use crate::process::{contain, lock};
use crate::stubs::Invocation;
use crate::windows::{self, Window};

const PLATFORM_X11: u32 = 0x31D5;
const PLATFORM_WAYLAND: u32 = 0x31D8;
const PLATFORM_XCB: u32 = 0x31DC;
/// The top three bits of an X11 id are clear.
const LARGEST_X11_ID: usize = 0x1FFF_FFFF;
/// Nothing is mapped below this, so a smaller native display is a number or `EGL_DEFAULT_DISPLAY`.
const LOWEST_ADDRESS: usize = 0x1_0000;
const MOST_DISPLAYS: usize = 64;

#[derive(Clone, Copy)]
struct Display {
    handle: usize,
    /// `None` if the game left it to EGL to guess.
    platform: Option<u32>,
    native: usize,
}

static DISPLAYS: Mutex<Vec<Display>> = Mutex::new(Vec::new());

/// `wl_egl_window`, as `wayland-egl-backend.h` declares it for drivers.
#[repr(C)]
struct WaylandEglWindow {
    version: usize,
    sizes: [c_int; 6],
    for_the_driver: [usize; 3],
    surface: *mut c_void,
}

/// How a call that makes a surface passes an X11 window.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum X11Argument {
    Id,
    PointerToId,
}

/// `eglGetDisplay`, or with a `platform`, `eglGetPlatformDisplay`.
pub(crate) fn get_display(call: &Invocation, platform: Option<u32>, native: usize) -> u64 {
    let result = call.forward();
    contain(|| {
        let (handle, mut displays) = (result as usize, lock(&DISPLAYS));
        displays.retain(|it| it.handle != handle);
        (handle != 0 && displays.len() < MOST_DISPLAYS).then(|| {
            displays.push(Display {
                handle,
                platform,
                native,
            })
        })
    });
    result
}

/// `eglCreateWindowSurface(display, config, window, attributes)` and its like.
pub(crate) fn create_surface(call: &Invocation, argument: X11Argument) -> u64 {
    let result = call.forward();
    let (surface, [handle, _, window, ..]) = (result as usize, call.words);
    contain(|| {
        let display = (lock(&DISPLAYS).iter().copied()).find(|it| it.handle == handle);
        let display = display.filter(|_| surface != 0 && window != 0)?;
        // SAFETY: the driver has just made a surface of both, and EGL requires them to outlive it.
        windows::add(unsafe {
            Window::new(surface, handle, native_window(display, window, argument))
        });
        Some(())
    });
    result
}

/// # Safety
/// `window` must be a native window of `display`, and both must be alive.
unsafe fn native_window(display: Display, window: usize, argument: X11Argument) -> NativeWindow {
    let native = display.native as *mut c_void;
    // SAFETY: the native display is alive.
    let looks_like_wayland =
        || display.native >= LOWEST_ADDRESS && unsafe { is_wayland_display(native) };
    let platform = (display.platform).or_else(|| looks_like_wayland().then_some(PLATFORM_WAYLAND));
    match (platform, argument) {
        (Some(PLATFORM_WAYLAND), _) if !native.is_null() => {
            let window = window as *const WaylandEglWindow;
            // SAFETY: that is the type of Wayland's native windows. Before version 3 it began with
            // a pointer, and was shorter.
            unsafe {
                match (*window).version {
                    3..LOWEST_ADDRESS if !(*window).surface.is_null() => NativeWindow::Wayland {
                        display: native,
                        surface: (*window).surface,
                    },
                    _ => NativeWindow::Other,
                }
            }
        }
        (Some(PLATFORM_X11 | PLATFORM_XCB), X11Argument::PointerToId) => {
            // SAFETY: it points to a `Window` or an `xcb_window_t`, whose low half comes first.
            NativeWindow::X11(unsafe { (window as *const u32).read_unaligned() })
        }
        (None | Some(PLATFORM_X11 | PLATFORM_XCB), X11Argument::Id) if window <= LARGEST_X11_ID => {
            NativeWindow::X11(window as u32)
        }
        _ => NativeWindow::Other,
    }
}

/// `eglDestroySurface(display, surface)`. The driver is about to use the connection too.
pub(crate) fn destroy_surface(call: &Invocation) -> u64 {
    contain(|| windows::remove(call.words[1]).map(|it| it.watch.close()));
    call.forward()
}

/// `eglTerminate(display)`.
pub(crate) fn terminate(call: &Invocation) -> u64 {
    contain(|| (call.words[0] != 0).then(|| windows::forget_display(call.words[0])));
    call.forward()
}

/// `glXCreateWindow(display, config, window, attributes)`.
pub(crate) fn create_glx_window(call: &Invocation) -> u64 {
    let result = call.forward();
    let (drawable, native) = (result as usize, NativeWindow::X11(call.int(2)));
    // SAFETY: it is not one of Wayland.
    contain(|| (drawable != 0).then(|| windows::add(unsafe { Window::new(drawable, 0, native) })));
    result
}
