//! Causes outside the game.

use orbit_capture::Sensor::*;
use orbit_capture::*;

use super::story::*;
use super::{BOTH_RECORDERS, assert_verdict};
use crate::explain::{Cause, CauseKind, Explainer, Explanation};
use crate::frames::frame_tracks;

const GIB: f64 = (1u64 << 30) as f64;
const FSYNC: &str = "sys_fsync < libc.so.6!fsync < save < main";

impl Story {
    /// Readings at the present moment of the main thread.
    fn read(&mut self, readings: &[(Sensor, f64)]) {
        let time = self.now(MAIN);
        for &(sensor, value) in readings {
            let track = self.writer.track(sensor.track_kind(), 0, 0, sensor.name());
            let value = Value::Float(value);
            self.writer.push(track, Counter { time, value });
        }
    }

    /// What a process used from `start` until now.
    fn used(&mut self, name: &str, start: Time, usage: ProcessUsage) {
        let (end, process) = (self.now(MAIN), self.writer.name(name));
        let track = self.writer.track(TrackKind::ProcessUsage, 0, 0, "");
        let process_id = OUTSIDER;
        self.writer.push(
            track,
            ProcessUsage {
                start,
                end,
                process,
                process_id,
                ..usage
            },
        );
    }

    /// The main thread is ready to run, and the capture does not show who has its core.
    fn wait_for_a_core(&mut self, ms: u64) {
        let state = State::Runnable;
        self.state(
            MAIN,
            ms * MS,
            ThreadState {
                state,
                ..Default::default()
            },
        );
    }

    fn draw(&mut self, ms: u64) {
        let ns = self.submit(MAIN, &[("scene", ms)]);
        let wait = "sys_ioctl < libvulkan_radeon.so!wait < draw < main";
        self.inside(MAIN, "vkWaitForFences", |it| {
            it.wait(MAIN, ns, wait, Wakeup::Interrupt, None)
        });
    }
}

fn cpu(ms: u64) -> ProcessUsage {
    ProcessUsage {
        cpu: ms * MS,
        ..Default::default()
    }
}

/// Frames that become slow for good. `tell` is told whether a frame is one of those.
fn slowdown(tell: impl Fn(&mut Story, bool)) -> Explanation {
    let mut story = Story::new(RecordedBy::Root);
    for frame in 0..500 {
        tell(&mut story, frame >= 300);
        story.present(MAIN);
    }
    story.explained()
}

/// The cause of nearly all that the one episode lost.
#[track_caller]
fn main_cause(explanation: &Explanation) -> &Cause {
    let [episode] = &explanation.episodes[..] else {
        panic!("one episode was expected: {explanation:#?}");
    };
    assert!(
        episode.causes[0].excess_ns * 10 >= episode.lost_ns * 8,
        "{episode:#?}"
    );
    &episode.causes[0]
}

#[test]
fn the_process_that_began_to_use_the_cores_is_named_and_not_the_busiest() {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        let start = story.now(MAIN);
        story.run(MAIN, 10, "update < main");
        if special {
            story.wait_for_a_core(50);
            story.used("indexer", start, cpu(60));
        }
        let elapsed = (story.now(MAIN) - start) / MS;
        story.used("encoder", start, cpu(4 * elapsed));
        story.present(MAIN);
    });
    let explanation = story.explained();
    let cause = assert_verdict(&explanation, CauseKind::Preempted, "indexer");
    assert!(cause.process.as_deref() == Some("indexer") && cause.remedy.contains("indexer"));
}

#[test]
fn a_busy_process_is_not_blamed_for_the_games_own_work() {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        let start = story.now(MAIN);
        story.writer.fact("cores", "2");
        story.run(MAIN, 10, "update < main");
        if special {
            story.sleep(MAIN, 50 * MS, "autosave < main");
            story.used("indexer", start, cpu(110));
        }
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Sleep, "autosave");
}

