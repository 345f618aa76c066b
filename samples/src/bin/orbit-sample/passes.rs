//! The passes of a frame, and the labels around them:
//!
//! ```text
//! upload  shadows  scene                      post
//!                  sky  bodies                bloom  tonemap
//!                       planet  asteroids
//! ```

use std::ffi::CStr;

use anyhow::Result;
use ash::vk::{self, Format, ImageLayout};
use orbit_samples::{
    Attachment, DebugLabel, GraphicsPipeline, MappedBuffer, ObjectList, RenderTarget, SampleDevice,
    ViewedImage, WindowSwapchain, full_barrier, shader, vulkan,
};
use zerocopy::{Immutable, IntoBytes};

use crate::world::Body;

const COLOR: Format = Format::A2B10G10R10_UNORM_PACK32;
const DEPTH: Format = Format::D16_UNORM;
const SHADOW_MAP_SIDE: u32 = 256;
const BLOOM_SHRINK: u32 = 4;
const SHADER_STAGES: vk::ShaderStageFlags = vk::ShaderStageFlags::ALL_GRAPHICS;

/// What one frame shows.
pub(crate) struct FrameContents<'a> {
    pub(crate) bodies: &'a [Body],
    pub(crate) time: f32,
    pub(crate) shadow_repeats: u32,
}

/// The push constants of `shaders/common.glsl`.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
struct PushConstants {
    right: [f32; 4],
    up: [f32; 4],
    toward_eye: [f32; 4],
    scale: [f32; 2],
    time: f32,
}

impl PushConstants {
    fn of_sun() -> Self {
        Self {
            right: [0.6, 0.0, 0.8, 0.0],
            up: [0.224, 0.96, -0.168, 0.0],
            toward_eye: [-0.768, 0.28, 0.576, 0.0],
            scale: [0.3; 2],
            time: 0.0,
        }
    }

    fn of_player(size: vk::Extent2D, time: f32) -> Self {
        let (rise, level) = (0.36 + 0.1 * (0.3 * time).sin()).sin_cos();
        let (lean, upright) = 0.22_f32.sin_cos();
        Self {
            right: [upright, -lean * level, lean * rise, 0.0],
            up: [lean, upright * level, -upright * rise, 0.0],
            toward_eye: [0.0, rise, level, 0.0],
            scale: [0.58 * size.height as f32 / size.width as f32, 0.58],
            time,
        }
    }
}

/// What does not depend on the window's size.
pub(crate) struct Passes {
    shadow_pass: vk::RenderPass,
    scene_pass: vk::RenderPass,
    bloom_pass: vk::RenderPass,
    tonemap_pass: vk::RenderPass,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    /// By binding. The shadow map is at the first, and not every driver can filter depth.
    samplers: [vk::Sampler; 2],
    vertices: MappedBuffer,
    shadow: vk::Pipeline,
    sky: vk::Pipeline,
    planet: vk::Pipeline,
    asteroid: vk::Pipeline,
    bloom: vk::Pipeline,
    tonemap: vk::Pipeline,
}

/// A target, and the images that its shaders read.
#[derive(Clone, Copy)]
struct PassStage {
    target: RenderTarget,
    inputs: vk::DescriptorSet,
}

/// What is made anew with each swapchain.
pub(crate) struct Targets {
    shadow: PassStage,
    scene: PassStage,
    bloom: PassStage,
    tonemap: Vec<PassStage>,
}

