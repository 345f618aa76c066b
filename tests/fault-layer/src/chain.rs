//! Instances and devices: the layer's place in the loader's chain, and its state for each.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::{Arc, Mutex, MutexGuard};

use ash::vk::{self, Handle};

use crate::clock::Clock;
use crate::failures::Failures;
use crate::faults::FAULTS;
use crate::labels::LabelCounts;
use crate::queues::Queues;
use crate::{array, chained, hardware};

static INSTANCES: Mutex<BTreeMap<usize, Arc<Instance>>> = Mutex::new(BTreeMap::new());
static DEVICES: Mutex<BTreeMap<usize, Arc<Device>>> = Mutex::new(BTreeMap::new());

pub(crate) type Allocator<'a> = *const vk::AllocationCallbacks<'a>;

pub(crate) struct Instance {
    pub(crate) next: ash::Instance,
    pub(crate) resolve: vk::PFN_vkGetInstanceProcAddr,
    /// Resolved at once: later on, loader 1.3.239 answers with the top of the chain.
    pub(crate) get_properties2: vk::PFN_vkGetPhysicalDeviceProperties2,
    pub(crate) get_features2: vk::PFN_vkGetPhysicalDeviceFeatures2,
}

pub(crate) struct Device {
    pub(crate) next: ash::Device,
    pub(crate) resolve: vk::PFN_vkGetDeviceProcAddr,
    pub(crate) clock: Mutex<Clock>,
    pub(crate) queues: Queues,
    pub(crate) failures: Failures,
    pub(crate) labels: LabelCounts,
}

impl Device {
    /// The next layer's function of the first of these names that it has. `F` must be its type.
    pub(crate) fn function<F: Copy>(&self, names: &[&CStr]) -> F {
        let handle = self.next.handle();
        first_of(names, |name| trust!((self.resolve)(handle, name.as_ptr())))
    }
}

fn first_of<F: Copy>(names: &[&CStr], resolve: impl Fn(&CStr) -> vk::PFN_vkVoidFunction) -> F {
    let function = names.iter().find_map(|name| resolve(name));
    let function = function.unwrap_or_else(|| panic!("the driver lacks {names:?}"));
    // SAFETY: callers name the function's type, and all function pointers have one size.
    unsafe { std::mem::transmute_copy(&function) }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic in this layer aborts")
}

/// The loader's table pointer, which an instance or device shares with its children.
pub(crate) fn dispatch_key(handle: impl Handle) -> usize {
    trust!(*(handle.as_raw() as *const usize))
}

pub(crate) fn instance_of(handle: impl Handle) -> Arc<Instance> {
    lock(&INSTANCES)[&dispatch_key(handle)].clone()
}

pub(crate) fn device_of(handle: impl Handle) -> Arc<Device> {
    lock(&DEVICES)[&dispatch_key(handle)].clone()
}

/// The start of `VkLayerInstanceCreateInfo` and of `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *const c_void,
    purpose: u32,
    link: *const Link,
}

/// `VkLayerInstanceLink` or `VkLayerDeviceLink`. Only the second has a device resolver.
#[derive(Clone, Copy)]
#[repr(C)]
struct Link {
    next: *const Link,
    resolve_for_instance: vk::PFN_vkGetInstanceProcAddr,
    resolve_for_device: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Takes this layer's link, and leaves the following one for the layer below.
fn take_link(chain: *const c_void, kind: vk::StructureType) -> Link {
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
        let instance = Instance {
            get_properties2: next.fp_v1_1().get_physical_device_properties2,
            get_features2: next.fp_v1_1().get_physical_device_features2,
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
    let result = without_protection(info, || {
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
        let device = Device {
            queues: Queues::new(
                &next,
                array(info.p_queue_create_infos, info.queue_create_info_count),
            ),
            clock: Mutex::new(Clock::start()),
            failures: Failures::default(),
            labels: LabelCounts::default(),
            next,
            resolve,
        };
        lock(&DEVICES).insert(dispatch_key(handle), Arc::new(device));
    }
    result
}

/// Hides the faked feature from the driver, which would refuse it.
fn without_protection(
    info: &vk::DeviceCreateInfo,
    create: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let feature = hardware::protection_feature(info.p_next).filter(|_| FAULTS.protected_queues);
    let Some(feature) = feature else {
        return create();
    };
    let wanted = trust!(feature.replace(vk::FALSE));
    let result = create();
    trust!(feature.write(wanted));
    result
}

pub(crate) extern "system" fn destroy_device(handle: vk::Device, allocator: Allocator) {
    let device = lock(&DEVICES).remove(&dispatch_key(handle));
    let device = device.expect("a live device");
    device.labels.print();
    trust!((device.next.fp_v1_0().destroy_device)(handle, allocator));
}
