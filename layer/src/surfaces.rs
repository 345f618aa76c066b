//! The window behind each surface, so that frames stay on one track when a game recreates both
//! its swapchain and its surface.

use std::ffi::CStr;
use std::sync::Mutex;

use ash::vk::{self, Handle};
use orbit_display::NativeWindow;
use rustc_hash::FxHashMap;

use crate::process::{self, lock};

pub(crate) const FUNCTIONS: [&CStr; 4] = [
    c"vkCreateXlibSurfaceKHR",
    c"vkCreateXcbSurfaceKHR",
    c"vkCreateWaylandSurfaceKHR",
    c"vkDestroySurfaceKHR",
];
pub(crate) const WAYLAND: usize = 2;
pub(crate) const DESTROY: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct SurfaceWindow {
    /// The window system's id for it, or else the surface's handle.
    pub(crate) id: u64,
    pub(crate) native: NativeWindow,
}

pub(crate) struct Surfaces {
    pub(crate) next: [vk::PFN_vkVoidFunction; FUNCTIONS.len()],
    windows: Mutex<FxHashMap<vk::SurfaceKHR, SurfaceWindow>>,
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

    pub(crate) fn window(&self, surface: vk::SurfaceKHR) -> SurfaceWindow {
        let window = self.with_windows(|windows| windows.get(&surface).copied());
        window.unwrap_or(SurfaceWindow {
            id: surface.as_raw(),
            native: NativeWindow::Other,
        })
    }

    pub(crate) fn with_windows(
        &self,
        work: impl FnOnce(&mut FxHashMap<vk::SurfaceKHR, SurfaceWindow>) -> Option<SurfaceWindow>,
    ) -> Option<SurfaceWindow> {
        let inherited = self.forks != process::forks();
        (!inherited).then(|| work(&mut lock(&self.windows)))?
    }
}
