//! What the arguments of a wait, and the scheduler's totals, add for an ordinary user.

use orbit_capture::{CoreDelay, FileAccess, State, ThreadState, TrackKind, WaitTarget, Wakeup};

use super::waits::relayed;
use super::*;

/// A game on the main thread, whose special frame is told by `stall`.
fn explained(stall: impl Fn(&mut Story)) -> Explanation {
    let story = Story::of_frames(RecordedBy::User, |story, special| {
        story.run(MAIN, 10, "update < main");
        if special {
            stall(story);
        }
        story.present(MAIN);
    });
    story.explained()
}

/// The main thread waits in `caller` for a mutex, and the call's arguments name the worker as its owner.
fn wait_for_workers_mutex(story: &mut Story, caller: &str) {
    let target = WaitTarget {
        time: story.now(MAIN) + MS,
        awaited_tid: Some(WORKER),
        ..WaitTarget::default()
    };
    story.push(TrackKind::WaitTargets, MAIN, target);
    story.wait_for(MAIN, WORKER, caller);
}

#[test]
fn the_owner_of_a_mutex_is_followed_though_another_thread_does_new_work_until_the_same_moment() {
    let explanation = explained(|story| {
        for (tid, stack) in [
            (WORKER, "index_assets < worker"),
            (AUDIO, "decode_music < audio"),
        ] {
            story.create(tid, MAIN);
            story.run(tid, 40, stack);
        }
        wait_for_workers_mutex(story, "find_asset < main");
    });
    let cause = &causes(&explanation)[0];
    assert_eq!((cause.kind, cause.tid), (CauseKind::Lock, Some(WORKER)));
}

#[test]
fn a_wait_that_lasts_until_its_timeout_is_a_sleep() {
    let explanation = explained(|story| {
        let target = WaitTarget {
            time: story.now(MAIN) + MS,
            timeout: Some(30 * MS),
            ..WaitTarget::default()
        };
        story.push(TrackKind::WaitTargets, MAIN, target);
        let stack = "sys_poll < libc.so.6!poll < ask_launcher < main";
        story.wait(MAIN, 30 * MS, stack, Wakeup::Timer, None);
    });
    assert_verdict(&explanation, CauseKind::Sleep, "ask_launcher");
}

#[test]
fn a_thread_that_was_woken_and_had_no_core_did_not_sleep() {
    let explanation = explained(|story| {
        story.sleep(MAIN, 41 * MS, "yield_briefly < main");
        let (end, delay) = (story.now(MAIN), 40 * MS);
        let start = end - MS;
        story.push(TrackKind::CoreDelays, MAIN, CoreDelay { start, end, delay });
    });
    assert_eq!(causes(&explanation)[0].kind, CauseKind::Preempted);
}

#[test]
fn a_spin_that_loses_its_core_or_is_interrupted_is_still_for_the_worker() {
    let explanation = explained(|story| {
        let spin = "libc.so.6!sched_yield < join_jobs < main";
        story.create(WORKER, MAIN);
        story.run(WORKER, 100, "solve_cloth < worker");
        story.run(MAIN, 70, spin);
        story.run(MAIN, 4, "help_out < join_jobs < main");
        story.run(MAIN, 20, spin);
        story.lose_core(MAIN, 20, OUTSIDER);
        story.run(MAIN, 1, spin);
    });
    let cause = &causes(&explanation)[0];
    assert_eq!((cause.kind, cause.tid), (CauseKind::Lock, Some(WORKER)));
    assert!(cause.excess_ns >= 85 * MS, "{cause:#?}");
}

#[test]
fn orbits_own_thread_is_never_taken_for_the_awaited_one() {
    let awaited_if_named = |name| {
        let explanation = explained(|story| {
            story.writer.thread(MAIN, WORKER, name);
            story.create(WORKER, MAIN);
            story.run(WORKER, 40, "set_timers < worker");
            story.wait_for(MAIN, WORKER, "join < main");
        });
        causes(&explanation)[0].tid == Some(WORKER)
    };
    assert!(awaited_if_named("worker"));
    assert!(!awaited_if_named("orbit timers"));
}

#[test]
fn polls_may_see_the_awaited_thread_run_only_after_the_wait() {
    let explanation = explained(|story| {
        story.writer.fact("sampling-method", "timers");
        story.create(WORKER, MAIN);
        story.sleep(WORKER, 42 * MS, "retry_download < worker");
        let stack = "sys_futex < libc.so.6!wait < join < main";
        story.wait(MAIN, 40 * MS, stack, Wakeup::Thread, Some(WORKER));
    });
    let cause = &causes(&explanation)[0];
    assert_eq!(cause.tid, Some(WORKER), "{cause:#?}");
}

