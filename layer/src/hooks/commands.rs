//! Every function of a device, a queue or a command buffer that the layer hooks.

use std::ffi::CStr;

use ash::vk;

use super::{
    actions, buffers, compiles, device_destruction, display_times, labels, memory, objects, passes,
    pipelines, queues, swapchains, waits,
};
use crate::ffi::{MOST_HOOKS, NextFunctions};
use crate::instance::LayerInstance;

/// When a device gets a hook.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HookCondition {
    /// If the next layer has the function.
    Forwarded,
    /// Also if the game enabled `VK_EXT_debug_utils`. Old loaders resolve these through the
    /// instance only.
    DebugUtils,
    /// If the game enabled `VK_EXT_debug_marker`, which the layer provides.
    DebugMarker,
    /// If the device can suspend render passes.
    Action,
}

pub(super) struct HookedCommand {
    name: &'static CStr,
    pub(super) offer: HookCondition,
    pub(super) hook: fn() -> *const (),
}

/// Each hook takes its position in the list as a parameter, so aliases share their code and yet
/// each calls down under its own name.
macro_rules! commands {
    ($($offer:ident { $($($name:ident)|+ => $module:ident::$hook:ident,)* })*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum CommandIndex { $($($($name,)+)*)* }

        const COMMANDS: &[HookedCommand] = &[$($($(HookedCommand {
            name: match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            },
            offer: HookCondition::$offer,
            hook: || $module::$hook::<{ CommandIndex::$name as usize }> as *const (),
        },)+)*)*];
    };
}

