//! Creating a device: what the layer adds to it, and what it may time there.

use std::ffi::CStr;
use std::{mem, ptr};

use ash::vk;
use orbit_display::present_timing;
use orbit_shared_mem::vulkan::{Untimed, write_text};

use super::commands;
use crate::device::clock::{self, DeviceClock};
use crate::device::queries::QueryAllocator;
use crate::device::{EnabledFeatures, FamilyTiming, GpuProperties, LayerDevice};
use crate::display::driver::{TimingDriver, TimingExtensions};
use crate::ffi::{Extensions, NextChain, array};
use crate::handle_map::HandleMap;
use crate::instance::{LayerInstance, resolve};
use crate::loader::{self, dispatch_key};
use crate::process;
use crate::queue::LayerQueue;
use crate::registry::{DEVICES, DeviceState};

const HOST_RESET: &CStr = c"vkResetQueryPool";
const HOST_RESET_EXT: &CStr = c"vkResetQueryPoolEXT";

/// The game's request, and the physical device's abilities.
struct DeviceRequest<'a> {
    chain: NextChain<'a>,
    queues: &'a [vk::DeviceQueueCreateInfo<'a>],
    extensions: Extensions,
    hidden: Vec<&'static CStr>,
    supported: Vec<vk::ExtensionProperties>,
    families: Vec<vk::QueueFamilyProperties>,
}

/// Whether queries can be reset from the host.
#[derive(PartialEq)]
enum HostReset {
    No,
    EnabledByGame,
    Added,
}

