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
    call.source == CallSource::Vulkan && capture.text(call.name) == "vkDestroySwapchainKHR"
}
