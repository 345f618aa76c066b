//! The files that people edit: logs, presets and settings.

use std::fs;
use std::time::Duration;

use orbit_collector::FlightOptions;
use orbit_files::Settings;
use orbit_files::presets::Preset;
use orbit_user::Dirs;

const SETTINGS_FILE: &str = "orbit/settings.json";

/// Each text as it is, and the last one as UTF-16 too.
fn saved(texts: &[&str]) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", texts[texts.len() - 1]);
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = texts.iter().map(|text| text.as_bytes().to_vec());
    plain.chain([utf16]).collect()
}

pub(super) fn mangohud_seeds() -> Vec<Vec<u8>> {
    let mut log = "os,cpu,gpu,ram,kernel,driver\nLinux,Ryzen,Radeon,32,6.12,Mesa\n\
                   fps,frametime,cpu_load,elapsed\n"
        .to_owned();
    log.extend((1..15).map(|row| format!("62.5,16.0,{row}.5,{}\n", row * 16_000_000)));
    let european = log.replace(',', ";").replace('.', ",");
    saved(&[&log, &european])
}

pub(super) fn presentmon_seeds() -> Vec<Vec<u8>> {
    let log = |header: &str| {
        let shown = |row| if row % 4 == 0 { "NA" } else { "20.5" };
        let row = |row| {
            format!(
                "game.exe,7,0x1,{}.5,16.0,0.5,{},16.0\n",
                row * 16,
                shown(row)
            )
        };
        let rows = String::from_iter((1..25).map(row));
        format!("Application,ProcessID,SwapChainAddress,{header}\n{rows}")
    };
    saved(&[
        &log("TimeInMs,MsBetweenPresents,MsInPresentAPI,MsUntilDisplayed,MsAnimationError"),
        &log("CPUStartTime,FrameTime,CPUWait,DisplayLatency,DisplayedTime"),
    ])
}

pub(super) fn parse_preset(input: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let Ok(preset) = Preset::load(file.path()) else {
        return false;
    };
    assert!(preset.hooks().len().max(preset.frame_tracks().len()) <= preset.functions.len());
    true
}

pub(super) fn preset_seeds() -> Vec<Vec<u8>> {
    let ours = include_str!("../../../../files/src/presets/fixtures/version-1.orbitpreset");
    let googles = r#"# ORBIT preset file
        modules { key: "/opt/game" value { function_names: "tick(float)" 'caf\303\251\x21' } }
        modules: < value { frame_track_function_names: ["a", "b"] unknown: 7 }, key: "C:\\c.dll" >"#;
    saved(&[ours, googles])
}

pub(super) fn parse_settings(input: &[u8]) -> bool {
    let home = tempfile::tempdir().unwrap();
    let dirs = Dirs::under(home.path());
    let path = dirs.config.join(SETTINGS_FILE);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, input).unwrap();
    Settings::load(&dirs).is_ok()
}

pub(super) fn settings_seeds() -> Vec<Vec<u8>> {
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
    vec![fs::read(dirs.config.join(SETTINGS_FILE)).unwrap()]
}
