//! Findings about the set-up.

use orbit_capture::{ProcessUsage, TrackKind};

use super::story::*;
use crate::explain::SetupFinding;
use crate::explain::SetupKind::*;

/// The findings on a steady run, in each frame of which wineserver runs for `wineserver_ns`.
fn findings_with(facts: &[(&str, &str)], wineserver_ns: u64) -> Vec<SetupFinding> {
    let mut story = Story::of_frames(RecordedBy::User, |story, _| {
        let start = story.now(MAIN);
        story.run(MAIN, 10, "update < main");
        let (end, process) = (story.now(MAIN), story.writer.name("wineserver"));
        let track = story.writer.track(TrackKind::ProcessUsage, 0, 0, "");
        let cpu = wineserver_ns;
        story.writer.push(
            track,
            ProcessUsage {
                start,
                end,
                process,
                cpu,
                ..Default::default()
            },
        );
        story.present(MAIN);
    });
    facts
        .iter()
        .for_each(|(key, value)| story.writer.fact(key, value));
    let explanation = story.explained();
    assert!(explanation.hitches.is_empty() && explanation.best_remedy.is_none());
    explanation.findings
}

#[test]
fn a_healthy_machine_has_none() {
    let facts = [
        ("gpu", "llvmpipe"),
        ("gpu-kind", "software"),
        ("cpu-governor", "powersave"),
        ("cpu-energy-preference", "balance_performance"),
        ("power-profile", "balanced"),
        ("wine-sync", "wineserver"),
    ];
    assert_eq!(findings_with(&facts, 1000), []);
    assert_eq!(findings_with(&[("wine-sync", "fsync")], MS), []);
}

#[test]
fn each_names_the_thing_to_change() {
    let better = |kind, gpu| vec![("gpu", "a GPU"), ("gpu-kind", kind), ("better-gpu", gpu)];
    let validation = "injected-library:/usr/lib/libVkLayer_khronos_validation.so";
    for (facts, kind, setting) in [
        (
            better("software", "amdgpu 0000:03:00.0"),
            SoftwareRendering,
            "amdgpu",
        ),
        (
            better("integrated", "amdgpu 0000:03:00.0"),
            IntegratedGpu,
            "DRI_PRIME=pci-0000_03_00_0",
        ),
        (
            better("integrated", "nvidia 0000:01:00.0"),
            IntegratedGpu,
            "__NV_PRIME_RENDER_OFFLOAD=1",
        ),
        (
            vec![(validation, "VK_LAYER_KHRONOS_validation")],
            ValidationLayer,
            "VK_INSTANCE_LAYERS",
        ),
        (
            vec![("cpu-governor", "powersave")],
            PowerSaving,
            "schedutil",
        ),
        (
            vec![("cpu-energy-preference", "power")],
            PowerSaving,
            "powerprofilesctl",
        ),
        (vec![("wine-sync", "wineserver")], WineSync, "ntsync"),
        (vec![("shader-cache-off", "A=1")], ShaderCacheOff, "A=1"),
        (
            vec![("mesa-shader-cache-full", "/c")],
            ShaderCacheFull,
            "MESA_SHADER_CACHE_MAX_SIZE",
        ),
        (
            vec![("shader-cache-unwritable", "/c")],
            ShaderCacheUnwritable,
            "/c",
        ),
    ] {
        let found = findings_with(&facts, MS);
        assert!(
            found.len() == 1 && found[0].kind == kind && found[0].remedy.contains(setting),
            "{found:?}"
        );
    }
}
