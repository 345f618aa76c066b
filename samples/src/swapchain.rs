//! A window's swapchain.

use anyhow::{Result, ensure};
use ash::{khr, vk};

use crate::{ObjectList, SampleDevice, ViewedImage, X11Window, monotonic_ns, vulkan};

pub struct WindowSwapchain {
    functions: khr::swapchain::Device,
    handle: vk::SwapchainKHR,
    objects: ObjectList,
    pub size: vk::Extent2D,
    pub images: Vec<ViewedImage>,
    /// For each image, the semaphore that its drawing signals and its present waits for.
    pub drawn: Vec<vk::Semaphore>,
}

/// One call of `vkQueuePresentKHR`.
#[derive(Clone, Copy)]
pub struct Presented {
    pub entry_ns: u64,
    pub return_ns: u64,
    /// Whether the window has changed, so that the swapchain needs recreating.
    pub is_stale: bool,
}

impl WindowSwapchain {
    /// Every X11 driver offers it.
    pub const FORMAT: vk::Format = vk::Format::B8G8R8A8_UNORM;

    pub fn create(device: &SampleDevice, window: &X11Window) -> Result<Self> {
        let mut swapchain = Self {
            functions: khr::swapchain::Device::new(&device.instance, device),
            handle: vk::SwapchainKHR::null(),
            objects: ObjectList::new(device),
            size: vk::Extent2D::default(),
            images: Vec::new(),
            drawn: Vec::new(),
        };
        swapchain.recreate(window)?;
        Ok(swapchain)
    }

    /// Replaces the swapchain with one of the window's present size. The device must be idle.
    pub fn recreate(&mut self, window: &X11Window) -> Result<()> {
        let (surfaces, surface) = (&window.surfaces, window.surface);
        let gpu = self.objects.device.instance.physical;
        let can_present = vulkan!(surfaces.get_physical_device_surface_support(gpu, 0, surface))?;
        ensure!(can_present, "the first Vulkan device cannot present here");
        let limits = vulkan!(surfaces.get_physical_device_surface_capabilities(gpu, surface))?;
        let info = vk::SwapchainCreateInfoKHR::default()
            .surface(surface)
            .min_image_count(limits.min_image_count)
            .image_format(Self::FORMAT)
            .image_extent(limits.current_extent)
            .image_array_layers(1)
            .image_usage(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC)
            .pre_transform(limits.current_transform)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(vk::PresentModeKHR::FIFO)
            .old_swapchain(self.handle);
        let handle = vulkan!(self.functions.create_swapchain(&info, None))?;
        self.destroy();
        (self.handle, self.size) = (handle, limits.current_extent);
        for image in vulkan!(self.functions.get_swapchain_images(handle))? {
            self.images.push(self.objects.view(image, Self::FORMAT, 1)?);
            self.drawn.push(self.objects.semaphore()?);
        }
        Ok(())
    }

    /// The index of the next image, or `None` if the swapchain needs recreating.
    pub fn acquire(&self, signal: vk::Semaphore) -> Result<Option<usize>> {
        let (handle, no_fence) = (self.handle, vk::Fence::null());
        match vulkan!(
            self.functions
                .acquire_next_image(handle, u64::MAX, signal, no_fence)
        ) {
            Ok((index, _)) => Ok(Some(index as usize)),
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Presents an image of each swapchain in one call.
    pub fn present(queue: vk::Queue, images: &[(&Self, usize)]) -> Result<Presented> {
        let handles: Vec<_> = images.iter().map(|(chain, _)| chain.handle).collect();
        let waits: Vec<_> = images.iter().map(|(chain, at)| chain.drawn[*at]).collect();
        let indices: Vec<_> = images.iter().map(|(_, at)| *at as u32).collect();
        let info = vk::PresentInfoKHR::default()
            .wait_semaphores(&waits)
            .swapchains(&handles)
            .image_indices(&indices);
        let entry_ns = monotonic_ns();
        let result = vulkan!(images[0].0.functions.queue_present(queue, &info));
        Ok(Presented {
            entry_ns,
            return_ns: monotonic_ns(),
            is_stale: result == Err(vk::Result::ERROR_OUT_OF_DATE_KHR) || result?,
        })
    }

    pub fn destroy(&mut self) {
        self.images.clear();
        self.drawn.clear();
        self.objects.destroy();
        vulkan!(self.functions.destroy_swapchain(self.handle, None));
        self.handle = vk::SwapchainKHR::null();
    }
}
