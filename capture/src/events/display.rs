//! When frames reached the screen.

use super::field::labelled_enum;
use super::layout::event;
use crate::Time;

/// The fact that says where a recording's display times come from, or why it has none.
pub const DISPLAY_TIMES_FACT: &str = "display-times";
/// How that fact begins if it gives a reason.
pub const DISPLAY_TIMES_UNKNOWN: &str = "unknown: ";

labelled_enum! {
    /// Who reported a [`DisplayResult`].
    DisplaySource {
        /// The compositor, through `wp_presentation`.
        Wayland = "wayland",
        /// The X server, through its Present extension.
        X11 = "x11",
        /// The driver, through `VK_EXT_present_timing`.
        PresentTiming = "present-timing",
        /// The driver, through `VK_GOOGLE_display_timing`.
        GoogleTiming = "google-display-timing",
        /// Another tool's log.
        #[default]
        Log = "log",
    }
}

event! {
    /// What became of one present. Its time is that of the [`Present`](crate::Present).
    #[derive(Eq)]
    pub struct DisplayResult: Moment {
        /// When the picture reached the screen; 0 if it never did.
        displayed: Time as Timestamp,
        source: DisplaySource,
        /// The refresh period that the source states. With variable refresh it is the shortest.
        refresh: Option<u64> as Duration,
        /// The source states that the display waits for each picture.
        variable_refresh: bool,
        /// The display's count of refreshes.
        refresh_count: Option<u64>,
        /// The source names no present, and this is the latest one that it can be. If frames were
        /// queued throughout, it belongs to an earlier one.
        latest_possible: bool,
    }
}

event! {
    /// Figures that another tool logged for the frame that ends at this time. They stand in for
    /// Orbit's own, since that tool saw more than its log holds.
    #[derive(Eq)]
    pub struct LoggedFrame: Moment {
        /// If the log's frames end when the present call returns, how long that call took.
        in_present: Option<u64> as Duration,
        gpu_busy: Option<u64> as Duration,
        on_screen: Option<u64> as Duration,
        display_latency: Option<u64> as Duration,
        animation_error: Option<i64> as Duration,
    }
}
