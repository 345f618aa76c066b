//! libFuzzer on the parser that `ORBIT_FUZZ_PARSER` names, in the current folder. `scripts/fuzz`
//! builds and runs it. Without that variable, it lists the parsers.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs, panic, process};

use orbit_fuzz::parsers::{ALL, FuzzTarget};

static PARSER: LazyLock<&FuzzTarget> = LazyLock::new(|| {
    let Ok(name) = env::var("ORBIT_FUZZ_PARSER") else {
        ALL.iter().for_each(|parser| println!("{}", parser.name));
        process::exit(0);
    };
    let parser = ALL.iter().find(|parser| parser.name == name);
    parser.unwrap_or_else(|| panic!("there is no parser `{name}`"))
});

fn prepare() {
    for (index, seed) in (PARSER.seeds)().iter().enumerate() {
        fs::write(format!("corpus/seed-{index}"), seed).unwrap();
    }
    // libFuzzer's hook ends the process at the first panic, which would hide all later findings.
    drop(panic::take_hook());
}

/// Keeps the shortest input for each place of a panic.
fn keep_finding(place: &str, input: &[u8]) {
    let path = format!("findings/{}", place.replace(['/', ':'], "-"));
    if !fs::metadata(&path).is_ok_and(|kept| kept.len() <= input.len() as u64) {
        fs::write(path, input).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    if let Err(place) = orbit_fuzz::try_within_caps(|| (PARSER.parse)(input)) {
        keep_finding(&place, input);
    }
});
