//! What the sample programs share: just enough Vulkan to draw, a window, and a log of the truth.

mod busy;
mod commands;
mod device;
mod instance;
mod objects;
mod pass;
mod swapchain;
mod truth;
mod window;

pub use busy::{compute_for, compute_rounds};
pub use commands::{DebugLabel, full_barrier};
pub use device::{DeviceNeeds, SampleDevice};
pub use instance::{InstanceNeeds, SampleInstance, VulkanLoader};
pub use objects::{MappedBuffer, ObjectList, ViewedImage};
pub use pass::{Attachment, GraphicsPipeline, RenderTarget};
pub use swapchain::{Presented, WindowSwapchain};
pub use truth::{TruthLog, monotonic_ns, thread_cpu_ns, thread_id};
pub use window::X11Window;

/// Makes one Vulkan call.
///
/// Every such call is unsafe for the same reason, so the reason is given once, here.
#[macro_export]
macro_rules! vulkan {
    ($call:expr) => {{
        #[allow(clippy::macro_metavars_in_unsafe)]
        // SAFETY: the samples keep Vulkan's rules of valid usage, and the tests check that they do
        // by running them under the Khronos validation layer.
        let result = unsafe { $call };
        result
    }};
}

/// The SPIR-V of a shader in `samples/shaders/`.
#[macro_export]
macro_rules! shader {
    ($name:literal) => {
        include_bytes!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/shaders/spirv/",
            $name,
            ".spv"
        ))
    };
}
