//! Creating and destroying a surface.

use std::ffi::{CStr, c_ulong};

use ash::vk;
use orbit_display::NativeWindow;

use crate::ffi::Opaque;
use crate::instance::LayerInstance;
use crate::surfaces::{DESTROY, FUNCTIONS, SurfaceWindow, WAYLAND};

pub(super) fn hook(name: &CStr) -> Option<*const ()> {
    let hooks = [
        create::<0, c_ulong> as *const (),
        create::<1, u32> as *const (),
        create::<WAYLAND, c_ulong> as *const (),
        destroy as *const (),
    ];
    Some(hooks[FUNCTIONS.iter().position(|&known| known == name)?])
}

/// What the three create infos have in common. A Wayland window is a pointer.
#[repr(C)]
struct SurfaceInfo<Window> {
    tag: vk::StructureType,
    next: Opaque,
    flags: u32,
    connection: Opaque,
    window: Window,
}

unsafe extern "system" fn create<const C: usize, Window: Copy + Into<u64>>(
    handle: vk::Instance,
    info: &SurfaceInfo<Window>,
    allocator: Opaque,
    created: *mut vk::SurfaceKHR,
) -> vk::Result {
    // SAFETY: the instance is live.
    let Some(LayerInstance { surfaces, .. }) = (unsafe { LayerInstance::of(handle) }) else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    let result = down!(surfaces, C(handle, info, allocator, created) -> vk::Result);
    if result == vk::Result::SUCCESS {
        let id: u64 = info.window.into();
        let native = match C {
            WAYLAND => NativeWindow::Wayland {
                display: info.connection.cast_mut(),
                surface: std::ptr::with_exposed_provenance_mut(id as usize),
            },
            _ => NativeWindow::X11(id as u32),
        };
        let window = SurfaceWindow { id, native };
        // SAFETY: success has filled in the handle.
        surfaces.with_windows(|windows| windows.insert(unsafe { *created }, window));
    }
    result
}

unsafe extern "system" fn destroy(
    handle: vk::Instance,
    surface: vk::SurfaceKHR,
    allocator: Opaque,
) {
    // SAFETY: the instance is live.
    if let Some(LayerInstance { surfaces, .. }) = unsafe { LayerInstance::of(handle) } {
        surfaces.with_windows(|windows| windows.remove(&surface));
        down!(surfaces, DESTROY(handle, surface, allocator));
    }
}
