//! Says which pipelines and shader objects a call created: their shaders, and what the cache did.

use std::{ptr, slice};

use ash::vk::{self, Handle, PipelineCache as Cache};
use orbit_shared_mem::pipelines::{PipelineRecord, ShaderIdentity, flag};
use orbit_shared_mem::vulkan::{CallRecord, VulkanFunction, kind};

use super::pipeline_infos::{PipelineInfo, PipelineParts, code_of};
use crate::device::LayerDevice;
use crate::device::shaders::ShaderCode;
use crate::ffi::{self, NextChain, Opaque, array};
use crate::process::lock;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

/// A ray tracing pipeline may have thousands of shaders. No more are listed once they take this much.
const MOST_SHADER_BYTES: usize = 2048;

macro_rules! pipeline_hooks {
    ($($hook:ident($($before:ident: $type:ty),*) of $info:ty => $function:ident;)*) => {$(
        pub(super) unsafe extern "system" fn $hook<const C: usize>(
            handle: vk::Device,
            $($before: $type,)*
            cache: Cache,
            count: u32,
            infos: *const $info,
            allocator: Opaque,
            created: *mut vk::Pipeline,
        ) -> vk::Result {
            // SAFETY: the device is live, and the game passes `count` create infos.
            let (device, infos) = unsafe { (DeviceState::of(handle), array(infos, count)) };
            let call = |infos: &[$info]| {
                down!(device, C(handle, $($before,)* cache, count, infos.as_ptr(), allocator, created)
                    -> vk::Result)
            };
            // SAFETY: the game's own arguments.
            unsafe { create(device, VulkanFunction::$function, cache, infos, created, call) }
        }
    )*};
}

pipeline_hooks! {
    graphics() of vk::GraphicsPipelineCreateInfo => CreateGraphicsPipelines;
    compute() of vk::ComputePipelineCreateInfo => CreateComputePipelines;
    ray_tracing(operation: vk::DeferredOperationKHR) of vk::RayTracingPipelineCreateInfoKHR
        => CreateRayTracingPipelinesKHR;
}

/// Copies of the game's create infos that ask the driver for feedback, where the game does not.
struct FeedbackRequest<I> {
    infos: Vec<I>,
    /// What the copies point to. For each: the request, the pipeline's feedback, and its stages'.
    _requests: Vec<vk::PipelineCreationFeedbackCreateInfo<'static>>,
    _answers: Vec<Vec<vk::PipelineCreationFeedback>>,
}

impl<I: PipelineInfo> FeedbackRequest<I> {
    /// # Safety
    /// `infos` must be valid create infos.
    unsafe fn new(infos: &[I]) -> Self {
        // SAFETY: the caller's promise.
        let parts = Vec::from_iter(infos.iter().map(|info| unsafe { info.parts() }));
        let answer = |it: &PipelineParts<'_>| vec![Default::default(); 1 + it.stages.len()];
        let mut answers: Vec<Vec<vk::PipelineCreationFeedback>> =
            parts.iter().map(answer).collect();
        let request = |(info, answer): (&I, &mut Vec<vk::PipelineCreationFeedback>)| {
            let first = answer.as_mut_ptr();
            vk::PipelineCreationFeedbackCreateInfo {
                p_next: info.next(),
                p_pipeline_creation_feedback: first,
                pipeline_stage_creation_feedback_count: answer.len() as u32 - 1,
                p_pipeline_stage_creation_feedbacks: first.wrapping_add(1),
                ..Default::default()
            }
        };
        let requests = Vec::from_iter(infos.iter().zip(&mut answers).map(request));
        let copy = |index: usize| match parts[index].feedback {
            Some(_) => infos[index],
            None => infos[index].with_next(ptr::from_ref(&requests[index]).cast()),
        };
        Self {
            infos: (0..infos.len()).map(copy).collect(),
            _requests: requests,
            _answers: answers,
        }
    }
}