impl Passes {
    pub(crate) fn create(
        device: &SampleDevice,
        objects: &mut ObjectList,
        bodies: usize,
    ) -> Result<Self> {
        let mut pass = |name, attachments: &[(Format, ImageLayout)]| {
            let attachments = attachments
                .iter()
                .map(|&(format, final_layout)| Attachment {
                    format,
                    final_layout,
                });
            let attachments: Vec<_> = attachments.collect();
            device.named(objects.render_pass(&attachments, &[0])?, name)
        };
        let read = ImageLayout::SHADER_READ_ONLY_OPTIMAL;
        let shown = (WindowSwapchain::FORMAT, ImageLayout::PRESENT_SRC_KHR);
        let shadow_pass = pass("shadow pass", &[(DEPTH, read)])?;
        let scene_pass = pass("scene pass", &[(COLOR, read), (DEPTH, read)])?;
        let bloom_pass = pass("bloom pass", &[(COLOR, read)])?;
        let tonemap_pass = pass("tonemap pass", &[shown])?;

        let (set_layout, layout) = create_layouts(device, objects)?;
        let mut pipeline = |name, pass, draws_bodies, fragment_shader: &[u8]| {
            objects.graphics_pipeline(&GraphicsPipeline {
                name,
                pass,
                layout,
                vertex_shader: if draws_bodies {
                    shader!("body.vert")
                } else {
                    shader!("screen.vert")
                },
                fragment_shader,
                draws_bodies,
                has_color: pass != shadow_pass,
            })
        };
        let nearest = vk::SamplerCreateInfo::default()
            .address_mode_u(vk::SamplerAddressMode::CLAMP_TO_EDGE)
            .address_mode_v(vk::SamplerAddressMode::CLAMP_TO_EDGE);
        let linear = nearest.mag_filter(vk::Filter::LINEAR);
        let usage = vk::BufferUsageFlags::VERTEX_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
        Ok(Self {
            shadow: pipeline("shadow", shadow_pass, true, shader!("shadow.frag"))?,
            sky: pipeline("sky", scene_pass, false, shader!("sky.frag"))?,
            planet: pipeline("planet", scene_pass, true, shader!("planet.frag"))?,
            asteroid: pipeline("asteroid", scene_pass, true, shader!("asteroid.frag"))?,
            bloom: pipeline("bloom", bloom_pass, false, shader!("bloom.frag"))?,
            tonemap: pipeline("tonemap", tonemap_pass, false, shader!("tonemap.frag"))?,
            samplers: [
                objects.keep(vulkan!(device.create_sampler(&nearest, None)))?,
                objects.keep(vulkan!(device.create_sampler(&linear, None)))?,
            ],
            vertices: objects.buffer((bodies * size_of::<Body>()) as u64, usage)?,
            shadow_pass,
            scene_pass,
            bloom_pass,
            tonemap_pass,
            set_layout,
            layout,
        })
    }

    pub(crate) fn create_targets(
        &self,
        device: &SampleDevice,
        objects: &mut ObjectList,
        swapchain: &WindowSwapchain,
    ) -> Result<Targets> {
        let extent = |width, height| vk::Extent2D { width, height };
        let (size, shadow_size) = (swapchain.size, extent(SHADOW_MAP_SIDE, SHADOW_MAP_SIDE));
        let shrunk = |side: u32| side.div_ceil(BLOOM_SHRINK);
        let bloom_size = extent(shrunk(size.width), shrunk(size.height));
        let shadow_map = objects.image(DEPTH, shadow_size, 1)?;
        let color = objects.image(COLOR, size, 1)?;
        let depth = objects.image(DEPTH, size, 1)?;
        let glow = objects.image(COLOR, bloom_size, 1)?;

        let stages = 3 + swapchain.images.len() as u32;
        let sizes = [vk::DescriptorPoolSize {
            ty: vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
            descriptor_count: 2 * stages,
        }];
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(stages)
            .pool_sizes(&sizes);
        let pool = objects.keep(vulkan!(device.create_descriptor_pool(&info, None)))?;
        // Debian's lavapipe crashes on an unwritten binding, even one that no shader reads.
        let mut stage = |pass, size, outputs: &[ViewedImage], inputs: [ViewedImage; 2]| {
            anyhow::Ok(PassStage {
                target: objects.target(pass, outputs, size)?,
                inputs: self.descriptor_set(device, pool, inputs)?,
            })
        };
        Ok(Targets {
            shadow: stage(self.shadow_pass, shadow_size, &[shadow_map], [glow, glow])?,
            scene: stage(self.scene_pass, size, &[color, depth], [shadow_map, glow])?,
            bloom: stage(self.bloom_pass, bloom_size, &[glow], [color, color])?,
            tonemap: (swapchain.images.iter())
                .map(|&shown| stage(self.tonemap_pass, size, &[shown], [color, glow]))
                .collect::<Result<_>>()?,
        })
    }

    fn descriptor_set(
        &self,
        device: &SampleDevice,
        pool: vk::DescriptorPool,
        images: [ViewedImage; 2],
    ) -> Result<vk::DescriptorSet> {
        let layouts = [self.set_layout];
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(pool)
            .set_layouts(&layouts);
        let set = vulkan!(device.allocate_descriptor_sets(&info))?[0];
        for (binding, image) in (0..).zip(images) {
            let images = [vk::DescriptorImageInfo {
                sampler: self.samplers[binding as usize],
                image_view: image.view,
                image_layout: ImageLayout::SHADER_READ_ONLY_OPTIMAL,
            }];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(set)
                .dst_binding(binding)
                .descriptor_type(vk::DescriptorType::COMBINED_IMAGE_SAMPLER)
                .image_info(&images);
            vulkan!(device.update_descriptor_sets(&[write], &[]));
        }
        Ok(set)
    }
}

