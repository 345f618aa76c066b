//! Scopes, async spans and values for the Orbit profiler.
//!
//! There is nothing to set up. While nobody records, each call costs two loads and a branch, and on
//! systems other than Linux it does nothing.
//!
//! ```
//! use orbit_api::{Color, Label};
//!
//! fn update(enemies: &[u32]) {
//!     orbit_api::scope!("update");
//!     orbit_api::value("enemies", enemies.len());
//!     for &enemy in enemies {
//!         orbit_api::scope!(Label::new("think").color(Color::RED), group = enemy.into());
//!     }
//! }
//!
//! update(&[1, 2]);
//! orbit_api::start_async("load", 7);
//! orbit_api::async_string("map.bin", 7);
//! std::thread::spawn(|| orbit_api::stop_async(7)).join().unwrap();
//! assert!(!orbit_api::is_recording());
//! ```

#![warn(missing_docs)]

mod link;

use std::marker::PhantomData;

use link::BackEndCall;

/// Times the rest of the enclosing block: `scope!(label)` or `scope!(label, group = id)`.
#[macro_export]
macro_rules! scope {
    ($label:expr $(,)?) => {
        let _scope = $crate::Scope::new($label);
    };
    ($label:expr, group = $group:expr $(,)?) => {
        let _scope = $crate::Scope::in_group($label, $group);
    };
}

/// Red, green, blue and alpha, from the highest byte down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Color(pub u32);

#[allow(missing_docs, reason = "their names say it")]
impl Color {
    /// The viewer picks one from the name.
    pub const AUTO: Self = Self(0);
    pub const AMBER: Self = Self(0xffc1_07ff);
    pub const BLUE: Self = Self(0x2196_f3ff);
    pub const BLUE_GREY: Self = Self(0x607d_8bff);
    pub const BROWN: Self = Self(0x7955_48ff);
    pub const CYAN: Self = Self(0x00bc_d4ff);
    pub const DEEP_ORANGE: Self = Self(0xff57_22ff);
    pub const DEEP_PURPLE: Self = Self(0x673a_b7ff);
    pub const GREEN: Self = Self(0x4caf_50ff);
    pub const GREY: Self = Self(0x9e9e_9eff);
    pub const INDIGO: Self = Self(0x3f51_b5ff);
    pub const LIGHT_BLUE: Self = Self(0x03a9_f4ff);
    pub const LIGHT_GREEN: Self = Self(0x8bc3_4aff);
    pub const LIME: Self = Self(0xcddc_39ff);
    pub const ORANGE: Self = Self(0xff98_00ff);
    pub const PINK: Self = Self(0xe91e_63ff);
    pub const PURPLE: Self = Self(0x9c27_b0ff);
    pub const RED: Self = Self(0xf443_36ff);
    pub const TEAL: Self = Self(0x0096_88ff);
    pub const YELLOW: Self = Self(0xffeb_3bff);
}

/// Text with a colour. Wherever one is wanted, a plain string will do. The text is copied at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<'a> {
    text: &'a str,
    color: Color,
}

impl<'a> Label<'a> {
    /// A label with the automatic colour.
    #[inline]
    pub const fn new(text: &'a str) -> Self {
        Self {
            text,
            color: Color::AUTO,
        }
    }

    /// The same text in another colour.
    #[inline]
    pub const fn color(self, color: Color) -> Self {
        Self { color, ..self }
    }
}

impl<'a, Text: AsRef<str> + ?Sized> From<&'a Text> for Label<'a> {
    #[inline]
    fn from(text: &'a Text) -> Self {
        Self::new(text.as_ref())
    }
}

/// Times its own life. It stays on its thread, so it is not for holding across an `await`: use
/// [`start_async`] there.
#[must_use = "the scope ends when this is dropped"]
#[derive(Debug)]
pub struct Scope {
    started: bool,
    _one_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Starts a scope.
    #[inline]
    pub fn new<'a>(label: impl Into<Label<'a>>) -> Self {
        Self::in_group(label, 0)
    }

    /// Starts a scope that belongs with others of the same group. Group 0 is none.
    #[inline]
    pub fn in_group<'a>(label: impl Into<Label<'a>>, group: u64) -> Self {
        Self {
            started: link::start(label.into(), group),
            _one_thread: PhantomData,
        }
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        if self.started {
            stop();
        }
    }
}

/// Whether the program is being recorded, so whether a costly label is worth making.
#[inline]
pub fn is_recording() -> bool {
    link::functions().is_some()
}

/// Starts a scope that lasts until [`stop`] on the same thread.
#[inline]
pub fn start<'a>(label: impl Into<Label<'a>>) {
    start_in_group(label, 0);
}

/// As [`start`], in a group.
#[inline]
pub fn start_in_group<'a>(label: impl Into<Label<'a>>, group: u64) {
    link::start(label.into(), group);
}

/// Stops this thread's innermost scope.
#[inline]
pub fn stop() {
    link::stop();
}

/// Starts a span on the track that the label names. No other open span may have the same `id`.
#[inline]
pub fn start_async<'a>(label: impl Into<Label<'a>>, id: u64) {
    link::note(BackEndCall::StartAsync, label.into(), id);
}

/// Adds text to an async span, from any thread.
#[inline]
pub fn async_string<'a>(text: impl Into<Label<'a>>, id: u64) {
    link::note(BackEndCall::AsyncString, text.into(), id);
}

/// Stops an async span, from any thread.
#[inline]
pub fn stop_async(id: u64) {
    link::note(BackEndCall::StopAsync, Label::new(""), id);
}

/// Adds a point to the graph that the label names.
#[inline]
pub fn value<'a>(label: impl Into<Label<'a>>, value: impl Into<Value>) {
    let Value(note, bits) = value.into();
    link::note(note, label.into(), bits);
}

/// Any integer of up to 64 bits, or any float.
#[derive(Clone, Copy, Debug)]
pub struct Value(BackEndCall, u64);

macro_rules! values {
    ($($note:ident as $wide:ty: $($type:ty),*;)*) => {$($(
        impl From<$type> for Value {
            #[inline]
            fn from(value: $type) -> Self {
                Self(BackEndCall::$note, u64::from_ne_bytes((value as $wide).to_ne_bytes()))
            }
        }
    )*)*};
}

values! {
    Signed as i64: i8, i16, i32, i64, isize;
    Unsigned as u64: u8, u16, u32, u64, usize;
    Real as f64: f32, f64;
}
