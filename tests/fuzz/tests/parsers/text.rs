//! The files that people edit: logs, presets, settings and snapshots.

use std::fs;
use std::time::Duration;

use orbit_annotate::symbols::{Search, unwind_snapshot};
use orbit_control::FlightOptions;
use orbit_files::Settings;
use orbit_files::presets::Preset;
use orbit_fuzz::{Rng, fuzz, mutate};
use orbit_user::Dirs;

/// One of the texts, damaged, and sometimes saved as UTF-16.
fn edited(texts: &[&str], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = rng.choice(texts).unwrap().as_bytes().to_vec();
    mutate(&mut bytes, rng);
    if rng.u8(..16) == 0 {
        let text = format!("\u{feff}{}", String::from_utf8_lossy(&bytes));
        bytes = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        mutate(&mut bytes, rng);
    }
    bytes
}

#[test]
fn mangohud_logs() {
    let mut log = "os,cpu,gpu,ram,kernel,driver\nLinux,Ryzen,Radeon,32,6.12,Mesa\n\
                   fps,frametime,cpu_load,elapsed\n"
        .to_owned();
    log.extend((1..15).map(|row| format!("62.5,16.0,{row}.5,{}\n", row * 16_000_000)));
    let european = log.replace(',', ";").replace('.', ",");
    let make = |rng: &mut Rng| edited(&[&log, &european], rng);
    fuzz(400, make, |file, rng| crate::import(file, rng));
}

#[test]
fn presets() {
    let ours = include_str!("../../../../files/src/presets/fixtures/version-1.orbitpreset");
    let googles = r#"# ORBIT preset file
        modules { key: "/opt/game" value { function_names: "tick(float)" 'caf\303\251\x21' } }
        modules: < value { frame_track_function_names: ["a", "b"] unknown: 7 }, key: "C:\\c.dll" >"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("preset");
    let make = |rng: &mut Rng| fs::write(&path, edited(&[ours, googles], rng)).unwrap();
    fuzz(1000, make, |(), _| {
        let Ok(preset) = Preset::load(&path) else {
            return false;
        };
        assert!(preset.hooks().len().max(preset.frame_tracks().len()) <= preset.functions.len());
        true
    });
}

#[test]
fn settings() {
    let home = tempfile::tempdir().unwrap();
    let dirs = Dirs::under(home.path());
    let mut settings = Settings::default();
    settings.capture.frame_tracks = vec!["tick".into()];
    settings.capture.flight_recorder = Some(FlightOptions {
        window: Duration::from_secs(10),
        disk_budget: 1 << 30,
    });
    settings.set_section("viewer", &[[1.5, 2.0]]);
    settings.save(&dirs).unwrap();
    let path = dirs.config.join("orbit/settings.json");
    let saved = fs::read_to_string(&path).unwrap();
    let make = |rng: &mut Rng| fs::write(&path, edited(&[&saved], rng)).unwrap();
    fuzz(1000, make, |(), _| Settings::load(&dirs).is_ok());
}

#[test]
fn snapshots() {
    let original = orbit_tests::repository().join("tests/fixtures/arm64-snapshot");
    let files = ["maps.txt", "regs.txt", "stack.data", "sampled"];
    let files = files.map(|name| (name, fs::read(original.join(name)).unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let make = |rng: &mut Rng| {
        let certain = rng.usize(..files.len());
        for (index, (name, mut bytes)) in files.clone().into_iter().enumerate() {
            if index == certain || rng.u8(..4) == 0 {
                mutate(&mut bytes, rng);
            }
            fs::write(folder.path().join(name), bytes).unwrap();
        }
    };
    let search = Search::default();
    fuzz(300, make, |(), _| {
        unwind_snapshot(folder.path(), &search).is_ok()
    });
}
