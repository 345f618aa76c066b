//! Several windows on one queue.

use anyhow::{Context, Result};
use ash::{khr, vk};
use orbit_samples::{DeviceNeeds, InstanceNeeds, WindowSwapchain, X11Window, vulkan};

use crate::expected::{ExpectedKind, ExpectedRow};
use crate::queue::LoggingQueue;
use crate::setup::{CaseSetup, WITH_LABELS};

const NAMES: [&str; 2] = ["left", "right"];

/// Two windows that present together, then apart; `left` then goes on with a new swapchain.
pub(super) fn swapchains(setup: &CaseSetup) -> Result<()> {
    let instance_needs = InstanceNeeds {
        has_window: true,
        ..WITH_LABELS
    };
    let device_needs = DeviceNeeds {
        extensions: &[khr::swapchain::NAME],
        ..Default::default()
    };
    setup.on_device(instance_needs, device_needs, |rig| {
        let size = vk::Extent2D::default().width(64).height(64);
        let open = |name| X11Window::open(&rig.device.instance, name, size);
        let windows = [open(NAMES[0])?, open(NAMES[1])?];
        let create = |window| {
            rig.timed("vkCreateSwapchainKHR", || {
                WindowSwapchain::create(&rig.device, window)
            })?
        };
        let mut chains = [create(&windows[0])?, create(&windows[1])?];
        rig.on_queue("main", |queue| {
            for _ in 0..4 {
                present(queue, &chains, &[0, 1])?;
            }
            for _ in 0..3 {
                present(queue, &chains, &[1])?;
                present(queue, &chains, &[0])?;
            }
            vulkan!(rig.device.device_wait_idle())?;
            rig.timed("vkCreateSwapchainKHR", || chains[0].recreate(&windows[0]))??;
            (0..5).try_for_each(|_| present(queue, &chains, &[0]))
        })?;
        vulkan!(rig.device.device_wait_idle())?;
        chains.iter_mut().for_each(WindowSwapchain::destroy);
        windows.into_iter().for_each(X11Window::destroy);
        Ok(())
    })
}

/// Presents to the chosen windows in one call.
fn present(queue: &mut LoggingQueue, chains: &[WindowSwapchain], chosen: &[usize]) -> Result<()> {
    let (rig, mut images) = (queue.rig, Vec::new());
    for &window in chosen {
        let (chain, acquired) = (&chains[window], [rig.objects().semaphore()?]);
        let index = rig.timed("vkAcquireNextImageKHR", || chain.acquire(acquired[0]))??;
        let index = index.context("the window changed")?;
        let (from, to) = (vk::ImageLayout::UNDEFINED, vk::ImageLayout::PRESENT_SRC_KHR);
        let buffer = queue.recorded(NAMES[window], |c| {
            c.work().raw(|device, commands| {
                chain.images[index].change_layout(device, commands, from, to)
            })
        })?;
        let (handles, drawn) = ([buffer.handle], [chain.drawn[index]]);
        let batch = vk::SubmitInfo::default()
            .wait_semaphores(&acquired)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .command_buffers(&handles)
            .signal_semaphores(&drawn);
        queue.submit_batches(&[&buffer], &[batch])?;
        images.push((chain, index));
    }
    let call = rig.timed("vkQueuePresentKHR", || {
        WindowSwapchain::present(queue.handle, &images)
    })??;
    for &window in chosen {
        (rig.log).write(ExpectedRow::call(
            ExpectedKind::Present,
            NAMES[window],
            call.entry_ns,
            call.return_ns,
        ))?;
    }
    queue.wait()
}
