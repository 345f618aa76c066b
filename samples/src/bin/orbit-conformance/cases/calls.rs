//! The calls that cause hitches, and the functions that a device has.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use ash::vk;
use orbit_samples::{Attachment, GraphicsPipeline, shader, vulkan};

use super::queues::{in_parallel, timeline_semaphore};
use crate::device::CaseDevice;
use crate::queue::LoggingQueue;
use crate::setup::CaseSetup;

const MIB: u64 = 1 << 20;

fn empty_layout(rig: &CaseDevice) -> Result<vk::PipelineLayout> {
    let info = vk::PipelineLayoutCreateInfo::default();
    (rig.objects()).keep(vulkan!(rig.device.create_pipeline_layout(&info, None)))
}

pub(super) fn compute_pipeline(rig: &CaseDevice, module: vk::ShaderModule) -> Result<vk::Pipeline> {
    let stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .module(module)
        .name(c"main");
    let infos = [vk::ComputePipelineCreateInfo::default()
        .stage(stage)
        .layout(empty_layout(rig)?)];
    let made = rig.timed("vkCreateComputePipelines", || {
        vulkan!(
            rig.device
                .create_compute_pipelines(vk::PipelineCache::null(), &infos, None)
        )
    })?;
    (rig.objects()).keep(made.map(|all| all[0]).map_err(|(_, error)| error))
}

/// Compiles on one thread, allocates on another, and waits on the first.
pub(super) fn slow_calls(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let rig = queue.rig;
        in_parallel([compile, allocate], |job| job(rig))?;
        wait(queue)
    })
}

fn compile(rig: &CaseDevice) -> Result<()> {
    let module = rig.timed("vkCreateShaderModule", || {
        rig.objects().shader(shader!("idle.comp"))
    })??;
    compute_pipeline(rig, module)?;
    let depth = Attachment {
        format: vk::Format::D16_UNORM,
        final_layout: vk::ImageLayout::GENERAL,
    };
    let pass = rig.objects().render_pass(&[depth], &[0])?;
    let wanted = GraphicsPipeline {
        name: "depth only",
        pass,
        layout: empty_layout(rig)?,
        vertex_shader: shader!("screen.vert"),
        fragment_shader: shader!("idle.frag"),
        draws_bodies: false,
        has_color: false,
    };
    rig.timed("vkCreateGraphicsPipelines", || {
        rig.objects().graphics_pipeline(&wanted)
    })??;
    Ok(())
}

/// Device memory in use rises by 32 MiB, then by 16 MiB, and falls in the same order.
fn allocate(rig: &CaseDevice) -> Result<()> {
    let (device, mut allocations) = (&rig.device, Vec::new());
    for size in [32 * MIB, 16 * MIB] {
        let info = vk::MemoryAllocateInfo::default().allocation_size(size);
        let memory = rig.timed("vkAllocateMemory", || {
            vulkan!(device.allocate_memory(&info, None))
        })??;
        rig.timed("vkMapMemory", || {
            vulkan!(device.map_memory(memory, 0, size, Default::default()))
        })??;
        allocations.push(memory);
    }
    for memory in allocations {
        rig.timed("vkFreeMemory", || vulkan!(device.free_memory(memory, None)))?;
    }
    Ok(())
}

fn wait(queue: &mut LoggingQueue) -> Result<()> {
    let (rig, handle) = (queue.rig, queue.handle);
    let (device, buffer) = (&rig.device, queue.labelled("awaited")?);
    let (handles, fence) = ([buffer.handle], queue.fence()?);
    let batches = [vk::SubmitInfo::default().command_buffers(&handles)];
    rig.timed("vkQueueSubmit", || {
        queue.submit_by(&[&buffer], || {
            vulkan!(device.queue_submit(handle, &batches, fence))
        })
    })??;
    rig.timed("vkWaitForFences", || {
        vulkan!(device.wait_for_fences(&[fence], true, u64::MAX))
    })??;
    rig.timed("vkQueueWaitIdle", || {
        vulkan!(device.queue_wait_idle(handle))
    })??;
    rig.timed("vkDeviceWaitIdle", || vulkan!(device.device_wait_idle()))??;
    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
    rig.timed("vkGetQueryPoolResults", || {
        vulkan!(device.get_query_pool_results(rig.truth_pool, 0, &mut [0_u64], flags))
    })??;

    let timeline = [timeline_semaphore(rig)?];
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(20));
            let info = vk::SemaphoreSignalInfo::default()
                .semaphore(timeline[0])
                .value(1);
            vulkan!(device.signal_semaphore(&info)).expect("signal the semaphore");
        });
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&timeline)
            .values(&[1]);
        Ok(rig.timed("vkWaitSemaphores", || {
            vulkan!(device.wait_semaphores(&info, u64::MAX))
        })??)
    })
}

/// For each function named on standard input, prints the library that the device resolves it to.
pub(super) fn functions(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let device = &queue.rig.device;
        for name in std::io::stdin().lines() {
            let name = std::ffi::CString::new(name?)?;
            let function = vulkan!(
                device
                    .instance
                    .get_device_proc_addr(device.handle(), name.as_ptr())
            );
            let library =
                function.map_or("none".into(), |function| library_of(function as *const _));
            println!("{} {library}", name.to_string_lossy());
        }
        Ok(())
    })
}

fn library_of(address: *const libc::c_void) -> String {
    // SAFETY: all zeroes are a valid `Dl_info`.
    let mut found: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: `found` is valid for writing.
    if unsafe { libc::dladdr(address, &mut found) } == 0 {
        return "unknown".into();
    }
    // SAFETY: on success the name is a C string that lives as long as its library.
    unsafe { std::ffi::CStr::from_ptr(found.dli_fname) }
        .to_string_lossy()
        .into_owned()
}
