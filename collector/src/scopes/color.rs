//! The colours of `Orbit.h`.

/// `None` for 0, which leaves the choice to the viewer.
pub(super) fn rgba(color: u32) -> Option<[u8; 4]> {
    (color != 0).then_some(color.to_be_bytes())
}
