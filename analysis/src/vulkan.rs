//! What the timed calls of Vulkan and OpenGL are for.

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
    /// Allocates, maps, fills or frees device memory.
    Memory,
    Other,
}

/// Parts of the names of OpenGL's functions, most of which come in several variants. The first entry
/// that matches decides.
const OPENGL_NAMES: [(Purpose, &[&str]); 5] = [
    (Purpose::Submit, &["glFlush"]),
    (
        Purpose::Swapchain,
        &["SwapBuffers", "glXWaitVideoSync", "glXWaitFor"],
    ),
    (Purpose::Compile, &["Shader", "Program"]),
    // Whatever else a game gets or reads from the driver, the GPU must first have written.
    (
        Purpose::WaitForGpu,
        &["glFinish", "Wait", "glGet", "glRead"],
    ),
    (
        Purpose::Memory,
        &["Buffer", "Tex", "Mipmap", "Renderbuffer"],
    ),
];

impl Purpose {
    /// `None` for a scope or a hooked function.
    pub fn of(capture: &Capture, call: &Call) -> Option<Self> {
        match call.source {
            CallSource::Vulkan => Some(Self::of_name(capture.text(call.name))),
            CallSource::OpenGl => Some(Self::of_opengl_name(capture.text(call.name))),
            _ => None,
        }
    }

    fn of_opengl_name(name: &str) -> Self {
        let has_part = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let known = OPENGL_NAMES.iter().find(|(_, parts)| has_part(parts));
        known.map_or(Self::Other, |(purpose, _)| *purpose)
    }

    /// This is the one place that recognises Vulkan calls by name.
    fn of_name(name: &str) -> Self {
        match name {
            "vkQueueSubmit" | "vkQueueSubmit2" | "vkQueueBindSparse" => Self::Submit,
            "vkWaitForFences"
            | "vkWaitSemaphores"
            | "vkGetQueryPoolResults"
            | "vkQueueWaitIdle"
            | "vkDeviceWaitIdle" => Self::WaitForGpu,
            "vkQueuePresentKHR"
            | "vkAcquireNextImageKHR"
            | "vkAcquireNextImage2KHR"
            | "vkCreateSwapchainKHR"
            | "vkDestroySwapchainKHR"
            | "vkWaitForPresentKHR"
            | "vkWaitForPresent2KHR"
            | "vkLatencySleepNV"
            | "vkAntiLagUpdateAMD" => Self::Swapchain,
            "vkCreateGraphicsPipelines"
            | "vkCreateComputePipelines"
            | "vkCreateRayTracingPipelinesKHR"
            | "vkCreateRayTracingPipelinesNV"
            | "vkCreateShaderModule"
            | "vkCreateShadersEXT"
            | "vkCreatePipelineBinariesKHR"
            | "vkDeferredOperationJoinKHR"
            | "vkCreatePipelineCache"
            | "vkGetPipelineCacheData"
            | "vkMergePipelineCaches" => Self::Compile,
            "vkAllocateMemory" | "vkFreeMemory" | "vkMapMemory" | "vkMapMemory2" => Self::Memory,
            _ => Self::Other,
        }
    }
}

/// Whether a call ends the presents to a window, as a game does before it quits.
pub(crate) fn destroys_swapchain(capture: &Capture, call: &Call) -> bool {
    const NAMES: [&str; 3] = [
        "vkDestroySwapchainKHR",
        "glXDestroyContext",
        "eglDestroyContext",
    ];
    call.source.is_graphics() && NAMES.contains(&capture.text(call.name))
}