#[test]
fn naps_await_work_whose_last_sample_came_a_whole_tick_before_its_end() {
    // The kernel's tick is 4 ms on most machines, and 10 ms on some.
    for tick_ms in [4, 10] {
        let explanation = explained(|story| {
            story.create(WORKER, MAIN);
            story.sampling_ms = tick_ms;
            story.run(WORKER, 60, "decompress < worker");
            story.sampling_ms = 1;
            for _ in 0..60 {
                let stack = "sys_clock_nanosleep < libc.so.6!usleep < poll < main";
                story.sample(TrackKind::WaitStacks, MAIN, story.now(MAIN), stack);
                story.sleep(MAIN, MS, "poll < main");
            }
        });
        assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
    }
}

#[test]
fn a_loop_that_yields_goes_on_in_the_kernel_after_its_last_sample() {
    let explanation = explained(|story| {
        story.create(WORKER, MAIN);
        story.run(WORKER, 63, "decompress < worker");
        for _ in 0..9 {
            story.run(MAIN, 1, "libc.so.6!sched_yield < poll < main");
            unseen(story, MAIN, 6 * MS, State::Running);
        }
    });
    assert_verdict(&explanation, CauseKind::Lock, "decompress < worker");
}

/// A state of a thread that no sample or stack shows.
fn unseen(story: &mut Story, tid: u32, ns: u64, state: State) {
    let state = ThreadState {
        state,
        ..ThreadState::default()
    };
    story.state(tid, ns, state);
}

#[test]
fn a_relay_leaves_it_to_the_games_wait_to_name_the_thread() {
    let story = relayed(RecordedBy::User, |story| {
        story.create(AUDIO, MAIN);
        story.run(AUDIO, 40, "compress_replay < audio");
        story.create(WORKER, MAIN);
        story.run(WORKER, 25, "trim_cache < worker");
        unseen(story, WORKER, 15 * MS, State::Running);
        wait_for_workers_mutex(story, "cache_lookup < main");
    });
    assert_eq!(causes(&story.explained())[0].tid, Some(WORKER));
}

#[test]
fn a_bystander_with_a_moment_in_the_kernel_is_not_blamed_for_the_games_time_there() {
    let story = relayed(RecordedBy::User, |story| {
        story.create(AUDIO, MAIN);
        story.sleep(AUDIO, 4 * MS, "mixer");
        story.skip(AUDIO, 36);
        unseen(story, AUDIO, MS, State::Running);
        unseen(story, MAIN, 40 * MS, State::Running);
    });
    let explanation = story.explained();
    let cause = &causes(&explanation)[0];
    assert_eq!(cause.tid, Some(MAIN), "{cause:#?}");
    assert_eq!(cause.location, None, "where a relay waits says nothing");
}

#[test]
fn short_waits_for_a_mapped_file_are_placed_by_the_sampled_faults() {
    let explanation = explained(|story| {
        for turn in 0..400 {
            let time = story.now(MAIN);
            if turn % 40 == 0 {
                let [operation, path] =
                    ["mapped file", "/level.pak"].map(|it| story.writer.name(it));
                let access = FileAccess {
                    time,
                    operation,
                    path,
                };
                story.push(TrackKind::FileAccesses, MAIN, access);
            }
            if turn == 100 {
                story.sample(TrackKind::PageFaults, MAIN, time, "read_pak < main");
            }
            story.wait(MAIN, MS / 10, "unseen", Wakeup::Interrupt, None);
        }
    });
    let cause = assert_verdict(&explanation, CauseKind::PageFaults, "read_pak");
    assert_eq!(cause.file.as_deref(), Some("/level.pak"));
}

#[test]
fn a_limiter_is_known_though_few_of_its_sleeps_have_a_stack() {
    let story = Story::of_frames(RecordedBy::User, |story, _| {
        story.run(MAIN, 4, "update < main");
        match story.now(MAIN) / (16 * MS) % 20 {
            0 => story.sleep_to_refresh(MAIN, "limit < main"),
            _ => unseen(story, MAIN, story.until_refresh(MAIN), State::Blocked),
        }
        story.present(MAIN);
    });
    assert_eq!(story.explained().bound, super::super::Bound::Limiter);
}

#[test]
fn polls_only_infer_that_somebody_else_had_the_core() {
    let explanation = explained(|story| {
        story.writer.fact("sampling-method", "timers");
        unseen(story, MAIN, 40 * MS, State::Runnable);
    });
    let cause = assert_verdict(&explanation, CauseKind::Preempted, "");
    assert_eq!(cause.confidence, Confidence::Inferred);
}
