//! Captures of real sizes: how they are recorded, and how they open.
//!
//! Arguments choose among the parts `made-up`, `scopes` and `play`, and numbers are the made-up
//! sizes in millions. `ORBIT_BENCH_PLAY_SECONDS` is the length of the play, 600 unless set.

mod made_up;
mod recorded;
mod scope_games;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use orbit_analysis::explain::Explainer;
use orbit_analysis::frames::frame_tracks;
use orbit_capture::{Capture, read_in_steps};

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let numbers = Vec::from_iter(arguments.iter().flat_map(|word| word.parse::<usize>()));
    match arguments.first() {
        Some(&"keep-rate") => return scope_games::keep_rate(numbers[0], numbers[1]),
        Some(&"vary") => return scope_games::vary(),
        _ => {}
    }
    let parts = ["made-up", "scopes", "play"].map(|part| arguments.contains(&part));
    let [made_up, scopes, play] = parts.map(|named| named || parts == [false; 3]);
    if made_up {
        made_up::run(if numbers.is_empty() {
            &[1, 10, 100]
        } else {
            &numbers
        });
    }
    if scopes {
        recorded::scope_rates();
        recorded::scope_sizes();
    }
    if play {
        let seconds = env::var("ORBIT_BENCH_PLAY_SECONDS");
        recorded::play(seconds.map_or(600, |it| it.parse().expect("a number of seconds")));
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64())
}

/// A size in `/proc/PID/status`, in bytes.
fn memory(pid: u32, key: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? * 1024.0)
}

fn own_memory(key: &str) -> f64 {
    // SAFETY: it only returns free memory to the system.
    unsafe { libc::malloc_trim(0) };
    memory(std::process::id(), key).unwrap()
}

/// The CPU time of all the threads that a process has had, to a hundredth of a second.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat
        .rsplit_once(')')
        .unwrap()
        .1
        .split_whitespace()
        .skip(11)
        .take(2);
    ticks.map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// A capture, and what it took to open it as the viewer does. Sizes are in bytes an event.
struct OpenedCapture {
    capture: Capture,
    file: f64,
    memory: f64,
    peak: f64,
    frames_ready: f64,
    load: f64,
    cpu: f64,
}

impl OpenedCapture {
    const COLUMNS: &str = "play time | file | memory | peak memory | frames ready | full load | its CPU time | explain";

    fn new(path: &Path) -> Self {
        let (before, cpu) = (own_memory("VmRSS"), cpu_seconds(std::process::id()));
        fs::write("/proc/self/clear_refs", "5").expect("forget our peak memory");
        let (started, mut frames_ready) = (Instant::now(), None);
        let bytes = fs::read(path).unwrap();
        let loaded = read_in_steps(&bytes, |mut progress| {
            frames_ready.get_or_insert_with(|| {
                frame_tracks(&progress.snapshot());
                started.elapsed().as_secs_f64()
            });
            ControlFlow::Continue(())
        });
        let (capture, load) = (loaded.unwrap(), started.elapsed().as_secs_f64());
        let cpu = cpu_seconds(std::process::id()) - cpu;
        let events = capture.event_count() as f64;
        let file = bytes.len() as f64 / events;
        drop(bytes);
        let [memory, peak] = ["VmRSS", "VmHWM"].map(|key| (own_memory(key) - before) / events);
        let frames_ready = frames_ready.unwrap_or(load);
        Self {
            capture,
            file,
            memory,
            peak,
            frames_ready,
            load,
            cpu,
        }
    }

    fn millions_a_second(&self) -> f64 {
        self.capture.event_count() as f64 / self.load / 1e6
    }

    fn cells(&self) -> String {
        let Self {
            capture,
            file,
            memory,
            peak,
            load,
            cpu,
            ..
        } = self;
        let (found, explain) = seconds(|| {
            let track = &frame_tracks(capture)[0];
            Explainer::new(capture, track, None)
                .explain(0..track.frames.len())
                .hitches
                .len()
        });
        format!(
            "{:.0} s | {file:.1} B | {memory:.1} B | {peak:.1} B | {:.0} ms | {load:.2} s, {:.0} million a second | {cpu:.2} s | {:.0} ms for {found} hitches",
            (capture.range().end - capture.range().start) as f64 / 1e9,
            self.frames_ready * 1e3,
            self.millions_a_second(),
            explain * 1e3,
        )
    }
}
