//! Writes large captures of a game that never ran, for the benchmarks of loading and of drawing.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use orbit_capture::*;

const THREADS: u32 = 64;
const FRAME_NS: u64 = 16_666_667;
const START: Time = 1 << 40;
const MS: u64 = 1_000_000;

/// A game with 64 threads. A frame has about 1,700 scopes, 130 samples, 190 states and slices, and
/// 40 GPU markers, and every 300th is slow.
pub struct MadeUpGame {
    writer: Writer,
    rng: fastrand::Rng,
    names: Vec<NameId>,
    stacks: Vec<StackId>,
    time: Time,
    cores: u32,
    /// How many threads are busy through the whole frame, with scopes five deep.
    deep_threads: u32,
}

impl MadeUpGame {
    /// The same game every time.
    #[expect(clippy::new_without_default, reason = "it makes 50,000 stacks")]
    pub fn new() -> Self {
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
            time: START,
            cores: THREADS,
            deep_threads: 0,
        }
    }

    /// Fills the top of the timeline as a real game does, which is the most costly to draw: the
    /// threads share 16 cores, and the first four have about 240 scopes a frame each.
    pub fn crowded(self) -> Self {
        Self {
            cores: 16,
            deep_threads: 4,
            ..self
        }
    }

    fn scopes(&mut self, track: TrackId, depth: u16, deepest: u16, during: TimeRange) {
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
            if depth < deepest {
                self.scopes(track, depth + 1, deepest, start..end);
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
            // The threads of one core take turns.
            let turn = u64::from((tid - 1) / self.cores) * 4 * MS;
            let ran = start + turn
                ..start + turn + 2 * MS + self.rng.u64(..MS / 4) + if tid == 1 { extra } else { 0 };
            let [calls, samples, states] = [
                TrackKind::Calls,
                TrackKind::Samples,
                TrackKind::ThreadStates,
            ]
            .map(|kind| self.writer.thread_track(kind, 1, tid));
            match tid <= self.deep_threads {
                true => self.scopes(calls, 0, 4, start..self.time),
                false => self.scopes(calls, 0, 2, ran.clone()),
            }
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
                        ..Sample::default()
                    },
                );
            }
            for (state, start, end) in [
                (State::Running, ran.start, ran.end),
                (State::Sleeping, ran.end, self.time + turn),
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
            let core = ((tid - 1) % self.cores + 1).into();
            let core = self.writer.track(TrackKind::Cpu, 0, core, "");
            self.writer.push(
                core,
                Slice {
                    start: ran.start,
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

    /// Writes at least that many events, flushing as a recorder does. Returns the capture's length
    /// in nanoseconds.
    pub fn record(mut self, events: usize, path: &Path) -> u64 {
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
        self.time - START
    }
}
