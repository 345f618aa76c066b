//! The ring's own framing. This plays a game with a stray pointer.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use fastrand::Rng;
use orbit_shared_mem::{Geometry, LaneEvent, ReadFrom, Ring, RingKind, RingReader, RingSettings};

use crate::mutate::extreme;

/// The offset and length of the control page, of the lanes' headers and of the first records.
const AREAS: [(u64, u64); 3] = [(0, 208), (4096, 144), (65536, 8192)];

/// An area, a place in it, a count of records, and the eight bytes to write there.
type StrayWrite = [u8; 12];

/// A ring is never freed, so all inputs share one.
static RING: LazyLock<(&Ring, File)> = LazyLock::new(|| {
    let geometry = Geometry {
        lanes: 2,
        lane_bytes: 128 << 10,
    };
    let ring = Ring::with_geometry(RingKind::Vulkan, geometry).unwrap();
    (ring, ring.fd().try_clone_to_owned().unwrap().into())
});

/// Keeps the ring damaged while `meanwhile` runs. A cursor that stayed wrong would end its lane, and
/// leave nothing for later inputs to test.
fn while_damaged<T>(stray: &StrayWrite, meanwhile: impl FnOnce() -> T) -> T {
    let ([area, low, high, _, value @ ..], file) = (*stray, &RING.1);
    let (start, len) = AREAS[usize::from(area) % AREAS.len()];
    let place = start + u64::from(u16::from_le_bytes([low, high])) * 8 % len;
    let read = || {
        let mut word = [0; 8];
        file.read_exact_at(&mut word, place).unwrap();
        word
    };
    let before = read();
    file.write_all_at(&value, place).unwrap();
    let result = meanwhile();
    if read() == value {
        file.write_all_at(&before, place).unwrap();
    }
    result
}

/// The input is a list of stray writes: one while the reader opens the ring, and then in turn one
/// while records are written and one while they are read. Returns whether any record came through.
pub(super) fn parse(input: &[u8]) -> bool {
    let (ring, file) = &*RING;
    let Some((first, rest)) = input.as_chunks().0.split_first() else {
        return false;
    };
    let open = || RingReader::open(file.as_fd(), ReadFrom::Now, &RingSettings::default());
    let Ok(mut reader) = while_damaged(first, open) else {
        return false;
    };
    let mut any = false;
    for [writing, reading] in rest.as_chunks().0.iter().take(100) {
        while_damaged(writing, || {
            for number in 0..u64::from(writing[3] % 32) {
                ring.write(1, &number, &[0; 255][..reading[3].into()]);
            }
        });
        while_damaged(reading, || {
            reader.drain(|_, event| any |= matches!(event, LaneEvent::Record(_)))
        });
    }
    any
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seed = |number| {
        let mut rng = Rng::with_seed(number);
        // The first three land where no record is yet, so that something is read.
        let mut input = [2, 255, 3, 5, 0, 0, 0, 0, 0, 0, 0, 0].repeat(3);
        for _ in 0..40 {
            input.extend(rng.u32(..).to_le_bytes());
            input.extend(extreme(&mut rng).to_le_bytes());
        }
        input
    };
    (0..8).map(seed).collect()
}