commands! {
    Forwarded {
        vkDestroyDevice => device_destruction::destroy,
        vkGetDeviceQueue => queues::get,
        vkGetDeviceQueue2 => queues::get2,
        vkQueueSubmit => queues::submit,
        vkQueueSubmit2 | vkQueueSubmit2KHR => queues::submit2,

        vkCreateCommandPool => buffers::create_pool,
        vkResetCommandPool => buffers::reset_pool,
        vkDestroyCommandPool => buffers::destroy_pool,
        vkAllocateCommandBuffers => buffers::allocate,
        vkFreeCommandBuffers => buffers::free,
        vkResetCommandBuffer => buffers::reset,
        vkBeginCommandBuffer => buffers::begin,
        vkEndCommandBuffer => buffers::end,
        vkCmdExecuteCommands => buffers::execute,

        vkCreateRenderPass => passes::create,
        vkCreateRenderPass2 | vkCreateRenderPass2KHR => passes::create2,
        vkDestroyRenderPass => passes::destroy,
        vkCmdBeginRenderPass => passes::begin,
        vkCmdBeginRenderPass2 | vkCmdBeginRenderPass2KHR => passes::begin2,
        vkCmdNextSubpass => passes::next,
        vkCmdNextSubpass2 | vkCmdNextSubpass2KHR => passes::next2,
        vkCmdBeginRendering | vkCmdBeginRenderingKHR => passes::begin_rendering,
        vkCmdEndRenderPass | vkCmdEndRendering | vkCmdEndRenderingKHR => passes::end,
        vkCmdEndRenderPass2 | vkCmdEndRenderPass2KHR
            | vkCmdEndRendering2EXT | vkCmdEndRendering2KHR => passes::end2,

        vkCreateImageView => objects::create_view,
        vkDestroyImageView => objects::destroy_view,
        vkDestroyImage => objects::destroy_image,
        vkCreateFramebuffer => objects::create_framebuffer,
        vkDestroyFramebuffer => objects::destroy_framebuffer,

        vkCreateSwapchainKHR => swapchains::create,
        vkCreateSharedSwapchainsKHR => swapchains::create_shared,
        vkDestroySwapchainKHR => swapchains::destroy,
        vkGetSwapchainImagesKHR => swapchains::get_images,
        vkAcquireNextImageKHR => swapchains::acquire,
        vkAcquireNextImage2KHR => swapchains::acquire2,
        vkQueuePresentKHR => swapchains::present,
        vkWaitForPresentKHR => swapchains::wait_for_present,
        vkWaitForPresent2KHR => swapchains::wait_for_present2,
        vkGetPastPresentationTimingEXT => display_times::get_past_timing,
        vkGetPastPresentationTimingGOOGLE => display_times::get_past_timing_google,
        vkLatencySleepNV => swapchains::latency_sleep,
        vkAntiLagUpdateAMD => swapchains::anti_lag_update,

        vkWaitForFences => waits::wait_for_fences,
        vkGetFenceStatus => waits::get_fence_status,
        vkResetFences => waits::reset_fences,
        vkDestroyFence => waits::destroy_fence,
        vkGetFenceFdKHR => waits::export_fence,
        vkImportFenceFdKHR => waits::import_fence,
        vkWaitSemaphores | vkWaitSemaphoresKHR => waits::wait_semaphores,
        vkGetQueryPoolResults => waits::get_query_results,
        vkQueueWaitIdle => waits::queue_wait_idle,
        vkDeviceWaitIdle => waits::device_wait_idle,

        vkAllocateMemory => memory::allocate,
        vkFreeMemory => memory::free,
        vkMapMemory => memory::map,
        vkMapMemory2 | vkMapMemory2KHR => memory::map2,
        vkQueueBindSparse => memory::bind_sparse,

        vkCreateGraphicsPipelines => pipelines::graphics,
        vkCreateComputePipelines => pipelines::compute,
        vkCreateRayTracingPipelinesKHR => pipelines::ray_tracing,
        vkCreateRayTracingPipelinesNV => compiles::ray_tracing_pipelines_nv,
        vkCreateShaderModule => pipelines::create_module,
        vkCreateShadersEXT => pipelines::shader_objects,
        vkDestroyShaderModule => pipelines::destroy_module,
        vkDestroyPipeline => pipelines::destroy_pipeline,
        vkCreatePipelineBinariesKHR => compiles::pipeline_binaries,
        vkDeferredOperationJoinKHR => compiles::join_deferred,
        vkCreatePipelineCache => compiles::create_cache,
        vkGetPipelineCacheData => compiles::get_cache_data,
        vkMergePipelineCaches => compiles::merge_caches,
    }
    DebugUtils {
        vkCmdBeginDebugUtilsLabelEXT => labels::begin,
        vkCmdEndDebugUtilsLabelEXT => labels::end,
        vkQueueBeginDebugUtilsLabelEXT => queues::begin_label,
        vkQueueEndDebugUtilsLabelEXT => queues::end_label,
        vkCmdInsertDebugUtilsLabelEXT | vkQueueInsertDebugUtilsLabelEXT => labels::insert,
        vkSetDebugUtilsObjectNameEXT => objects::set_name,
        vkSetDebugUtilsObjectTagEXT => objects::set_tag,
    }
    DebugMarker {
        vkCmdDebugMarkerBeginEXT => labels::begin,
        vkCmdDebugMarkerEndEXT => labels::end,
        vkCmdDebugMarkerInsertEXT => labels::insert,
        vkDebugMarkerSetObjectNameEXT => objects::set_name,
        vkDebugMarkerSetObjectTagEXT => objects::set_tag,
    }
    Action {
        vkCmdDispatch => actions::www,
        vkCmdDispatchBase | vkCmdDispatchBaseKHR => actions::wwwwww,
        vkCmdDispatchIndirect => actions::ll,
        vkCmdPipelineBarrier => actions::wwwwpwpwp,
        vkCmdWaitEvents => actions::wpwwwpwpwp,
        vkCmdSetEvent | vkCmdResetEvent => actions::lw,
        vkCmdSetEvent2 | vkCmdSetEvent2KHR => actions::lp,
        vkCmdResetEvent2 | vkCmdResetEvent2KHR => actions::ll,
        vkCmdWaitEvents2 | vkCmdWaitEvents2KHR | vkCmdBuildAccelerationStructuresKHR => actions::wpp,
        vkCmdCopyBuffer => actions::llwp,
        vkCmdCopyImage | vkCmdResolveImage => actions::lwlwwp,
        vkCmdBlitImage => actions::lwlwwpw,
        vkCmdCopyBufferToImage => actions::llwwp,
        vkCmdCopyImageToBuffer => actions::lwlwp,
        vkCmdUpdateBuffer => actions::lllp,
        vkCmdFillBuffer => actions::lllw,
        vkCmdClearColorImage | vkCmdClearDepthStencilImage => actions::lwpwp,
        vkCmdResetQueryPool | vkCmdCopyMemoryIndirectNV => actions::lww,
        vkCmdCopyQueryPoolResults => actions::lwwlllw,
        vkCmdWriteTimestamp => actions::wlw,
        vkCmdWriteTimestamp2 | vkCmdWriteTimestamp2KHR | vkCmdCopyAccelerationStructureNV
            | vkCmdDecompressMemoryIndirectCountNV => actions::llw,
        vkCmdPipelineBarrier2 | vkCmdPipelineBarrier2KHR | vkCmdCopyBuffer2 | vkCmdCopyBuffer2KHR
            | vkCmdCopyImage2 | vkCmdCopyImage2KHR | vkCmdBlitImage2 | vkCmdBlitImage2KHR
            | vkCmdCopyBufferToImage2 | vkCmdCopyBufferToImage2KHR | vkCmdCopyImageToBuffer2
            | vkCmdCopyImageToBuffer2KHR | vkCmdResolveImage2 | vkCmdResolveImage2KHR
            | vkCmdCopyAccelerationStructureKHR | vkCmdCopyAccelerationStructureToMemoryKHR
            | vkCmdCopyMemoryToAccelerationStructureKHR | vkCmdCopyMicromapEXT
            | vkCmdCopyMicromapToMemoryEXT | vkCmdCopyMemoryToMicromapEXT | vkCmdCuLaunchKernelNVX
            | vkCmdCudaLaunchKernelNV | vkCmdPreprocessGeneratedCommandsNV
            | vkCmdCopyMemoryIndirectKHR | vkCmdCopyMemoryToImageIndirectKHR | vkCmdCopyMemoryKHR
            | vkCmdCopyMemoryToImageKHR | vkCmdCopyImageToMemoryKHR | vkCmdDispatchIndirect2KHR
            | vkCmdDecompressMemoryEXT | vkCmdCopyTensorARM
            | vkCmdBuildClusterAccelerationStructureIndirectNV
            | vkCmdBuildPartitionedAccelerationStructuresNV => actions::p,
        vkCmdUpdateMemoryKHR => actions::pwlp,
        vkCmdFillMemoryKHR => actions::pww,
        vkCmdCopyQueryPoolResultsToMemoryKHR => actions::lwwpww,
        vkCmdDecompressMemoryIndirectCountEXT => actions::lllww,
        vkCmdUpdatePipelineIndirectBufferNV => actions::wl,
        vkCmdPreprocessGeneratedCommandsEXT => actions::pp,
        vkCmdBuildMicromapsEXT | vkCmdDecompressMemoryNV | vkCmdExecuteGeneratedCommandsNV
            | vkCmdExecuteGeneratedCommandsEXT | vkCmdConvertCooperativeVectorMatrixNV => actions::wp,
        vkCmdBuildAccelerationStructuresIndirectKHR => actions::wpppp,
        vkCmdBuildAccelerationStructureNV => actions::pllwllll,
        vkCmdWriteAccelerationStructuresPropertiesKHR | vkCmdWriteAccelerationStructuresPropertiesNV
            | vkCmdWriteMicromapsPropertiesEXT => actions::wpwlw,
        vkCmdCopyMemoryToImageIndirectNV => actions::lwwlwp,
        vkCmdTraceRaysKHR => actions::ppppwww,
        vkCmdTraceRaysIndirectKHR => actions::ppppl,
        vkCmdTraceRaysIndirect2KHR => actions::l,
        vkCmdTraceRaysNV => actions::lllllllllllwww,
    }
}