impl DeviceRequest<'_> {
    fn supports(&self, name: &CStr) -> bool {
        let mut supported = self.supported.iter();
        supported.any(|it| it.extension_name_as_c_str() == Ok(name))
    }

    fn add(&mut self, extension: &'static CStr, function: &'static CStr) {
        if self.extensions.add(extension) {
            self.hidden.push(function);
        }
    }

    fn queue_count(&self, family: usize) -> u32 {
        let of_family = self
            .queues
            .iter()
            .filter(|it| it.queue_family_index as usize == family);
        of_family.map(|it| it.queue_count).sum()
    }

    /// Adds the feature only for a queue that needs it, and only if the game's chain, which the
    /// layer cannot change, says nothing about it.
    fn arrange_host_reset(&mut self) -> HostReset {
        let alone = self
            .chain
            .find::<vk::PhysicalDeviceHostQueryResetFeatures>();
        let core = self.chain.find::<vk::PhysicalDeviceVulkan12Features>();
        let stated = alone
            .map(|it| it.host_query_reset)
            .or(core.map(|it| it.host_query_reset));
        let needed = self.families.iter().enumerate().any(|(index, family)| {
            self.queue_count(index) > 0 && family.timestamp_valid_bits > 0 && !copies(family)
        });
        match stated {
            Some(vk::TRUE) => HostReset::EnabledByGame,
            None if needed && self.supports(ash::ext::host_query_reset::NAME) => {
                self.add(ash::ext::host_query_reset::NAME, HOST_RESET_EXT);
                HostReset::Added
            }
            _ => HostReset::No,
        }
    }

    fn enabled(&self, api_version: u32) -> EnabledFeatures {
        let alone = self
            .chain
            .find::<vk::PhysicalDeviceDynamicRenderingFeatures>();
        let core = self.chain.find::<vk::PhysicalDeviceVulkan13Features>();
        EnabledFeatures {
            dynamic_rendering: alone.is_some_and(|it| it.dynamic_rendering != 0)
                || core.is_some_and(|it| it.dynamic_rendering != 0)
                || self.extensions.has(ash::khr::dynamic_rendering::NAME),
            debug_marker: self.extensions.has(ash::ext::debug_marker::NAME),
            pipeline_feedback: api_version >= vk::API_VERSION_1_3
                || (self.extensions).has(ash::ext::pipeline_creation_feedback::NAME),
        }
    }

    fn family(&self, index: usize, host_resets: bool) -> FamilyTiming {
        let properties = &self.families[index];
        let group = self.chain.find::<vk::DeviceGroupDeviceCreateInfo>();
        let copies = copies(properties);
        let buffers_untimed = if group.is_some_and(|group| group.physical_device_count > 1) {
            Some(Untimed::DeviceGroup)
        } else if properties.timestamp_valid_bits == 0 {
            Some(Untimed::NoTimestamps)
        } else {
            (!copies && !host_resets).then_some(Untimed::NoReset)
        };
        let tile_shading = self.extensions.has(c"VK_QCOM_tile_shading");
        FamilyTiming {
            valid_bits: properties.timestamp_valid_bits,
            copies,
            buffers_untimed,
            labels_untimed: buffers_untimed
                .or((!copies).then_some(Untimed::NoCopy))
                .or(tile_shading.then_some(Untimed::TileShading)),
            queues: self.queue_count(index),
        }
    }

    fn create_queues(&self) -> Vec<LayerQueue> {
        let mut queues = Vec::new();
        for info in self.queues {
            let family = self.families.get(info.queue_family_index as usize);
            let abilities = family.map(|it| it.queue_flags).unwrap_or_default();
            for index in 0..info.queue_count {
                queues.push(LayerQueue::new(info, index, abilities, queues.len()));
            }
        }
        queues
    }

    /// # Safety
    /// `gpu` must belong to `instance`.
    unsafe fn describe(&self, instance: &LayerInstance, gpu: vk::PhysicalDevice) -> GpuProperties {
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        // SAFETY: the caller's promise, and the device knows the structure that is chained.
        let (properties, memory) = unsafe {
            if let Some(get) = instance.get_properties2
                && self.supports(ash::khr::driver_properties::NAME)
            {
                get(
                    gpu,
                    &mut vk::PhysicalDeviceProperties2::default().push_next(&mut driver),
                );
            }
            (
                instance.vk.get_physical_device_properties(gpu),
                instance.vk.get_physical_device_memory_properties(gpu),
            )
        };
        let driver = match (driver.driver_name_as_c_str(), driver.driver_info_as_c_str()) {
            (Ok(name), Ok(info)) if !name.is_empty() => {
                [name.to_bytes(), info.to_bytes()].join(&b' ')
            }
            _ => format!("version {:#x}", properties.driver_version).into_bytes(),
        };
        let name = properties
            .device_name_as_c_str()
            .unwrap_or_default()
            .to_bytes();
        let mut texts = Vec::new();
        write_text(name, &mut texts);
        write_text(&driver, &mut texts);
        GpuProperties {
            ns_per_tick: properties.limits.timestamp_period,
            memory,
            stamps_late: name.starts_with(b"llvmpipe"),
            api_version: properties.api_version,
            texts,
        }
    }
}

fn copies(family: &vk::QueueFamilyProperties) -> bool {
    family
        .queue_flags
        .intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE)
}

pub(super) unsafe extern "system" fn create(
    gpu: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Device,
) -> vk::Result {
    // SAFETY: the game's own arguments.
    let result = unsafe { try_create(gpu, info, allocator, created) };
    result.unwrap_or(vk::Result::ERROR_INITIALIZATION_FAILED)
}

