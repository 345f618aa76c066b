//! The drawables and surfaces that the game swaps, and the windows behind them.

use std::sync::Mutex;

use orbit_display::{DisplayWatch, NativeWindow};
use orbit_shared_mem::Ring;

use crate::process::lock;

/// A game that makes more than this many forgets the oldest, which it has long destroyed.
const MOST_WINDOWS: usize = 256;

pub(crate) struct Window {
    /// A `GLXDrawable` or an `EGLSurface`.
    surface: usize,
    /// The `EGLDisplay` of an `EGLSurface`, or 0.
    display: usize,
    /// What its records call it. A surface that is made again for the same window keeps the id.
    pub(crate) id: u64,
    /// How many of its presents have been recorded.
    pub(crate) presents: u32,
    has_swapped: bool,
    pub(crate) watch: DisplayWatch,
}

static WINDOWS: Mutex<Vec<Window>> = Mutex::new(Vec::new());

impl Window {
    /// # Safety
    /// A Wayland display and surface must live until the window is [removed](remove).
    pub(crate) unsafe fn new(surface: usize, display: usize, native: NativeWindow) -> Self {
        let id = match native {
            NativeWindow::X11(window) => window.into(),
            NativeWindow::Wayland { surface, .. } => surface as u64,
            NativeWindow::Other => surface as u64,
        };
        Self {
            surface,
            display,
            id,
            presents: 0,
            has_swapped: false,
            // SAFETY: the caller's promise.
            watch: unsafe { DisplayWatch::new(id, native) },
        }
    }

    /// To be called before each swap, with the ring if the swap's display time is wanted.
    pub(crate) fn before_swap(&mut self, ring: Option<&'static Ring>, start_ns: u64) {
        let is_first = !std::mem::replace(&mut self.has_swapped, true);
        if let Some(ring) = ring {
            if is_first {
                self.watch.prepare(ring, start_ns);
            }
            self.watch.before_present(ring, start_ns);
        }
    }
}

/// It takes the place of any earlier window with its surface's address.
pub(crate) fn add(window: Window) {
    let mut windows = lock(&WINDOWS);
    windows.retain(|it| it.surface != window.surface);
    push(&mut windows, window);
}

fn push(windows: &mut Vec<Window>, window: Window) -> usize {
    if windows.len() == MOST_WINDOWS {
        windows.remove(0);
    }
    windows.push(window);
    windows.len() - 1
}

pub(crate) fn remove(surface: usize) -> Option<Window> {
    let mut windows = lock(&WINDOWS);
    let place = windows.iter().position(|it| it.surface == surface)?;
    Some(windows.remove(place))
}

/// Forgets the surfaces of an `EGLDisplay`, without touching its connection.
pub(crate) fn forget_display(display: usize) {
    lock(&WINDOWS).retain(|it| it.display != display);
}

/// A surface that nobody was seen to make is taken for the X11 window `x11`, if that is given.
pub(crate) fn with<R>(surface: usize, x11: Option<u32>, work: impl FnOnce(&mut Window) -> R) -> R {
    let mut windows = lock(&WINDOWS);
    let place = windows.iter().position(|it| it.surface == surface);
    let place = place.unwrap_or_else(|| {
        let native = x11.map_or(NativeWindow::Other, NativeWindow::X11);
        // SAFETY: it is not one of Wayland.
        push(&mut windows, unsafe { Window::new(surface, 0, native) })
    });
    work(&mut windows[place])
}
