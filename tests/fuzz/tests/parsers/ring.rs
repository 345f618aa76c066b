//! The ring's own framing. The test plays the game.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use orbit_fuzz::{Rng, extreme, fuzz};
use orbit_shared_mem::{Event, Geometry, Kind, Reader, Ring, Settings, Start};

/// Writes over the control page, the lanes' headers or the first records while `meanwhile` runs. A
/// cursor that stayed wrong would end its lane, and leave nothing for later rounds to test.
fn scribbled<T>(file: &File, rng: &mut Rng, meanwhile: impl FnOnce(&mut Rng) -> T) -> T {
    let area = rng.choice([0..208, 4096..4096 + 144, 65536..65536 + 8192]);
    let (place, value) = (rng.u64(area.unwrap()) & !7, extreme(rng).to_ne_bytes());
    let read = || {
        let mut word = [0; 8];
        file.read_exact_at(&mut word, place).unwrap();
        word
    };
    let before = read();
    file.write_all_at(&value, place).unwrap();
    let result = meanwhile(rng);
    if read() == value {
        file.write_all_at(&before, place).unwrap();
    }
    result
}

/// Returns whether any record came through.
fn write_and_read(ring: &Ring, file: &File, rng: &mut Rng) -> bool {
    let open = |_: &mut Rng| Reader::open(file.as_fd(), Start::Now, &Settings::default());
    let Ok(mut reader) = scribbled(file, rng, open) else {
        return false;
    };
    let mut any = false;
    for _ in 0..20 {
        let write = |rng: &mut Rng| {
            for number in 0..rng.u64(..30) {
                ring.write(1, &number, &[0; 70][..rng.usize(..70)]);
            }
        };
        scribbled(file, rng, write);
        scribbled(file, rng, |_| {
            reader.drain(|_, event| any |= matches!(event, Event::Record(_)))
        });
    }
    any
}

#[test]
fn a_ring_that_is_written_over() {
    let geometry = Geometry {
        lanes: 2,
        lane_bytes: 128 << 10,
    };
    let ring = Ring::with_geometry(Kind::Vulkan, geometry).unwrap();
    let file = File::from(ring.fd().try_clone_to_owned().unwrap());
    fuzz(200, |_| (), |(), rng| write_and_read(ring, &file, rng));
}
