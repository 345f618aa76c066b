//! Our own file, with checksums that are sound whatever the chunks hold.

use orbit_analysis::explain::SlowFrames;
use orbit_analysis::frames::{FrameTrack, frame_tracks};
use orbit_capture::*;
use orbit_fuzz::parsers::capture::{VERSION_1, bodies, forge, game, parse};
use orbit_fuzz::{Rng, extreme, fuzz, mutate, take_varint, varint};
use orbit_tests::{Run, Sandbox};

#[test]
fn chunks_that_hold_anything() {
    let seeds = [bodies(VERSION_1), bodies(&game()), bodies(&game())];
    let make = |rng: &mut Rng| {
        let mut bodies = rng.choice(&seeds).unwrap().clone();
        for _ in 0..rng.usize(1..5) {
            let [one, other] = [(); 2].map(|()| rng.usize(..bodies.len()));
            match rng.u8(..16) {
                0 => bodies[one].0 = rng.u16(..43),
                1 => bodies.swap(one, other),
                2 => bodies.push(bodies[one].clone()),
                _ => mutate(&mut bodies[one].1, rng),
            }
        }
        let mut file = FILE_HEADER.to_vec();
        file.extend(bodies.iter().flat_map(|(kind, body)| forge(*kind, body)));
        if rng.u8(..16) == 0 {
            mutate(&mut file, rng);
        }
        file
    };
    fuzz(400, make, |file, _| parse(file));
}

/// The contents of an event chunk, with about one value in `odds` replaced.
fn with_other_values(mut from: &[u8], odds: u32, rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    let mut copy = |from: &mut &[u8], may_change: bool| {
        let value = take_varint(from).unwrap();
        let changes = may_change && rng.u32(..odds) == 0;
        out.extend(varint(if changes { extreme(rng) } else { value }));
        value
    };
    while !from.is_empty() {
        let [_track, _depth, rows, columns] = [(); 4].map(|()| copy(&mut from, false));
        for column in 1..=columns {
            let is_constant = column < columns && copy(&mut from, false) == 0;
            for _ in 0..if is_constant { 1 } else { rows } {
                copy(&mut from, true);
            }
        }
    }
    out
}

#[test]
fn events_that_have_any_values() {
    let (seed, sandbox) = (bodies(&game()), Sandbox::new());
    let make = |rng: &mut Rng| {
        let mut file = FILE_HEADER.to_vec();
        for (kind, body) in &seed {
            let odds = [3, 20, 200, 2000, 2000][rng.usize(..5)];
            file.extend(match *kind >= EventKind::Present as u16 {
                true => forge(*kind, &with_other_values(body, odds, rng)),
                false => forge(*kind, body),
            });
        }
        file
    };
    fuzz(400, make, |file, rng| {
        let capture = read(file).unwrap();
        assert!(parse(file));
        if rng.u8(..16) == 0 {
            std::fs::write(sandbox.path("any"), file).unwrap();
            let command = ["report --top-down --waiting", "report --json", "explain"];
            let words = rng.choice(command).unwrap().split(' ');
            let outcome = sandbox.orbit().args(words).arg("any").run();
            assert!(
                !outcome.stderr.contains("panicked") && outcome.code() <= 2,
                "{outcome}"
            );
        }
        // The rounds are worth most while there is still a hitch to explain.
        let has_hitch =
            |track: &FrameTrack| !SlowFrames::find(&track.frames, None).hitches.is_empty();
        frame_tracks(&capture).iter().any(has_hitch)
    });
}
