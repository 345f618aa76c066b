//! What the commands do with a capture once it has been read.

use std::io::sink;

use fastrand::Rng;
use orbit_analysis::compare::{ComparedRun, compare};
use orbit_analysis::explain::Explainer;
use orbit_analysis::frames::{DEFAULT_BUDGET, FrameStats, frame_tracks};
use orbit_analysis::samples::{Measure, Profile};
use orbit_analysis::{Selection, kernel, spans};
use orbit_capture::{Capture, Track};
use orbit_formats::export::{ExportTable, Format};

/// Opens a file of another tool as `orbit` does, and uses it.
pub(super) fn import(file: &[u8]) -> bool {
    let import = orbit_formats::importer(&file[..file.len().min(4096)]);
    let capture = import.and_then(|import| import(file).ok());
    capture.inspect(exercise).is_some()
}

/// Analyses and exports a capture, since a value that a parser lets through ends up there.
pub(super) fn exercise(capture: &Capture) {
    // Each capture gets only some of the slow steps, and the same ones each time.
    let mut rng = Rng::with_seed(capture.range().end ^ capture.event_count() as u64);
    let held: usize = capture.tracks().map(Track::len).sum();
    assert_eq!(held, capture.event_count());
    let (range, all) = (capture.range(), &Selection::all());
    for lane in capture.tracks().flat_map(Track::lanes) {
        let resolution = (range.end - range.start) / 100;
        lane.summarize(&range, resolution, |bucket| {
            assert!(bucket.start <= bucket.end)
        });
    }

    for track in frame_tracks(capture).iter().take(3) {
        FrameStats::of(&track.frames, DEFAULT_BUDGET);
        Explainer::new(capture, track, None).explain(0..track.frames.len());
        if rng.u8(..4) == 0 {
            let run = || [(); 2].map(|()| ComparedRun::new(capture, track, all));
            compare(&run(), &run());
        }
    }
    spans::statistics(capture, all);
    kernel::timelines(capture, all);
    kernel::scheduling(capture, all);
    kernel::thread_states(capture, all);
    kernel::counters(capture, all);
    kernel::Links::new(capture);
    for measure in [Measure::Cpu, Measure::Waiting, Measure::PageFaults] {
        let profile = Profile::new(capture, all, measure);
        profile.functions();
        for mut tree in [profile.top_down_by_thread(), profile.bottom_up()] {
            tree.walk(|_, node| node.depth < 20);
        }
    }

    let table = rng.choice(ExportTable::all()).unwrap();
    for format in [Format::Csv, *rng.choice(Format::ALL).unwrap()] {
        // A format may refuse what it cannot hold.
        _ = format.write(capture, table, all, &mut sink());
    }
}
