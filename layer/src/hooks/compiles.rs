//! Pipelines, shaders and their caches.

use ash::vk::{self, PipelineCache as Cache};
use orbit_shared_mem::vulkan::VulkanFunction;

use super::timed::timed_hooks;
use crate::ffi::Opaque;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

timed_hooks! {
    graphics_pipelines(handle: vk::Device, cache: Cache, count: u32, infos: Opaque,
        allocator: Opaque, created: Opaque) => CreateGraphicsPipelines, count;
    compute_pipelines(handle: vk::Device, cache: Cache, count: u32, infos: Opaque,
        allocator: Opaque, created: Opaque) => CreateComputePipelines, count;
    ray_tracing_pipelines(handle: vk::Device, operation: vk::DeferredOperationKHR, cache: Cache,
        count: u32, infos: Opaque, allocator: Opaque, created: Opaque)
        => CreateRayTracingPipelinesKHR, count;
    ray_tracing_pipelines_nv(handle: vk::Device, cache: Cache, count: u32, infos: Opaque,
        allocator: Opaque, created: Opaque) => CreateRayTracingPipelinesNV, count;
    shader_module(handle: vk::Device, info: &vk::ShaderModuleCreateInfo, allocator: Opaque,
        created: Opaque) => CreateShaderModule, info.code_size;
    shaders(handle: vk::Device, count: u32, infos: Opaque, allocator: Opaque, created: Opaque)
        => CreateShadersEXT, count;
    pipeline_binaries(handle: vk::Device, info: Opaque, allocator: Opaque, created: Opaque)
        => CreatePipelineBinariesKHR, 0;
    join_deferred(handle: vk::Device, operation: vk::DeferredOperationKHR)
        => DeferredOperationJoinKHR, 0;
    create_cache(handle: vk::Device, info: &vk::PipelineCacheCreateInfo, allocator: Opaque,
        created: Opaque) => CreatePipelineCache, info.initial_data_size;
    get_cache_data(handle: vk::Device, cache: Cache, size: Opaque, data: Opaque)
        => GetPipelineCacheData, 0;
    merge_caches(handle: vk::Device, cache: Cache, count: u32, sources: Opaque)
        => MergePipelineCaches, count;
}
