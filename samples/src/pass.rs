//! Render passes, their framebuffers and their pipelines.

use anyhow::Result;
use ash::vk;

use crate::objects::is_depth;
use crate::{ObjectList, SampleDevice, ViewedImage, vulkan};

/// An attachment that a pass clears, draws to, and leaves in `final_layout`.
#[derive(Clone, Copy)]
pub struct Attachment {
    pub format: vk::Format,
    pub final_layout: vk::ImageLayout,
}

/// A render pass with the images that it draws to.
#[derive(Clone, Copy)]
pub struct RenderTarget {
    pub pass: vk::RenderPass,
    pub framebuffer: vk::Framebuffer,
    pub size: vk::Extent2D,
}

impl RenderTarget {
    pub fn begin(
        &self,
        device: &SampleDevice,
        commands: vk::CommandBuffer,
        how: vk::SubpassContents,
    ) {
        // The far plane for a depth attachment. A colour attachment is drawn over entirely.
        let clear = [vk::ClearValue {
            color: vk::ClearColorValue {
                float32: [1.0, 0.0, 0.0, 0.0],
            },
        }; 2];
        let info = vk::RenderPassBeginInfo::default()
            .render_pass(self.pass)
            .framebuffer(self.framebuffer)
            .render_area(self.size.into())
            .clear_values(&clear);
        vulkan!(device.cmd_begin_render_pass(commands, &info, how));
    }

    pub fn set_viewport(&self, device: &SampleDevice, commands: vk::CommandBuffer) {
        let viewport = vk::Viewport::default()
            .width(self.size.width as f32)
            .height(self.size.height as f32)
            .max_depth(1.0);
        vulkan!(device.cmd_set_viewport(commands, 0, &[viewport]));
        vulkan!(device.cmd_set_scissor(commands, 0, &[self.size.into()]));
    }
}

/// A pipeline that draws quads as strips of four vertices.
pub struct GraphicsPipeline<'a> {
    pub name: &'a str,
    pub pass: vk::RenderPass,
    pub layout: vk::PipelineLayout,
    pub vertex_shader: &'a [u8],
    pub fragment_shader: &'a [u8],
    /// Whether each instance reads one `vec4` from a vertex buffer, and is tested for depth.
    pub draws_bodies: bool,
    pub has_color: bool,
}

impl ObjectList {
    /// A pass with one subpass for each view mask. A mask of 0 means no multiview.
    pub fn render_pass(
        &mut self,
        attachments: &[Attachment],
        view_masks: &[u32],
    ) -> Result<vk::RenderPass> {
        let mut descriptions = Vec::new();
        let (mut colors, mut depth) = (Vec::new(), None);
        for (index, attachment) in (0..).zip(attachments) {
            let description = vk::AttachmentDescription::default()
                .format(attachment.format)
                .samples(vk::SampleCountFlags::TYPE_1)
                .load_op(vk::AttachmentLoadOp::CLEAR)
                .stencil_load_op(vk::AttachmentLoadOp::DONT_CARE)
                .final_layout(attachment.final_layout);
            descriptions.push(description);
            let reference = vk::AttachmentReference::default().attachment(index);
            if is_depth(attachment.format) {
                depth = Some(reference.layout(vk::ImageLayout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL));
            } else {
                colors.push(reference.layout(vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL));
            }
        }
        let mut subpass = vk::SubpassDescription::default().color_attachments(&colors);
        if let Some(depth) = &depth {
            subpass = subpass.depth_stencil_attachment(depth);
        }
        let subpasses = vec![subpass; view_masks.len()];
        let dependencies = in_sequence(view_masks.len() as u32);
        let mut multiview = vk::RenderPassMultiviewCreateInfo::default().view_masks(view_masks);
        let mut info = vk::RenderPassCreateInfo::default()
            .attachments(&descriptions)
            .subpasses(&subpasses)
            .dependencies(&dependencies);
        if view_masks[0] != 0 {
            info = info.push_next(&mut multiview);
        }
        self.keep(vulkan!(self.device.create_render_pass(&info, None)))
    }

