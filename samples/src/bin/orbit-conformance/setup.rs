//! What every case starts from: the log, and the instance that the command line asks for.

use std::ffi::CString;

use anyhow::Result;
use orbit_samples::{DeviceNeeds, InstanceNeeds, SampleInstance, TruthLog, VulkanLoader};

use crate::device::CaseDevice;
use crate::queue::LoggingQueue;

pub(crate) struct CaseSetup {
    pub(crate) log: TruthLog,
    pub(crate) layers: Vec<CString>,
    pub(crate) minor_version: u32,
}

impl CaseSetup {
    /// An instance of the version and with the layers that the command line asks for.
    pub(crate) fn instance(
        &self,
        loader: &VulkanLoader,
        needs: InstanceNeeds,
    ) -> Result<SampleInstance> {
        let layers: Vec<_> = self.layers.iter().map(AsRef::as_ref).collect();
        let needs = InstanceNeeds {
            minor_version: self.minor_version,
            layers: &layers,
            ..needs
        };
        SampleInstance::create(loader, c"orbit-conformance", needs)
    }

    pub(crate) fn device(
        &self,
        instance: &SampleInstance,
        needs: DeviceNeeds,
    ) -> Result<CaseDevice<'_>> {
        CaseDevice::create(&self.log, self.minor_version, instance, needs)
    }

    /// Runs `case` on a device with labels and one queue, named `main`.
    pub(crate) fn on_queue(
        &self,
        case: impl FnOnce(&mut LoggingQueue) -> Result<()>,
    ) -> Result<()> {
        self.on_device(WITH_LABELS, DeviceNeeds::default(), |rig| {
            rig.on_queue("main", case)
        })
    }

    /// Opens the loader, runs `case`, destroys everything and closes the loader.
    pub(crate) fn on_device(
        &self,
        instance_needs: InstanceNeeds,
        device_needs: DeviceNeeds,
        case: impl FnOnce(&CaseDevice) -> Result<()>,
    ) -> Result<()> {
        let loader = VulkanLoader::open()?;
        let instance = self.instance(&loader, instance_needs)?;
        let rig = self.device(&instance, device_needs)?;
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
