//! Games whose presents are even, on a display that is simulated refresh by refresh.

use std::collections::VecDeque;

use orbit_capture::*;

use crate::explain::{DisplayFindingKind as Kind, Explainer, Explanation};
use crate::frames::frame_tracks;

const MS: u64 = 1_000_000;
const REFRESH: u64 = 16_666_667;
const START: Time = 100 * REFRESH;
/// The compositor takes what is ready this long before a refresh.
const LATCH: u64 = 3 * MS;

struct Scene {
    presents: u64,
    /// The time of each present, and how long its GPU work goes on after it.
    present: Box<dyn Fn(u64) -> Time>,
    gpu_ns: fn(u64) -> u64,
    /// Whether every picture is shown in turn. Otherwise the newest is.
    is_fifo: bool,
    is_variable: bool,
    /// The refreshes that the compositor sleeps through.
    missed: &'static [u64],
}

impl Scene {
    /// The first present comes 10 ms before a refresh. Each has up to 0.2 ms of jitter.
    fn paced(frame_ns: u64) -> Self {
        let jitter = |index: u64| fastrand::Rng::with_seed(index).u64(..MS / 5);
        Self {
            presents: 1500,
            present: Box::new(move |index| START - 10 * MS + index * frame_ns + jitter(index)),
            gpu_ns: |_| MS,
            is_fifo: false,
            is_variable: false,
            missed: &[],
        }
    }

    fn ready(&self, index: u64) -> Time {
        (self.present)(index) + (self.gpu_ns)(index)
    }

    /// 0 for a picture that is dropped.
    fn display_times(&self) -> Vec<Time> {
        if self.is_variable {
            return (0..self.presents).map(|it| self.ready(it) + MS).collect();
        }
        let mut times = vec![0; self.presents as usize];
        let mut waiting = VecDeque::from_iter(0..self.presents);
        for refresh in (0..4 * self.presents).filter(|it| !self.missed.contains(it)) {
            let time = START + refresh * REFRESH;
            let ready = waiting
                .iter()
                .take_while(|it| self.ready(**it) <= time - LATCH);
            let taken = ready
                .take(if self.is_fifo { 1 } else { usize::MAX })
                .count();
            if let Some(index) = waiting.drain(..taken).next_back() {
                times[index as usize] = time;
            }
        }
        times
    }

    fn explained(&self) -> Explanation {
        let mut writer = Writer::new();
        let window = writer.frame_track(FrameSource::Vulkan, 1, 0, "game");
        let results = writer.track(TrackKind::DisplayResults, 1, 0, "game");
        let queue = writer.track(TrackKind::GpuCommandBuffers, 1, 0, "queue");
        for (index, displayed) in (0..).zip(self.display_times()) {
            let time = (self.present)(index);
            let present = Present {
                time,
                blocked: Some(1000),
                ..Present::default()
            };
            writer.push(window, present);
            let result = DisplayResult {
                time,
                displayed,
                source: DisplaySource::Wayland,
                refresh: (!self.is_variable).then_some(REFRESH),
                variable_refresh: self.is_variable,
                ..DisplayResult::default()
            };
            writer.push(results, result);
            let work = GpuSpan {
                start: time - MS,
                end: self.ready(index),
                kind: GpuSpanKind::CommandBuffer,
                precision: Precision::Exact,
                submit_time: time - MS,
                ..GpuSpan::default()
            };
            writer.push(queue, work);
        }
        let capture = writer.into_capture();
        let track = &frame_tracks(&capture)[0];
        Explainer::new(&capture, track, None).explain(0..track.frames.len())
    }

    /// The one finding, which must be all that there is to say.
    #[track_caller]
    fn finding(&self, kind: Kind) -> (Vec<usize>, String) {
        let explanation = self.explained();
        let kinds = Vec::from_iter(explanation.display.iter().map(|it| it.kind));
        assert_eq!(
            (kinds, explanation.hitches.len()),
            (vec![kind], 0),
            "{:#?}",
            explanation.display
        );
        let finding = &explanation.display[0];
        (finding.frames.clone(), finding.summary.clone())
    }
}

