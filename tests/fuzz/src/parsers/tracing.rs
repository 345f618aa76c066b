//! trace-cmd's file, and the formats and records of tracepoints.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use orbit_capture::Writer;
use orbit_tests::test_data;
use orbit_tracepoints::{
    TaskIds, TraceInterpreter, TraceSetup, TracepointDecoder, TracepointFormat, TracepointRecord,
};

use super::commands::exercise;
use super::parts::{join, split};
use crate::mutate::extreme;

/// Two CPUs on which threads take turns, made up, with an overflow and each option that we read.
pub const VERSION_6: &[u8] = include_bytes!("../../seeds/version-6.dat");
const VERSION_7: &[u8] = include_bytes!("../../seeds/version-7.dat");
pub const VERSION_7_ZSTD: &[u8] = include_bytes!("../../seeds/version-7-zstd.dat");

const RELEASES: [&str; 4] = [
    "4.11.0-rc4+",
    "5.10.0-32-amd64",
    "6.12.122+deb12-amd64",
    "7.3.4+deb13-amd64",
];

pub(super) fn trace_dat_seeds() -> Vec<Vec<u8>> {
    [VERSION_6, VERSION_7, VERSION_7_ZSTD].map(Vec::from).into()
}

/// The first part is a byte of options and the kernel's release. Each further part is the text of a
/// `format` file, or else a record behind its time, CPU, pid, tid and a byte of options.
pub(super) fn parse_tracepoints(input: &[u8]) -> bool {
    let mut parts = split(input);
    let Some((options, release)) = parts.next().and_then(<[u8]>::split_first) else {
        return false;
    };
    let (formats, records): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with(b"name:"));
    let mut decoder = TracepointDecoder::new(&String::from_utf8_lossy(release));
    for text in formats {
        if let Ok(format) = TracepointFormat::parse(&String::from_utf8_lossy(text)) {
            _ = decoder.add(&format);
        }
    }
    let setup = TraceSetup {
        watched_since: (options & 1 != 0).then_some(0),
        followed: (options & 2 != 0).then_some(&[1, 2]),
        thread_states: true,
        in_container: options & 4 != 0,
        monotonic: options & 8 != 0,
    };
    let (mut kernel, mut out, mut time) =
        (TraceInterpreter::new(decoder, &setup), Writer::new(), 0);
    for part in records {
        let Some((time_bytes, [cpu, pid, tid, options, bytes @ ..])) = part.split_first_chunk()
        else {
            continue;
        };
        time = u64::from_le_bytes(*time_bytes);
        let [cpu, pid, tid] = [*cpu, *pid, *tid].map(u32::from);
        let current = (options & 1 != 0).then_some(TaskIds { pid, tid });
        let record = TracepointRecord {
            time,
            cpu,
            bytes,
            current,
        };
        kernel.record(&record, &mut out);
        if options >> 2 == 0 {
            kernel.gap(Some(cpu), time, time.saturating_add(2000), &mut out);
        }
    }
    kernel.finish(time, &mut out);
    let capture = out.into_capture();
    exercise(&capture);
    capture.event_count() > 0
}

/// The real formats of several kernels, from `ORBIT_TEST_DATA`, with made-up records.
pub(super) fn tracepoint_seeds() -> Vec<Vec<u8>> {
    let Some(data) = test_data() else {
        return Vec::new();
    };
    let mut rng = Rng::with_seed(0);
    let seed = |release: &&str| {
        let (mut decoder, mut formats) = (TracepointDecoder::new(release), Vec::new());
        let mut parts = vec![[&[rng.u8(..)], release.as_bytes()].concat()];
        for text in format_files(&data.join("tracefs-formats").join(release)) {
            if let Ok(format) = TracepointFormat::parse(&text)
                && decoder.add(&format) == Ok(true)
            {
                formats.push(format);
                parts.push(text.into());
            }
        }
        for time in (1..100u64).map(|step| step * 1000) {
            let source = [rng.u8(..3), rng.u8(..3), rng.u8(..4), rng.u8(..)];
            let bytes = record(rng.choice(&formats).unwrap(), &mut rng);
            parts.push([&time.to_le_bytes()[..], &source, &bytes].concat());
        }
        join(parts)
    };
    RELEASES.iter().cycle().take(16).map(seed).collect()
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
