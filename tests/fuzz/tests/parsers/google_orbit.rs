//! Google's `.orbit`. Its messages nest by length, so they are changed as trees.

use orbit_fuzz::parsers::GOOGLE_CAPTURE;
use orbit_fuzz::parsers::google_orbit::ProtobufField::{self, *};
use orbit_fuzz::parsers::google_orbit::{events, file};
use orbit_fuzz::{Rng, extreme, fuzz, mutate};
use orbit_tests::skip;

fn change(fields: &mut Vec<ProtobufField>, rng: &mut Rng) {
    if fields.is_empty() {
        return;
    }
    let at = rng.usize(..fields.len());
    match (rng.u8(..12), &mut fields[at]) {
        (0, _) => drop(fields.remove(at)),
        (1, field) => {
            let copies = vec![field.clone(); 1 << rng.u32(..5)];
            fields.splice(at..at, copies);
        }
        (2, _) => fields.push(Number(rng.u64(1..12), extreme(rng))),
        (_, Number(_, value)) => *value = extreme(rng),
        (_, Message(_, inner)) => change(inner, rng),
        (_, Bytes(_, bytes)) => mutate(bytes, rng),
        (_, Fixed(_, bytes)) => *bytes = extreme(rng).to_le_bytes()[..bytes.len()].to_vec(),
    }
}

#[test]
fn events_with_any_values() {
    let Some(seed) = events() else {
        skip!("ORBIT_TEST_DATA is not set");
    };
    let make = |rng: &mut Rng| {
        let mut events = seed.clone();
        (0..rng.usize(1..30)).for_each(|_| change(&mut events, rng));
        let mut file = file(&events, &[0, 1, 2]);
        if rng.u8(..8) == 0 {
            mutate(&mut file, rng);
        }
        file
    };
    fuzz(200, make, |file, _| (GOOGLE_CAPTURE.parse)(file));
}
