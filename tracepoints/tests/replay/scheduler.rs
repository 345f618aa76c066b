use orbit_capture::State::{self, *};
use orbit_capture::{Capture, Wakeup};
use orbit_tracepoints::{TaskIds, TraceSetup};

use crate::machine::*;

const PREEMPTED: u64 = 256;
const SLEEP: u64 = 1;
const DISK: u64 = 2;
const EXIT: u64 = 16;
const WAKING: &str = "sched_waking";

fn causes(capture: &Capture, tid: u32) -> Vec<(Wakeup, Option<u32>, Option<u32>)> {
    let states = thread_states(capture, tid)
        .into_iter()
        .filter(|it| it.state == Runnable);
    states.map(|it| (it.wakeup, it.waker, it.cpu)).collect()
}

#[test]
fn a_threads_life_has_its_states_and_wakers() {
    let mut machine = FakeKernel::live();
    machine.wake((5, 1, 12), "sched_wakeup_new", 11, 0);
    machine.switch(10, 0, 0, 0, 11);
    machine.switch(20, 0, 11, PREEMPTED, 21);
    machine.switch(30, 0, 21, SLEEP, 11);
    machine.switch(40, 0, 11, SLEEP, 0);
    machine.wake((50, 1, 12), WAKING, 11, 0);
    machine.switch(55, 0, 0, 0, 11);
    machine.switch(60, 0, 11, DISK, 0);
    machine.wake((70, 1, 12), WAKING, 11, HARD_IRQ);
    machine.switch(75, 0, 0, 0, 11);
    machine.switch(80, 0, 11, SLEEP, 0);
    machine.emit((89, 1, 12), "hrtimer_expire_entry", &[]);
    machine.wake((90, 1, 12), WAKING, 11, HARD_IRQ);
    machine.emit((91, 1, 12), "hrtimer_expire_exit", &[]);
    machine.switch(95, 0, 0, 0, 11);
    machine.switch(99, 0, 11, EXIT, 0);
    let capture = machine.finish(100);

    let changes: Vec<_> = states(&capture, 11).iter().map(|it| (it.0, it.1)).collect();
    let expected = [
        Runnable, Running, Runnable, Running, Sleeping, Runnable, Running,
    ]
    .into_iter()
    .chain([
        Uninterruptible,
        Runnable,
        Running,
        Sleeping,
        Runnable,
        Running,
        Dead,
    ])
    .zip([5, 10, 20, 30, 40, 50, 55, 60, 70, 75, 80, 90, 95, 99]);
    assert_eq!(changes, expected.collect::<Vec<_>>());
    let expected = [
        (Wakeup::Created, Some(12)),
        (Wakeup::Preempted, None),
        (Wakeup::Thread, Some(12)),
        (Wakeup::Interrupt, None),
        (Wakeup::Timer, None),
    ];
    assert_eq!(
        causes(&capture, 11),
        expected.map(|(cause, waker)| (cause, waker, Some(0)))
    );
    assert_eq!(
        slices(&capture, 0)[..3],
        [(11, 10, 20), (21, 20, 30), (11, 30, 40)]
    );
    // Thread 12 never left its core, and thread 21 is not the game's.
    assert_eq!(
        (slices(&capture, 1), states(&capture, 12)),
        (vec![(12, 0, 100)], vec![(Running, 0, 100)])
    );
    assert_eq!(
        (states(&capture, 21), &*capture.thread(21).unwrap().name),
        (vec![], "t21")
    );
    assert_eq!(capture.losses(), []);
}

#[test]
fn a_wakeup_that_races_the_sleep_is_kept_and_a_stale_one_is_not() {
    let mut machine = FakeKernel::file();
    machine.switch(10, 0, 0, 0, 11);
    machine.wake((19, 1, 12), WAKING, 11, 0);
    machine.switch(20, 0, 11, SLEEP, 0);
    machine.switch(30, 0, 0, 0, 11);
    machine.wake((35, 1, 12), WAKING, 11, 0);
    machine.switch(40, 0, 11, SLEEP, 0);
    machine.wake((50, 1, 13), WAKING, 11, 0);
    machine.wake((51, 0, 0), "sched_wakeup", 11, HARD_IRQ);
    machine.switch(60, 0, 0, 0, 11);
    let capture = machine.finish(70);
    let expected = [
        (Sleeping, 20, 20),
        (Runnable, 20, 30),
        (Running, 30, 40),
        (Sleeping, 40, 50),
        (Runnable, 50, 60),
    ];
    assert_eq!(states(&capture, 11)[1..], expected);
    assert_eq!(
        causes(&capture, 11),
        [12, 13].map(|tid| (Wakeup::Thread, Some(tid), Some(0)))
    );
}

