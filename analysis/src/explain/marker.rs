//! The colour and the shape that stand for each kind of cause, in the viewer and in reports.

use super::verdict::CauseKind;

/// Hues for a dark background, in the order of the kinds. None is red, which is kept for errors and
/// losses, or the slate blue of ordinary frames. Neighbouring hues get different shapes.
const COLORS: [u32; 20] = [
    0xff9d3c, 0xf0e442, 0xb9b4ff, 0x4fd067, 0xa8744a, 0x35e0e8, 0xff8fd0, 0x9aa332, 0xa45cf0,
    0x12a08c, 0xffd2b0, 0x5b74ff, 0xc4ff8a, 0xd935b5, 0x3f8f3a, 0xc4798a, 0xc99700, 0xd0f4ff,
    0x7d5a96, 0x7fb59a,
];
const UNKNOWN_COLOR: u32 = 0xe0e0e0;

/// Convex outlines within a square from -1 to 1, clockwise, with y pointing down.
/// The first kinds have them solid, and the next ones hollow.
const SHAPES: [&[[f32; 2]]; 10] = [
    &[[-1.0, -0.9], [1.0, -0.9], [0.0, 1.0]],
    &[[0.0, -1.0], [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]],
    &[[-0.8, -0.8], [0.8, -0.8], [0.8, 0.8], [-0.8, 0.8]],
    &[[0.0, -1.0], [1.0, 0.9], [-1.0, 0.9]],
    &[[-1.0, -0.4], [1.0, -0.4], [1.0, 0.4], [-1.0, 0.4]],
    &[[-0.9, -1.0], [1.0, 0.0], [-0.9, 1.0]],
    &[[-0.4, -1.0], [0.4, -1.0], [0.4, 1.0], [-0.4, 1.0]],
    &[[0.9, -1.0], [0.9, 1.0], [-1.0, 0.0]],
    &[[0.2, -1.0], [1.0, -1.0], [-0.2, 1.0], [-1.0, 1.0]],
    &[[-1.0, -1.0], [-0.2, -1.0], [1.0, 1.0], [0.2, 1.0]],
];
const UNKNOWN_SHAPE: &[[f32; 2]] = &[
    [-0.4, -0.9],
    [0.4, -0.9],
    [0.9, -0.4],
    [0.9, 0.4],
    [0.4, 0.9],
    [-0.4, 0.9],
    [-0.9, 0.4],
    [-0.9, -0.4],
];

// `Unknown` is the last kind, so this fails to compile when a new kind has no colour or no
// marker of its own.
const _: () = assert!(CauseKind::Unknown as usize <= COLORS.len());
const _: () = assert!(CauseKind::Unknown as usize <= 2 * SHAPES.len());

impl CauseKind {
    /// As `0xRRGGBB`.
    pub fn color(self) -> u32 {
        match self {
            Self::Unknown => UNKNOWN_COLOR,
            known => COLORS[known as usize],
        }
    }

    /// The corners of its marker, which tells kinds apart for those who cannot tell their colours.
    pub fn shape(self) -> &'static [[f32; 2]] {
        match self {
            Self::Unknown => UNKNOWN_SHAPE,
            known => SHAPES[known as usize % SHAPES.len()],
        }
    }

    /// Whether its marker is drawn as an outline, because an earlier kind has the same shape.
    pub fn is_hollow(self) -> bool {
        self != Self::Unknown && self as usize >= SHAPES.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_kinds_look_alike() {
        let distance = |a: u32, b: u32| {
            let channels = a.to_be_bytes().into_iter().zip(b.to_be_bytes());
            channels
                .map(|(a, b)| f32::from(a.abs_diff(b)).powi(2))
                .sum::<f32>()
                .sqrt()
        };
        for (first, a) in COLORS.into_iter().enumerate() {
            for (second, b) in COLORS.into_iter().enumerate().take(first) {
                let is_same_shape = first % SHAPES.len() == second % SHAPES.len();
                let least = if is_same_shape { 90.0 } else { 45.0 };
                assert!(distance(a, b) >= least, "{a:06x} and {b:06x}");
            }
        }
        for (index, shape) in SHAPES.iter().enumerate() {
            assert!(!SHAPES[..index].contains(shape) && *shape != UNKNOWN_SHAPE);
        }
    }
}
