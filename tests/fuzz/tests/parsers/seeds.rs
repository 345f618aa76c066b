//! Each parser on its seeds, whole and damaged, and on the inputs that once made it fail.

use std::fs;

use orbit_fuzz::parsers::{self, FuzzTarget};
use orbit_fuzz::{Rng, fuzz, mutate, within_caps};
use orbit_tests::{repository, skip};

fn check(parser: &FuzzTarget, quick_rounds: u64) {
    let findings = repository().join("tests/fuzz/findings").join(parser.name);
    for finding in fs::read_dir(findings).into_iter().flatten() {
        let input = fs::read(finding.unwrap().path()).unwrap();
        within_caps(|| (parser.parse)(&input));
    }

    let seeds = (parser.seeds)();
    if seeds.is_empty() {
        skip!("its seeds need ORBIT_TEST_DATA or a compiler");
    }
    for (index, seed) in seeds.iter().enumerate() {
        assert!(
            within_caps(|| (parser.parse)(seed)),
            "seed {index} is refused"
        );
    }
    let damaged = |rng: &mut Rng| {
        let mut input = rng.choice(&seeds).unwrap().clone();
        mutate(&mut input, rng);
        input
    };
    fuzz(quick_rounds, damaged, |input, _| (parser.parse)(input));
}

macro_rules! tests {
    ($($test:ident: $parser:ident, $quick_rounds:literal;)*) => {
        $(#[test] fn $test() { check(&parsers::$parser, $quick_rounds) })*
        const _: () = assert!([$($quick_rounds),*].len() == parsers::ALL.len());
    };
}

tests! {
    captures: CAPTURE, 50;
    google_captures: GOOGLE_CAPTURE, 50;
    mangohud_logs: MANGOHUD, 400;
    presentmon_logs: PRESENTMON, 400;
    trace_dat_files: TRACE_DAT, 1000;
    tracepoint_formats_and_records: TRACEPOINTS, 150;
    presets: PRESET, 1000;
    settings: SETTINGS, 1000;
    protocol_frames: PROTOCOL, 1000;
    perf_records: PERF_RECORD, 1000;
    rings_that_are_written_over: RING, 200;
    layer_records: LAYER_RECORDS, 200;
    instrument_records: INSTRUMENT_RECORDS, 200;
    jit_maps_and_dumps: JIT, 500;
    elf_files: ELF, 100;
    pe_files: PE, 100;
    snapshots: SNAPSHOT, 300;
}