#[test]
fn a_hog_that_starves_the_display_server_makes_threads_wait_for_cores() {
    for (pressure, kind, culprit) in [
        (100.0, CauseKind::Preempted, "indexer"),
        (0.0, CauseKind::Present, "vkQueuePresentKHR"),
    ] {
        let story = Story::of_frames(RecordedBy::User, |story, special| {
            let start = story.now(MAIN);
            story.writer.fact("cores", "2");
            story.read(&[(CpuPressure, if special { pressure } else { 0.0 })]);
            story.run(MAIN, 10, "update < main");
            if special {
                let wait = "sys_poll < libvulkan_radeon.so!present < main";
                story.inside(MAIN, "vkQueuePresentKHR", |it| {
                    it.wait(MAIN, 50 * MS, wait, Wakeup::Unknown, None)
                });
                story.used("indexer", start, cpu(50));
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), kind, culprit);
    }
}

#[test]
fn a_disk_hog_is_blamed_only_if_it_came_with_the_hitch() {
    for (is_always_there, culprit) in [(false, "backup: save"), (true, "save")] {
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            let start = story.now(MAIN);
            story.run(MAIN, 10, "update < main");
            story.wait(
                MAIN,
                if special { 60 * MS } else { MS },
                FSYNC,
                Wakeup::Interrupt,
                None,
            );
            if special || is_always_there {
                let disk = Some((story.now(MAIN) - start) / 5);
                story.used("backup", start, ProcessUsage { disk, ..cpu(1) });
            }
            story.present(MAIN);
        });
        let explanation = story.explained();
        let cause = assert_verdict(&explanation, CauseKind::Io, culprit);
        assert!(cause.summary.contains("backup"));
        assert_eq!(cause.remedy.contains("backup"), !is_always_there);
    }
}

#[test]
fn a_process_that_began_to_use_the_gpu() {
    let explanation = slowdown(|story, slow| {
        let start = story.now(MAIN);
        story.run(MAIN, 2, "update < main");
        story.draw(if slow { 25 } else { 10 });
        let gpu = |ms| ProcessUsage {
            gpu: Some(ms * MS),
            ..cpu(1)
        };
        story.used("kwin_wayland", start, gpu(1));
        if slow {
            story.used("blender", start, gpu(15));
        }
    });
    let cause = main_cause(&explanation);
    assert_eq!(
        (cause.kind, cause.process.as_deref()),
        (CauseKind::Gpu, Some("blender"))
    );
}

#[test]
fn a_stop_is_seen_with_or_without_root() {
    for recorder in BOTH_RECORDERS {
        let story = Story::of_frames(recorder, |story, special| {
            story.run(MAIN, 10, "update < main");
            if special && recorder == RecordedBy::Root {
                story.writer.thread(OUTSIDER, OUTSIDER, "cpulimit");
                let (wakeup, waker) = (Wakeup::Thread, Some(OUTSIDER));
                let state = |state| ThreadState {
                    state,
                    wakeup,
                    waker,
                    ..Default::default()
                };
                story.state(MAIN, 80 * MS, state(State::Stopped));
                story.state(MAIN, 1, state(State::Runnable));
            } else if special {
                let (start, kind) = (story.now(MAIN) + 30 * MS, HoldupKind::Stopped);
                let track = story.writer.track(TrackKind::Holdups, MAIN, 0, "");
                story.writer.push(
                    track,
                    Holdup {
                        start,
                        end: start + 1,
                        kind,
                        ..Default::default()
                    },
                );
                story.sleep(MAIN, 80 * MS, "limit < main");
            }
            story.present(MAIN);
        });
        let culprit = if recorder == RecordedBy::Root {
            "cpulimit"
        } else {
            "SIGSTOP"
        };
        assert_verdict(&story.explained(), CauseKind::Stopped, culprit);
    }
}

