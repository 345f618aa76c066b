//! When a swapchain's presents reach the screen.
//!
//! The window system is listened to through `orbit_display`. Where that may yield nothing, the
//! driver is asked too: `driver` arranges that for a device, and `timing` does it for a swapchain.

pub(crate) mod driver;
pub(crate) mod timing;

use orbit_display::DisplayWatch;

use self::timing::SwapchainTiming;

pub(crate) struct SwapchainDisplay {
    pub(crate) watch: DisplayWatch,
    pub(crate) timing: Option<SwapchainTiming>,
}
