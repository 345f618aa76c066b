//! How long the views of a million samples take.

use std::hint::black_box;
use std::time::Instant;

use orbit_analysis::Selection;
use orbit_analysis::samples::{CallTree, Measure, Profile, StackLabel};
use orbit_capture::*;

const SAMPLES: u64 = 1_000_000;
const THREADS: u32 = 16;
const FUNCTIONS: u64 = 5000;

/// A program in which each function calls four others, the first most often. A sample is 10 to 30
/// calls deep, at one of eight instructions. The further down, the more often a call is the first.
fn capture(sameness: u64) -> Capture {
    let mut writer = Writer::new();
    let mut locations = Vec::new();
    for address in 0..FUNCTIONS * 8 {
        let location = writer.location(ModuleId::NONE, address + 1);
        let frame = SourceFrame {
            function: writer.function(ModuleId::NONE, &format!("f{}", address / 8)),
            ..SourceFrame::default()
        };
        writer.symbolize(location, &[frame]);
        locations.push(location);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for time in 0..SAMPLES {
        let tid = random.u32(..THREADS);
        let (mut function, mut frames) = (u64::from(tid % 4), Vec::new());
        for depth in 0..random.u64(10..=30) {
            let call = if random.u64(..4 + sameness * depth) < 3 {
                random.u64(1..4)
            } else {
                0
            };
            frames.push(locations[(function * 8 + call) as usize]);
            function = (function * 31 + call * 1201 + 7) % FUNCTIONS;
        }
        frames.push(locations[(function * 8 + random.u64(..8)) as usize]);
        frames.reverse();
        let sample = Sample {
            time,
            stack: writer.stack(&frames),
            status: StackStatus::Complete,
            weight: 1_000_000,
            detail: None,
            is_spinning: false,
        };
        let track = writer.thread_track(TrackKind::Samples, 1, tid + 1);
        writer.push(track, sample);
    }
    writer.into_capture()
}

/// The best of nine, which other work on the machine disturbs least.
fn row<T>(name: &str, mut work: impl FnMut() -> T) {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let best = (0..9).map(once).min().unwrap_or_default();
    println!("| {name} | {:.1} ms |", best.as_secs_f64() * 1e3);
}

fn main() {
    for sameness in [40, 4] {
        measure(capture(sameness));
    }
}

fn measure(capture: Capture) {
    let select = || Profile::new(&capture, &Selection::all(), Measure::Cpu);
    let profile = select();
    let (nodes, paths) = (
        capture.stack_count(),
        profile.stacks_of(StackLabel::All).len(),
    );
    println!("\n{SAMPLES} samples, {nodes} stack nodes, {paths} distinct call paths\n");
    println!("| step | time |\n|---|---|");
    row("selecting", select);
    row("function report", || profile.functions());
    row("top-down", || profile.top_down());
    row("top-down by thread", || profile.top_down_by_thread());
    row("bottom-up", || profile.bottom_up());
    let mut tree = profile.top_down();
    row("flame graph, 2,000 pixels", || {
        tree.flames(CallTree::ROOT, 0.0005)
    });
}