#[test]
fn the_short_stops_of_a_tracer_are_not_taken_for_signals() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.writer.thread(OUTSIDER, OUTSIDER, "strace");
        story.run(MAIN, 10, "update < main");
        for _ in 0..if special { 40 } else { 0 } {
            let state = |state| ThreadState {
                state,
                wakeup: Wakeup::Thread,
                waker: Some(OUTSIDER),
                ..Default::default()
            };
            story.state(MAIN, MS, state(State::Traced));
            story.state(MAIN, 1, state(State::Runnable));
            story.run_briefly(MAIN);
        }
        story.present(MAIN);
    });
    let capture = story.into_capture();
    let track = &frame_tracks(&capture)[0];
    let frame = Explainer::new(&capture, track, None).explain_frame(SPECIAL);
    let cause = &frame.causes[0];
    assert_eq!(cause.culprit.as_deref(), Some("strace"));
    assert!(cause.summary.contains("traces it"), "{}", cause.summary);
    assert_eq!(frame.breakdown[0].kind, CauseKind::Stopped);
}

#[test]
fn a_quota_is_blamed_and_not_whoever_got_the_free_core() {
    for (throttled, kind, culprit) in [
        (800.0, CauseKind::Throttled, "the cgroup's CPU quota"),
        (0.0, CauseKind::Preempted, "backup"),
    ] {
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            story.read(&[
                (CpuQuota, 0.5),
                (CpuQuotaThrottling, if special { throttled } else { 0.0 }),
            ]);
            story.run(MAIN, 10, "update < main");
            if special {
                story.lose_core(MAIN, 50, OUTSIDER);
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), kind, culprit);
    }
}

#[test]
fn page_faults_are_memory_pressure_only_while_the_kernel_reclaims_and_threads_stall() {
    for (reclaimed, stalled, kind, culprit) in [
        (5000.0, 40.0, CauseKind::MemoryPressure, "memory reclaim"),
        (5000.0, 0.0, CauseKind::PageFaults, "animate"),
        (100.0, 40.0, CauseKind::PageFaults, "animate"),
    ] {
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            let (reclaimed, stalled) = if special {
                (reclaimed, stalled)
            } else {
                (100.0, 0.0)
            };
            story.read(&[(Reclaimed, reclaimed), (MemoryPressure, stalled)]);
            story.run(MAIN, 10, "update < main");
            if special {
                story.wait(
                    MAIN,
                    50 * MS,
                    "[page fault] < animate < main",
                    Wakeup::Interrupt,
                    None,
                );
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), kind, culprit);
    }
}

#[test]
fn video_memory_is_blamed_when_more_is_evicted_or_it_fills_up() {
    let with = |sensor, before, after| {
        let explanation = slowdown(|story, slow| {
            story.read(&[
                (VideoMemoryTotal, 8.0 * GIB),
                (sensor, GIB * if slow { after } else { before }),
            ]);
            story.run(MAIN, 2, "update < main");
            story.draw(if slow { 30 } else { 10 });
        });
        main_cause(&explanation).kind
    };
    assert_eq!(
        with(VideoMemoryEvicted, 0.0, 0.5),
        CauseKind::MemoryPressure
    );
    assert_eq!(with(VideoMemoryEvicted, 0.5, 0.5), CauseKind::Gpu);
    assert_eq!(with(VideoMemoryUsed, 6.0, 7.9), CauseKind::MemoryPressure);
    assert_eq!(with(VideoMemoryUsed, 7.9, 7.9), CauseKind::Gpu);
}

/// A GPU that is always at its power limit, and whose work comes to take twice as long.
fn gpu_slowdown(clock: f64, load: f64, heat: f64) -> Explanation {
    slowdown(|story, slow| {
        let (clock, load, heat) = if slow {
            (clock, load, heat)
        } else {
            (2400.0, 99.0, 0.0)
        };
        story.read(&[
            (GpuClock, clock),
            (GpuLoad, load),
            (GpuHeatThrottling, heat),
            (GpuPowerThrottling, 100.0),
        ]);
        story.run(MAIN, 2, "update < main");
        story.draw(if slow { 24 } else { 12 });
    })
}

#[test]
fn a_hot_gpu_is_blamed_and_its_remedy_leads() {
    let explanation = gpu_slowdown(1200.0, 99.0, 100.0);
    let cause = main_cause(&explanation);
    assert_eq!(cause.kind, CauseKind::Throttled);
    assert!(
        cause
            .summary
            .contains("from 2400 to 1200 MHz, throttled by heat"),
        "{cause:?}"
    );
    assert!(explanation.best_remedy.unwrap().remedy.contains("too hot"));
}

