//! Debug names, image views and framebuffers, from which render passes get their names.

use ash::vk::{self, Handle, ObjectType};

use crate::device::LayerDevice;
use crate::ffi::{self, Opaque, array};
use crate::process::lock;
use crate::recording::CommandBufferState;
use crate::registry::DeviceState;

/// Drops what is known of an object that is about to be destroyed.
pub(super) fn forget<H: Handle>(device: &LayerDevice, object: H) {
    device.guard(|| lock(&device.objects).forget(object));
}

/// Also serves `VK_EXT_debug_marker`, whose structure has the same layout and, for the objects
/// that matter here, the same type numbers.
pub(super) unsafe extern "system" fn set_name<const C: usize>(
    handle: vk::Device,
    info: &vk::DebugUtilsObjectNameInfoEXT,
) -> vk::Result {
    // SAFETY: the device is live, and the name is null or a C string.
    let (device, name) = unsafe { (DeviceState::of(handle), ffi::text(info.p_object_name)) };
    device.guard(|| match info.object_type {
        ObjectType::COMMAND_BUFFER => {
            // SAFETY: the object being named is live.
            let buffer = unsafe { CommandBufferState::of(Handle::from_raw(info.object_handle)) };
            if let Some(buffer) = buffer {
                name.clone_into(&mut lock(&buffer.name));
            }
        }
        ObjectType::QUEUE
        | ObjectType::RENDER_PASS
        | ObjectType::FRAMEBUFFER
        | ObjectType::IMAGE_VIEW
        | ObjectType::IMAGE => {
            lock(&device.objects).set_name(info.object_type, info.object_handle, name);
        }
        ObjectType::SHADER_MODULE | ObjectType::PIPELINE | ObjectType::SHADER_EXT => {
            super::pipelines::set_name(device, info.object_type, info.object_handle, name);
        }
        _ => {}
    });
    down!(device, C(handle, info) -> vk::Result)
}

/// Tags mean nothing to the layer. The hook exists for drivers without the extension.
pub(super) unsafe extern "system" fn set_tag<const C: usize>(
    handle: vk::Device,
    info: Opaque,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    down!(device, C(handle, info) -> vk::Result)
}

pub(super) unsafe extern "system" fn create_view<const C: usize>(
    handle: vk::Device,
    info: &vk::ImageViewCreateInfo,
    allocator: Opaque,
    created: *mut vk::ImageView,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, allocator, created) -> vk::Result);
    device.on_success(result, || {
        // SAFETY: success has filled in the handle.
        let view = unsafe { *created };
        lock(&device.objects)
            .views
            .insert(view, (info.image, info.format));
    })
}

pub(super) unsafe extern "system" fn create_framebuffer<const C: usize>(
    handle: vk::Device,
    info: &vk::FramebufferCreateInfo,
    allocator: Opaque,
    created: *mut vk::Framebuffer,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, allocator, created) -> vk::Result);
    if info.flags.contains(vk::FramebufferCreateFlags::IMAGELESS) {
        return result;
    }
    device.on_success(result, || {
        // SAFETY: success has filled in the handle, and this kind of framebuffer lists its views.
        let (framebuffer, views) =
            unsafe { (*created, array(info.p_attachments, info.attachment_count)) };
        let attachments = views.iter().copied().collect();
        lock(&device.objects)
            .framebuffers
            .insert(framebuffer, attachments);
    })
}

macro_rules! destroy_hook {
    ($hook:ident, $object:ty) => {
        pub(super) unsafe extern "system" fn $hook<const C: usize>(
            handle: vk::Device,
            object: $object,
            allocator: Opaque,
        ) {
            // SAFETY: the device is live.
            let device = unsafe { DeviceState::of(handle) };
            forget(device, object);
            down!(device, C(handle, object, allocator))
        }
    };
}

destroy_hook!(destroy_view, vk::ImageView);
destroy_hook!(destroy_image, vk::Image);
destroy_hook!(destroy_framebuffer, vk::Framebuffer);
