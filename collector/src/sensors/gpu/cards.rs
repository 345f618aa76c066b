//! The machine's GPUs, and which of them the game draws with. Nothing here wakes one.

use std::path::{Path, PathBuf};

use orbit_capture::setup_facts;

use super::super::polling::{entries, read_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Vendor {
    Amd,
    Intel,
    Nvidia,
}

/// Each vendor's kernel drivers, and the words by which its devices' names are known.
const VENDORS: [(Vendor, [&str; 2], &[&str]); 3] = [
    (
        Vendor::Nvidia,
        ["nvidia", "nouveau"],
        &["nvidia", "geforce", "nvk"],
    ),
    (
        Vendor::Amd,
        ["amdgpu", "radeon"],
        &["amd", "radeon", "radv"],
    ),
    (Vendor::Intel, ["i915", "xe"], &["intel"]),
];

const SOFTWARE_DEVICES: [&str; 4] = ["llvmpipe", "lavapipe", "softpipe", "swiftshader"];

/// Intel has put every integrated GPU at this address.
const INTEL_INTEGRATED: &str = "0000:00:02.0";

/// From the slowest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GpuKind {
    Software,
    Integrated,
    Discrete,
}

impl GpuKind {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Software => setup_facts::SOFTWARE,
            Self::Integrated => setup_facts::INTEGRATED,
            Self::Discrete => setup_facts::DISCRETE,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Card {
    /// Such as `/sys/class/drm/card0`.
    pub(super) folder: PathBuf,
    pub(super) driver: String,
    /// On the PCI bus, such as `0000:03:00.0`.
    pub(super) address: String,
    pub(super) kind: Option<GpuKind>,
    vendor: Vendor,
}

impl Card {
    pub(super) fn all(sys: &Path) -> Vec<Self> {
        let folders = entries(sys.join("class/drm"), "card").into_iter();
        folders.filter_map(Self::at).collect()
    }

    /// `None` for a connector, such as `card0-DP-1`, and for a device that cannot run games.
    pub(super) fn at(folder: PathBuf) -> Option<Self> {
        let uevent = read_text(folder.join("device/uevent"))?;
        let value = |key| uevent.lines().find_map(|line| line.strip_prefix(key));
        let (driver, address) = (value("DRIVER=")?, value("PCI_SLOT_NAME=")?);
        let vendor = VENDORS.iter().find(|it| it.1.contains(&driver))?.0;
        let mut card = Self {
            folder,
            driver: driver.to_owned(),
            address: address.to_owned(),
            kind: None,
            vendor,
        };
        card.kind = match vendor {
            Vendor::Intel if address == INTEL_INTEGRATED => Some(GpuKind::Integrated),
            Vendor::Intel | Vendor::Nvidia => Some(GpuKind::Discrete),
            // Only an APU has a north bridge's voltage, and only a card has a fan or memory chips.
            Vendor::Amd if card.hwmon().join("in1_input").exists() => Some(GpuKind::Integrated),
            Vendor::Amd => {
                let signs = [
                    card.hwmon().join("fan1_input"),
                    card.device().join("mem_info_vram_vendor"),
                ];
                signs
                    .iter()
                    .any(|it| it.exists())
                    .then_some(GpuKind::Discrete)
            }
        };
        Some(card)
    }

    pub(super) fn device(&self) -> PathBuf {
        self.folder.join("device")
    }

    /// The folder of its hardware monitor, which need not exist.
    pub(super) fn hwmon(&self) -> PathBuf {
        let parent = self.device().join("hwmon");
        entries(&parent, "hwmon")
            .into_iter()
            .next()
            .unwrap_or(parent)
    }

    /// Reading the sensors of a GPU that is powered down would wake it.
    pub(super) fn is_awake(&self) -> bool {
        let status = read_text(self.device().join("power/runtime_status"));
        status.is_none_or(|it| it == "active" || it == "unsupported")
    }
}

pub(super) fn is_software(device_name: &str) -> bool {
    let name = device_name.to_lowercase();
    SOFTWARE_DEVICES.iter().any(|it| name.contains(it))
}

/// The card behind a device's name. A game opens every card just to list them, so where the vendor
/// has several, it is the one on which the game holds most memory, or else the only one awake.
pub(super) fn card_of<'a>(
    cards: &'a [Card],
    device_name: &str,
    memory_on: impl Fn(&Card) -> u64,
) -> Option<&'a Card> {
    let name = device_name.to_lowercase();
    let is_named = |words: &[&str]| words.iter().any(|it| name.contains(it));
    let (vendor, ..) = VENDORS
        .iter()
        .find(|it| is_named(it.2) && !is_software(&name))?;
    let candidates = Vec::from_iter(cards.iter().filter(|it| it.vendor == *vendor));
    if let [only] = candidates[..] {
        return Some(only);
    }
    let awake = Vec::from_iter(candidates.into_iter().filter(|it| it.is_awake()));
    if let [only] = awake[..] {
        return Some(only);
    }
    let used = awake.into_iter().map(|it| (memory_on(it), it));
    Some(used.filter(|it| it.0 > 0).max_by_key(|it| it.0)?.1)
}

/// The fastest card that is of a faster kind than `used`.
pub(super) fn better_than(cards: &[Card], used: GpuKind) -> Option<&Card> {
    let is_better = |card: &&Card| card.kind.map_or(used == GpuKind::Software, |it| it > used);
    cards.iter().filter(is_better).max_by_key(|it| it.kind)
}