const _: () = assert!(COMMANDS.len() <= MOST_HOOKS);

pub(super) fn resolve_debug_utils(
    resolve: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
) -> NextFunctions {
    std::array::from_fn(|position| {
        let HookedCommand { name, offer, .. } = *COMMANDS.get(position)?;
        (offer == HookCondition::DebugUtils).then(|| resolve(name))?
    })
}

/// # Safety
/// `device` must be a live device of `instance`, and `resolver` the next layer's.
pub(super) unsafe fn resolve_next(
    instance: &LayerInstance,
    device: vk::Device,
    resolver: vk::PFN_vkGetDeviceProcAddr,
) -> NextFunctions {
    // SAFETY: the caller's promise.
    let of_device = |name: &CStr| unsafe { resolver(device, name.as_ptr()) };
    // The loader resolves the naming functions even if nothing below it has the extension.
    let has_debug_marker = of_device(c"vkCmdDebugMarkerBeginEXT").is_some();
    std::array::from_fn(|position| {
        let HookedCommand { name, offer, .. } = *COMMANDS.get(position)?;
        match offer {
            HookCondition::DebugUtils => of_device(name).or(instance.debug_utils[position]),
            HookCondition::DebugMarker if !has_debug_marker => None,
            _ => of_device(name),
        }
    })
}

pub(super) fn find(name: &CStr) -> Option<&'static HookedCommand> {
    COMMANDS.iter().find(|command| command.name == name)
}