#[test]
fn a_power_limit_with_steady_clocks_is_not_blamed_nor_is_the_clock_of_an_idle_gpu() {
    for explanation in [
        gpu_slowdown(2300.0, 99.0, 0.0),
        gpu_slowdown(1200.0, 40.0, 0.0),
    ] {
        let mut causes = explanation.episodes.iter().flat_map(|it| &it.causes);
        assert_eq!(main_cause(&explanation).kind, CauseKind::Gpu);
        assert!(causes.all(|it| it.kind != CauseKind::Throttled));
    }
}

#[test]
fn a_cpu_clock_is_blamed_for_the_same_work_and_not_for_new_work() {
    let with = |slow_frame: fn(&mut Story)| {
        slowdown(|story, slow| {
            story.read(&[
                (CpuClock, if slow { 1500.0 } else { 3000.0 }),
                (OnBattery, f64::from(slow)),
            ]);
            story.run(MAIN, 12, "update < main");
            if slow {
                slow_frame(story);
            }
        })
    };
    let explanation = with(|story| story.run(MAIN, 12, "update < main"));
    let cause = main_cause(&explanation);
    assert!(
        cause.kind == CauseKind::Throttled && cause.remedy.starts_with("Plug"),
        "{cause:?}"
    );
    let explanation = with(|story| story.run(MAIN, 12, "find_path < main"));
    assert_eq!(main_cause(&explanation).kind, CauseKind::Cpu);
}

#[test]
fn sleeps_outside_any_system_call_are_split_locks_where_the_kernel_punishes_them() {
    for (recorder, is_punished) in [
        (RecordedBy::Root, true),
        (RecordedBy::User, true),
        (RecordedBy::Root, false),
    ] {
        let story = Story::of_frames(recorder, |story, special| {
            if is_punished {
                story.writer.fact(setup_facts::SPLIT_LOCK_PENALTY, "on");
            }
            story.run(MAIN, 10, "update < main");
            for _ in 0..3 * u32::from(special) {
                story.wait(
                    MAIN,
                    12 * MS,
                    "[kernel] < add_ref < main",
                    Wakeup::Timer,
                    None,
                );
            }
            story.present(MAIN);
        });
        let kind = if is_punished {
            CauseKind::SplitLock
        } else {
            CauseKind::Sleep
        };
        assert_verdict(&story.explained(), kind, "add_ref");
    }
}

fn sleep_in(stack: &str) -> Cause {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        story
            .writer
            .fact("injected-library:/opt/libhud.so", "preloaded");
        story
            .writer
            .fact("injected-library:/opt/libfx.so", "VK_LAYER_fx");
        story.run(MAIN, 10, "update < main");
        if special {
            story.sleep(MAIN, 40 * MS, stack);
        }
        story.present(MAIN);
    });
    super::causes(&story.explained())[0].clone()
}

#[test]
fn a_foreign_library_is_named_with_the_way_to_turn_it_off() {
    for (library, setting) in [
        ("libhud.so", "LD_PRELOAD"),
        ("libfx.so", "VK_LOADER_LAYERS_DISABLE=VK_LAYER_fx"),
        ("libMangoHud.so", "DISABLE_MANGOHUD"),
        ("steamclient.so", "Steam"),
    ] {
        let cause = sleep_in(&format!("{library}!tick < draw < main"));
        assert_eq!(
            (cause.kind, cause.library.as_deref()),
            (CauseKind::Sleep, Some(library))
        );
        assert!(
            cause.summary.contains(library) && cause.remedy.contains(setting),
            "{cause:?}"
        );
    }
}

#[test]
fn a_library_that_passes_on_the_games_call_or_calls_the_game_is_not_blamed() {
    for stack in [
        "libhud.so!usleep < autosave < main",
        "autosave < libhud.so!start_thread",
    ] {
        assert_eq!(sleep_in(stack).library, None, "{stack}");
    }
}
