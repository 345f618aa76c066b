//! trace-cmd's file, and the formats and records of tracepoints.

use std::fs;
use std::path::Path;

use orbit_capture::Writer;
use orbit_fuzz::{Rng, extreme, fuzz, mutate};
use orbit_tests::{skip, test_data};
use orbit_tracepoints::{
    TaskIds, TraceInterpreter, TraceSetup, TracepointDecoder, TracepointFormat, TracepointRecord,
};

/// Two CPUs on which threads take turns, made up, with an overflow and each option that we read.
pub(crate) const VERSION_6: &[u8] = include_bytes!("../../seeds/version-6.dat");
const VERSION_7: &[u8] = include_bytes!("../../seeds/version-7.dat");
pub(crate) const VERSION_7_ZSTD: &[u8] = include_bytes!("../../seeds/version-7-zstd.dat");

#[test]
fn files_of_each_version() {
    let make = |rng: &mut Rng| {
        let seed = rng.choice([VERSION_6, VERSION_7, VERSION_7_ZSTD]).unwrap();
        let mut file = seed.to_vec();
        mutate(&mut file, rng);
        file
    };
    fuzz(1000, make, |file, rng| crate::import(file, rng));
}

fn format_files(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    let within = |path: &std::path::PathBuf| match path.ends_with("format") {
        true => vec![fs::read_to_string(path).unwrap()],
        false => format_files(path),
    };
    paths.iter().flat_map(within).collect()
}

/// Most numbers are small, so that threads, fences and strings meet again.
fn record(format: &TracepointFormat, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = [format.id.to_le_bytes(), [rng.u8(..16), 0]].concat();
    for _ in 0..if rng.u8(..32) == 0 {
        rng.usize(..24)
    } else {
        24
    } {
        let word = match rng.u8(..32) {
            0 => extreme(rng) as u32,
            1..12 => rng.u32(..4),
            _ => 0,
        };
        bytes.extend(word.to_le_bytes());
    }
    bytes
}

#[test]
fn tracepoint_formats_and_records() {
    let Some(data) = test_data() else {
        skip!("ORBIT_TEST_DATA is not set");
    };
    let releases = [
        "4.11.0-rc4+",
        "5.10.0-32-amd64",
        "6.12.122+deb12-amd64",
        "7.3.4+deb13-amd64",
    ];
    let kernels = releases.map(|it| (it, format_files(&data.join("tracefs-formats").join(it))));
    let make = |rng: &mut Rng| {
        let (release, mut texts) = rng.choice(&kernels).unwrap().clone();
        for text in texts.iter_mut().filter(|_| rng.bool()).collect::<Vec<_>>() {
            let mut bytes = std::mem::take(text).into_bytes();
            mutate(&mut bytes, rng);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        (release, texts)
    };
    fuzz(150, make, |(release, texts), rng| {
        let (mut decoder, mut out) = (TracepointDecoder::new(release), Writer::new());
        let mut formats =
            Vec::from_iter(texts.iter().flat_map(|text| TracepointFormat::parse(text)));
        formats.retain(|format| decoder.add(format) == Ok(true));
        let setup = TraceSetup {
            watched_since: rng.bool().then_some(0),
            followed: rng.bool().then_some(&[1, 2]),
            thread_states: true,
            in_container: rng.bool(),
            monotonic: rng.bool(),
        };
        let (mut kernel, mut time) = (TraceInterpreter::new(decoder, &setup), 0u64);
        for _ in 0..200 * formats.len().min(1) {
            time = match rng.u8(..) {
                0 => extreme(rng),
                _ => time.saturating_add(rng.u64(..1000)),
            };
            let (cpu, bytes) = (rng.u32(..3), &record(rng.choice(&formats).unwrap(), rng));
            let (pid, tid) = (rng.u32(..3), rng.u32(..4));
            let current = rng.bool().then_some(TaskIds { pid, tid });
            kernel.record(
                &TracepointRecord {
                    time,
                    cpu,
                    bytes,
                    current,
                },
                &mut out,
            );
            if rng.u8(..64) == 0 {
                kernel.gap(Some(cpu), time, time.saturating_add(2000), &mut out);
            }
        }
        kernel.finish(time, &mut out);
        let capture = out.into_capture();
        crate::exercise(&capture, rng);
        capture.event_count() > 0
    });
}
