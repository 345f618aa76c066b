//! Opens made-up captures of 1, 10 and 100 million events.

use orbit_analysis::Selection;
use orbit_analysis::samples::{Measure, Profile};
use orbit_capture::{Capture, Track, TrackKind};
use orbit_tests::{MadeUpGame, summary_row};

use crate::{OpenedCapture, seconds};

/// The time to build the top-down tree of at most a million samples, and their number.
fn call_tree(capture: &Capture) -> (f64, u64) {
    let samples: usize = capture.tracks_of(TrackKind::Samples).map(Track::len).sum();
    let whole = capture.range();
    let length = (whole.end - whole.start) as f64 * (1e6 / samples as f64).min(1.0);
    let selection = Selection::during(whole.start..whole.start + length as u64);
    let (profile, time) = seconds(|| {
        let profile = Profile::new(capture, &selection, Measure::Cpu);
        profile.top_down().walk(|_, node| node.depth < 3);
        profile
    });
    (time, profile.total().samples)
}

pub(crate) fn run(sizes_in_millions: &[usize]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scale.orbitcap");
    println!("\n| events | {} | call tree |", OpenedCapture::COLUMNS);
    println!("|{}", "---|".repeat(10));
    for millions in sizes_in_millions {
        MadeUpGame::new().record(millions * 1_000_000, &path);
        let opened = OpenedCapture::new(&path);
        let (tree, samples) = call_tree(&opened.capture);
        let tree = format!("{:.0} ms for {samples} samples", tree * 1e3);
        println!("| {millions} million | {} | {tree} |", opened.cells());
        if Some(millions) == sizes_in_millions.last() {
            let rate = opened.millions_a_second();
            let rate = format!("{rate:.0} million a second, at {millions} million");
            summary_row("Full load", "at least 20 million events a second", &rate);
            summary_row("Call tree of a million samples", "under 100 ms", &tree);
        }
    }
}