/// Gives `None` only if the loader has broken its side of the interface.
///
/// # Safety
/// The arguments must be valid for `vkCreateDevice`.
unsafe fn try_create(
    gpu: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Device,
) -> Option<vk::Result> {
    // SAFETY: the physical device is live, and the create info is valid during the call.
    let (instance, mut request) = unsafe {
        let instance = LayerInstance::of(gpu)?;
        let request = DeviceRequest {
            chain: NextChain::new(info.p_next),
            queues: array(info.p_queue_create_infos, info.queue_create_info_count),
            extensions: Extensions::new(
                info.pp_enabled_extension_names,
                info.enabled_extension_count,
            ),
            hidden: Vec::new(),
            supported: instance
                .vk
                .enumerate_device_extension_properties(gpu)
                .unwrap_or_default(),
            families: instance.vk.get_physical_device_queue_family_properties(gpu),
        };
        (instance, request)
    };
    let link = loader::take_link(request.chain, vk::StructureType::LOADER_DEVICE_CREATE_INFO)?;
    let resolver = link.get_device_proc_addr?;
    // SAFETY: the type goes with the name.
    let create: vk::PFN_vkCreateDevice = unsafe {
        resolve(
            link.get_instance_proc_addr,
            instance.vk.handle(),
            c"vkCreateDevice",
        )
    }?;

    let calibration =
        clock::CalibrationExtension::find(instance, gpu, |name| request.supports(name));
    if let Some(support) = calibration {
        request.add(support.extension, support.function);
    }
    let host_reset = request.arrange_host_reset();
    // SAFETY: the physical device is the instance's.
    let timing = unsafe {
        let (extensions, hidden) = (&mut request.extensions, &mut request.hidden);
        TimingExtensions::arrange(
            (instance, gpu),
            &request.supported,
            request.chain,
            extensions,
            hidden,
        )
    };
    let mut feature = vk::PhysicalDeviceHostQueryResetFeatures::default().host_query_reset(true);
    let mut extended = info.enabled_extension_names(&request.extensions.0);
    if host_reset == HostReset::Added {
        feature.p_next = info.p_next.cast_mut();
        extended.p_next = ptr::from_ref(&feature).cast();
    }
    let timing_feature = present_timing::Features {
        next: extended.p_next,
        present_timing: vk::TRUE,
        ..Default::default()
    };
    if timing.added_present_timing {
        extended.p_next = ptr::from_ref(&timing_feature).cast();
    }
    // SAFETY: the game's own arguments, with additions that the device supports.
    let result = unsafe { create(gpu, &extended, allocator, created) };
    if result != vk::Result::SUCCESS {
        return Some(result);
    }

    // SAFETY: the device now exists, and each function's type goes with its name.
    unsafe {
        let handle = *created;
        let function = |name: &CStr| resolver(handle, name.as_ptr());
        let reset_queries = (function(HOST_RESET_EXT).or_else(|| function(HOST_RESET)))
            .filter(|_| host_reset != HostReset::No)
            .map(|function| mem::transmute_copy(&function));
        let queues = request.create_queues();
        let properties = request.describe(instance, gpu);
        let device = LayerDevice {
            vk: ash::Device::load_with(
                |name| function(name).map_or(ptr::null(), |it| it as _),
                handle,
            ),
            next: commands::resolve_next(instance, handle, resolver),
            resolver,
            set_loader_data: loader::data_callback(request.chain),
            reset_queries,
            instance,
            enabled: request.enabled(properties.api_version.min(instance.api_version)),
            gpu: properties,
            clock: calibration.and_then(|support| DeviceClock::new(support, handle, resolver)),
            timing: TimingDriver::new(
                (instance, gpu),
                (handle, resolver),
                &request.extensions,
                timing,
            ),
            families: (0..request.families.len())
                .map(|index| request.family(index, reset_queries.is_some()))
                .collect(),
            forks: process::forks(),
            queries: QueryAllocator::new(),
            view_masks: HandleMap::new(),
            objects: Default::default(),
            shaders: Default::default(),
            signals: Default::default(),
            swapchains: Default::default(),
            allocations: Default::default(),
            introduced_to: Default::default(),
            lost: Default::default(),
            hidden: request.hidden,
        };
        device.guard(|| {
            process::create_ring();
            device.listener();
        });
        let pools = HandleMap::new();
        let state = DeviceState {
            device,
            queues,
            pools,
        };
        DEVICES.insert(dispatch_key(handle), Box::new(state));
    }
    Some(result)
}
