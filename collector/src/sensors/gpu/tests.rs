//! Made-up sysfs trees. The files are those of real cards' dumps, and the values are ours.

use std::fs;

use orbit_capture::Sensor::*;
use orbit_capture::Writer;
use tempfile::TempDir;

use super::super::polling::Reading::{self, Level, Total};
use super::super::tests::{read, tree};
use super::*;

const RADEON: &str = "AMD Radeon RX 6800 (RADV NAVI21)";

/// A machine with these cards: each a driver, an address, and further files.
type MadeUpCard<'a> = (&'a str, &'a str, &'a [(&'a str, &'a str)]);

fn machine(cards: &[MadeUpCard<'_>]) -> TempDir {
    let mut files = Vec::new();
    for (number, (driver, address, more)) in cards.iter().enumerate() {
        let path = |file| format!("class/drm/card{number}/{file}");
        files.push((
            path("device/uevent"),
            format!("DRIVER={driver}\nPCI_SLOT_NAME={address}"),
        ));
        files.extend(
            more.iter()
                .map(|(file, text)| (path(file), text.to_string())),
        );
    }
    tree(&Vec::from_iter(
        files.iter().map(|(path, text)| (&**path, &**text)),
    ))
}

fn game_gpu(sys: &TempDir, device: &str) -> Option<GameGpu> {
    GameGpu::find(sys.path(), std::process::id(), device, &SharedWriter::new())
}

fn write_metrics(sys: &TempDir, version: [u8; 2], size: u16, fields: &[(usize, &[u8])]) {
    let mut bytes = vec![0xff; size.into()];
    for (offset, field) in [(0, &size.to_le_bytes()[..]), (2, &version)]
        .iter()
        .chain(fields)
    {
        bytes[*offset..offset + field.len()].copy_from_slice(field);
    }
    fs::write(sys.path().join("class/drm/card0/device/gpu_metrics"), bytes).unwrap();
}

fn radeon_readings(
    version: [u8; 2],
    size: u16,
    fields: &[(usize, &[u8])],
) -> Vec<(Sensor, Reading)> {
    let files = [("device/hwmon/hwmon3/freq1_input", "700000000")];
    let sys = machine(&[("amdgpu", "0000:03:00.0", &files)]);
    write_metrics(&sys, version, size, fields);
    read(game_gpu(&sys, RADEON).unwrap())
}

#[test]
fn a_radeon_at_its_power_limit_with_the_hot_spot_bit_that_is_always_set() {
    let fields: [(usize, &[u8]); 4] = [
        (4, &61u16.to_le_bytes()),
        (22, &250u16.to_le_bytes()),
        (54, &2400u16.to_le_bytes()),
        (112, &(1u64 << 36 | 1).to_le_bytes()),
    ];
    let expected = [
        (GpuClock, Level(2400.0)),
        (GpuPower, Level(250.0)),
        (GpuTemperature, Level(61.0)),
        (GpuPowerThrottling, Level(100.0)),
        (GpuHeatThrottling, Level(0.0)),
    ];
    assert_eq!(radeon_readings([1, 3], 120, &fields), expected);
}

#[test]
fn an_apu_has_other_units_and_what_it_lacks_is_unknown() {
    let fields: [(usize, &[u8]); 2] = [(4, &8150u16.to_le_bytes()), (40, &15_500u16.to_le_bytes())];
    let expected = [
        (GpuPower, Level(15.5)),
        (GpuTemperature, Level(81.5)),
        (GpuClock, Level(700.0)),
    ];
    assert_eq!(radeon_readings([2, 2], 128, &fields), expected);
}

#[test]
fn metrics_of_an_unknown_version_or_cut_short_are_not_guessed_at() {
    let clock: [(usize, &[u8]); 1] = [(54, &2400u16.to_le_bytes())];
    let from_text = [(GpuClock, Level(700.0))];
    assert_eq!(radeon_readings([1, 6], 120, &clock), from_text);
    assert_eq!(radeon_readings([1, 3], 4, &[]), from_text);
}

#[test]
fn version_3_throttles_while_its_counters_grow() {
    let sys = machine(&[("amdgpu", "0000:03:00.0", &[])]);
    let mut gpu = game_gpu(&sys, RADEON).unwrap();
    let mut read_with = |heat: u32| {
        write_metrics(
            &sys,
            [3, 0],
            264,
            &[(232, &[9, 0, 0, 0]), (248, &heat.to_le_bytes())],
        );
        let mut readings = Readings::default();
        gpu.read(&mut readings);
        readings.0
    };
    assert_eq!(read_with(5), []);
    let expected = [
        (GpuPowerThrottling, Level(0.0)),
        (GpuHeatThrottling, Level(100.0)),
    ];
    assert_eq!(read_with(8), expected);
}

#[test]
fn i915_and_xe() {
    let i915 = [
        ("gt_act_freq_mhz", "900"),
        ("gt/gt0/throttle_reason_status", "1"),
        ("gt/gt0/throttle_reason_pl1", "0"),
        ("gt/gt0/throttle_reason_thermal", "1"),
    ];
    let sys = machine(&[("i915", "0000:00:02.0", &i915)]);
    let expected = [
        (GpuClock, Level(900.0)),
        (GpuPowerThrottling, Level(0.0)),
        (GpuHeatThrottling, Level(100.0)),
    ];
    assert_eq!(
        read(game_gpu(&sys, "Intel(R) Xe Graphics").unwrap()),
        expected
    );

    let idle_xe = [
        ("device/tile0/gt0/freq0/act_freq", "0"),
        ("device/hwmon/hwmon0/energy2_input", "3000000"),
    ];
    let sys = machine(&[("xe", "0000:03:00.0", &idle_xe)]);
    assert_eq!(
        read(game_gpu(&sys, "Intel(R) Arc(tm) B580").unwrap()),
        [(GpuPower, Total(3.0))]
    );
}

#[test]
fn a_sleeping_card_is_not_read() {
    let files = [
        ("device/power/runtime_status", "suspended"),
        ("device/gpu_busy_percent", "3"),
    ];
    let sys = machine(&[("amdgpu", "0000:03:00.0", &files)]);
    assert_eq!(read(game_gpu(&sys, RADEON).unwrap()), []);
}

/// The kind of the game's GPU, the better one, and the address of the card that would be read.
fn chosen(sys: &TempDir, device: &str) -> [String; 3] {
    let writer = SharedWriter::new();
    let gpu = GameGpu::find(sys.path(), std::process::id(), device, &writer);
    let out: &Writer = &writer.lock();
    let [kind, better] =
        [setup_facts::GPU_KIND, setup_facts::BETTER_GPU].map(|it| out.stated_fact(it));
    [kind, better, gpu.as_ref().map(GameGpu::address)].map(|it| it.unwrap_or_default().to_owned())
}

#[test]
fn only_the_games_card_is_chosen_and_a_better_one_is_noted() {
    let laptop = machine(&[
        ("i915", "0000:00:02.0", &[]),
        ("nvidia", "0000:01:00.0", &[]),
    ]);
    let better = "nvidia 0000:01:00.0";
    assert_eq!(
        chosen(&laptop, "Intel(R) UHD Graphics"),
        ["integrated", better, "0000:00:02.0"]
    );
    assert_eq!(
        chosen(&laptop, "NVIDIA GeForce RTX 4060"),
        ["discrete", "", "0000:01:00.0"]
    );
    assert_eq!(
        chosen(&laptop, "llvmpipe (LLVM 15.0.6, 256 bits)"),
        ["software", better, ""]
    );
    let server = machine(&[("ast", "0000:02:00.0", &[])]);
    assert_eq!(chosen(&server, "llvmpipe"), ["software", "", ""]);

    let asleep = [
        ("device/hwmon/hwmon2/fan1_input", "0"),
        ("device/power/runtime_status", "suspended"),
    ];
    let apu = [("device/hwmon/hwmon1/in1_input", "900")];
    let all_amd = machine(&[
        ("amdgpu", "0000:03:00.0", &asleep),
        ("amdgpu", "0000:08:00.0", &apu),
    ]);
    let expected = ["integrated", "amdgpu 0000:03:00.0", "0000:08:00.0"];
    assert_eq!(chosen(&all_amd, "AMD Radeon 780M"), expected);
}
