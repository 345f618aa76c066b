//! Presents a tiny window after two labelled passes, which only fill a buffer.

use std::ffi::CString;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::{khr, vk};
use orbit_samples::{
    Attachment, DebugLabel, DeviceNeeds, GraphicsPipeline, InstanceNeeds, MappedBuffer, ObjectList,
    SampleDevice, SampleInstance, VulkanLoader, WindowSwapchain, X11Window, full_barrier, shader,
    vulkan,
};

const SCRATCH_BYTES: u64 = 4 << 20;
const ORDINARY_FILL_BYTES: u64 = 64 << 10;

/// The time that a frame is to lose.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) passes: [Duration; 2],
    pub(crate) present: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Frame {
    commands: vk::CommandBuffer,
    acquired: vk::Semaphore,
    finished: vk::Fence,
}

pub(crate) struct Renderer {
    device: SampleDevice,
    queue: vk::Queue,
    window: X11Window,
    swapchain: WindowSwapchain,
    objects: ObjectList,
    frames: [Frame; 2],
    scratch: MappedBuffer,
    /// How long the GPU takes to fill all of `scratch`.
    fill_time: Duration,
}

impl Renderer {
    pub(crate) const PASSES: [&str; 2] = ["reflections", "particles"];

    pub(crate) fn create(loader: &VulkanLoader) -> Result<Self> {
        let needs = InstanceNeeds {
            minor_version: 1,
            has_window: true,
            has_labels: true,
            ..Default::default()
        };
        let instance = SampleInstance::create(loader, c"orbit-hitches", needs)?;
        let window = X11Window::open(
            &instance,
            "Orbit hitches",
            vk::Extent2D::default().width(32).height(32),
        )?;
        let needs = DeviceNeeds {
            extensions: &[khr::swapchain::NAME],
            ..Default::default()
        };
        let device = SampleDevice::create(&instance, needs)?;
        let mut objects = ObjectList::new(&device);
        let mut frame = || {
            anyhow::Ok(Frame {
                commands: device
                    .command_buffer(objects.command_pool(0)?, vk::CommandBufferLevel::PRIMARY)?,
                acquired: objects.semaphore()?,
                finished: objects.fence(vk::FenceCreateFlags::SIGNALED)?,
            })
        };
        let mut renderer = Self {
            frames: [frame()?, frame()?],
            scratch: objects.buffer(SCRATCH_BYTES, vk::BufferUsageFlags::TRANSFER_DST)?,
            queue: vulkan!(device.get_device_queue(0, 0)),
            swapchain: WindowSwapchain::create(&device, &window)?,
            fill_time: Duration::MAX,
            device,
            window,
            objects,
        };
        for _ in 0..8 {
            renderer.fill_time = renderer.fill_time.min(renderer.time_fill()?);
        }
        Ok(renderer)
    }

    pub(crate) fn workshop(&self) -> Workshop {
        Workshop(self.device.clone())
    }

    fn time_fill(&self) -> Result<Duration> {
        const FILLS: u32 = 8;
        let (device, commands) = (&self.device, [self.frames[0].commands]);
        vulkan!(device.begin_command_buffer(commands[0], &Default::default()))?;
        (0..FILLS).for_each(|_| self.fill(commands[0], SCRATCH_BYTES));
        vulkan!(device.end_command_buffer(commands[0]))?;
        let (batches, started) = (
            [vk::SubmitInfo::default().command_buffers(&commands)],
            Instant::now(),
        );
        vulkan!(device.queue_submit(self.queue, &batches, vk::Fence::null()))?;
        vulkan!(device.queue_wait_idle(self.queue))?;
        Ok(started.elapsed() / FILLS)
    }

    fn fill(&self, commands: vk::CommandBuffer, bytes: u64) {
        full_barrier(&self.device, commands);
        vulkan!(
            self.device
                .cmd_fill_buffer(commands, self.scratch.handle, 0, bytes, 0)
        );
    }

