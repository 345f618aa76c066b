//! What the layer keeps for each instance and device, and how a call finds it.

pub(crate) mod clock;
pub(crate) mod failures;
pub(crate) mod labels;
pub(crate) mod queues;

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard};

use ash::vk::{self, Handle};

use self::clock::FakeClock;
use self::failures::Failures;
use self::labels::LabelCounts;
use self::queues::FakeQueues;
use crate::arguments::dispatch_key;

pub(crate) static INSTANCES: Mutex<BTreeMap<usize, Arc<FaultyInstance>>> =
    Mutex::new(BTreeMap::new());
pub(crate) static DEVICES: Mutex<BTreeMap<usize, Arc<FaultyDevice>>> = Mutex::new(BTreeMap::new());

pub(crate) struct FaultyInstance {
    pub(crate) next: ash::Instance,
    pub(crate) resolve: vk::PFN_vkGetInstanceProcAddr,
    /// Resolved at once: later on, loader 1.3.239 answers with the top of the chain.
    pub(crate) get_properties2: vk::PFN_vkGetPhysicalDeviceProperties2,
    pub(crate) get_features2: vk::PFN_vkGetPhysicalDeviceFeatures2,
    pub(crate) get_surface_capabilities: vk::PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR,
}

pub(crate) struct FaultyDevice {
    pub(crate) next: ash::Device,
    pub(crate) resolve: vk::PFN_vkGetDeviceProcAddr,
    pub(crate) clock: Mutex<FakeClock>,
    pub(crate) queues: FakeQueues,
    pub(crate) failures: Failures,
    pub(crate) labels: LabelCounts,
}

impl FaultyDevice {
    /// The next layer's function of the first of these names that it has. `F` must be its type.
    pub(crate) fn function<F: Copy>(&self, names: &[&CStr]) -> F {
        let handle = self.next.handle();
        first_of(names, |name| trust!((self.resolve)(handle, name.as_ptr())))
    }
}

pub(crate) fn first_of<F: Copy>(
    names: &[&CStr],
    resolve: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
) -> F {
    let function = names.iter().find_map(|name| resolve(name));
    let function = function.unwrap_or_else(|| panic!("the driver lacks {names:?}"));
    // SAFETY: callers name the function's type, and all function pointers have one size.
    unsafe { std::mem::transmute_copy(&function) }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic in this layer aborts")
}

pub(crate) fn instance_of(handle: impl Handle) -> Arc<FaultyInstance> {
    lock(&INSTANCES)[&dispatch_key(handle)].clone()
}

pub(crate) fn device_of(handle: impl Handle) -> Arc<FaultyDevice> {
    lock(&DEVICES)[&dispatch_key(handle)].clone()
}
