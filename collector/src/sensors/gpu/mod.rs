//! The game's GPU. No other is read, and that one only while it is awake.

mod amdgpu;
mod cards;
mod clients;
mod intel;
mod nvidia;
#[cfg(test)]
mod tests;

use std::path::Path;

use orbit_capture::{Level, Sensor, SharedWriter, setup_facts};

use self::amdgpu::AmdgpuSensors;
use self::cards::{Card, GpuKind};
pub(super) use self::clients::{GpuDescriptors, GpuUse};
use self::intel::IntelSensors;
use self::nvidia::NvidiaSensors;
use super::polling::{Readings, SensorGroup};

pub(super) struct GameGpu {
    card: Card,
    /// Opened at the first reading that finds the card awake. `None` inside if there are none.
    sensors: Option<Option<Box<dyn SensorGroup>>>,
    descriptors: GpuDescriptors,
    writer: SharedWriter,
}

impl GameGpu {
    /// Finds the card behind the device that process `pid` draws with, and states what kind of GPU
    /// that is and whether the machine has a better one.
    pub(super) fn find(sys: &Path, pid: u32, device: &str, writer: &SharedWriter) -> Option<Self> {
        let (cards, descriptors) = (Card::all(sys), GpuDescriptors::of(pid));
        let card = cards::card_of(&cards, device, |it| descriptors.read(&it.address).resident);
        let software = cards::is_software(device).then_some(GpuKind::Software);
        if let Some(kind) = software.or(card.and_then(|it| it.kind)) {
            let mut out = writer.lock();
            out.fact(setup_facts::GPU_KIND, kind.label());
            if let Some(Card {
                driver, address, ..
            }) = cards::better_than(&cards, kind)
            {
                out.fact(setup_facts::BETTER_GPU, &format!("{driver} {address}"));
            }
        }
        Some(Self {
            card: card?.clone(),
            sensors: None,
            descriptors,
            writer: writer.clone(),
        })
    }

    pub(super) fn address(&self) -> &str {
        &self.card.address
    }

    fn open_sensors(card: &Card, writer: &SharedWriter) -> Option<Box<dyn SensorGroup>> {
        match &*card.driver {
            "amdgpu" => Some(Box::new(AmdgpuSensors::open(card))),
            "i915" | "xe" => Some(Box::new(IntelSensors::open(card))),
            "nvidia" => match NvidiaSensors::open(&card.address) {
                Ok(sensors) => Some(Box::new(sensors)),
                Err(error) => {
                    let message = format!(
                        "the GPU's clock, load and memory are not recorded: {error}; install the \
                         driver's libnvidia-ml.so.1"
                    );
                    writer.lock().notice(Level::Info, "sensors", &message);
                    None
                }
            },
            _ => None,
        }
    }
}

impl SensorGroup for GameGpu {
    fn read(&mut self, out: &mut Readings) {
        if !self.card.is_awake() {
            return;
        }
        let open = || Self::open_sensors(&self.card, &self.writer);
        if let Some(sensors) = self.sensors.get_or_insert_with(open) {
            sensors.read(out);
        }
        let used = self.descriptors.read(&self.card.address);
        out.level(
            Sensor::VideoMemoryOfGame,
            used.video_memory.map(|it| it as f64),
        );
        out.level(Sensor::VideoMemoryEvicted, used.evicted.map(|it| it as f64));
    }
}
