//! Render passes, of both the original and the dynamic kind.

use ash::vk::{self, Handle};

use super::objects;
use crate::device::objects::RecordedPass;
use crate::device::{LayerDevice, view_count};
use crate::ffi::{NextChain, Opaque, array};
use crate::recording::PassPosition;
use crate::registry::{DeviceState, record};

fn remember_masks(device: &LayerDevice, pass: vk::RenderPass, masks: Vec<u32>) {
    if masks.iter().any(|&mask| mask != 0) {
        device.view_masks.insert(pass.as_raw(), masks);
    }
}

pub(super) unsafe extern "system" fn create<const C: usize>(
    handle: vk::Device,
    info: &vk::RenderPassCreateInfo,
    allocator: Opaque,
    created: *mut vk::RenderPass,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, allocator, created) -> vk::Result);
    // SAFETY: the create info is valid during the call, and success has filled in the handle.
    device.on_success(result, || unsafe {
        let multiview = NextChain::new(info.p_next).find::<vk::RenderPassMultiviewCreateInfo>();
        let masks = multiview.map_or(&[][..], |it| array(it.p_view_masks, it.subpass_count));
        remember_masks(device, *created, masks.to_vec());
    })
}

pub(super) unsafe extern "system" fn create2<const C: usize>(
    handle: vk::Device,
    info: &vk::RenderPassCreateInfo2,
    allocator: Opaque,
    created: *mut vk::RenderPass,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, allocator, created) -> vk::Result);
    // SAFETY: the create info is valid during the call, and success has filled in the handle.
    device.on_success(result, || unsafe {
        let subpasses = array(info.p_subpasses, info.subpass_count);
        remember_masks(
            device,
            *created,
            subpasses.iter().map(|it| it.view_mask).collect(),
        );
    })
}

pub(super) unsafe extern "system" fn destroy<const C: usize>(
    handle: vk::Device,
    pass: vk::RenderPass,
    allocator: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    // SAFETY: the game has finished with the render pass.
    drop(unsafe { device.view_masks.remove(pass.as_raw()) });
    objects::forget(device, pass);
    down!(device, C(handle, pass, allocator))
}

/// # Safety
/// The game must be recording the buffer, and `info` valid with its chain.
unsafe fn begin_pass(
    handle: vk::CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    contents: vk::SubpassContents,
) -> &'static LayerDevice {
    // SAFETY: the caller's promise.
    unsafe {
        let imageless = NextChain::new(info.p_next).find::<vk::RenderPassAttachmentBeginInfo>();
        let views = imageless.map_or(&[][..], |it| array(it.p_attachments, it.attachment_count));
        record(handle, |recorder| {
            recorder.begin_pass(RecordedPass {
                render_pass: info.render_pass,
                framebuffer: info.framebuffer,
                extent: info.render_area.extent,
                attachments: views.iter().copied().collect(),
            });
            recorder.enter_subpass(contents);
        })
    }
}

pub(super) unsafe extern "system" fn begin<const C: usize>(
    handle: vk::CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    contents: vk::SubpassContents,
) {
    // SAFETY: the game's own arguments.
    let device = unsafe { begin_pass(handle, info, contents) };
    down!(device, C(handle, info, contents))
}

pub(super) unsafe extern "system" fn begin2<const C: usize>(
    handle: vk::CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    subpass: &vk::SubpassBeginInfo,
) {
    // SAFETY: the game's own arguments.
    let device = unsafe { begin_pass(handle, info, subpass.contents) };
    down!(device, C(handle, info, subpass))
}

pub(super) unsafe extern "system" fn next<const C: usize>(
    handle: vk::CommandBuffer,
    contents: vk::SubpassContents,
) {
    // SAFETY: the game is recording this buffer.
    let device = unsafe { record(handle, |it| it.next_subpass(contents)) };
    down!(device, C(handle, contents))
}

pub(super) unsafe extern "system" fn next2<const C: usize>(
    handle: vk::CommandBuffer,
    begin: &vk::SubpassBeginInfo,
    end: Opaque,
) {
    // SAFETY: the game is recording this buffer.
    let device = unsafe { record(handle, |it| it.next_subpass(begin.contents)) };
    down!(device, C(handle, begin, end))
}

pub(super) unsafe extern "system" fn begin_rendering<const C: usize>(
    handle: vk::CommandBuffer,
    info: &vk::RenderingInfo,
) {
    let has = |flag| info.flags.contains(flag);
    let secondaries_only = has(vk::RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS)
        && !has(vk::RenderingFlags::CONTENTS_INLINE_EXT);
    let place = if secondaries_only {
        PassPosition::SecondariesOnly
    } else {
        let views = view_count(info.view_mask);
        PassPosition::Inline { views }
    };
    // SAFETY: the game is recording this buffer, and the info is valid during the call.
    let device = unsafe {
        let colors = array(info.p_color_attachments, info.color_attachment_count);
        let attachments = colors.iter().chain(info.p_depth_attachment.as_ref());
        record(handle, |recorder| {
            if has(vk::RenderingFlags::RESUMING) {
                recorder.resume_pass();
            } else {
                recorder.begin_pass(RecordedPass {
                    extent: info.render_area.extent,
                    attachments: attachments.map(|it| it.image_view).collect(),
                    ..RecordedPass::default()
                });
            }
            recorder.enter_rendering(place, has(vk::RenderingFlags::SUSPENDING));
        })
    };
    down!(device, C(handle, info))
}

/// # Safety
/// The game must be recording the buffer.
unsafe fn end_pass(handle: vk::CommandBuffer, down: impl FnOnce(&LayerDevice)) {
    // SAFETY: the caller's promise.
    unsafe {
        down(record(handle, |recorder| recorder.ending_pass()));
        record(handle, |recorder| recorder.ended_pass());
    }
}

pub(super) unsafe extern "system" fn end<const C: usize>(handle: vk::CommandBuffer) {
    let down = |device: &LayerDevice| down!(device, C(handle));
    // SAFETY: the game is recording this buffer.
    unsafe { end_pass(handle, down) }
}

pub(super) unsafe extern "system" fn end2<const C: usize>(handle: vk::CommandBuffer, info: Opaque) {
    let down = |device: &LayerDevice| down!(device, C(handle, info));
    // SAFETY: the game is recording this buffer.
    unsafe { end_pass(handle, down) }
}