    pub fn target(
        &mut self,
        pass: vk::RenderPass,
        images: &[ViewedImage],
        size: vk::Extent2D,
    ) -> Result<RenderTarget> {
        let views: Vec<_> = images.iter().map(|image| image.view).collect();
        let info = vk::FramebufferCreateInfo::default()
            .render_pass(pass)
            .attachments(&views)
            .width(size.width)
            .height(size.height)
            .layers(1);
        let framebuffer = self.keep(vulkan!(self.device.create_framebuffer(&info, None)))?;
        Ok(RenderTarget {
            pass,
            framebuffer,
            size,
        })
    }

    pub fn graphics_pipeline(&mut self, wanted: &GraphicsPipeline) -> Result<vk::Pipeline> {
        let stage = vk::PipelineShaderStageCreateInfo::default().name(c"main");
        let vertex = stage.stage(vk::ShaderStageFlags::VERTEX);
        let fragment = stage.stage(vk::ShaderStageFlags::FRAGMENT);
        let stages = [
            vertex.module(self.shader(wanted.vertex_shader)?),
            fragment.module(self.shader(wanted.fragment_shader)?),
        ];
        let bindings = [vk::VertexInputBindingDescription::default()
            .stride(size_of::<[f32; 4]>() as u32)
            .input_rate(vk::VertexInputRate::INSTANCE)];
        let attributes =
            [vk::VertexInputAttributeDescription::default()
                .format(vk::Format::R32G32B32A32_SFLOAT)];
        let inputs = usize::from(wanted.draws_bodies);
        let input = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings[..inputs])
            .vertex_attribute_descriptions(&attributes[..inputs]);
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(vk::PrimitiveTopology::TRIANGLE_STRIP);
        let viewport = vk::PipelineViewportStateCreateInfo::default()
            .viewport_count(1)
            .scissor_count(1);
        let raster = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
        let multisample = vk::PipelineMultisampleStateCreateInfo::default()
            .rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(wanted.draws_bodies)
            .depth_write_enable(wanted.draws_bodies)
            .depth_compare_op(vk::CompareOp::LESS);
        let colors = [vk::PipelineColorBlendAttachmentState::default()
            .color_write_mask(vk::ColorComponentFlags::RGBA)];
        let blend = vk::PipelineColorBlendStateCreateInfo::default()
            .attachments(&colors[..usize::from(wanted.has_color)]);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default()
            .dynamic_states(&[vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR]);
        let infos = [vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&multisample)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .layout(wanted.layout)
            .render_pass(wanted.pass)];
        let no_cache = vk::PipelineCache::null();
        let made = vulkan!(
            self.device
                .create_graphics_pipelines(no_cache, &infos, None)
        );
        let pipeline = self.keep(made.map(|all| all[0]).map_err(|(_, error)| error))?;
        self.device.named(pipeline, wanted.name)
    }
}

/// Makes each subpass wait for all that comes before it, and what follows the pass for the last.
fn in_sequence(subpasses: u32) -> Vec<vk::SubpassDependency> {
    let outside = [vk::SUBPASS_EXTERNAL];
    let order: Vec<_> = outside
        .into_iter()
        .chain(0..subpasses)
        .chain(outside)
        .collect();
    let stages = |subpass| match subpass {
        vk::SUBPASS_EXTERNAL => vk::PipelineStageFlags::ALL_COMMANDS,
        _ => vk::PipelineStageFlags::ALL_GRAPHICS,
    };
    let dependencies = order.windows(2).map(|pair| {
        vk::SubpassDependency::default()
            .src_subpass(pair[0])
            .dst_subpass(pair[1])
            .src_stage_mask(stages(pair[0]))
            .dst_stage_mask(stages(pair[1]))
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
    });
    dependencies.collect()
}
