//! Findings about the set-up. They hold for a whole capture, whether or not any frame was slow.

use orbit_capture::{ALL_TIME, Capture, ProcessUsage, TrackKind, setup_facts as facts};

use super::remedies::{Remedy, shader_cache};
use super::thresholds::BUSY_WINESERVER_SHARE;
use super::verdict::{Cause, SetupFinding, SetupKind};
use super::window::Subject;
use crate::selection::length;

/// Those that usually cost most come first. `causes` are those of the capture's slow frames.
pub(super) fn findings(subject: &Subject<'_>, causes: &[&Cause]) -> Vec<SetupFinding> {
    let capture = subject.capture;
    let found = [
        slower_gpu(capture),
        validation_layer(capture),
        power_saving(capture),
        wine_sync(subject, causes),
        shader_cache::problem(capture),
    ];
    found.into_iter().flatten().collect()
}

fn fact<'a>(capture: &'a Capture, key: &str) -> Option<&'a str> {
    capture.facts().get(key).map(String::as_str)
}

fn finding(kind: SetupKind, summary: String, remedy: String) -> Option<SetupFinding> {
    Some(SetupFinding {
        kind,
        summary,
        remedy,
    })
}

/// Software or an integrated GPU is no mistake on a machine that has nothing else.
fn slower_gpu(capture: &Capture) -> Option<SetupFinding> {
    let (driver, address) = fact(capture, facts::BETTER_GPU)?.split_once(' ')?;
    let used = fact(capture, facts::GPU)?;
    let (kind, how, remedy) = match fact(capture, facts::GPU_KIND)? {
        facts::SOFTWARE => (
            SetupKind::SoftwareRendering,
            "in software",
            Remedy::InstallGpuDriver,
        ),
        facts::INTEGRATED => (
            SetupKind::IntegratedGpu,
            "on the integrated GPU",
            match driver {
                "nvidia" => Remedy::OffloadToNvidia,
                _ => Remedy::OffloadToMesa,
            },
        ),
        _ => return None,
    };
    let as_mesa_spells_it = address.replace([':', '.'], "_");
    finding(
        kind,
        format!("the game draws {how}, with {used}, while the {driver} GPU at {address} is there"),
        remedy.text(&[("driver", driver), ("address", &as_mesa_spells_it)]),
    )
}

fn validation_layer(capture: &Capture) -> Option<SetupFinding> {
    let injected =
        (capture.facts().keys()).filter_map(|it| it.strip_prefix(facts::INJECTED_LIBRARY));
    let mut paths = injected.chain(capture.modules().map(|(_, it)| &*it.path));
    paths.find(|path| path.contains("VkLayer_khronos_validation"))?;
    finding(
        SetupKind::ValidationLayer,
        "the Vulkan validation layer is on, and checks every call".to_owned(),
        Remedy::DisableValidation.text(&[]),
    )
}

/// Where the processor chooses its own clock, which gives it an energy preference, `powersave` is
/// the ordinary governor and follows the load. Elsewhere it pins the clock to its minimum.
fn power_saving(capture: &Capture) -> Option<SetupFinding> {
    let settings = [
        facts::CPU_GOVERNOR,
        facts::CPU_ENERGY_PREFERENCE,
        facts::POWER_PROFILE,
    ];
    let is_intel_pstate = fact(capture, facts::CPU_FREQUENCY_DRIVER) == Some("intel_pstate");
    let (summary, remedy) = match settings.map(|key| fact(capture, key)) {
        [Some("powersave"), None, _] if !is_intel_pstate => (
            "the CPU's governor is `powersave`, which holds it at its lowest clock",
            Remedy::ChangeGovernor,
        ),
        [_, Some("power"), _] => (
            "the CPU's governor is set to save power: its energy preference is `power`",
            Remedy::PerformanceProfile,
        ),
        [_, _, Some("low-power")] => (
            "the machine's power profile is `low-power`",
            Remedy::PerformanceProfile,
        ),
        _ => return None,
    };
    let remedy = remedy.text(&[("processor", "CPU")]);
    finding(SetupKind::PowerSaving, summary.to_owned(), remedy)
}

/// Plain Wine is no problem for a game that rarely waits for a Windows object.
fn wine_sync(subject: &Subject<'_>, causes: &[&Cause]) -> Option<SetupFinding> {
    let (capture, frames) = (subject.capture, &subject.track.frames);
    fact(capture, facts::WINE_SYNC).filter(|it| *it == facts::WINESERVER)?;
    let is_server = |name: &str| name.starts_with(facts::WINESERVER);
    let mut threads = causes
        .iter()
        .flat_map(|it| it.waiting_tids.iter().chain(&it.tid));
    let is_on_a_path =
        threads.any(|tid| capture.thread(*tid).is_some_and(|it| is_server(&it.name)));
    let usage = (capture.tracks_of(TrackKind::ProcessUsage))
        .flat_map(|track| track.events::<ProcessUsage>(&ALL_TIME))
        .filter(|it| is_server(capture.text(it.process)));
    let busy: f64 = usage.map(|it| it.cpu as f64).sum();
    let recorded = frames
        .iter()
        .filter(|it| !subject.left_out.touch(&it.range()));
    let played: f64 = recorded.map(|it| length(&it.range()) as f64).sum();
    if !is_on_a_path && busy <= BUSY_WINESERVER_SHARE * played {
        return None;
    }
    finding(
        SetupKind::WineSync,
        "Wine runs without ntsync, fsync or esync, so the game's waits go through wineserver"
            .to_owned(),
        Remedy::UseFastWineSync.text(&[]),
    )
}