    #[inline(never)]
    pub(crate) fn draw(&mut self, extras: &Extras, waits_for_gpu: bool) -> Result<()> {
        self.frames.swap(0, 1);
        let (device, frame) = (&self.device, self.frames[0]);
        vulkan!(device.wait_for_fences(&[frame.finished], true, u64::MAX))?;
        vulkan!(device.reset_fences(&[frame.finished]))?;
        let image = self
            .swapchain
            .acquire(frame.acquired)?
            .context("the window changed")?;
        self.record(frame.commands, image, extras)?;

        let (waits, commands, signals) = (
            [frame.acquired],
            [frame.commands],
            [self.swapchain.drawn[image]],
        );
        let batches = [vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .command_buffers(&commands)
            .signal_semaphores(&signals)];
        vulkan!(device.queue_submit(self.queue, &batches, frame.finished))?;
        if waits_for_gpu {
            vulkan!(device.wait_for_fences(&[frame.finished], true, u64::MAX))?;
        }
        if let Some(delay) = extras.present {
            device.inject_fault(&format!("delay-present={}", delay.as_millis()))?;
        }
        WindowSwapchain::present(self.queue, &[(&self.swapchain, image)]).map(drop)
    }

    fn record(&self, commands: vk::CommandBuffer, image: usize, extras: &Extras) -> Result<()> {
        let device = &self.device;
        vulkan!(device.begin_command_buffer(commands, &Default::default()))?;
        let world = DebugLabel::begin(device, commands, c"world", 0x0072b2);
        for (name, extra) in Self::PASSES.into_iter().zip(extras.passes) {
            let _pass = DebugLabel::begin(device, commands, &CString::new(name)?, 0x009e73);
            self.fill(commands, ORDINARY_FILL_BYTES);
            for _ in 0..extra.div_duration_f32(self.fill_time).ceil() as u32 {
                self.fill(commands, SCRATCH_BYTES);
            }
        }
        drop(world);
        let (from, to) = (vk::ImageLayout::UNDEFINED, vk::ImageLayout::PRESENT_SRC_KHR);
        self.swapchain.images[image].change_layout(device, commands, from, to);
        Ok(vulkan!(device.end_command_buffer(commands))?)
    }

    pub(crate) fn destroy(mut self) -> Result<()> {
        vulkan!(self.device.device_wait_idle())?;
        self.objects.destroy();
        self.swapchain.destroy();
        let instance = self.device.instance.clone();
        self.device.destroy();
        self.window.destroy();
        instance.destroy();
        Ok(())
    }
}

/// The uses of the device that any thread may make.
pub(crate) struct Workshop(SampleDevice);

impl Workshop {
    /// Really compiles pipelines, one after another.
    #[inline(never)]
    pub(crate) fn load_materials(&self, length: Duration) -> Result<()> {
        let (started, mut objects) = (Instant::now(), ObjectList::new(&self.0));
        let color = Attachment {
            format: WindowSwapchain::FORMAT,
            final_layout: vk::ImageLayout::GENERAL,
        };
        let constants = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::FRAGMENT)
            .size(64)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&constants);
        let material = GraphicsPipeline {
            name: "material",
            pass: objects.render_pass(&[color], &[0])?,
            layout: objects.keep(vulkan!(self.0.create_pipeline_layout(&info, None)))?,
            vertex_shader: shader!("screen.vert"),
            fragment_shader: shader!("sky.frag"),
            draws_bodies: false,
            has_color: true,
        };
        while started.elapsed() < length {
            objects.graphics_pipeline(&material)?;
        }
        objects.destroy();
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn grow_heap(&self, length: Duration) -> Result<()> {
        (self.0).inject_fault(&format!("delay-allocation={}", length.as_millis()))?;
        let mut objects = ObjectList::new(&self.0);
        objects.buffer(1 << 20, vk::BufferUsageFlags::TRANSFER_DST)?;
        objects.destroy();
        Ok(())
    }
}
