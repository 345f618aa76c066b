//! What games do wrong, what is legal but odd, and what drivers answer on a bad day.
//!
//! Each case ends with ordinary frames, which must be timed as if nothing had happened.

use std::ffi::{CString, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use ash::vk::{self, CommandBufferUsageFlags as Usage};
use orbit_samples::{DeviceNeeds, vulkan};

use super::buffers::ordinary_frames;
use super::passes::NamedRenderPass;
use crate::expected::{ExpectedKind, QueueStep};
use crate::setup::{CaseSetup, WITH_LABELS};

pub(super) fn unbalanced_labels(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let debug_utils = queue.rig.device.debug_utils.as_ref().expect("labels");
        vulkan!(debug_utils.queue_end_debug_utils_label(queue.handle));
        let surplus = queue.recorded("surplus ends", |c| {
            c.end().work().section("balanced").end().end().work()
        })?;
        (0..2).try_for_each(|_| queue.submit_and_wait(&[&surplus]))?;
        ordinary_frames(queue)?;

        // A game that forgets an end in every frame nests ever deeper.
        let leak = queue.recorded("leak", |c| {
            c.repeat(100, |c| c.begin("never ended")).stamp()
        })?;
        (0..50).try_for_each(|_| queue.submit_and_wait(&[&leak]))
    })
}

/// The log leaves the odd labels unnamed.
pub(super) fn odd_labels(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let debug_utils = queue.rig.device.debug_utils.as_ref().expect("labels");
        let huge = CString::new("hugé ".repeat(1 << 20))?;
        let label = vk::DebugUtilsLabelEXT::default();
        let labels = [
            label,
            label.label_name(c""),
            label.label_name(&huge),
            label.label_name(c"caf\xe9 \xff\xfe"),
            label.label_name(c"=1+1,\"quoted\"\n\x1b[2J"),
            label
                .label_name(c"colour")
                .color([f32::NAN, -1.0, 1e30, f32::INFINITY]),
        ];
        let buffer = queue.recorded("odd", |c| {
            for label in &labels {
                c.raw(|_, commands| {
                    vulkan!(debug_utils.cmd_begin_debug_utils_label(commands, label))
                });
                c.note(QueueStep::Open(ExpectedKind::Marker, String::new()))
                    .work()
                    .end();
            }
            c
        })?;
        for name in [
            huge.as_ptr(),
            c"\xff".as_ptr(),
            ptr::null(),
            c"odd".as_ptr(),
        ] {
            let mut info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(buffer.handle);
            info.p_object_name = name;
            // Debian's lavapipe refuses the null name, which is legal.
            let _ = vulkan!(debug_utils.set_debug_utils_object_name(&info));
        }
        queue.submit_and_wait(&[&buffer])?;
        ordinary_frames(queue)
    })
}

