//! Creates and destroys instances and devices, as one link of the loader's chain of layers.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::{Arc, Mutex};

use ash::vk;

use crate::arguments::{Allocator, array, chained, dispatch_key};
use crate::faults::FAULTS;
use crate::state::clock::FakeClock;
use crate::state::failures::Failures;
use crate::state::labels::LabelCounts;
use crate::state::queues::FakeQueues;
use crate::state::{DEVICES, FaultyDevice, FaultyInstance, INSTANCES, first_of, instance_of, lock};
use crate::{display, hardware};

/// The start of `VkLayerInstanceCreateInfo` and of `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *const c_void,
    purpose: u32,
    link: *const NextLayerLink,
}

/// `VkLayerInstanceLink` or `VkLayerDeviceLink`. Only the second has a device resolver.
#[derive(Clone, Copy)]
#[repr(C)]
struct NextLayerLink {
    next: *const NextLayerLink,
    resolve_for_instance: vk::PFN_vkGetInstanceProcAddr,
    resolve_for_device: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Takes this layer's link, and leaves the following one for the layer below.
fn take_link(chain: *const c_void, kind: vk::StructureType) -> NextLayerLink {
    let mut infos = chained(chain, kind).map(|node| trust!(&mut *node.cast::<LoaderInfo>()));
    let info = infos.find(|info| info.purpose == 0).expect("a link");
    let link = trust!(*info.link);
    info.link = link.next;
    link
}

pub(crate) extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: Allocator,
    handle: *mut vk::Instance,
) -> vk::Result {
    let link = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO);
    let resolve = link.resolve_for_instance;
    let create: vk::PFN_vkCreateInstance = first_of(&[c"vkCreateInstance"], |name| {
        trust!(resolve(vk::Instance::null(), name.as_ptr()))
    });
    let result = trust!(create(info, allocator, handle));
    if result == vk::Result::SUCCESS {
        let functions = ash::StaticFn {
            get_instance_proc_addr: resolve,
        };
        let next = trust!(ash::Instance::load(&functions, *handle));
        let instance = FaultyInstance {
            get_properties2: next.fp_v1_1().get_physical_device_properties2,
            get_features2: next.fp_v1_1().get_physical_device_features2,
            get_surface_capabilities: ash::khr::surface::InstanceFn::load(|name| {
                trust!(resolve(*handle, name.as_ptr())).map_or(std::ptr::null(), |it| it as _)
            })
            .get_physical_device_surface_capabilities_khr,
            next,
            resolve,
        };
        lock(&INSTANCES).insert(dispatch_key(instance.next.handle()), Arc::new(instance));
    }
    result
}

pub(crate) extern "system" fn destroy_instance(handle: vk::Instance, allocator: Allocator) {
    let instance = lock(&INSTANCES).remove(&dispatch_key(handle));
    let instance = instance.expect("a live instance");
    trust!((instance.next.fp_v1_0().destroy_instance)(
        handle, allocator
    ));
}

pub(crate) extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: Allocator,
    handle: *mut vk::Device,
) -> vk::Result {
    let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
    let resolve = link.resolve_for_device.expect("a device resolver");
    let instance = instance_of(physical).next.handle();
    let create: vk::PFN_vkCreateDevice = first_of(&[c"vkCreateDevice"], |name| {
        trust!((link.resolve_for_instance)(instance, name.as_ptr()))
    });

    let extensions = array(
        info.pp_enabled_extension_names,
        info.enabled_extension_count,
    );
    if (extensions.iter()).any(|&name| hardware::is_hidden(trust!(CStr::from_ptr(name)))) {
        return vk::Result::ERROR_EXTENSION_NOT_PRESENT;
    }
    let only_queue = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let real_info = info.queue_create_infos(&only_queue);
    let result = without_faked_features(info, || {
        trust!(create(physical, &real_info, allocator, handle))
    });
    if result == vk::Result::SUCCESS {
        let handle = trust!(*handle);
        let load = |name: &CStr| {
            trust!(transmute::<vk::PFN_vkVoidFunction, *const c_void>(resolve(
                handle,
                name.as_ptr()
            )))
        };
        let next = trust!(ash::Device::load_with(load, handle));
        let device = FaultyDevice {
            queues: FakeQueues::new(
                &next,
                array(info.p_queue_create_infos, info.queue_create_info_count),
            ),
            clock: Mutex::new(FakeClock::start()),
            failures: Failures::default(),
            labels: LabelCounts::default(),
            next,
            resolve,
        };
        lock(&DEVICES).insert(dispatch_key(handle), Arc::new(device));
    }
    result
}

/// Hides the faked features from the driver, which would refuse them.
fn without_faked_features(
    info: &vk::DeviceCreateInfo,
    create: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let mut features = display::features(info.p_next);
    features.extend(hardware::protection_feature(info.p_next).filter(|_| FAULTS.protected_queues));
    let wanted = Vec::from_iter(features.iter().map(|it| trust!(it.replace(vk::FALSE))));
    let result = create();
    for (feature, wanted) in features.into_iter().zip(wanted) {
        trust!(feature.write(wanted));
    }
    result
}

pub(crate) extern "system" fn destroy_device(handle: vk::Device, allocator: Allocator) {
    let device = lock(&DEVICES).remove(&dispatch_key(handle));
    let device = device.expect("a live device");
    device.labels.print();
    trust!((device.next.fp_v1_0().destroy_device)(handle, allocator));
}
