//! Labels of `VK_EXT_debug_utils` and markers of `VK_EXT_debug_marker`, which share a layout.

use ash::vk;

use crate::ffi::{self, Opaque};
use crate::registry::{DeviceState, record};

const _: () =
    assert!(size_of::<vk::DebugUtilsLabelEXT>() == size_of::<vk::DebugMarkerMarkerInfoEXT>());

/// A label's colour as RGBA, and its name.
///
/// # Safety
/// The label's name must be null or a C string.
#[inline(always)]
pub(super) unsafe fn read<'a>(label: Option<&'a vk::DebugUtilsLabelEXT>) -> ([u8; 4], &'a [u8]) {
    let Some(label) = label else {
        return Default::default();
    };
    // Adding 2^23 leaves the rounded value in the lowest bits; unlike a cast, this vectorises.
    let color = label.color.map(|channel| {
        let at_least_0 = if channel > 0.0 { channel } else { 0.0 };
        let fraction = if at_least_0 < 1.0 { at_least_0 } else { 1.0 };
        (fraction * 255.0 + 8_388_608.0).to_bits() as u8
    });
    // SAFETY: the caller's promise.
    (color, unsafe { ffi::text(label.p_label_name) })
}

pub(super) unsafe extern "system" fn begin<const C: usize>(
    handle: vk::CommandBuffer,
    label: Option<&vk::DebugUtilsLabelEXT>,
) {
    // SAFETY: the game is recording this buffer, and the label is valid during the call.
    let device = unsafe { record(handle, |recorder| recorder.begin_label(|| read(label))) };
    down!(device, C(handle, label))
}

pub(super) unsafe extern "system" fn end<const C: usize>(handle: vk::CommandBuffer) {
    // SAFETY: the game is recording this buffer.
    let device = unsafe { record(handle, |recorder| recorder.end_label()) };
    down!(device, C(handle))
}

/// An inserted label has no duration. The hook exists for drivers without the extension, and serves
/// queues as well: their handles are passed alike.
pub(super) unsafe extern "system" fn insert<const C: usize>(
    handle: vk::CommandBuffer,
    marker: Opaque,
) {
    // SAFETY: the handle is live.
    let device = unsafe { DeviceState::of(handle) };
    down!(device, C(handle, marker))
}
