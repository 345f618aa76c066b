//! Times Vulkan calls through several chains of layers, in one process and in turns, so that all
//! of them meet the same noise. It prints one CSV row for each measurement.

mod timed_device;

use std::ffi::CStr;
use std::{env, io};

use anyhow::Result;
use clap::Parser;
use orbit_samples::VulkanLoader;
use serde::Serialize;

use timed_device::TimedDevice;

const WARM_UP_ROUNDS: u32 = 10;

/// Measures the CPU time that layers add to Vulkan calls. Orbit's layer must be installed, or this
/// program started by `orbit record`.
#[derive(Parser)]
struct CallCostArgs {
    #[arg(long, default_value_t = 200)]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum LayerChain {
    Plain,
    PlainAgain,
    /// No layer, and the program takes every timestamp that Orbit would.
    OwnTimestamps,
    Orbit,
    Mangohud,
    MesaOverlay,
}

impl LayerChain {
    const ALL: [Self; 6] = [
        Self::Plain,
        Self::PlainAgain,
        Self::OwnTimestamps,
        Self::Orbit,
        Self::Mangohud,
        Self::MesaOverlay,
    ];

    /// The loader looks at the variables anew for each instance.
    fn switch_implicit_layers(self) {
        let flag = |variant| if self == variant { "1" } else { "0" };
        for (name, variant) in [
            ("ENABLE_ORBIT_VULKAN_LAYER", Self::Orbit),
            ("MANGOHUD", Self::Mangohud),
        ] {
            // SAFETY: the driver's threads, the only others so far, have no work and so read nothing.
            unsafe { env::set_var(name, flag(variant)) };
        }
    }

    fn explicit_layers(self) -> &'static [&'static CStr] {
        match self {
            Self::MesaOverlay => &[c"VK_LAYER_MESA_overlay"],
            _ => &[],
        }
    }
}

/// Thread CPU times of one round.
#[derive(Serialize)]
struct RoundTimes {
    variant: LayerChain,
    draw_ns: f64,
    frame_ns: u64,
    marker_ns: f64,
    threaded_marker_ns: f64,
    /// How often the recording threads slept, which they would on a shared lock.
    threaded_sleeps: i64,
}

fn main() -> Result<()> {
    let (options, loader) = (CallCostArgs::parse(), VulkanLoader::open()?);
    let mut subjects = Vec::new();
    for variant in LayerChain::ALL {
        variant.switch_implicit_layers();
        let takes_timestamps = variant == LayerChain::OwnTimestamps;
        let subject = TimedDevice::create(&loader, variant.explicit_layers(), takes_timestamps)?;
        subjects.push((variant, subject));
    }

    let (mut output, mut random) = (
        csv::Writer::from_writer(io::stdout()),
        fastrand::Rng::with_seed(1),
    );
    for round in 0..WARM_UP_ROUNDS + options.rounds {
        random.shuffle(&mut subjects);
        for (variant, subject) in &subjects {
            let (threaded_marker_ns, threaded_sleeps) = subject.markers(timed_device::THREADS)?;
            let row = RoundTimes {
                variant: *variant,
                draw_ns: subject.draws()?,
                frame_ns: subject.frame()?,
                marker_ns: subject.markers(1)?.0,
                threaded_marker_ns,
                threaded_sleeps,
            };
            if round >= WARM_UP_ROUNDS {
                output.serialize(row)?;
            }
        }
    }
    output.flush()?;
    subjects
        .into_iter()
        .for_each(|(_, subject)| subject.destroy());
    Ok(())
}
