//! Waits for other threads, in the shapes that engines give them.

use orbit_capture::{State, ThreadState, Wakeup};

use super::*;
use crate::breakdown::breakdowns;
use crate::frames::frame_tracks;

/// The main thread hands a worker 40 ms of decompression in the special frame, and `wait`s for it.
fn waiting_for_worker(recorder: RecordedBy, wait: impl Fn(&mut Story)) -> Explanation {
    let story = Story::of_frames(recorder, |story, special| {
        story.run(MAIN, 8, "update < main");
        if special {
            story.wait_for(WORKER, MAIN, "next_job < worker");
            story.run(WORKER, 40, "decompress < worker");
            wait(story);
        }
        story.present(MAIN);
    });
    story.explained()
}

#[test]
fn a_wait_is_followed_whatever_the_call() {
    for recorder in BOTH_RECORDERS {
        for call in [
            "sys_futex",
            "sys_read",
            "sys_poll",
            "sys_wait4",
            "sys_rt_sigtimedwait",
        ] {
            let stack = format!("{call} < libc.so.6!wait < join < main");
            let explanation =
                waiting_for_worker(recorder, |story| story.wait_in(MAIN, WORKER, &stack));
            let cause = assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
            let is_measured = cause.confidence == Confidence::Measured;
            assert_eq!(is_measured, recorder == RecordedBy::Root);
            assert_eq!(
                (cause.tid, &cause.waiting_tids[..]),
                (Some(WORKER), &[MAIN][..])
            );
        }
    }
}

#[test]
fn a_loop_of_timed_waits_is_one_wait() {
    for recorder in BOTH_RECORDERS {
        let explanation = waiting_for_worker(recorder, |story| {
            let stack = "sys_futex < libc.so.6!timed_wait < join < main";
            (0..7).for_each(|_| story.wait(MAIN, 5 * MS, stack, Wakeup::Timer, None));
            story.wait_in(MAIN, WORKER, stack);
        });
        assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
    }
}

#[test]
fn a_thread_that_naps_or_yields_until_another_is_done_is_waiting() {
    let naps = |story: &mut Story| (0..40).for_each(|_| story.sleep(MAIN, MS, "poll < main"));
    let yields = |story: &mut Story| story.run(MAIN, 40, "libc.so.6!sched_yield < poll < main");
    for recorder in BOTH_RECORDERS {
        for explanation in [
            waiting_for_worker(recorder, naps),
            waiting_for_worker(recorder, yields),
        ] {
            let cause = assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
            assert_eq!(cause.confidence, Confidence::Inferred);
        }
    }
}

#[test]
fn naps_that_end_long_before_the_other_work_await_nothing() {
    let explanation = waiting_for_worker(RecordedBy::Root, |story| {
        (0..20).for_each(|_| story.sleep(MAIN, MS, "retry < main"));
    });
    assert_verdict(&explanation, CauseKind::Sleep, "retry");
}

#[test]
fn a_short_wait_for_a_sleepy_thread_does_not_take_the_blame() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.run(
            MAIN,
            if special { 48 } else { 8 },
            if special {
                "load < main"
            } else {
                "update < main"
            },
        );
        story.sleep(AUDIO, story.now(MAIN) - story.now(AUDIO), "mixer");
        story.wait_for(MAIN, AUDIO, "play_sound < main");
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Cpu, "load");
}

#[test]
fn a_wait_is_followed_through_a_server_that_serves_others_meanwhile() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        let serve = |story: &mut Story, client| {
            story.wait_in(SERVER, client, "sys_epoll_wait < wineserver!main_loop")
        };
        story.run(MAIN, 8, "update < main");
        if special {
            story.wait_for(WORKER, MAIN, "next_job < worker");
            story.run(WORKER, 40, "decompress < worker");
        }
        while story.now(AUDIO) + 5 * MS < story.now(if special { WORKER } else { MAIN }) {
            story.sleep(AUDIO, 4 * MS, "mixer");
            serve(story, AUDIO);
        }
        if special {
            serve(story, WORKER);
            story.wait_in(MAIN, SERVER, "sys_read < libc.so.6!read < join < main");
        }
        story.present(MAIN);
    });
    let explanation = story.explained();
    let cause = assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
    assert_eq!(cause.waiting_tids, [MAIN, SERVER]);
}

