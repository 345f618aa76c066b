//! The window, the device, and two frames in flight.

use anyhow::{Context, Result};
use ash::{khr, vk};
use orbit_samples::{
    DeviceNeeds, InstanceNeeds, MappedBuffer, ObjectList, Presented, SampleDevice, SampleInstance,
    VulkanLoader, WindowSwapchain, X11Window, vulkan,
};

use crate::passes::{FrameContents, PassRecorder, Passes, Targets};
use crate::world::Body;

/// What a frame holds until the GPU has finished it.
#[derive(Clone, Copy)]
struct FrameInFlight {
    preparing: vk::CommandBuffer,
    drawing: vk::CommandBuffer,
    staging: MappedBuffer,
    acquired: vk::Semaphore,
    finished: vk::Fence,
}

impl FrameInFlight {
    fn create(device: &SampleDevice, objects: &mut ObjectList, bodies: usize) -> Result<Self> {
        let pool = objects.command_pool(0)?;
        let level = vk::CommandBufferLevel::PRIMARY;
        let commands = |name| device.named(device.command_buffer(pool, level)?, name);
        let size = (bodies * size_of::<Body>()) as u64;
        Ok(Self {
            preparing: commands("prepare")?,
            drawing: commands("draw")?,
            staging: objects.buffer(size, vk::BufferUsageFlags::TRANSFER_SRC)?,
            acquired: objects.semaphore()?,
            finished: objects.fence(vk::FenceCreateFlags::SIGNALED)?,
        })
    }
}

pub(crate) struct PlanetRenderer {
    device: SampleDevice,
    queue: vk::Queue,
    window: X11Window,
    swapchain: WindowSwapchain,
    objects: ObjectList,
    passes: Passes,
    target_objects: ObjectList,
    targets: Targets,
    frames: [FrameInFlight; 2],
    copied_picture: Option<(MappedBuffer, vk::Extent2D)>,
}

impl PlanetRenderer {
    #[inline(never)]
    pub(crate) fn create(
        loader: &VulkanLoader,
        size: vk::Extent2D,
        bodies: usize,
        has_labels: bool,
    ) -> Result<Self> {
        let needs = InstanceNeeds {
            minor_version: 1,
            has_window: true,
            has_labels,
            ..Default::default()
        };
        let instance = SampleInstance::create(loader, c"orbit-sample", needs)?;
        let window = X11Window::open(&instance, "Orbit sample", size)?;
        let needs = DeviceNeeds {
            extensions: &[khr::swapchain::NAME],
            ..Default::default()
        };
        let device = SampleDevice::create(&instance, needs)?;
        let swapchain = WindowSwapchain::create(&device, &window)?;
        let (mut objects, mut target_objects) =
            (ObjectList::new(&device), ObjectList::new(&device));
        let passes = Passes::create(&device, &mut objects, bodies)?;
        Ok(Self {
            queue: device.named(vulkan!(device.get_device_queue(0, 0)), "graphics")?,
            targets: passes.create_targets(&device, &mut target_objects, &swapchain)?,
            frames: [
                FrameInFlight::create(&device, &mut objects, bodies)?,
                FrameInFlight::create(&device, &mut objects, bodies)?,
            ],
            copied_picture: None,
            device,
            window,
            swapchain,
            objects,
            passes,
            target_objects,
        })
    }

    pub(crate) fn should_close(&self) -> Result<bool> {
        self.window.should_close()
    }

    pub(crate) fn grow_window(&mut self) -> Result<()> {
        let size = self.swapchain.size;
        let grown = size.width(size.width + 32).height(size.height + 18);
        vulkan!(self.device.device_wait_idle())?;
        self.window.resize(grown)?;
        self.recreate_swapchain()
    }

    #[inline(never)]
    fn recreate_swapchain(&mut self) -> Result<()> {
        vulkan!(self.device.device_wait_idle())?;
        let objects = &mut self.target_objects;
        objects.destroy();
        self.swapchain.recreate(&self.window)?;
        self.targets = (self.passes).create_targets(&self.device, objects, &self.swapchain)?;
        Ok(())
    }

