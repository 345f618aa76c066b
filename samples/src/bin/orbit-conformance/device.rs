//! The device of one case, with the query pool for the timestamps that the program takes itself.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use ash::{ext, vk};
use orbit_samples::{
    DeviceNeeds, ObjectList, SampleDevice, SampleInstance, TruthLog, monotonic_ns, vulkan,
};

use crate::expected::{ExpectedKind, ExpectedRow};

/// The fault layer leaves a pool of exactly this size alone.
const TRUTH_POOL_SIZE: u32 = 16_381;
pub(crate) const STAMPS_PER_BUFFER: u32 = 64;

pub(crate) struct CaseDevice<'a> {
    pub(crate) device: SampleDevice,
    pub(crate) log: &'a TruthLog,
    pub(crate) truth_pool: vk::QueryPool,
    /// If present, labels and names go through it instead of `VK_EXT_debug_utils`.
    pub(crate) debug_marker: Option<ext::debug_marker::Device>,
    objects: Mutex<ObjectList>,
    used_queries: AtomicU32,
}

impl<'a> CaseDevice<'a> {
    /// From Vulkan 1.3 on, and unless `needs` has features, it enables all that any case uses.
    pub(crate) fn create(
        log: &'a TruthLog,
        minor_version: u32,
        instance: &SampleInstance,
        needs: DeviceNeeds,
    ) -> Result<Self> {
        let mut of_1_1 = vk::PhysicalDeviceVulkan11Features::default().multiview(true);
        let mut of_1_2 = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        let mut of_1_3 = vk::PhysicalDeviceVulkan13Features::default()
            .dynamic_rendering(true)
            .synchronization2(true);
        let all = vk::PhysicalDeviceFeatures2::default()
            .push_next(&mut of_1_1)
            .push_next(&mut of_1_2)
            .push_next(&mut of_1_3);
        let usual = (minor_version >= 3).then_some((&raw const all).cast());
        let features = needs.features.or(usual);
        let families = instance.queue_families();
        ensure!(
            families.len() >= needs.queue_counts.len(),
            "this case needs the fault layer's queues"
        );
        let device = SampleDevice::create(instance, DeviceNeeds { features, ..needs })?;
        let mut objects = ObjectList::new(&device);
        let has_markers = needs.extensions.contains(&ext::debug_marker::NAME);
        Ok(Self {
            truth_pool: objects.timestamp_pool(TRUTH_POOL_SIZE)?,
            debug_marker: has_markers.then(|| ext::debug_marker::Device::new(instance, &device)),
            objects: Mutex::new(objects),
            used_queries: AtomicU32::new(0),
            log,
            device,
        })
    }

    pub(crate) fn objects(&self) -> MutexGuard<'_, ObjectList> {
        self.objects.lock().expect("no thread has panicked")
    }

    /// The first of [`STAMPS_PER_BUFFER`] queries that nothing else uses.
    pub(crate) fn reserve_queries(&self) -> u32 {
        let first = (self.used_queries).fetch_add(STAMPS_PER_BUFFER, Ordering::Relaxed);
        assert!(
            first + STAMPS_PER_BUFFER <= TRUTH_POOL_SIZE,
            "too many command buffers"
        );
        first
    }

    pub(crate) fn name<T: vk::Handle + Copy>(&self, object: T, name: &str) -> Result<()> {
        let Some(debug_marker) = &self.debug_marker else {
            return self.device.named(object, name).map(drop);
        };
        let name = std::ffi::CString::new(name)?;
        let info = vk::DebugMarkerObjectNameInfoEXT::default()
            // The two enumerations agree on every type of Vulkan 1.0.
            .object_type(vk::DebugReportObjectTypeEXT::from_raw(T::TYPE.as_raw()))
            .object(object.as_raw())
            .object_name(&name);
        Ok(vulkan!(debug_marker.debug_marker_set_object_name(&info))?)
    }

    /// Logs that `call` calls the Vulkan function `name` once.
    pub(crate) fn timed<T>(&self, name: &str, call: impl FnOnce() -> T) -> Result<T> {
        let entry_ns = monotonic_ns();
        let result = call();
        (self.log).write(ExpectedRow::call(
            ExpectedKind::Call,
            name,
            entry_ns,
            monotonic_ns(),
        ))?;
        Ok(result)
    }

    pub(crate) fn destroy(self) {
        self.objects().destroy();
        self.device.destroy();
    }
}