#[test]
fn a_game_in_step_with_its_display_has_no_finding() {
    for frame_ns in [REFRESH, 2 * REFRESH, REFRESH / 2, REFRESH / 5] {
        assert_eq!(Scene::paced(frame_ns).explained().display, [], "{frame_ns}");
    }
    let is_variable = true;
    let scene = Scene::paced(22 * MS);
    assert_eq!(
        Scene {
            is_variable,
            ..scene
        }
        .explained()
        .display,
        []
    );
}

#[test]
fn a_frame_that_the_gpu_finishes_late_misses_its_refresh() {
    let scene = Scene {
        gpu_ns: |index| if index % 400 == 201 { 9 * MS } else { MS },
        ..Scene::paced(REFRESH)
    };
    let (frames, summary) = scene.finding(Kind::MissedRefresh);
    assert_eq!(frames, [201, 601, 1001, 1401]);
    assert!(summary.contains("the GPU finished too late"), "{summary}");
}

#[test]
fn a_present_that_is_too_little_late_for_a_hitch_misses_its_refresh() {
    let late = |index| if index == 300 { 3 * MS } else { 0 };
    let scene = Scene {
        present: Box::new(move |index| START - 6 * MS + index * REFRESH + late(index)),
        ..Scene::paced(REFRESH)
    };
    let (_, summary) = scene.finding(Kind::MissedRefresh);
    assert!(
        summary.starts_with("1 frame missed a refresh because the game presented"),
        "{summary}"
    );
}

#[test]
fn a_frame_that_was_ready_in_time_is_the_compositors_fault() {
    for is_fifo in [false, true] {
        let scene = Scene {
            missed: &[300],
            is_fifo,
            ..Scene::paced(REFRESH)
        };
        let (frames, summary) = scene.finding(Kind::LateCompositor);
        assert_eq!(frames, [if is_fifo { 299 } else { 300 }]);
        assert!(summary.ends_with("by 16.7 ms"), "{summary}");
    }
}

#[test]
fn a_limiter_near_or_far_from_the_displays_rate_beats_against_it() {
    for fps in [40.0, 45.0, 58.0, 59.9, 60.2, 62.0, 90.0] {
        let (_, summary) = Scene::paced((1e9 / fps) as u64).finding(Kind::LimiterBeat);
        let rates = [format!("{fps:.2} FPS"), "60.00 Hz".into()];
        assert!(rates.iter().all(|rate| summary.contains(rate)), "{summary}");
    }
}

#[test]
fn a_limiter_at_the_displays_rate_beats_where_its_presents_meet_the_deadline() {
    let paced = Scene::paced(REFRESH).present;
    let scene = Scene {
        present: Box::new(move |index| paced(index) + 6 * MS - MS / 10),
        ..Scene::paced(REFRESH)
    };
    assert!(scene.finding(Kind::LimiterBeat).0.len() > 100);
}

#[test]
fn frames_that_wait_behind_two_others_are_a_queue() {
    // The game makes three frames at once, and from then on one for each that is shown.
    let present =
        |index: u64| START - 10 * MS + index.saturating_sub(2) * REFRESH + index.min(2) * MS;
    let scene = Scene {
        present: Box::new(present),
        is_fifo: true,
        ..Scene::paced(REFRESH)
    };
    let (frames, summary) = scene.finding(Kind::FrameQueue);
    assert!(
        frames.len() > 1400 && summary.ends_with("adds 24.7 ms of latency"),
        "{summary}"
    );
}

#[test]
fn a_hitch_is_not_reported_a_second_time_for_showing_on_screen() {
    let paced = Scene::paced(REFRESH).present;
    let scene = Scene {
        present: Box::new(move |index| paced(index) + u64::from(index >= 500) * 3 * REFRESH),
        ..Scene::paced(REFRESH)
    };
    let explanation = scene.explained();
    assert_eq!(
        (explanation.hitches.len(), explanation.display),
        (1, vec![])
    );
}
