//! Internal to Orbit, with no stable API: learns, inside a game, when its frames reach the screen.
//!
//! The Vulkan layer and the OpenGL library keep a [`DisplayWatch`] for each swapchain or drawable.
//! On Wayland it asks the compositor about each present, which only the game's own connection can
//! do. On X11 it tells the collector which window to listen to from outside.

mod clock;
pub mod present_timing;
mod wayland;

use std::env;
use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use orbit_shared_mem::Ring;
use orbit_shared_mem::display::{WindowRecord, kind, system};
use orbit_shared_mem::vulkan::write_text;

pub use self::clock::ClockOffset;
use self::wayland::PresentationFeedback;
pub use self::wayland::is_wayland_display;

/// What a swapchain or a drawable shows its pictures in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NativeWindow {
    X11(u32),
    /// A `wl_display` and a `wl_surface`.
    Wayland {
        display: *mut c_void,
        surface: *mut c_void,
    },
    Other,
}

// SAFETY: libwayland's objects may be used from any thread.
unsafe impl Send for NativeWindow {}

/// Follows the presents of one swapchain or drawable to the screen. It does nothing until a recorder
/// listens, and never waits.
///
/// Dropping it touches nothing of the game's, which suits a forked child and a game that has already
/// left its compositor. Otherwise call [`Self::close`].
pub struct DisplayWatch {
    window: u64,
    native: NativeWindow,
    /// The ring, and the generation of the reader that has been told about the window.
    reader: Option<(&'static Ring, u32)>,
    feedback: Option<PresentationFeedback>,
}

impl DisplayWatch {
    /// `window` is the id that the records of its presents have.
    ///
    /// # Safety
    /// A Wayland display and surface must be alive during every call of a method.
    pub unsafe fn new(window: u64, native: NativeWindow) -> Self {
        Self {
            window,
            native,
            reader: None,
            feedback: None,
        }
    }

    /// To be called before the very first present, if a recorder listens by then. The earlier it is
    /// called, the fewer of the first frames stay unknown. `now_ns` is no later than that present.
    pub fn prepare(&mut self, ring: &'static Ring, now_ns: u64) {
        self.introduce(ring, now_ns);
    }

    /// To be called just before each present that is recorded, with the time in its record.
    pub fn before_present(&mut self, ring: &'static Ring, start_ns: u64) {
        if self.reader.map(|(_, generation)| generation) != Some(ring.generation()) {
            self.introduce(ring, 0);
        }
        if let Some(feedback) = &mut self.feedback {
            feedback.publish(ring, self.window);
            feedback.request(start_ns);
        }
    }

    /// The present after [`Self::before_present`] handed over no picture.
    pub fn present_failed(&mut self) {
        if let Some(feedback) = &mut self.feedback {
            feedback.cancel_latest();
        }
    }

    /// Publishes the last results, and destroys what it made on the game's connection.
    pub fn close(self) {
        if let (Some(mut feedback), Some((ring, _))) = (self.feedback, self.reader) {
            feedback.publish(ring, self.window);
            feedback.close();
        }
    }

    #[cold]
    fn introduce(&mut self, ring: &'static Ring, created_ns: u64) {
        self.reader = Some((ring, ring.generation()));
        let (system, x11_window, texts) = match self.native {
            NativeWindow::X11(window) => (system::X11, window, x_server()),
            NativeWindow::Wayland { display, surface } => {
                if self.feedback.is_none() {
                    // SAFETY: the promise made to `new`.
                    self.feedback = unsafe { PresentationFeedback::open(display, surface) };
                }
                (system::WAYLAND, 0, Vec::new())
            }
            NativeWindow::Other => (system::OTHER, 0, Vec::new()),
        };
        let record = WindowRecord {
            window: self.window,
            created_ns,
            system,
            x11_window,
        };
        ring.write_reserved(kind::WINDOW, &record, &texts);
    }
}

/// The name of the game's X server and the file with its cookie, as Xlib and XCB find them.
fn x_server() -> Vec<u8> {
    let in_home = || Some(Path::new(&env::var_os("HOME")?).join(".Xauthority").into());
    let mut texts = Vec::new();
    for text in [
        env::var_os("DISPLAY"),
        env::var_os("XAUTHORITY").or_else(in_home),
    ] {
        write_text(text.unwrap_or_default().as_bytes(), &mut texts);
    }
    texts
}
