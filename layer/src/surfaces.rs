//! The window behind each surface, so that frames stay on one track when a game recreates both
//! its swapchain and its surface.

use std::ffi::{CStr, c_ulong};
use std::sync::Mutex;

use ash::vk::{self, Handle};
use rustc_hash::FxHashMap;

use crate::ffi::Opaque;
use crate::instance::Instance;
use crate::process::{self, lock};

const FUNCTIONS: [&CStr; 4] = [
    c"vkCreateXlibSurfaceKHR",
    c"vkCreateXcbSurfaceKHR",
    c"vkCreateWaylandSurfaceKHR",
    c"vkDestroySurfaceKHR",
];
const DESTROY: usize = 3;

pub(crate) struct Surfaces {
    next: [vk::PFN_vkVoidFunction; FUNCTIONS.len()],
    windows: Mutex<FxHashMap<vk::SurfaceKHR, u64>>,
    forks: u32,
}

impl Surfaces {
    pub(crate) fn new(resolve: impl Fn(&CStr) -> vk::PFN_vkVoidFunction) -> Self {
        Self {
            next: FUNCTIONS.map(resolve),
            windows: Mutex::default(),
            forks: process::forks(),
        }
    }

    /// The window system's id for a surface's window.
    pub(crate) fn window(&self, surface: vk::SurfaceKHR) -> u64 {
        let window = self.with_windows(|windows| windows.get(&surface).copied());
        window.unwrap_or(surface.as_raw())
    }

    fn with_windows(
        &self,
        work: impl FnOnce(&mut FxHashMap<vk::SurfaceKHR, u64>) -> Option<u64>,
    ) -> Option<u64> {
        let inherited = self.forks != process::forks();
        (!inherited).then(|| work(&mut lock(&self.windows)))?
    }
}

pub(crate) fn hook(name: &CStr) -> Option<*const ()> {
    let hooks = [
        create::<0, c_ulong> as *const (),
        create::<1, u32> as *const (),
        create::<2, c_ulong> as *const (),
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
    let Some(Instance { surfaces, .. }) = (unsafe { Instance::of(handle) }) else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    let result = down!(surfaces, C(handle, info, allocator, created) -> vk::Result);
    if result == vk::Result::SUCCESS {
        // SAFETY: success has filled in the handle.
        surfaces.with_windows(|windows| windows.insert(unsafe { *created }, info.window.into()));
    }
    result
}

unsafe extern "system" fn destroy(
    handle: vk::Instance,
    surface: vk::SurfaceKHR,
    allocator: Opaque,
) {
    // SAFETY: the instance is live.
    if let Some(Instance { surfaces, .. }) = unsafe { Instance::of(handle) } {
        surfaces.with_windows(|windows| windows.remove(&surface));
        down!(surfaces, DESTROY(handle, surface, allocator));
    }
}