fn create_layouts(
    device: &SampleDevice,
    objects: &mut ObjectList,
) -> Result<(vk::DescriptorSetLayout, vk::PipelineLayout)> {
    let bindings = [0, 1].map(|binding| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(binding)
            .descriptor_type(vk::DescriptorType::COMBINED_IMAGE_SAMPLER)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::FRAGMENT)
    });
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    let sets = [objects.keep(vulkan!(device.create_descriptor_set_layout(&info, None)))?];
    let constants = [vk::PushConstantRange::default()
        .stage_flags(SHADER_STAGES)
        .size(size_of::<PushConstants>() as u32)];
    let info = vk::PipelineLayoutCreateInfo::default()
        .set_layouts(&sets)
        .push_constant_ranges(&constants);
    let layout = objects.keep(vulkan!(device.create_pipeline_layout(&info, None)))?;
    Ok((sets[0], layout))
}

/// Records passes into one command buffer.
pub(crate) struct PassRecorder<'a> {
    pub(crate) device: &'a SampleDevice,
    pub(crate) commands: vk::CommandBuffer,
    pub(crate) passes: &'a Passes,
    pub(crate) targets: &'a Targets,
    pub(crate) scene: &'a FrameContents<'a>,
}

impl PassRecorder<'_> {
    #[inline(never)]
    pub(crate) fn upload(&self, staging: MappedBuffer) {
        staging.write(self.scene.bodies.as_bytes());
        let (device, vertices) = (self.device, self.passes.vertices.handle);
        let _label = self.label(c"upload", 0x999999);
        full_barrier(device, self.commands);
        let all = [vk::BufferCopy::default().size(staging.size)];
        vulkan!(device.cmd_copy_buffer(self.commands, staging.handle, vertices, &all));
        full_barrier(device, self.commands);
    }

    #[inline(never)]
    pub(crate) fn draw_shadows(&self) {
        let _label = self.label(c"shadows", 0x7a6fd0);
        self.pass(self.targets.shadow, &PushConstants::of_sun(), || {
            for _ in 0..self.scene.shadow_repeats {
                self.quads(self.passes.shadow, 0, self.scene.bodies.len());
            }
        });
    }

    #[inline(never)]
    pub(crate) fn draw_scene(&self) {
        let _label = self.label(c"scene", 0x0072b2);
        self.pass(self.targets.scene, &self.view(), || {
            let sky = self.label(c"sky", 0x56b4e9);
            self.quads(self.passes.sky, 0, 1);
            drop(sky);

            let _bodies = self.label(c"bodies", 0x009e73);
            let planet = self.label(c"planet", 0xe69f00);
            self.quads(self.passes.planet, 0, 1);
            drop(planet);

            let _asteroids = self.label(c"asteroids", 0xb08d6a);
            self.quads(self.passes.asteroid, 1, self.scene.bodies.len() - 1);
        });
    }

    #[inline(never)]
    pub(crate) fn post_process(&self, image: usize) {
        let _label = self.label(c"post", 0xcc79a7);
        let (targets, passes, view) = (self.targets, self.passes, self.view());
        let bloom = self.label(c"bloom", 0xf0e442);
        self.pass(targets.bloom, &view, || self.quads(passes.bloom, 0, 1));
        drop(bloom);

        let _tonemap = self.label(c"tonemap", 0xd9a0c4);
        let screen = targets.tonemap[image];
        self.pass(screen, &view, || self.quads(passes.tonemap, 0, 1));
    }

    fn view(&self) -> PushConstants {
        PushConstants::of_player(self.targets.scene.target.size, self.scene.time)
    }

    fn label(&self, name: &CStr, rgb: u32) -> DebugLabel<'_> {
        DebugLabel::begin(self.device, self.commands, name, rgb)
    }

    fn pass(&self, stage: PassStage, view: &PushConstants, draw: impl FnOnce()) {
        let (device, commands, layout) = (self.device, self.commands, self.passes.layout);
        let (graphics, sets) = (vk::PipelineBindPoint::GRAPHICS, [stage.inputs]);
        let (vertices, inline) = ([self.passes.vertices.handle], vk::SubpassContents::INLINE);
        full_barrier(device, commands);
        stage.target.begin(device, commands, inline);
        stage.target.set_viewport(device, commands);
        vulkan!(device.cmd_bind_descriptor_sets(commands, graphics, layout, 0, &sets, &[]));
        vulkan!(device.cmd_push_constants(commands, layout, SHADER_STAGES, 0, view.as_bytes()));
        vulkan!(device.cmd_bind_vertex_buffers(commands, 0, &vertices, &[0]));
        draw();
        vulkan!(device.cmd_end_render_pass(commands));
    }

    fn quads(&self, pipeline: vk::Pipeline, first: u32, count: usize) {
        let (device, graphics) = (self.device, vk::PipelineBindPoint::GRAPHICS);
        vulkan!(device.cmd_bind_pipeline(self.commands, graphics, pipeline));
        vulkan!(device.cmd_draw(self.commands, 4, count as u32, 0, first));
    }
}