#[test]
fn many_short_jobs_are_added_up() {
    for recorder in BOTH_RECORDERS {
        let story = Story::of_frames(recorder, |story, special| {
            story.run(MAIN, 8, "update < main");
            for job in (0..20).filter(|_| special) {
                let worker = POOL + job % 4;
                story.wait_for(worker, MAIN, "next_job < worker");
                story.run(worker, 2, "decompress < worker");
                story.wait_for(MAIN, worker, "join < main");
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), CauseKind::Lock, "decompress < worker");
    }
}

#[test]
fn many_short_lived_threads_are_added_up() {
    for recorder in BOTH_RECORDERS {
        let story = Story::of_frames(recorder, |story, special| {
            story.run(MAIN, 8, "update < main");
            for thread in (POOL..POOL + 20).filter(|_| special) {
                story.create(thread, MAIN);
                story.run(thread, 2, "bake_probe");
                story.wait_for(MAIN, thread, "join < main");
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), CauseKind::Lock, "bake_probe");
    }
}

/// As under DXVK: the game feeds a command stream, which feeds the thread that presents.
pub(super) fn relayed(recorder: RecordedBy, stall: impl Fn(&mut Story)) -> Story {
    Story::of_frames(recorder, |story, special| {
        story.run(MAIN, 5, "update < main");
        if special {
            stall(story);
        }
        story.wait_for(RENDER, MAIN, "d3d11.dll!command_stream");
        story.run(RENDER, 1, "d3d11.dll!command_stream");
        story.wait_for(SUBMIT, RENDER, "d3d11.dll!submit");
        story.present(SUBMIT);
    })
}

#[test]
fn relay_threads_are_looked_through() {
    for recorder in BOTH_RECORDERS {
        let works = relayed(recorder, |story| story.run(MAIN, 40, "load < main"));
        assert_eq!(
            assert_verdict(&works.explained(), CauseKind::Cpu, "load").tid,
            Some(MAIN)
        );
        let sleeps = relayed(recorder, |story| story.sleep(MAIN, 40 * MS, "retry < main"));
        assert_verdict(&sleeps.explained(), CauseKind::Sleep, "retry");
        let waits = relayed(recorder, |story| {
            story.wait_for(WORKER, MAIN, "next_job < worker");
            story.run(WORKER, 40, "decompress < worker");
            story.wait_for(MAIN, WORKER, "join < main");
        });
        assert_verdict(&waits.explained(), CauseKind::Lock, "decompress < worker");
    }
}

#[test]
fn a_relay_that_is_a_little_late_once_makes_no_hitch() {
    let hitches = |presenter: u32, late_ms: u64, is_made_up_for: bool| {
        let owed_ms = std::cell::Cell::new(0);
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            let regained_ms = owed_ms.replace(u64::from(special && is_made_up_for) * late_ms);
            story.run(MAIN, 14 - regained_ms, "update < main");
            if presenter != MAIN {
                story.wait_for(presenter, MAIN, "d3d11.dll!submit");
            }
            if special {
                story.lose_core(presenter, late_ms, WORKER);
            }
            story.present(presenter);
            if presenter != MAIN {
                story.wait_for(MAIN, presenter, "d3d11.dll!present < main");
            }
        });
        story.explained().hitches.len()
    };
    assert_eq!(hitches(SUBMIT, 6, true), 0);
    assert_eq!(hitches(SUBMIT, 6, false), 1);
    assert_eq!(hitches(SUBMIT, 10, true), 1);
    assert_eq!(hitches(MAIN, 6, true), 1);
}

#[test]
fn a_relayed_frames_busy_time_is_the_game_threads() {
    for recorder in BOTH_RECORDERS {
        let capture = relayed(recorder, |_| {}).into_capture();
        let track = &frame_tracks(&capture)[0];
        assert_eq!(
            breakdowns(&capture, track, &track.frames)[9]
                .cpu_busy_ns
                .map(|ns| (ns + MS / 2) / MS),
            Some(5)
        );
    }
}

#[test]
fn a_thread_that_is_always_busy_is_blamed_once_it_is_waited_for() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.run(MAIN, 8, "update < main");
        story.run(WORKER, if special { 48 } else { 8 }, "stream_terrain");
        if special {
            story.wait_for(MAIN, WORKER, "need_terrain < main");
        }
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Lock, "stream_terrain");
}