/// A structure from an extension of the future, which everyone must pass over.
pub(super) fn unknown_structures(setup: &CaseSetup) -> Result<()> {
    #[repr(C)]
    struct Unknown(vk::BaseInStructure<'static>, [u64; 8]);
    let header = vk::BaseInStructure {
        s_type: vk::StructureType::from_raw(1_000_999_777),
        ..Default::default()
    };
    let unknown = Unknown(header, [u64::MAX; 8]);
    let p_next = (&raw const unknown).cast::<c_void>();
    let needs = DeviceNeeds {
        features: Some(p_next),
        ..Default::default()
    };
    setup.on_device(WITH_LABELS, needs, |rig| {
        rig.on_queue("main", |queue| {
            let pass = NamedRenderPass::create(queue, "pass", &[0])?;
            let mut buffer = queue.primary("extended")?;
            let info = vk::CommandBufferBeginInfo {
                p_next,
                ..Default::default()
            };
            buffer.record_with(&info, |c| {
                c.work().section("extended label").work();
                c.begin_pass(&pass, vk::SubpassContents::INLINE)
                    .painted("painted")
                    .end_pass()
            })?;
            let handles = [buffer.handle];
            let batch = vk::SubmitInfo {
                p_next,
                ..vk::SubmitInfo::default().command_buffers(&handles)
            };
            for _ in 0..3 {
                queue.submit_batches(&[&buffer], &[batch])?;
                queue.wait()?;
            }
            ordinary_frames(queue)
        })
    })
}

/// Null handles, null arrays and a wild pointer, each where the specification allows it.
pub(super) fn ignored_arguments(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let (device, functions) = (&queue.rig.device, queue.rig.device.fp_v1_0());
        let mut buffer = queue.primary("wild inheritance")?;
        let info = vk::CommandBufferBeginInfo {
            p_inheritance_info: ptr::without_provenance(8),
            ..Default::default()
        };
        buffer.record_with(&info, |c| c.section("label"))?;
        queue.submit_and_wait(&[&buffer])?;

        vulkan!((functions.queue_submit)(
            queue.handle,
            0,
            ptr::null(),
            vk::Fence::null()
        ))
        .result()?;
        let some_null = [
            vk::CommandBuffer::null(),
            buffer.handle,
            vk::CommandBuffer::null(),
        ];
        vulkan!(device.free_command_buffers(queue.pool, &some_null));
        vulkan!(device.free_memory(vk::DeviceMemory::null(), None));
        vulkan!(device.destroy_command_pool(vk::CommandPool::null(), None));
        vulkan!(device.destroy_fence(vk::Fence::null(), None));
        vulkan!(device.destroy_semaphore(vk::Semaphore::null(), None));
        vulkan!(device.destroy_render_pass(vk::RenderPass::null(), None));
        vulkan!(device.destroy_framebuffer(vk::Framebuffer::null(), None));
        vulkan!(device.destroy_image_view(vk::ImageView::null(), None));
        vulkan!(device.destroy_image(vk::Image::null(), None));
        ordinary_frames(queue)
    })
}

pub(super) fn label_flood(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let mut flood = queue.primary("flood")?;
        flood.record(Usage::ONE_TIME_SUBMIT, |c| {
            c.stamp().repeat(100_000, |c| c.begin("drop").end()).stamp()
        })?;
        queue.submit_and_wait(&[&flood])?;
        vulkan!(
            queue
                .rig
                .device
                .free_command_buffers(queue.pool, &[flood.handle])
        );
        // Logging the flood takes long enough for a collector to catch up with it.
        queue.log_spans()?;
        ordinary_frames(queue)
    })
}

/// A submit that fails has no effect, so the label that it would have opened stays closed.
pub(super) fn failed_submit(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let rig = queue.rig;
        let refused = queue.recorded("refused", |c| c.begin("refused label").work())?;
        let retried = queue.labelled("retried")?;
        let handles = [refused.handle, retried.handle];
        let batches = [vk::SubmitInfo::default().command_buffers(&handles)];
        rig.device.inject_fault("fail-submits")?;
        let result = vulkan!(
            rig.device
                .queue_submit(queue.handle, &batches, vk::Fence::null())
        );
        ensure!(
            result == Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY),
            "the submit gave {result:?}"
        );
        rig.device.inject_fault("accept-submits")?;
        queue.submit_and_wait(&[&retried])?;
        ordinary_frames(queue)
    })
}

/// Loses a device with work pending, and goes on with a new one, as a careful game does.
pub(super) fn lost_device(setup: &CaseSetup) -> Result<()> {
    setup.on_device(WITH_LABELS, Default::default(), |rig| {
        let mut queue = rig.queue(0, 0, "doomed")?;
        queue.submit(&[&queue.labelled("in time")?])?;
        queue.log_spans()?;

        let (device, fence) = (&rig.device, rig.objects().fence(Default::default())?);
        let submit = |name, fence| {
            let handles = [queue.labelled(name)?.handle];
            let batches = [vk::SubmitInfo::default().command_buffers(&handles)];
            anyhow::Ok(vulkan!(device.queue_submit(queue.handle, &batches, fence)))
        };
        submit("lost", fence)??;
        rig.device.inject_fault("lose-device")?;
        let results = [
            vulkan!(device.wait_for_fences(&[fence], true, u64::MAX)),
            submit("too late", vk::Fence::null())?,
            vulkan!(device.device_wait_idle()),
        ];
        ensure!(
            results == [Err(vk::Result::ERROR_DEVICE_LOST); 3],
            "the calls gave {results:?}"
        );
        Ok(())
    })?;
    setup.on_queue(ordinary_frames)
}
