//! Acts as a minimal game, in a process of its own, and tells what the Vulkan loader gave it.

use std::path::PathBuf;

use ash::vk;
use orbit_launch::install::LAYER;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ProbedDevice {
    pub(crate) name: String,
    pub(crate) is_software: bool,
    pub(crate) has_timestamps: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ProbeResult {
    NoLoader(String),
    NoDriver(String),
    NoDevice(String),
    Works {
        devices: Vec<ProbedDevice>,
        /// The layer's library, if the loader loaded it.
        layer: Option<PathBuf>,
    },
}

/// One line of JSON, for the `doctor` that started this process.
pub fn probe() -> String {
    let finding = try_probe().unwrap_or_else(|finding| finding);
    serde_json::to_string(&finding).unwrap_or_default()
}

fn try_probe() -> Result<ProbeResult, ProbeResult> {
    let no_loader = |error: libloading::Error| ProbeResult::NoLoader(error.to_string());
    // SAFETY: the system's Vulkan loader is made to be loaded by any program.
    let loader = unsafe { libloading::Library::new("libvulkan.so.1") }.map_err(no_loader)?;
    // The process ends soon, and drivers leave threads behind that need the loader.
    let loader = Box::leak(Box::new(loader));
    // SAFETY: the Vulkan specification gives this symbol the type that `StaticFn` has for it.
    let get_instance_proc_addr =
        *unsafe { loader.get(b"vkGetInstanceProcAddr\0") }.map_err(no_loader)?;
    // SAFETY: the function is the loader's, which is never unloaded.
    let entry = unsafe {
        ash::Entry::from_static_fn(ash::StaticFn {
            get_instance_proc_addr,
        })
    };

    let no_driver = |error: vk::Result| ProbeResult::NoDriver(format!("{error:?}"));
    // SAFETY: the default create info is valid.
    let instance = unsafe { entry.create_instance(&vk::InstanceCreateInfo::default(), None) }
        .map_err(no_driver)?;
    // SAFETY: the instance is alive.
    let physical = unsafe { instance.enumerate_physical_devices() }.map_err(no_driver)?;
    let first = *physical
        .first()
        .ok_or(ProbeResult::NoDriver("no device".into()))?;

    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
    // SAFETY: every device has a family 0 with a queue, and `info` outlives the call.
    let device = unsafe { instance.create_device(first, &info, None) }
        .map_err(|error| ProbeResult::NoDevice(format!("{error:?}")))?;
    let finding = ProbeResult::Works {
        devices: physical
            .iter()
            .map(|device| describe(&instance, *device))
            .collect(),
        layer: loaded_layer(),
    };
    // SAFETY: nothing was made from the device.
    unsafe { device.destroy_device(None) };
    // SAFETY: the instance's only device is gone.
    unsafe { instance.destroy_instance(None) };
    Ok(finding)
}

fn describe(instance: &ash::Instance, device: vk::PhysicalDevice) -> ProbedDevice {
    // SAFETY: the device belongs to the instance.
    let properties = unsafe { instance.get_physical_device_properties(device) };
    // SAFETY: as above.
    let families = unsafe { instance.get_physical_device_queue_family_properties(device) };
    let name = properties.device_name_as_c_str().unwrap_or_default();
    ProbedDevice {
        name: name.to_string_lossy().into_owned(),
        is_software: properties.device_type == vk::PhysicalDeviceType::CPU,
        has_timestamps: families
            .iter()
            .any(|family| family.timestamp_valid_bits > 0),
    }
}

fn loaded_layer() -> Option<PathBuf> {
    let maps = std::fs::read(orbit_process::machine::own_path("maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(LAYER))?;
    Some(line[line.find('/')?..].into())
}
