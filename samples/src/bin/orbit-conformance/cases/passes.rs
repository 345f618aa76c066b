//! Render passes of both kinds, where timestamps are most restricted.

use anyhow::Result;
use ash::vk::{self, CommandBufferUsageFlags as Usage, RenderingFlags, SubpassContents};
use orbit_samples::{Attachment, RenderTarget, ViewedImage, vulkan};

use crate::commands::LoggingCommandBuffer;
use crate::expected::{ExpectedKind, QueueStep};
use crate::queue::LoggingQueue;
use crate::setup::CaseSetup;

const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const LAYOUT: vk::ImageLayout = vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL;
const SIZE: vk::Extent2D = vk::Extent2D {
    width: 192,
    height: 128,
};
const VIEWS: u32 = 3;

/// A render pass with an image of its own, and the name that its span must have.
pub(super) struct NamedRenderPass {
    name: &'static str,
    target: RenderTarget,
}

impl NamedRenderPass {
    /// It has a subpass for each view mask. An empty name leaves the pass unnamed.
    pub(super) fn create(
        queue: &LoggingQueue,
        name: &'static str,
        view_masks: &[u32],
    ) -> Result<Self> {
        let mut objects = queue.rig.objects();
        let attachment = Attachment {
            format: FORMAT,
            final_layout: LAYOUT,
        };
        let pass = objects.render_pass(&[attachment], view_masks)?;
        if !name.is_empty() {
            queue.rig.name(pass, name)?;
        }
        let image = objects.image(FORMAT, SIZE, VIEWS)?;
        let target = objects.target(pass, &[image], SIZE)?;
        Ok(Self { name, target })
    }

    /// A secondary buffer for a subpass, with one label, `NAME label`.
    fn secondary<'a>(
        &self,
        queue: &LoggingQueue<'a>,
        subpass: u32,
        name: &str,
    ) -> Result<LoggingCommandBuffer<'a>> {
        let inheritance = vk::CommandBufferInheritanceInfo::default().render_pass(self.target.pass);
        continuing(queue, &inheritance.subpass(subpass), name)
    }
}

fn continuing<'a>(
    queue: &LoggingQueue<'a>,
    inheritance: &vk::CommandBufferInheritanceInfo,
    name: &str,
) -> Result<LoggingCommandBuffer<'a>> {
    let info = vk::CommandBufferBeginInfo::default()
        .flags(Usage::RENDER_PASS_CONTINUE)
        .inheritance_info(inheritance);
    let mut secondary = queue.secondary(name)?;
    secondary.record_with(&info, |c| c.painted(&format!("{name} label")))?;
    Ok(secondary)
}

/// An image for dynamic rendering, whose view has the name that a pass over it must show.
#[derive(Clone, Copy)]
struct NamedView {
    name: &'static str,
    image: ViewedImage,
    view_mask: u32,
}

impl NamedView {
    fn create(queue: &mut LoggingQueue, name: &'static str, view_mask: u32) -> Result<Self> {
        let image = queue.rig.objects().image(FORMAT, SIZE, VIEWS)?;
        queue.rig.name(image.view, name)?;
        let undefined = vk::ImageLayout::UNDEFINED;
        let prepare = queue.recorded("prepare", |c| {
            c.raw(|device, commands| image.change_layout(device, commands, undefined, LAYOUT))
        })?;
        queue.submit_and_wait(&[&prepare])?;
        Ok(Self {
            name,
            image,
            view_mask,
        })
    }

    fn secondary<'a>(
        &self,
        queue: &LoggingQueue<'a>,
        flags: RenderingFlags,
        name: &str,
    ) -> Result<LoggingCommandBuffer<'a>> {
        let mut rendering = vk::CommandBufferInheritanceRenderingInfo::default()
            .flags(flags)
            .view_mask(self.view_mask)
            .color_attachment_formats(&[FORMAT])
            .rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let inheritance = vk::CommandBufferInheritanceInfo::default().push_next(&mut rendering);
        continuing(queue, &inheritance, name)
    }
}

