//! Internal to Orbit, with no stable API: the in-game libraries as bytes, so that one binary
//! delivers everything.

#![forbid(unsafe_code)]

/// `libOrbitVulkanLayer.so`.
pub static LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libOrbitVulkanLayer.so"));

/// `libOrbitInstrument.so`.
pub static INSTRUMENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libOrbitInstrument.so"));
