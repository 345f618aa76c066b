//! The names under which a capture holds the machine's state: counters, and facts about the set-up.
//! Users' scripts read them, so a name keeps its meaning.

use crate::TrackKind;

macro_rules! sensors {
    ($($(#[$doc:meta])* $sensor:ident: $kind:ident = $name:literal,)*) => {
        /// A counter of the whole machine. A rate or a share of time is the mean from its own time
        /// until the next value's. A sensor that cannot be read has no values.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Sensor {
            $($(#[$doc])* $sensor,)*
        }

        impl Sensor {
            pub const ALL: &[Self] = &[$(Self::$sensor),*];

            /// The name of its track, whose pid and id are 0.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$sensor => $name,)*
                }
            }

            pub fn track_kind(self) -> TrackKind {
                match self {
                    $(Self::$sensor => TrackKind::$kind,)*
                }
            }
        }
    };
}

sensors! {
    GpuClock: Counter = "GPU clock (MHz)",
    GpuLoad: Counter = "GPU load (%)",
    GpuPower: Counter = "GPU power (W)",
    GpuTemperature: Counter = "GPU temperature (°C)",
    /// Limits on current count as limits on power.
    GpuPowerThrottling: Counter = "GPU throttling (% of time)/power",
    GpuHeatThrottling: Counter = "GPU throttling (% of time)/heat",
    VideoMemoryTotal: ByteCounter = "video memory/total",
    /// By all processes.
    VideoMemoryUsed: ByteCounter = "video memory/in use",
    VideoMemoryOfGame: ByteCounter = "video memory/game",
    /// What the game asked to have in video memory, and the driver has moved out.
    VideoMemoryEvicted: ByteCounter = "video memory/evicted",
    CpuClock: Counter = "CPU clock (MHz)/fastest core",
    CpuClockLimit: Counter = "CPU clock (MHz)/limit",
    CpuHeatThrottling: Counter = "CPU thermal throttling (events a second)",
    /// 1 on battery, and 0 on mains.
    OnBattery: Counter = "on battery",
    /// The kernel's pressure stall information: how long some thread waited for the resource.
    CpuPressure: Counter = "pressure (% of time)/cpu",
    MemoryPressure: Counter = "pressure (% of time)/memory",
    IoPressure: Counter = "pressure (% of time)/io",
    SwappedIn: Counter = "paging (pages a second)/swapped in",
    SwappedOut: Counter = "paging (pages a second)/swapped out",
    /// Pages that the kernel took back because the machine was short of memory.
    Reclaimed: Counter = "paging (pages a second)/reclaimed",
    /// Pages that were read again after they had been reclaimed.
    Refaulted: Counter = "paging (pages a second)/read again",
    /// How often the game's cgroup had to give up pages to stay within its limit.
    MemoryLimitHits: Counter = "cgroup limit on memory (hits a second)",
    CpuQuota: Counter = "CPU quota (cores)",
    /// Summed over the cores, so it may exceed 1,000.
    CpuQuotaThrottling: Counter = "CPU quota throttling (ms a second)",
}

/// The keys of the facts about the set-up. A fact that does not apply, or is not known, is absent.
pub mod setup_facts {
    /// The name of the device that the game draws with.
    pub const GPU: &str = "gpu";
    /// What that device is: [`SOFTWARE`], [`INTEGRATED`] or [`DISCRETE`].
    pub const GPU_KIND: &str = "gpu-kind";
    pub const SOFTWARE: &str = "software";
    pub const INTEGRATED: &str = "integrated";
    pub const DISCRETE: &str = "discrete";
    /// A GPU of a faster kind that the game does not use: its kernel driver, a space, and its address.
    pub const BETTER_GPU: &str = "better-gpu";

    pub const CPU_GOVERNOR: &str = "cpu-governor";
    pub const CPU_FREQUENCY_DRIVER: &str = "cpu-frequency-driver";
    pub const CPU_ENERGY_PREFERENCE: &str = "cpu-energy-preference";
    /// The firmware's `platform_profile`.
    pub const POWER_PROFILE: &str = "power-profile";
    /// `on` if the processor traps split locks and the kernel punishes them.
    pub const SPLIT_LOCK_PENALTY: &str = "split-lock-penalty";
    /// How many hardware threads the game may run on.
    pub const GAME_CORES: &str = "game-cores";
    /// The folders of the cgroups that limit the game.
    pub const CPU_QUOTA_CGROUP: &str = "cpu-quota-cgroup";
    pub const MEMORY_LIMIT_CGROUP: &str = "memory-limit-cgroup";

    /// How Wine waits for Windows objects: `ntsync`, `fsync`, `esync` or [`WINESERVER`].
    pub const WINE_SYNC: &str = "wine-sync";
    pub const WINESERVER: &str = "wineserver";

    /// The setting that turns a shader cache off, as `NAME=value`.
    pub const SHADER_CACHE_OFF: &str = "shader-cache-off";
    /// The folder of a shader cache that has reached its limit.
    pub const MESA_CACHE_FULL: &str = "mesa-shader-cache-full";
    pub const NVIDIA_CACHE_FULL: &str = "nvidia-shader-cache-full";
    /// The folder of a shader cache that the game may not write to, or whose disk is full.
    pub const SHADER_CACHE_UNWRITABLE: &str = "shader-cache-unwritable";

    /// Followed by a module's path, the key for a library that was put into the game from outside.
    /// The value is [`PRELOADED`], or the name of the Vulkan layer that it is.
    pub const INJECTED_LIBRARY: &str = "injected-library:";
    pub const PRELOADED: &str = "preloaded";
}