impl LoggingCommandBuffer<'_> {
    pub(super) fn begin_pass(
        &mut self,
        pass: &NamedRenderPass,
        contents: SubpassContents,
    ) -> &mut Self {
        self.note(QueueStep::Open(ExpectedKind::RenderPass, pass.name.into()))
            .raw(|device, commands| pass.target.begin(device, commands, contents))
    }

    fn next_subpass(&mut self, contents: SubpassContents) -> &mut Self {
        self.raw(|device, commands| vulkan!(device.cmd_next_subpass(commands, contents)))
    }

    pub(super) fn end_pass(&mut self) -> &mut Self {
        self.raw(|device, commands| vulkan!(device.cmd_end_render_pass(commands)))
            .note(QueueStep::Close(ExpectedKind::RenderPass))
    }

    fn begin_rendering(&mut self, canvas: NamedView, flags: RenderingFlags) -> &mut Self {
        let attachments = [vk::RenderingAttachmentInfo::default()
            .image_view(canvas.image.view)
            .image_layout(LAYOUT)
            .load_op(vk::AttachmentLoadOp::CLEAR)];
        let info = vk::RenderingInfo::default()
            .flags(flags)
            .render_area(SIZE.into())
            .layer_count(1)
            .view_mask(canvas.view_mask)
            .color_attachments(&attachments);
        if !flags.contains(RenderingFlags::RESUMING) {
            self.note(QueueStep::Open(
                ExpectedKind::RenderPass,
                canvas.name.into(),
            ));
        }
        self.raw(|device, commands| vulkan!(device.cmd_begin_rendering(commands, &info)))
    }

    /// Ends an instance that was begun as suspending.
    fn suspend(&mut self) -> &mut Self {
        self.raw(|device, commands| vulkan!(device.cmd_end_rendering(commands)))
    }

    fn end_rendering(&mut self) -> &mut Self {
        self.suspend()
            .note(QueueStep::Close(ExpectedKind::RenderPass))
    }

    /// A label around work that is allowed inside a pass.
    pub(super) fn painted(&mut self, name: &str) -> &mut Self {
        let color = [vk::ClearAttachment::default().aspect_mask(vk::ImageAspectFlags::COLOR)];
        let all = [vk::ClearRect::default().rect(SIZE.into()).layer_count(1)];
        self.begin(name)
            .raw(|device, commands| vulkan!(device.cmd_clear_attachments(commands, &color, &all)))
            .end()
    }
}

const INLINE: SubpassContents = SubpassContents::INLINE;
const IN_SECONDARIES: SubpassContents = SubpassContents::SECONDARY_COMMAND_BUFFERS;

pub(super) fn render_passes(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let named = NamedRenderPass::create(queue, "named pass", &[0, 0])?;
        let second_version = NamedRenderPass::create(queue, "begun with version 2", &[0])?;
        let unnamed = NamedRenderPass::create(queue, "", &[0])?;
        let canvas = NamedView::create(queue, "canvas", 0)?;
        let buffer = queue.recorded("passes", |c| {
            c.work().begin_pass(&named, INLINE).painted("first subpass");
            c.next_subpass(INLINE).painted("second subpass").end_pass();
            c.work().begin_pass(&unnamed, INLINE).end_pass();
            c.work().begin_rendering(canvas, RenderingFlags::empty());
            c.painted("dynamic").end_rendering().work();
            c.note(QueueStep::Open(
                ExpectedKind::RenderPass,
                second_version.name.into(),
            ));
            c.raw(|device, commands| {
                let (target, clear) = (second_version.target, [vk::ClearValue::default()]);
                let info = vk::RenderPassBeginInfo::default()
                    .render_pass(target.pass)
                    .framebuffer(target.framebuffer)
                    .render_area(SIZE.into())
                    .clear_values(&clear);
                vulkan!(device.cmd_begin_render_pass2(commands, &info, &Default::default()));
                vulkan!(device.cmd_end_render_pass2(commands, &Default::default()));
            });
            c.note(QueueStep::Close(ExpectedKind::RenderPass)).work()
        })?;
        (0..3).try_for_each(|_| queue.submit_and_wait(&[&buffer]))
    })
}

