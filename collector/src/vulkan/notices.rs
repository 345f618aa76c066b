//! What the user is told about work that has no times, or doubtful ones.

use orbit_capture::{Level, Loss, LossSource, TimeRange, Writer};
use orbit_shared_mem::vulkan::Untimed;

use super::SOURCE;

pub(super) const DEVICE_LOST: &str = "the game lost its Vulkan device, so the GPU work that was \
    pending has no times; the kernel's log (`dmesg`) may say why";
pub(super) const UNCALIBRATED: &str = "the driver cannot read the GPU's clock together with the \
    CPU's (VK_EXT_calibrated_timestamps), so GPU durations are measured but their place on the \
    timeline is an estimate; a newer driver may have it";
pub(super) const BAD_CALIBRATION: &str = "the driver's clock calibration puts GPU work before its \
    submit or after its fence, so the durations of that work are measured but its place on the \
    timeline is an estimate";
pub(super) const IMPOSSIBLE_TICKS: &str = "the driver gave timestamps that do not fit between a \
    submit and its fence, so the GPU work that they bound is untimed";
pub(super) const EARLY_START: &str = "a submit has a pNext structure that Orbit does not know, so \
    its GPU time is approximate: it includes any wait for its semaphores";
pub(super) const LEAKED_LABELS: &str = "the game leaves more and more labels open; those that it \
    never closes are not shown, and they add to the depth of the others";

pub(super) fn untimed(reason: Untimed, writer: &mut Writer) {
    let message = match reason {
        Untimed::BeforeCapture => {
            "one-time command buffers that were recorded while GPU work was not being timed show no markers"
        }
        Untimed::SimultaneousUse => {
            "markers are untimed in SIMULTANEOUS_USE command buffers that are secondary, resume a \
             render pass, or could run on two queues; record them without that flag to time them"
        }
        Untimed::Protected => "protected GPU work is untimed, since Vulkan allows it no timestamps",
        Untimed::DeviceGroup => "GPU work on a group of several GPUs is untimed",
        Untimed::NoTimestamps => "GPU work is untimed on a queue family that has no timestamps",
        Untimed::NoReset => {
            "GPU work is untimed on a transfer or video queue; enable the hostQueryReset feature \
             in the game to time it"
        }
        Untimed::NoCopy => {
            "markers are untimed on a transfer or video queue, which cannot copy timestamps"
        }
        Untimed::TileShading => "markers are untimed on a device that uses VK_QCOM_tile_shading",
        Untimed::NoPlace => {
            "some command buffers are untimed, since no timestamp may go between them: they share \
             a suspended render pass, or a submit with a pNext structure that Orbit does not know"
        }
        Untimed::Exhausted => {
            "some GPU work is untimed, since timestamp queries or memory ran out; the limits are \
             16,000 markers in a command buffer and 250,000 in all"
        }
    };
    let level = if reason == Untimed::BeforeCapture {
        Level::Info
    } else {
        Level::Warning
    };
    writer.notice(level, SOURCE, message);
}

pub(super) fn fault(reason: &str, writer: &mut Writer) {
    let message = format!(
        "the layer met a bug of its own and has switched itself off until the game is restarted; \
         please report it: {reason}"
    );
    writer.warn(SOURCE, &message);
}

pub(super) fn lose(cause: &str, count: u64, during: TimeRange, writer: &mut Writer) {
    writer.loss(Loss {
        source: LossSource::Layer,
        cause: cause.into(),
        count,
        start: during.start,
        end: during.end,
        ..Loss::default()
    });
}