/// # Safety
/// The arguments must be those of a valid call, which `call` makes with the infos that it is given.
unsafe fn create<I: PipelineInfo>(
    device: &LayerDevice,
    function: VulkanFunction,
    cache: Cache,
    infos: &[I],
    created: *mut vk::Pipeline,
    call: impl FnOnce(&[I]) -> vk::Result,
) -> vk::Result {
    let mut timer = CallTimer::start(device, function, infos.len() as u64);
    let asks = timer.ring.is_some() && device.enabled.pipeline_feedback && I::RETURNS_WHEN_DONE;
    // SAFETY: the caller's promise.
    let request = asks.then(|| device.guard(|| unsafe { FeedbackRequest::new(infos) }));
    let request = request.flatten();
    let infos = request.as_ref().map_or(infos, |it| &it.infos);
    let result = timer.run(|| call(infos));
    let (ring, times) = (timer.ring, timer.call);
    timer.finish();
    // A deferred call has not written its results yet.
    let is_done = result != vk::Result::OPERATION_DEFERRED_KHR;
    let describe = |(index, info): (usize, &I)| {
        // SAFETY: the infos are valid, and a call that is done has written a handle for each.
        let (parts, pipeline) = unsafe { (info.parts(), is_done.then(|| *created.add(index))) };
        if ring.is_none() && !parts.is_library {
            return;
        }
        // SAFETY: the same.
        let (shaders, feedback) = unsafe { (shaders_of(device, &parts), parts.feedback_given()) };
        let feedback = feedback.filter(|_| is_done);
        let hit = vk::PipelineCreationFeedbackFlags::APPLICATION_PIPELINE_CACHE_HIT;
        let flags = [
            (parts.is_library, flag::LIBRARY),
            (!parts.libraries.is_empty(), flag::LINKED),
            (!cache.is_null(), flag::HAS_CACHE),
            (feedback.is_some(), flag::HAS_FEEDBACK),
            (
                feedback.is_some_and(|it| it.flags.contains(hit)),
                flag::CACHE_HIT,
            ),
            (
                parts.is_probe && pipeline.is_some_and(Handle::is_null),
                flag::COMPILE_REQUIRED,
            ),
            (infos.len() == 1 && is_done, flag::ALONE),
        ];
        let record = PipelineRecord {
            handle: pipeline.map_or(0, Handle::as_raw),
            feedback_ns: feedback.map_or(0, |it| it.duration),
            flags: flags.iter().filter(|it| it.0).map(|it| it.1).sum(),
            ..record_of(&times)
        };
        if let Some(ring) = ring {
            ring.write(kind::PIPELINE, &record, &shaders);
        }
        if let Some(library) = pipeline.filter(|it| parts.is_library && !it.is_null()) {
            lock(&device.shaders).libraries.insert(library, shaders);
        }
    };
    if result.as_raw() >= 0 {
        device.guard(|| infos.iter().enumerate().for_each(describe));
    }
    result
}

fn record_of(call: &CallRecord) -> PipelineRecord {
    PipelineRecord {
        start_ns: call.start_ns,
        end_ns: call.end_ns,
        function: call.function,
        ..PipelineRecord::default()
    }
}

/// The identities of a pipeline's own shaders and of its libraries', as a record has them.
///
/// # Safety
/// `parts` must be those of a valid create info.
unsafe fn shaders_of(device: &LayerDevice, parts: &PipelineParts<'_>) -> Vec<u8> {
    let mut shaders = Vec::new();
    for stage in parts.stages {
        if shaders.len() > MOST_SHADER_BYTES {
            break;
        }
        // SAFETY: the stage is valid, and so are its chain and the texts in it.
        let (code, entry_point) = unsafe {
            let chain = NextChain::new(stage.p_next);
            let inline = chain.find::<vk::ShaderModuleCreateInfo>();
            let mut code = match inline.filter(|_| stage.module.is_null()) {
                Some(info) => code_of(info),
                None => {
                    (lock(&device.shaders).modules.get(&stage.module).cloned()).unwrap_or_default()
                }
            };
            if let Some(name) = chain.find::<vk::DebugUtilsObjectNameInfoEXT>() {
                code.name = ffi::text(name.p_object_name).to_vec();
            }
            (code, ffi::text(stage.p_name))
        };
        identity(stage.stage, &code, entry_point).write(&mut shaders);
    }
    let known = lock(&device.shaders);
    for library in parts
        .libraries
        .iter()
        .filter_map(|it| known.libraries.get(it))
    {
        if shaders.len() + library.len() <= 2 * MOST_SHADER_BYTES {
            shaders.extend_from_slice(library);
        }
    }
    shaders
}

