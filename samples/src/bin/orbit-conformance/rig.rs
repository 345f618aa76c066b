//! An instance and a device for one case.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use ash::{ext, vk};
use orbit_samples::{
    Device, DeviceNeeds, Instance, InstanceNeeds, Loader, Objects, TruthLog, monotonic_ns, vulkan,
};

use crate::Setup;
use crate::expected::{Kind, Row};
use crate::queue::Queue;

/// The fault layer leaves a pool of exactly this size alone.
const TRUTH_POOL_SIZE: u32 = 16_381;
pub(crate) const STAMPS_PER_BUFFER: u32 = 64;

impl Setup {
    /// An instance of the version and with the layers that the command line asks for.
    pub(crate) fn instance(&self, loader: &Loader, needs: InstanceNeeds) -> Result<Instance> {
        let layers: Vec<_> = self.layers.iter().map(AsRef::as_ref).collect();
        let needs = InstanceNeeds {
            minor_version: self.minor_version,
            layers: &layers,
            ..needs
        };
        Instance::create(loader, c"orbit-conformance", needs)
    }

    /// Runs `case` on a device with labels and one queue, named `main`.
    pub(crate) fn on_queue(&self, case: impl FnOnce(&mut Queue) -> Result<()>) -> Result<()> {
        self.on_rig(WITH_LABELS, DeviceNeeds::default(), |rig| {
            rig.on_queue("main", case)
        })
    }

    /// Opens the loader, runs `case`, destroys everything and closes the loader.
    pub(crate) fn on_rig(
        &self,
        instance_needs: InstanceNeeds,
        device_needs: DeviceNeeds,
        case: impl FnOnce(&Rig) -> Result<()>,
    ) -> Result<()> {
        let loader = Loader::open()?;
        let instance = self.instance(&loader, instance_needs)?;
        let rig = Rig::create(self, &instance, device_needs)?;
        case(&rig)?;
        rig.destroy();
        instance.destroy();
        Ok(())
    }
}

pub(crate) const WITH_LABELS: InstanceNeeds = InstanceNeeds {
    minor_version: 0,
    has_window: false,
    has_labels: true,
    extensions: &[],
    layers: &[],
};

pub(crate) struct Rig<'a> {
    pub(crate) device: Device,
    pub(crate) log: &'a TruthLog,
    pub(crate) truth_pool: vk::QueryPool,
    /// If present, labels and names go through it instead of `VK_EXT_debug_utils`.
    pub(crate) debug_marker: Option<ext::debug_marker::Device>,
    objects: Mutex<Objects>,
    used_queries: AtomicU32,
}

impl<'a> Rig<'a> {
    /// From Vulkan 1.3 on, and unless `needs` has features, it enables all that any case uses.
    pub(crate) fn create(
        setup: &'a Setup,
        instance: &Instance,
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
        let usual = (setup.minor_version >= 3).then_some((&raw const all).cast());
        let features = needs.features.or(usual);
        let families = instance.queue_families();
        ensure!(
            families.len() >= needs.queue_counts.len(),
            "this case needs the fault layer's queues"
        );
        let device = Device::create(instance, DeviceNeeds { features, ..needs })?;
        let mut objects = Objects::new(&device);
        let has_markers = needs.extensions.contains(&ext::debug_marker::NAME);
        Ok(Self {
            truth_pool: objects.timestamp_pool(TRUTH_POOL_SIZE)?,
            debug_marker: has_markers.then(|| ext::debug_marker::Device::new(instance, &device)),
            objects: Mutex::new(objects),
            used_queries: AtomicU32::new(0),
            log: &setup.log,
            device,
        })
    }

    /// Runs `case` on the first queue, then waits for it and logs its spans.
    pub(crate) fn on_queue(
        &self,
        name: &str,
        case: impl FnOnce(&mut Queue) -> Result<()>,
    ) -> Result<()> {
        let mut queue = self.queue(0, 0, name)?;
        case(&mut queue)?;
        queue.log_spans()
    }

    pub(crate) fn queue(&self, family: u32, index: u32, name: &str) -> Result<Queue<'_>> {
        let handle = vulkan!(self.device.get_device_queue(family, index));
        Queue::new(self, handle, family, name)
    }

    pub(crate) fn objects(&self) -> MutexGuard<'_, Objects> {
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
        (self.log).write(Row::call(Kind::Call, name, entry_ns, monotonic_ns()))?;
        Ok(result)
    }

    pub(crate) fn destroy(self) {
        self.objects().destroy();
        self.device.destroy();
    }
}
