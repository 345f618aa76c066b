//! Creates Vulkan objects that are later destroyed together.

use std::io::Cursor;
use std::{ptr, slice};

use anyhow::{Context, Result};
use ash::prelude::VkResult;
use ash::vk::{self, Handle, ObjectType};

use crate::{SampleDevice, vulkan};

/// A buffer in memory that the host has mapped.
#[derive(Clone, Copy)]
pub struct MappedBuffer {
    pub handle: vk::Buffer,
    pub size: u64,
    address: usize,
}

impl MappedBuffer {
    /// The device must not be using the buffer.
    pub fn write(&self, bytes: &[u8]) {
        assert!(bytes.len() as u64 <= self.size);
        // SAFETY: the mapping is `size` bytes long, and `bytes` is ordinary memory apart from it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.address as *mut u8, bytes.len()) };
    }

    /// The device must not be using the buffer.
    pub fn read(&self) -> Vec<u8> {
        // SAFETY: the mapping is `size` bytes long.
        unsafe { slice::from_raw_parts(self.address as *const u8, self.size as usize) }.to_vec()
    }
}

#[derive(Clone, Copy)]
pub struct ViewedImage {
    pub handle: vk::Image,
    pub view: vk::ImageView,
}

/// A list of objects. Nothing is destroyed until [`ObjectList::destroy`], so that a sample can also
/// exit without cleaning up.
pub struct ObjectList {
    pub(crate) device: SampleDevice,
    handles: Vec<(ObjectType, u64)>,
}

impl ObjectList {
    pub fn new(device: &SampleDevice) -> Self {
        Self {
            device: device.clone(),
            handles: Vec::new(),
        }
    }

    /// Adds the result of a `create` call to the list.
    pub fn keep<T: Handle + Copy>(&mut self, created: VkResult<T>) -> Result<T> {
        let object = created?;
        self.handles.push((T::TYPE, object.as_raw()));
        Ok(object)
    }

    pub fn fence(&mut self, flags: vk::FenceCreateFlags) -> Result<vk::Fence> {
        let info = vk::FenceCreateInfo::default().flags(flags);
        self.keep(vulkan!(self.device.create_fence(&info, None)))
    }

    pub fn semaphore(&mut self) -> Result<vk::Semaphore> {
        let info = vk::SemaphoreCreateInfo::default();
        self.keep(vulkan!(self.device.create_semaphore(&info, None)))
    }

    pub fn command_pool(&mut self, family: u32) -> Result<vk::CommandPool> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        self.keep(vulkan!(self.device.create_command_pool(&info, None)))
    }

    pub fn timestamp_pool(&mut self, count: u32) -> Result<vk::QueryPool> {
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(count);
        self.keep(vulkan!(self.device.create_query_pool(&info, None)))
    }

    pub fn shader(&mut self, spirv: &[u8]) -> Result<vk::ShaderModule> {
        let words = ash::util::read_spv(&mut Cursor::new(spirv))?;
        let info = vk::ShaderModuleCreateInfo::default().code(&words);
        self.keep(vulkan!(self.device.create_shader_module(&info, None)))
    }

    pub fn buffer(&mut self, size: u64, usage: vk::BufferUsageFlags) -> Result<MappedBuffer> {
        let info = vk::BufferCreateInfo::default().size(size).usage(usage);
        let handle = self.keep(vulkan!(self.device.create_buffer(&info, None)))?;
        let memory = self.memory(
            vulkan!(self.device.get_buffer_memory_requirements(handle)),
            vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT,
        )?;
        vulkan!(self.device.bind_buffer_memory(handle, memory, 0))?;
        let address = vulkan!(self.device.map_memory(memory, 0, size, Default::default()))?;
        Ok(MappedBuffer {
            handle,
            size,
            address: address as usize,
        })
    }

    /// An image that can be drawn to and sampled.
    pub fn image(
        &mut self,
        format: vk::Format,
        size: vk::Extent2D,
        layers: u32,
    ) -> Result<ViewedImage> {
        let usage = if is_depth(format) {
            vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT
        } else {
            vk::ImageUsageFlags::COLOR_ATTACHMENT
        };
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(size.into())
            .mip_levels(1)
            .array_layers(layers)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage | vk::ImageUsageFlags::SAMPLED);
        let handle = self.keep(vulkan!(self.device.create_image(&info, None)))?;
        let memory = self.memory(
            vulkan!(self.device.get_image_memory_requirements(handle)),
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
        )?;
        vulkan!(self.device.bind_image_memory(handle, memory, 0))?;
        self.view(handle, format, layers)
    }

    pub(crate) fn view(
        &mut self,
        handle: vk::Image,
        format: vk::Format,
        layers: u32,
    ) -> Result<ViewedImage> {
        let range = vk::ImageSubresourceRange::default()
            .aspect_mask(if is_depth(format) {
                vk::ImageAspectFlags::DEPTH
            } else {
                vk::ImageAspectFlags::COLOR
            })
            .level_count(1)
            .layer_count(layers);
        let info = vk::ImageViewCreateInfo::default()
            .image(handle)
            .view_type(if layers > 1 {
                vk::ImageViewType::TYPE_2D_ARRAY
            } else {
                vk::ImageViewType::TYPE_2D
            })
            .format(format)
            .subresource_range(range);
        let view = self.keep(vulkan!(self.device.create_image_view(&info, None)))?;
        Ok(ViewedImage { handle, view })
    }

    fn memory(
        &mut self,
        needs: vk::MemoryRequirements,
        flags: vk::MemoryPropertyFlags,
    ) -> Result<vk::DeviceMemory> {
        let instance = &self.device.instance;
        let memory = vulkan!(instance.get_physical_device_memory_properties(instance.physical));
        let mut types = (0..).zip(memory.memory_types_as_slice());
        let (index, _) = types
            .find(|(index, kind)| {
                needs.memory_type_bits & (1 << index) != 0 && kind.property_flags.contains(flags)
            })
            .context("the device has no suitable kind of memory")?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(index);
        self.keep(vulkan!(self.device.allocate_memory(&info, None)))
    }

    /// Destroys the objects, the newest first. The device must have finished with them.
    pub fn destroy(&mut self) {
        macro_rules! by_type {
            ($kind:ident, $raw:ident: $($name:ident => $destroy:ident,)+) => {
                match $kind {
                    $(ObjectType::$name => {
                        vulkan!(self.device.$destroy(Handle::from_raw($raw), None))
                    })+
                    _ => unreachable!("no sample keeps objects of type {}", $kind.as_raw()),
                }
            };
        }
        while let Some((kind, raw)) = self.handles.pop() {
            by_type! { kind, raw:
                BUFFER => destroy_buffer,
                COMMAND_POOL => destroy_command_pool,
                DESCRIPTOR_POOL => destroy_descriptor_pool,
                DESCRIPTOR_SET_LAYOUT => destroy_descriptor_set_layout,
                DEVICE_MEMORY => free_memory,
                FENCE => destroy_fence,
                FRAMEBUFFER => destroy_framebuffer,
                IMAGE => destroy_image,
                IMAGE_VIEW => destroy_image_view,
                PIPELINE => destroy_pipeline,
                PIPELINE_LAYOUT => destroy_pipeline_layout,
                QUERY_POOL => destroy_query_pool,
                RENDER_PASS => destroy_render_pass,
                SAMPLER => destroy_sampler,
                SEMAPHORE => destroy_semaphore,
                SHADER_MODULE => destroy_shader_module,
            }
        }
    }
}

pub(crate) fn is_depth(format: vk::Format) -> bool {
    format == vk::Format::D16_UNORM
}
