//! What the Vulkan layer and the OpenGL library both write about frames reaching the screen.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The `kind` of each record, named after its body. No library's own kinds come this high.
pub mod kind {
    /// For an X11 window, two texts follow: the display's name, and the file with its cookie.
    pub const WINDOW: u16 = 0x100;
    pub const RESULT: u16 = 0x101;
}

/// The values of [`WindowRecord::system`].
pub mod system {
    pub const OTHER: u32 = 0;
    pub const X11: u32 = 1;
    pub const WAYLAND: u32 = 2;
}

/// The values of [`ResultRecord::source`].
pub mod source {
    pub const WAYLAND: u32 = 0;
    pub const PRESENT_TIMING: u32 = 1;
    pub const GOOGLE_TIMING: u32 = 2;
}

/// Sent to each reader, before the first present of a swapchain or drawable.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct WindowRecord {
    /// As in the records of its presents.
    pub window: u64,
    /// When the swapchain or drawable was made; 0 if it may have had presents before the reader came.
    pub created_ns: u64,
    pub system: u32,
    pub x11_window: u32,
}

/// What became of one present.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ResultRecord {
    pub window: u64,
    /// When the present call began.
    pub present_ns: u64,
    /// 0 if it never reached the screen.
    pub displayed_ns: u64,
    /// 0 if unknown.
    pub refresh_ns: u64,
    /// The display's count of refreshes; 0 if unknown.
    pub refresh_count: u64,
    pub source: u32,
    /// 1 if the display waits for each picture.
    pub variable_refresh: u32,
}

// A 32-bit game aligns `u64` to 4 bytes; with no padding anywhere, the layouts still agree.
const _: () = assert!(size_of::<WindowRecord>() == 24 && size_of::<ResultRecord>() == 48);