    /// Submits and presents one frame, and copies it for [`PlanetRenderer::picture`] if asked to.
    #[inline(never)]
    pub(crate) fn draw(
        &mut self,
        scene: &FrameContents,
        copies_picture: bool,
    ) -> Result<Presented> {
        self.frames.swap(0, 1);
        let frame = self.frames[0];
        vulkan!(
            self.device
                .wait_for_fences(&[frame.finished], true, u64::MAX)
        )?;
        let image = loop {
            match self.swapchain.acquire(frame.acquired)? {
                Some(image) => break image,
                None => self.recreate_swapchain()?,
            }
        };
        if copies_picture {
            let size = self.swapchain.size;
            let bytes = 4 * u64::from(size.width) * u64::from(size.height);
            let usage = vk::BufferUsageFlags::TRANSFER_DST;
            self.copied_picture = Some((self.objects.buffer(bytes, usage)?, size));
        }

        self.record(frame.preparing, scene, |painter| {
            painter.upload(frame.staging);
            painter.draw_shadows();
        })?;
        self.record(frame.drawing, scene, |painter| {
            painter.draw_scene();
            painter.post_process(image);
            if let Some((buffer, _)) = self.copied_picture.filter(|_| copies_picture) {
                self.copy_picture(frame.drawing, image, buffer);
            }
        })?;
        self.submit(frame, image)?;

        let presented = WindowSwapchain::present(self.queue, &[(&self.swapchain, image)])?;
        if presented.is_stale {
            self.recreate_swapchain()?;
        }
        Ok(presented)
    }

    fn record(
        &self,
        commands: vk::CommandBuffer,
        scene: &FrameContents,
        paint: impl FnOnce(&PassRecorder),
    ) -> Result<()> {
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        let info = vk::CommandBufferBeginInfo::default().flags(once);
        vulkan!(self.device.begin_command_buffer(commands, &info))?;
        paint(&PassRecorder {
            device: &self.device,
            commands,
            passes: &self.passes,
            targets: &self.targets,
            scene,
        });
        Ok(vulkan!(self.device.end_command_buffer(commands))?)
    }

    fn submit(&self, frame: FrameInFlight, image: usize) -> Result<()> {
        let (waits, signals) = ([frame.acquired], [self.swapchain.drawn[image]]);
        let commands = [frame.preparing, frame.drawing];
        let batches = [vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .command_buffers(&commands)
            .signal_semaphores(&signals)];
        vulkan!(self.device.reset_fences(&[frame.finished]))?;
        vulkan!(
            self.device
                .queue_submit(self.queue, &batches, frame.finished)
        )?;
        Ok(())
    }

    fn copy_picture(&self, commands: vk::CommandBuffer, image: usize, buffer: MappedBuffer) {
        let (device, image) = (&self.device, self.swapchain.images[image]);
        let shown = vk::ImageLayout::PRESENT_SRC_KHR;
        let copied = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;
        let layers = vk::ImageSubresourceLayers::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .layer_count(1);
        let all = [vk::BufferImageCopy::default()
            .image_subresource(layers)
            .image_extent(self.swapchain.size.into())];
        image.change_layout(device, commands, shown, copied);
        vulkan!(device.cmd_copy_image_to_buffer(
            commands,
            image.handle,
            copied,
            buffer.handle,
            &all
        ));
        image.change_layout(device, commands, copied, shown);
    }

    /// The copied frame as a binary PPM file.
    pub(crate) fn picture(&self) -> Result<Vec<u8>> {
        let (buffer, size) = self.copied_picture.context("no frame was copied")?;
        vulkan!(self.device.device_wait_idle())?;
        let mut file = format!("P6\n{} {}\n255\n", size.width, size.height).into_bytes();
        for bgra in buffer.read().chunks_exact(4) {
            file.extend([bgra[2], bgra[1], bgra[0]]);
        }
        Ok(file)
    }

    pub(crate) fn destroy(mut self) -> Result<()> {
        vulkan!(self.device.device_wait_idle())?;
        self.target_objects.destroy();
        self.objects.destroy();
        self.swapchain.destroy();
        let instance = self.device.instance.clone();
        self.device.destroy();
        self.window.destroy();
        instance.destroy();
        Ok(())
    }
}
