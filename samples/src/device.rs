//! A logical device.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Deref;
use std::{mem, ptr};

use anyhow::{Context, Result};
use ash::{ext, vk};

use crate::instance::pointers;
use crate::{SampleInstance, vulkan};

/// What a program asks of its device.
#[derive(Clone, Copy, Default)]
pub struct DeviceNeeds<'a> {
    pub extensions: &'a [&'a CStr],
    /// The first structure of the `pNext` chain, which is passed on untouched.
    pub features: Option<*const c_void>,
    /// How many queues each family gives. If empty, one queue of the first family.
    pub queue_counts: &'a [u32],
    pub queue_flags: vk::DeviceQueueCreateFlags,
}

#[derive(Clone)]
pub struct SampleDevice {
    raw: ash::Device,
    pub instance: SampleInstance,
    /// Present if the instance has labels.
    pub debug_utils: Option<ext::debug_utils::Device>,
}

impl SampleDevice {
    pub fn create(instance: &SampleInstance, needs: DeviceNeeds) -> Result<Self> {
        let counts = match needs.queue_counts {
            [] => &[1],
            counts => counts,
        };
        let priorities = [1.0; 16];
        let queues = (0..).zip(counts).map(|(family, &count)| {
            vk::DeviceQueueCreateInfo::default()
                .flags(needs.queue_flags)
                .queue_family_index(family)
                .queue_priorities(&priorities[..count as usize])
        });
        let queues: Vec<_> = queues.collect();
        let extensions = pointers(needs.extensions);
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        info.p_next = needs.features.unwrap_or(ptr::null());
        let raw = vulkan!(instance.create_device(instance.physical, &info, None))
            .context("cannot create a Vulkan device")?;
        let debug_utils = || ext::debug_utils::Device::new(instance, &raw);
        Ok(Self {
            debug_utils: instance.has_labels.then(debug_utils),
            instance: instance.clone(),
            raw,
        })
    }

    /// Gives an object its debug name, and hands it back.
    pub fn named<T: vk::Handle + Copy>(&self, object: T, name: &str) -> Result<T> {
        if let Some(debug_utils) = &self.debug_utils {
            let name = CString::new(name)?;
            let info = vk::DebugUtilsObjectNameInfoEXT::default()
                .object_handle(object)
                .object_name(&name);
            vulkan!(debug_utils.set_debug_utils_object_name(&info))?;
        }
        Ok(object)
    }

    pub fn command_buffer(
        &self,
        pool: vk::CommandPool,
        level: vk::CommandBufferLevel,
    ) -> Result<vk::CommandBuffer> {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .level(level)
            .command_buffer_count(1);
        Ok(vulkan!(self.allocate_command_buffers(&info))?[0])
    }

    /// Asks the fault layer for a fault, now.
    pub fn inject_fault(&self, fault: &str) -> Result<()> {
        type Inject = extern "system" fn(vk::Device, *const c_char);
        let (name, fault) = (c"vkInjectFaultORBIT".as_ptr(), CString::new(fault)?);
        let function = vulkan!(self.instance.get_device_proc_addr(self.handle(), name));
        let function = function.with_context(|| format!("{fault:?} needs the fault layer"))?;
        // SAFETY: the fault layer defines the function with this type.
        let inject = unsafe { mem::transmute::<unsafe extern "system" fn(), Inject>(function) };
        inject(self.handle(), fault.as_ptr());
        Ok(())
    }

    pub fn destroy(self) {
        vulkan!(self.destroy_device(None));
    }
}

impl Deref for SampleDevice {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.raw
    }
}
