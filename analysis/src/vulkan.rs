//! What the Vulkan calls that the layer times are for.

use orbit_capture::{Call, CallSource, Capture};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Submit,
    /// Waits for fences, semaphores, queries or an idle queue.
    WaitForGpu,
    /// Acquires, presents, a driver's frame pacing, and the creation of a swapchain.
    Swapchain,
    /// Creates shaders or pipelines.
    Compile,
    /// Allocates, maps or frees device memory.
    Memory,
    Other,
}

impl Purpose {
    /// `None` for a scope or a hooked function.
    pub fn of(capture: &Capture, call: &Call) -> Option<Self> {
        (call.source == CallSource::Vulkan).then(|| Self::of_name(capture.text(call.name)))
    }

    fn of_name(name: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if has(&["QueueSubmit", "QueueBindSparse"]) {
            Self::Submit
        } else if has(&[
            "Present",
            "AcquireNextImage",
            "Swapchain",
            "LatencySleep",
            "AntiLag",
        ]) {
            Self::Swapchain
        } else if has(&["Wait", "GetQueryPoolResults"]) {
            Self::WaitForGpu
        } else if has(&["Pipeline", "Shader", "DeferredOperation"]) {
            Self::Compile
        } else if has(&["Memory"]) {
            Self::Memory
        } else {
            Self::Other
        }
    }
}
