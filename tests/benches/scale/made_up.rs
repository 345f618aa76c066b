//! Opens made-up captures of 1, 10 and 100 million events.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use orbit_analysis::Selection;
use orbit_analysis::samples::{Measure, Profile};
use orbit_capture::*;
use orbit_tests::summary_row;

use crate::{Opened, seconds};

const THREADS: u32 = 64;
const FRAME_NS: u64 = 16_666_667;
const MS: u64 = 1_000_000;

/// A game with 64 threads. A frame has about 1,700 scopes, 130 samples, 190 states and slices, and
/// 40 GPU markers, and every 300th is slow.
struct Game {
    writer: Writer,
    rng: fastrand::Rng,
    names: Vec<NameId>,
    stacks: Vec<StackId>,
    time: Time,
}

impl Game {
    fn new() -> Self {
        let (mut writer, mut rng) = (Writer::new(), fastrand::Rng::with_seed(1));
        let names = (0..400)
            .map(|index| writer.name(&format!("scope {index}")))
            .collect();
        let module = writer.module(&Module {
            path: "/games/game".into(),
            ..Module::default()
        });
        let locate = |address| {
            let location = writer.location(module, address);
            let function = writer.function(module, &format!("function_{}", address / 4));
            writer.symbolize(
                location,
                &[SourceFrame {
                    function,
                    ..SourceFrame::default()
                }],
            );
            location
        };
        let locations = Vec::from_iter((0..20_000).map(locate));
        // Each stack shares some of its callers with an earlier one, as real stacks do.
        let mut paths = vec![locations[..8].to_vec()];
        for _ in 0..50_000 {
            let other = &paths[rng.usize(..paths.len())];
            let callers = &other[rng.usize(..4.min(other.len()))..];
            let own = Vec::from_iter((0..rng.usize(1..5)).map(|_| locations[rng.usize(..20_000)]));
            paths.push([&own[..], callers].concat());
        }
        let stacks = paths.iter().map(|path| writer.stack(path)).collect();
        Self {
            writer,
            rng,
            names,
            stacks,
            time: 1 << 40,
        }
    }

    fn scopes(&mut self, track: TrackId, depth: u16, during: TimeRange) {
        let step = (during.end - during.start) / 3;
        for part in 0..if depth == 0 { 2 } else { 3 } {
            let start = during.start + part * step + self.rng.u64(..step / 20);
            let end = start + self.rng.u64(step / 2..step * 9 / 10);
            let name =
                self.names[(track.index() * 31 + usize::from(depth) * 7 + part as usize) % 400];
            self.writer.push(
                track,
                Call {
                    start,
                    end,
                    depth,
                    name,
                    ..Call::default()
                },
            );
            if depth < 2 {
                self.scopes(track, depth + 1, start..end);
            }
        }
    }

    fn frame(&mut self, number: u64) {
        let start = self.time;
        let extra = if number % 300 == 299 { 40 * MS } else { 0 };
        self.time += FRAME_NS + self.rng.u64(..MS / 2) + extra;
        let window = self.writer.track(TrackKind::Presents, 1, 0, "game");
        self.writer.push(
            window,
            Present {
                time: start,
                tid: 1,
                ..Present::default()
            },
        );
        for tid in 1..=THREADS {
            let ran =
                start..start + 2 * MS + self.rng.u64(..MS / 4) + if tid == 1 { extra } else { 0 };
            let [calls, samples, states] = [
                TrackKind::Calls,
                TrackKind::Samples,
                TrackKind::ThreadStates,
            ]
            .map(|kind| self.writer.thread_track(kind, 1, tid));
            self.scopes(calls, 0, ran.clone());
            for time in ran.clone().step_by(MS as usize).skip(1) {
                // Squaring makes some stacks much hotter than others.
                let stack = self.stacks[(self.rng.f64().powi(2) * 50_000.0) as usize];
                let status = StackStatus::Complete;
                self.writer.push(
                    samples,
                    Sample {
                        time,
                        stack,
                        status,
                        weight: MS,
                        detail: None,
                    },
                );
            }
            for (state, start, end) in [
                (State::Running, ran.start, ran.end),
                (State::Sleeping, ran.end, self.time),
            ] {
                self.writer.push(
                    states,
                    ThreadState {
                        start,
                        end,
                        state,
                        ..ThreadState::default()
                    },
                );
            }
            let core = self.writer.track(TrackKind::Cpu, 0, tid.into(), "");
            self.writer.push(
                core,
                Slice {
                    start,
                    end: ran.end,
                    pid: 1,
                    tid,
                },
            );
        }
        let queue = self.writer.track(TrackKind::GpuMarkers, 1, 0, "graphics");
        for (index, start) in (start..).step_by(300_000).take(40).enumerate() {
            let (name, end) = (self.names[index], start + self.rng.u64(100_000..290_000));
            let precision = Precision::Exact;
            self.writer.push(
                queue,
                GpuSpan {
                    start,
                    end,
                    name,
                    precision,
                    submit: number,
                    ..GpuSpan::default()
                },
            );
        }
    }

    /// Writes at least that many events, flushing as a recorder does.
    fn record(mut self, events: usize, path: &Path) {
        let mut file = BufWriter::new(File::create(path).unwrap());
        let (mut bytes, mut written) = (FILE_HEADER.to_vec(), 0);
        for flush in 0.. {
            (0..24).for_each(|frame| self.frame(flush * 24 + frame));
            written += self.writer.pending_events();
            self.writer.take().encode(&mut bytes);
            if written >= events {
                break;
            }
            file.write_all(&std::mem::take(&mut bytes)).unwrap();
        }
        Batch::encode_end(&mut bytes);
        file.write_all(&bytes).unwrap();
    }
}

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
    println!("\n| events | {} | call tree |", Opened::COLUMNS);
    println!("|{}", "---|".repeat(10));
    for millions in sizes_in_millions {
        Game::new().record(millions * 1_000_000, &path);
        let opened = Opened::new(&path);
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