/// Labels named `edge …` begin or end where the primary may record no timestamp.
pub(super) fn secondaries(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let pass = NamedRenderPass::create(queue, "mixed pass", &[0, 0, 0])?;
        let first = pass.secondary(queue, 0, "first")?;
        let second = pass.secondary(queue, 0, "second")?;
        let last = pass.secondary(queue, 2, "last")?;
        let canvas = NamedView::create(queue, "canvas", 0)?;
        let dynamic = canvas.secondary(queue, RenderingFlags::empty(), "dynamic")?;
        let buffer = queue.recorded("parent", |c| {
            c.work()
                .begin("around")
                .work()
                .begin_pass(&pass, IN_SECONDARIES);
            c.execute(&[&first, &second])
                .next_subpass(INLINE)
                .painted("inline");
            c.next_subpass(IN_SECONDARIES)
                .execute(&[&last])
                .end_pass()
                .work()
                .end();
            c.work()
                .begin_rendering(canvas, RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS);
            c.begin("edge in secondary contents")
                .execute(&[&dynamic])
                .end();
            c.end_rendering().work()
        })?;
        (0..3).try_for_each(|_| queue.submit_and_wait(&[&buffer]))
    })
}

pub(super) fn multiview(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let pass = NamedRenderPass::create(queue, "stereo pass", &[0b011, 0b111, 0b110])?;
        let child = pass.secondary(queue, 2, "child")?;
        let canvas = NamedView::create(queue, "stereo canvas", 0b011)?;
        let dynamic_child = canvas.secondary(queue, RenderingFlags::empty(), "dynamic child")?;
        let buffer = queue.recorded("multiview", |c| {
            c.work()
                .begin_pass(&pass, INLINE)
                .painted("two views")
                .painted("two views again");
            c.next_subpass(INLINE).painted("three views");
            c.next_subpass(IN_SECONDARIES).execute(&[&child]).end_pass();
            c.work().begin_rendering(canvas, RenderingFlags::empty());
            c.painted("dynamic views").end_rendering();
            c.work()
                .begin_rendering(canvas, RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS);
            c.execute(&[&dynamic_child]).end_rendering();
            c.work().section("afterwards").work()
        })?;
        (0..3).try_for_each(|_| queue.submit_and_wait(&[&buffer]))
    })
}

/// Buffers and labels named `edge …` begin or end between a suspension and its resumption.
pub(super) fn suspended(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let (suspending, resuming) = (RenderingFlags::SUSPENDING, RenderingFlags::RESUMING);
        let canvas = NamedView::create(queue, "canvas", 0)?;
        let whole = queue.recorded("whole", |c| {
            c.work()
                .begin_rendering(canvas, suspending)
                .painted("first half")
                .suspend();
            c.begin("edge in one buffer")
                .begin_rendering(canvas, resuming);
            c.painted("second half").end_rendering().work().end().work()
        })?;
        let head = queue.recorded("edge head", |c| {
            c.work()
                .begin("around")
                .work()
                .begin_rendering(canvas, suspending);
            c.painted("in head").suspend().begin("edge after head")
        })?;
        let gap = queue.recorded("edge gap", |c| c.begin("edge alone").end())?;
        let middle = queue.recorded("edge middle", |c| {
            c.end()
                .begin("edge around middle")
                .begin_rendering(canvas, resuming | suspending);
            c.painted("in middle").suspend().end()
        })?;
        let tail = queue.recorded("edge tail", |c| {
            c.begin("edge before tail")
                .begin_rendering(canvas, resuming)
                .painted("in tail");
            c.end_rendering().work().end().work().end().work()
        })?;
        let after = queue.labelled("after")?;

        // The same through secondaries, whose parent may record nothing between them.
        let start = queue
            .secondary("edge start")?
            .recorded(Usage::empty(), |c| {
                c.work()
                    .begin_rendering(canvas, suspending)
                    .painted("in start")
                    .suspend()
            })?;
        let finish = queue
            .secondary("edge finish")?
            .recorded(Usage::empty(), |c| {
                c.begin_rendering(canvas, resuming)
                    .painted("in finish")
                    .end_rendering()
                    .work()
            })?;
        let parent = queue.recorded("parent", |c| {
            c.work().execute(&[&start]).begin("edge between children");
            c.execute(&[&finish]).work().end()
        })?;
        let all = [&whole, &head, &gap, &middle, &tail, &after, &parent];
        (0..3).try_for_each(|_| queue.submit_and_wait(&all))
    })
}
