//! The calls around compiles that are only timed. `pipelines` has those that create pipelines.

use ash::vk::{self, PipelineCache as Cache};
use orbit_shared_mem::vulkan::VulkanFunction;

use super::timed::timed_hooks;
use crate::ffi::Opaque;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

timed_hooks! {
    ray_tracing_pipelines_nv(handle: vk::Device, cache: Cache, count: u32, infos: Opaque,
        allocator: Opaque, created: Opaque) => CreateRayTracingPipelinesNV, count;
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