#[test]
fn a_wait_that_is_under_way_at_the_end_is_written() {
    let mut machine = FakeKernel::live();
    machine.switch(10, 0, 0, 0, 11);
    machine.wake((15, 1, 12), WAKING, 11, 0);
    machine.switch(20, 0, 11, SLEEP, 0);
    assert_eq!(
        states(&machine.finish(900), 11),
        [(Running, 10, 20), (Sleeping, 20, 900)]
    );
}

#[test]
fn nothing_is_said_of_a_gap() {
    let mut machine = FakeKernel::live();
    machine.switch(10, 0, 11, SLEEP, 12);
    machine.switch(10, 1, 0, 0, 13);
    machine.emit((15, 0, 12), "hrtimer_expire_entry", &[]);
    machine.kernel.gap(Some(0), 20, 50, &mut machine.out);
    machine.switch(30, 1, 13, SLEEP, 14);
    machine.switch(50, 0, 0, 0, 11);
    machine.switch(60, 1, 14, SLEEP, 13);
    let capture = machine.finish(70);
    assert_eq!(
        slices(&capture, 0),
        [(11, 0, 10), (12, 10, 20), (11, 50, 70)]
    );
    assert_eq!(
        states(&capture, 11),
        [(Running, 0, 10), (Sleeping, 10, 20), (Running, 50, 70)]
    );
    assert_eq!(states(&capture, 12), [(Running, 10, 20)]);
    // It may have been woken, and have run, on the other core.
    assert_eq!(states(&capture, 13), [(Running, 10, 30), (Running, 60, 70)]);
    assert_eq!(
        states(&capture, 14),
        [(Running, 30, 60), (Sleeping, 60, 70)]
    );
}

#[test]
fn of_two_threads_that_proc_calls_running_one_was_waiting_for_the_core() {
    let mut machine = FakeKernel::live();
    machine.kernel.gap(None, 0, 20, &mut machine.out);
    for tid in [11, 12] {
        let ids = (machine.ids)(tid).unwrap();
        (machine.kernel.scheduler).introduce(21, ids, Some(Runnable), &mut machine.out);
    }
    machine.switch(50, 0, 11, SLEEP, 12);
    let capture = machine.finish(70);
    assert_eq!(states(&capture, 11)[0].0, Running);
    assert_eq!(
        states(&capture, 12),
        [(Runnable, 21, 50), (Running, 50, 70)]
    );
}

#[test]
fn a_missing_switch_is_counted_and_a_repeated_one_is_ignored() {
    let mut machine = FakeKernel::file();
    machine.switch(10, 0, 0, 0, 11);
    machine.switch(30, 0, 12, SLEEP, 13);
    machine.switch(30, 0, 12, SLEEP, 13);
    machine.switch(40, 0, 13, SLEEP, 11);
    let capture = machine.finish(50);
    assert_eq!(slices(&capture, 0), [(13, 30, 40)]);
    assert_eq!(
        (states(&capture, 11), states(&capture, 12)),
        (vec![], vec![(Sleeping, 30, 50)])
    );
    assert_eq!(capture.lost_events(), 1);
}

#[test]
fn a_thread_that_follows_an_unreported_one_keeps_its_states() {
    let mut machine = FakeKernel::live();
    machine.switch(10, 0, 11, PREEMPTED, 91);
    machine
        .kernel
        .scheduler
        .unreported_switch(20, 0, &mut machine.out);
    machine.switch(30, 0, 11, SLEEP, 0);
    let capture = machine.finish(30);
    assert_eq!(slices(&capture, 0), [(11, 0, 10), (11, 20, 30)]);
    assert_eq!(
        states(&capture, 11)[1..3],
        [(Runnable, 10, 20), (Running, 20, 30)]
    );
    assert_eq!((capture.losses()[0].count, capture.lost_events()), (1, 0));
}

#[test]
fn a_reused_thread_id_starts_afresh() {
    let mut machine = FakeKernel::live();
    machine.switch(10, 0, 11, SLEEP, 0);
    // The exit of the game's thread 11 is missed, and another process gets that id.
    machine.ids = |tid| Some(TaskIds { pid: 90, tid });
    machine.wake((50, 0, 0), "sched_wakeup_new", 11, 0);
    machine.switch(60, 0, 0, 0, 11);
    machine.switch(70, 0, 11, SLEEP, 0);
    assert_eq!(states(&machine.finish(80), 11), [(Running, 0, 10)]);
}

