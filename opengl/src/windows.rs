//! The drawables and surfaces that the game swaps.

use std::sync::Mutex;

use crate::process::lock;

/// A game that makes more than this many forgets the oldest, which it has long destroyed.
const MOST_WINDOWS: usize = 256;

pub(crate) struct Window {
    /// A `GLXDrawable` or an `EGLSurface`.
    surface: usize,
    /// How many of its presents have been recorded.
    pub(crate) presents: u32,
}

static WINDOWS: Mutex<Vec<Window>> = Mutex::new(Vec::new());

pub(crate) fn with<R>(surface: usize, work: impl FnOnce(&mut Window) -> R) -> R {
    let mut windows = lock(&WINDOWS);
    let place = windows.iter().position(|it| it.surface == surface);
    let place = place.unwrap_or_else(|| {
        if windows.len() == MOST_WINDOWS {
            windows.remove(0);
        }
        windows.push(Window {
            surface,
            presents: 0,
        });
        windows.len() - 1
    });
    work(&mut windows[place])
}
