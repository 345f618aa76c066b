//! An entry point and seeds for each parser that we wrote.

pub mod capture;
mod commands;
pub mod google_orbit;
mod modules;
mod parts;
mod records;
mod ring;
mod text;
pub mod tracing;

use orbit_service::link::fuzzing as protocol;

pub struct FuzzTarget {
    pub name: &'static str,
    /// Parses the input and uses the result. Returns whether the input was accepted.
    pub parse: fn(&[u8]) -> bool,
    /// Inputs that it accepts. There are none if the data or the compiler for them is missing.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! parsers {
    ($($constant:ident: $name:literal, $parse:expr, $seeds:expr;)*) => {
        $(pub const $constant: FuzzTarget = FuzzTarget { name: $name, parse: $parse, seeds: $seeds };)*
        pub const ALL: &[FuzzTarget] = &[$($constant),*];
    };
}

parsers! {
    CAPTURE: "capture", capture::parse, capture::seeds;
    GOOGLE_CAPTURE: "google-capture", commands::import, google_orbit::seeds;
    MANGOHUD: "mangohud", commands::import, text::mangohud_seeds;
    PRESENTMON: "presentmon", commands::import, text::presentmon_seeds;
    TRACE_DAT: "trace-dat", commands::import, tracing::trace_dat_seeds;
    TRACEPOINTS: "tracepoints", tracing::parse_tracepoints, tracing::tracepoint_seeds;
    PRESET: "preset", text::parse_preset, text::preset_seeds;
    SETTINGS: "settings", text::parse_settings, text::settings_seeds;
    PROTOCOL: "protocol", protocol::read_frames, protocol::example_frames;
    PERF_RECORD: "perf-record", records::parse_perf, records::perf_seeds;
    RING: "ring", ring::parse, ring::seeds;
    LAYER_RECORDS: "layer-records", records::parse_layer, records::layer_seeds;
    INSTRUMENT_RECORDS: "instrument-records", records::parse_instrument, records::instrument_seeds;
    JIT: "jit", modules::parse_jit, modules::jit_seeds;
    ELF: "elf", modules::parse_module, modules::elf_seeds;
    PE: "pe", modules::parse_module, modules::pe_seeds;
    SNAPSHOT: "snapshot", modules::parse_snapshot, modules::snapshot_seeds;
}