#[test]
fn children_are_followed_and_strangers_with_their_pids_are_not() {
    let mut machine = FakeKernel::live();
    for (parent, pid) in [(10, 20), (20, 30), (90, 30)] {
        machine.kernel.scheduler.forked(parent, pid);
    }
    machine.switch(10, 0, 20, EXIT, 30);
    let capture = machine.finish(20);
    assert_eq!(
        (states(&capture, 20).len(), states(&capture, 30).len()),
        (2, 0)
    );
}

#[test]
fn in_a_container_threads_have_their_own_namespaces_ids() {
    let (watched_since, followed) = (Some(0), Some(&[1][..]));
    let setup = TraceSetup {
        watched_since,
        followed,
        thread_states: true,
        in_container: true,
        monotonic: true,
    };
    let mut machine = FakeKernel::new(plain_formats(), "", &setup);
    machine.ids = |task| {
        (task > 5000).then(|| TaskIds {
            pid: 1,
            tid: task - 5000,
        })
    };
    machine.wake((5, 1, 5001), WAKING, 5002, 0);
    machine.switch(10, 0, 2, SLEEP, 5002);
    machine.switch(20, 0, 5002, SLEEP, 0);
    let capture = machine.finish(30);
    assert_eq!(
        states(&capture, 2),
        [(Runnable, 5, 10), (Running, 10, 20), (Sleeping, 20, 30)]
    );
    assert_eq!(causes(&capture, 2), [(Wakeup::Thread, Some(1), Some(0))]);
    assert_eq!(slices(&capture, 0), [(1 << 30 | 2, 0, 10), (2, 10, 20)]);
}

#[test]
fn a_thread_that_lives_for_one_slice_is_identified_by_its_exit() {
    for (in_container, task) in [(false, 11), (true, 5011)] {
        let setup = TraceSetup {
            watched_since: Some(0),
            followed: Some(&[10]),
            thread_states: true,
            in_container,
            monotonic: true,
        };
        let mut machine = FakeKernel::new(plain_formats(), "", &setup);
        machine.ids = |_| None;
        machine.wake((5, 1, 12), "sched_wakeup_new", task, 0);
        machine.switch(10, 0, 0, 0, task);
        let ids = TaskIds { pid: 10, tid: 11 };
        (machine.kernel.scheduler).exiting(18, 0, ids, &mut machine.out);
        machine.switch(20, 0, task, EXIT, 0);
        let capture = machine.finish(30);
        assert_eq!(
            states(&capture, 11),
            [(Runnable, 5, 10), (Running, 10, 20), (Dead, 20, 20)]
        );
        assert_eq!(capture.thread(11).unwrap().pid, 10);
    }
}

/// A random schedule loses whole stretches of a core's events. What is written must have happened.
#[test]
fn whatever_is_lost_no_state_is_invented() {
    const THREADS: std::ops::Range<u32> = 11..17;
    const STEPS: u64 = 400;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut machine = FakeKernel::live();
        let mut now: [State; 17] = [Sleeping; 17];
        let (mut on_core, mut blind_until, mut truth) = ([0u32; 3], [0; 3], vec![now]);
        for time in 1..STEPS {
            let (cpu, other) = (random.usize(..3), random.u32(THREADS));
            if time >= blind_until[cpu] && random.u32(..40) == 0 {
                blind_until[cpu] = time + random.u64(1..30);
                machine
                    .kernel
                    .gap(Some(cpu as u32), time, blind_until[cpu], &mut machine.out);
            }
            let (is_seen, prev) = (time >= blind_until[cpu], on_core[cpu]);
            if now[other as usize] == Sleeping {
                now[other as usize] = Runnable;
                if is_seen {
                    machine.wake((time, cpu as u32, prev), WAKING, other, 0);
                }
            } else {
                let next = if now[other as usize] == Runnable {
                    other
                } else {
                    0
                };
                let (bits, state) = random.choice([(SLEEP, Sleeping), (0, Runnable)]).unwrap();
                (now[prev as usize], now[next as usize], on_core[cpu]) = (state, Running, next);
                if is_seen && prev != next {
                    machine.switch(time, cpu as u32, prev, bits, next);
                }
            }
            truth.push(now);
        }
        let capture = machine.finish(STEPS);
        let mut known = 0;
        for tid in THREADS {
            for (state, start, end) in states(&capture, tid) {
                let during = &truth[start as usize..end as usize];
                assert!(
                    during.iter().all(|it| it[tid as usize] == state),
                    "seed {seed}: {tid} at {start}"
                );
                known += end - start;
            }
        }
        assert!(known > STEPS * 2, "seed {seed}: only {known}");
        assert_eq!(capture.losses(), [], "seed {seed}");
    }
}
