//! Internal to Orbit, with no stable API: the in-game libraries as bytes, so that one binary
//! delivers everything.

#![forbid(unsafe_code)]

/// `libOrbitVulkanLayer.so`.
pub static LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));

/// The same for 32-bit games, if the compiler had that target.
pub static LAYER_32: Option<&[u8]> =
    if_built(include_bytes!(concat!(env!("OUT_DIR"), "/layer-32.so")));

/// `libOrbitOpenGL.so`.
pub static OPENGL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/opengl.so"));

/// The same for 32-bit games, if the compiler had that target.
pub static OPENGL_32: Option<&[u8]> =
    if_built(include_bytes!(concat!(env!("OUT_DIR"), "/opengl-32.so")));

/// `libOrbitInstrument.so`.
pub static INSTRUMENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/instrument.so"));

const fn if_built(bytes: &[u8]) -> Option<&[u8]> {
    if bytes.is_empty() { None } else { Some(bytes) }
}
