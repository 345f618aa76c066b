//! The Vulkan loader and an instance.

use std::ffi::{CStr, c_char};
use std::ops::Deref;

use anyhow::{Context, Result};
use ash::{ext, khr, vk};

use crate::vulkan;

/// `libvulkan`, opened at run time as engines do. Dropping it closes the library.
pub struct VulkanLoader {
    pub entry: ash::Entry,
    _library: libloading::Library,
}

impl VulkanLoader {
    pub fn open() -> Result<Self> {
        // SAFETY: the loader's initialisers ask nothing of their caller.
        let library = unsafe { libloading::Library::new("libvulkan.so.1") }
            .context("cannot open the Vulkan loader; install libvulkan1")?;
        // SAFETY: the symbol has this type in every loader.
        let get_instance_proc_addr = *unsafe { library.get(b"vkGetInstanceProcAddr") }?;
        let functions = ash::StaticFn {
            get_instance_proc_addr,
        };
        Ok(Self {
            // SAFETY: the function stays valid, because the library is kept beside it.
            entry: unsafe { ash::Entry::from_static_fn(functions) },
            _library: library,
        })
    }
}

/// What a program asks of its instance.
#[derive(Clone, Copy, Default)]
pub struct InstanceNeeds<'a> {
    /// The `x` of Vulkan 1.x.
    pub minor_version: u32,
    pub has_window: bool,
    pub has_labels: bool,
    pub extensions: &'a [&'a CStr],
    /// Explicit layers, from the nearest to the program to the nearest to the driver.
    pub layers: &'a [&'a CStr],
}

/// An instance and its first physical device.
#[derive(Clone)]
pub struct SampleInstance {
    raw: ash::Instance,
    pub entry: ash::Entry,
    pub physical: vk::PhysicalDevice,
    pub(crate) has_labels: bool,
}

impl SampleInstance {
    pub fn create(loader: &VulkanLoader, name: &CStr, needs: InstanceNeeds) -> Result<Self> {
        let mut extensions = needs.extensions.to_vec();
        if needs.has_window {
            extensions.extend([khr::surface::NAME, khr::xcb_surface::NAME]);
        }
        if needs.has_labels {
            extensions.push(ext::debug_utils::NAME);
        }
        let (extensions, layers) = (pointers(&extensions), pointers(needs.layers));
        let application = vk::ApplicationInfo::default()
            .application_name(name)
            .api_version(vk::make_api_version(0, 1, needs.minor_version, 0));
        let info = vk::InstanceCreateInfo::default()
            .application_info(&application)
            .enabled_extension_names(&extensions)
            .enabled_layer_names(&layers);
        let advice = "no usable Vulkan driver; mesa-vulkan-drivers has one for any machine";
        let raw = vulkan!(loader.entry.create_instance(&info, None)).context(advice)?;
        let physical_devices = vulkan!(raw.enumerate_physical_devices()).context(advice)?;
        Ok(Self {
            physical: *physical_devices.first().context(advice)?,
            entry: loader.entry.clone(),
            has_labels: needs.has_labels,
            raw,
        })
    }

    pub fn queue_families(&self) -> Vec<vk::QueueFamilyProperties> {
        vulkan!(self.get_physical_device_queue_family_properties(self.physical))
    }

    pub fn destroy(self) {
        vulkan!(self.destroy_instance(None));
    }
}

impl Deref for SampleInstance {
    type Target = ash::Instance;

    fn deref(&self) -> &ash::Instance {
        &self.raw
    }
}

pub(crate) fn pointers(names: &[&CStr]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}