#[test]
fn a_thread_that_yields_its_core_to_the_worker_is_waiting_though_it_has_no_samples() {
    let explanation = waiting_for_worker(RecordedBy::Root, |story| {
        for _ in 0..10 {
            story.lose_core(MAIN, 4, WORKER);
            story.run_briefly(MAIN);
        }
    });
    assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
}

#[test]
fn a_short_wait_without_a_stack_is_not_part_of_the_long_one_before_it() {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        story.run(MAIN, 8, "update < main");
        if special {
            story.sleep(MAIN, 40 * MS, "retry < main");
            story.wait(
                MAIN,
                MS,
                "sys_futex < play_sound",
                Wakeup::Thread,
                Some(AUDIO),
            );
        }
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Sleep, "retry");
}

#[test]
fn a_server_may_be_on_the_path_twice_and_keeps_time_for_other_clients() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        let idle = "sys_epoll_wait < wineserver!main_loop";
        let answer = |story: &mut Story, client, caller: &str| {
            story.wait_in(
                client,
                SERVER,
                &format!("sys_read < libc.so.6!read < {caller}"),
            );
        };
        story.run(MAIN, 8, "update < main");
        if special {
            story.wait_for(WORKER, MAIN, "next_job < worker");
            story.run(WORKER, 40, "decompress < worker");
            for turn in 0..8 {
                story.wait(SERVER, 2 * MS, idle, Wakeup::Timer, None);
                story.wait(SERVER, 2 * MS, idle, Wakeup::Thread, Some(100 + turn));
                story.run(SERVER, 1, "wineserver!serve");
            }
            story.wait_in(SERVER, WORKER, idle);
            answer(story, MAIN, "join < main");
        }
        story.run_briefly(MAIN);
        story.wait_in(SERVER, MAIN, idle);
        answer(story, RENDER, "next_frame < render");
        story.present(RENDER);
    });
    let explanation = story.explained();
    let cause = assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
    assert_eq!(cause.waiting_tids, [RENDER, SERVER, MAIN, SERVER]);
}

#[test]
fn a_long_wait_without_a_stack_is_not_named_after_another_threads() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.run(MAIN, 8, "update < main");
        if special {
            story.create(WORKER, MAIN);
            story.sleep(WORKER, 20 * MS, "retry_download < worker");
            story.wait_for(MAIN, WORKER, "join < main");
            for (ns, state, wakeup) in [
                (30 * MS, State::Sleeping, Wakeup::default()),
                (1, State::Runnable, Wakeup::Timer),
            ] {
                let state = ThreadState {
                    state,
                    wakeup,
                    ..ThreadState::default()
                };
                story.state(MAIN, ns, state);
            }
            story.run_briefly(MAIN);
        }
        story.present(MAIN);
    });
    let explanation = story.explained();
    let first = &causes(&explanation)[0];
    assert_eq!((first.kind, &first.culprit), (CauseKind::Sleep, &None));
}

#[test]
fn a_worker_that_has_finished_and_awaits_the_napping_thread_is_not_waited_for_any_more() {
    let explanation = waiting_for_worker(RecordedBy::Root, |story| {
        (0..42).for_each(|_| story.sleep(MAIN, MS, "poll < main"));
        story.wait_for(WORKER, MAIN, "next_job < worker");
    });
    assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
    let first = &causes(&explanation)[0];
    assert_eq!(first.waiting_tids, [MAIN]);
}

#[test]
fn work_that_ends_between_two_timed_waits_through_a_server_was_still_awaited() {
    let explanation = waiting_for_worker(RecordedBy::Root, |story| {
        let idle = "sys_epoll_wait < wineserver!main_loop";
        let request = "sys_read < libc.so.6!read < join < main";
        story.wait_in(SERVER, MAIN, idle);
        for _ in 0..7 {
            story.wait(SERVER, 5300 * MS / 1000, idle, Wakeup::Timer, None);
            story.wait_in(MAIN, SERVER, request);
        }
        // By the time that it has a core again, the next request can be answered at once.
        story.lose_core(MAIN, 3, WORKER);
        story.run_briefly(MAIN);
        story.wait_in(SERVER, MAIN, idle);
        story.wait_in(MAIN, SERVER, request);
        // The worker, which is done, awaits its next job from the same server.
        story.wait_in(WORKER, SERVER, "sys_read < libc.so.6!read < next_job");
    });
    assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
}