fn identity<'a>(
    stage: vk::ShaderStageFlags,
    code: &'a ShaderCode,
    entry_point: &'a [u8],
) -> ShaderIdentity<'a> {
    ShaderIdentity {
        stage: stage.as_raw(),
        hash: code.hash,
        name: &code.name,
        entry_point,
    }
}

pub(super) unsafe extern "system" fn shader_objects<const C: usize>(
    handle: vk::Device,
    count: u32,
    infos: *const vk::ShaderCreateInfoEXT,
    allocator: Opaque,
    created: *mut vk::ShaderEXT,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let mut timer = CallTimer::start(device, VulkanFunction::CreateShadersEXT, count.into());
    let result =
        timer.run(|| down!(device, C(handle, count, infos, allocator, created) -> vk::Result));
    let (ring, times) = (timer.ring, timer.call);
    timer.finish();
    let Some(ring) = ring else {
        return result;
    };
    device.on_success(result, || {
        // SAFETY: there are `count` infos, and success has written as many handles.
        let (infos, created) = unsafe { (array(infos, count), array(created, count)) };
        for (info, shader) in infos.iter().zip(created) {
            let (mut code, mut entry_point) = (ShaderCode::default(), &[][..]);
            if info.code_type == vk::ShaderCodeTypeEXT::SPIRV {
                // SAFETY: SPIR-V is aligned words, and comes with the name of its entry point.
                unsafe {
                    let words = slice::from_raw_parts(info.p_code.cast(), info.code_size / 4);
                    (code, entry_point) = (ShaderCode::of_spirv(words, 0), ffi::text(info.p_name));
                }
            }
            let record = PipelineRecord {
                handle: shader.as_raw(),
                flags: if count == 1 { flag::ALONE } else { 0 },
                ..record_of(&times)
            };
            let mut shaders = Vec::new();
            identity(info.stage, &code, entry_point).write(&mut shaders);
            ring.write(kind::PIPELINE, &record, &shaders);
        }
    })
}

pub(super) unsafe extern "system" fn create_module<const C: usize>(
    handle: vk::Device,
    info: &vk::ShaderModuleCreateInfo,
    allocator: Opaque,
    created: *mut vk::ShaderModule,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = CallTimer::start(
        device,
        VulkanFunction::CreateShaderModule,
        info.code_size as u64,
    )
    .time(|| down!(device, C(handle, info, allocator, created) -> vk::Result));
    device.on_success(result, || {
        // SAFETY: the info is valid, and success has filled in the handle.
        let (module, code) = unsafe { (*created, code_of(info)) };
        lock(&device.shaders).modules.insert(module, code);
    })
}

macro_rules! destroy_hook {
    ($hook:ident, $object:ty, $map:ident) => {
        pub(super) unsafe extern "system" fn $hook<const C: usize>(
            handle: vk::Device,
            object: $object,
            allocator: Opaque,
        ) {
            // SAFETY: the device is live.
            let device = unsafe { DeviceState::of(handle) };
            device.guard(|| lock(&device.shaders).$map.remove(&object));
            down!(device, C(handle, object, allocator))
        }
    };
}

destroy_hook!(destroy_module, vk::ShaderModule, modules);
destroy_hook!(destroy_pipeline, vk::Pipeline, libraries);

/// Takes note of the debug name of a shader module, a pipeline or a shader object. The last two get
/// theirs only after their compile, so the collector puts the two together.
pub(super) fn set_name(
    device: &LayerDevice,
    object_type: vk::ObjectType,
    object: u64,
    name: &[u8],
) {
    if name.is_empty() {
        return;
    }
    if object_type == vk::ObjectType::SHADER_MODULE {
        if let Some(code) = lock(&device.shaders)
            .modules
            .get_mut(&Handle::from_raw(object))
        {
            code.name = name.to_vec();
        }
    } else if let Some(ring) = device.listener() {
        ring.write(kind::PIPELINE_NAME, &object, name);
    }
}
