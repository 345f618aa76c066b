//! Instances, devices and processes that come and go.

use std::{fs, process};

use anyhow::{Context, Result, ensure};
use ash::vk::{self, CommandBufferUsageFlags as Usage};
use orbit_samples::{DeviceNeeds, VulkanLoader, vulkan};

use super::buffers::ordinary_frames;
use super::queues::in_parallel;
use crate::device::CaseDevice;
use crate::setup::{CaseSetup, WITH_LABELS};

fn run_once(rig: &CaseDevice, name: &str) -> Result<()> {
    rig.on_queue(name, |queue| queue.submit(&[&queue.labelled(name)?]))
}

/// Three devices of two instances work at once; one goes on after the others are destroyed.
pub(super) fn devices(setup: &CaseSetup) -> Result<()> {
    let loader = VulkanLoader::open()?;
    let first = setup.instance(&loader, WITH_LABELS)?;
    let second = setup.instance(&loader, WITH_LABELS)?;
    let [a, b, c] = [&first, &first, &second].map(|of| setup.device(of, Default::default()));
    let rigs = [a?, b?, c?];
    in_parallel(rigs.iter().enumerate(), |(index, rig)| {
        let name = format!("device {index}");
        (0..3).try_for_each(|_| run_once(rig, &name))
    })?;
    let [a, b, survivor] = rigs;
    a.destroy();
    b.destroy();
    first.destroy();
    run_once(&survivor, "device 2")?;
    survivor.destroy();
    second.destroy();
    Ok(())
}

/// The loader closes the layer with each instance, and is then closed itself.
pub(super) fn reload(setup: &CaseSetup) -> Result<()> {
    (0..5).try_for_each(|round| {
        setup.on_device(WITH_LABELS, Default::default(), |rig| {
            run_once(rig, &format!("load {round}"))
        })
    })
}

/// A child records commands and exits while the parent has work in flight.
pub(super) fn fork(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let mut in_child = queue.primary("in child")?;
        for _ in 0..3 {
            queue.submit(&[&queue.labelled("before fork")?])?;
            // SAFETY: the child uses no lock that another thread can hold; glibc's allocator
            // is made safe by `fork` itself.
            let child = unsafe { libc::fork() };
            if child == 0 {
                let device = &queue.rig.device;
                let info = vk::MemoryAllocateInfo::default().allocation_size(4096);
                let allocated = vulkan!(device.allocate_memory(&info, None));
                let recorded = in_child.record(Usage::empty(), |c| c.section("child's label"));
                // SAFETY: it ends the process. The driver's exit handlers would wait for ever for
                // threads that a child does not have.
                unsafe { libc::_exit(i32::from(allocated.is_err() || recorded.is_err())) };
            }
            let mut status = -1;
            // SAFETY: `status` is valid for writing.
            unsafe { libc::waitpid(child, &mut status, 0) };
            ensure!(status == 0, "the child ended with wait status {status}");
            queue.submit_and_wait(&[&queue.labelled("after fork")?])?;
        }
        Ok(())
    })
}

/// Exits with a submit pending, a label open and a buffer half recorded.
pub(super) fn exit_while_busy(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        ordinary_frames(queue)?;
        queue.log_spans()?;
        queue.submit(&[&queue.recorded("pending", |c| c.begin("pending label").work())?])?;
        queue.recorded("unfinished", |c| {
            c.begin("unfinished label");
            process::exit(0)
        })?;
        Ok(())
    })
}

/// A layer that turns on a feature for itself in the game's own structure crashes here.
pub(super) fn read_only_features(setup: &CaseSetup) -> Result<()> {
    type Features = vk::PhysicalDeviceVulkan12Features<'static>;
    let (size, flags) = (
        size_of::<Features>(),
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: this maps a fresh page.
    let page = unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_WRITE, flags, -1, 0) };
    ensure!(page != libc::MAP_FAILED, "cannot map a page");
    // SAFETY: the page is writable, aligned and large enough.
    unsafe { page.cast::<Features>().write(Features::default()) };
    // SAFETY: only Vulkan uses the page from here on, and it may only read it.
    ensure!(unsafe { libc::mprotect(page, size, libc::PROT_READ) } == 0);
    let needs = DeviceNeeds {
        features: Some(page.cast_const()),
        queue_counts: &[2, 1, 1, 1],
        ..Default::default()
    };
    setup.on_device(WITH_LABELS, needs, |rig| {
        rig.on_queue("main", ordinary_frames)
    })
}

/// Frames in which everything is new: the pool, the buffer, the fence, and every name. Prints the
/// process's private memory after a warm-up and at the end.
pub(super) fn soak(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let device = &queue.rig.device;
        let mut objects = orbit_samples::ObjectList::new(device);
        for frame in 0..SOAK_FRAMES {
            let pool = objects.command_pool(0)?;
            let commands = device.command_buffer(pool, vk::CommandBufferLevel::PRIMARY)?;
            device.named(commands, &format!("the command buffer of frame {frame}"))?;
            vulkan!(device.begin_command_buffer(commands, &Default::default()))?;
            for label in 0..4 {
                let name = std::ffi::CString::new(format!("{:>200}", 4 * frame + label))?;
                drop(orbit_samples::DebugLabel::begin(device, commands, &name, 0));
            }
            vulkan!(device.end_command_buffer(commands))?;
            let (handles, fence) = ([commands], objects.fence(Default::default())?);
            let batches = [vk::SubmitInfo::default().command_buffers(&handles)];
            vulkan!(device.queue_submit(queue.handle, &batches, fence))?;
            vulkan!(device.wait_for_fences(&[fence], true, u64::MAX))?;
            objects.destroy();
            if frame == SOAK_FRAMES / 2 || frame == SOAK_FRAMES - 1 {
                println!("{}", private_kib()?);
            }
        }
        Ok(())
    })
}

const SOAK_FRAMES: u32 = 12_000;

fn private_kib() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line
        .context("no RssAnon")?
        .trim_end_matches("kB")
        .trim()
        .parse()?)
}
