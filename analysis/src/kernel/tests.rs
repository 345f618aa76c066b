use orbit_capture::*;

use super::LinkEvidence::*;
use super::*;
use crate::Selection;

const GAME: u32 = 11;
const DRIVER: u32 = 12;
const MS: u64 = 1_000_000;

/// Thread 12 belongs to process 10.
#[derive(Default)]
struct Script(Writer);

impl Script {
    fn submit(&mut self, tid: u32, link: u64, start: Time) -> &mut Self {
        self.call("vkQueueSubmit2", tid, link, start)
    }

    fn call(&mut self, name: &str, tid: u32, link: u64, start: Time) -> &mut Self {
        let track = self.0.thread_track(TrackKind::Calls, tid / 10 * 10, tid);
        let (name, source) = (self.0.name(name), CallSource::Vulkan);
        self.0.push(
            track,
            Call {
                start,
                end: start + 10,
                name,
                source,
                link,
                ..Call::default()
            },
        );
        self
    }

    fn job(&mut self, tid: u32, start: Time, execution: TimeRange) -> &mut Self {
        let track = self.0.track(TrackKind::GpuJobs, 0, 0, "gfx");
        let job = GpuJob {
            start,
            end: execution.end,
            pid: Some(tid / 10 * 10),
            tid: Some(tid),
            submitted: Some(start),
            scheduled: Some(start + 1),
            started: Some(execution.start),
            finished: Some(execution.end),
            ..GpuJob::default()
        };
        self.0.push(track, job);
        self
    }

    fn quick_jobs(&mut self, tid: u32, starts: &[Time]) -> &mut Self {
        starts.iter().fold(self, |script, &start| {
            script.job(tid, start, start + 1..start + 2)
        })
    }

    fn ran(&mut self, queue: u64, submit: u64, time: TimeRange) -> &mut Self {
        let track = self
            .0
            .track(TrackKind::GpuCommandBuffers, 10, queue, "queue");
        let (start, end, precision) = (time.start, time.end, Precision::Exact);
        self.0.push(
            track,
            GpuSpan {
                start,
                end,
                submit,
                precision,
                ..GpuSpan::default()
            },
        );
        self
    }

    fn capture(&mut self) -> Capture {
        std::mem::take(&mut self.0).into_capture()
    }

    /// For each job in time order, its submit.
    fn links(&mut self) -> Vec<Option<(u64, LinkEvidence)>> {
        let capture = self.capture();
        let links = Links::new(&capture);
        let track = capture.tracks_of(TrackKind::GpuJobs).next().unwrap();
        let of_job = |job: GpuJob| {
            let link = links.submit_of(track.id(), &job)?;
            assert!(links.jobs_of(link.submit.link).contains(link));
            Some((link.submit.link, link.evidence))
        };
        track.events(&ALL_TIME).map(of_job).collect()
    }
}

#[test]
fn a_submit_owns_the_jobs_that_its_thread_queued_during_it() {
    let mut script = Script::default();
    // The second submit is empty, and the last job is a present's.
    script
        .submit(GAME, 1, 100)
        .submit(GAME, 2, 200)
        .quick_jobs(GAME, &[100, 105, 110, 250]);
    let first = Some((1, SameThread));
    assert_eq!(script.links(), [first, first, first, None]);
}

#[test]
fn a_presenting_threads_job_is_not_an_empty_submits() {
    let mut script = Script::default();
    script
        .submit(GAME, 1, 100)
        .call("vkQueuePresentKHR", 13, 0, 120)
        .quick_jobs(13, &[125]);
    assert_eq!(script.links(), [None]);
}

#[test]
fn processes_do_not_take_each_others_jobs() {
    let mut script = Script::default();
    script
        .submit(GAME, 1, 100)
        .submit(21, 2, 101)
        .submit(21, 3, 200)
        .submit(GAME, 4, 201);
    script
        .quick_jobs(21, &[103])
        .quick_jobs(GAME, &[104])
        .quick_jobs(31, &[105, 240]);
    script.quick_jobs(DRIVER, &[220]).quick_jobs(22, &[230]);
    let expected = [
        Some((2, SameThread)),
        Some((1, SameThread)),
        None,
        Some((4, Order)),
        Some((3, Order)),
        None,
    ];
    assert_eq!(script.links(), expected);
}

#[test]
fn a_driver_thread_keeps_the_order() {
    let mut script = Script::default();
    // It falls behind and catches up, makes two jobs of one submit, and later works for itself.
    script
        .submit(GAME, 1, 100)
        .submit(GAME, 2, 120)
        .submit(GAME, 3, 200)
        .submit(GAME, 4, 300);
    script.quick_jobs(DRIVER, &[150, 220, 230, 320, 330, 500 * MS]);
    let links: Vec<_> = script
        .links()
        .iter()
        .map(|link| link.map(|it| it.0))
        .collect();
    assert_eq!(links, [Some(1), Some(2), Some(3), Some(4), Some(4), None]);
}

#[test]
fn where_the_order_is_ambiguous_only_gpu_times_link() {
    let script = || {
        let mut script = Script::default();
        // The first submit is empty, so the jobs never catch up with the submits.
        script
            .submit(GAME, 1, 100)
            .submit(GAME, 2, 120)
            .submit(GAME, 3, 140);
        script.job(DRIVER, 160, 200..900).job(DRIVER, 170, 400..500);
        script
    };
    assert_eq!(script().links(), [None, None]);
    let mut timed = script();
    timed.ran(0, 3, 210..890).ran(1, 2, 405..495);
    assert_eq!(timed.links(), [Some((3, GpuTime)), Some((2, GpuTime))]);
}

#[test]
fn a_timeline_counts_overlaps_once_and_names_who_used_it() {
    let mut script = Script::default();
    script
        .job(GAME, 0, 10..50)
        .job(21, 5, 40..100)
        .job(GAME, 200, 210..220);
    script.0.process(20, "compositor", false);
    let [gfx] = &timelines(&script.capture(), &Selection::during(0..100))[..] else {
        panic!()
    };
    assert_eq!((gfx.jobs, gfx.busy), (2, 90));
    let stages = [&gfx.software_queue, &gfx.hardware_queue, &gfx.execution];
    assert_eq!(
        stages.map(|stage| stage.values()),
        [[1, 1], [9, 34], [40, 60]]
    );
    assert_eq!(
        (&*gfx.processes[0].name, gfx.processes[0].time),
        ("compositor", 60)
    );
}

#[test]
fn slices_and_states_count_with_their_part_in_the_range() {
    let mut out = Writer::new();
    let core = out.track(TrackKind::Cpu, 0, 3, "");
    out.push(
        core,
        Slice {
            start: 0,
            end: 30,
            pid: 10,
            tid: GAME,
        },
    );
    out.push(
        core,
        Slice {
            start: 30,
            end: 90,
            pid: 0,
            tid: 77,
        },
    );
    let thread = out.thread_track(TrackKind::ThreadStates, 10, GAME);
    for (state, start, end) in [
        (State::Running, 0, 30),
        (State::Sleeping, 30, 45),
        (State::Runnable, 45, 90),
    ] {
        let (wakeup, waker) = (Wakeup::Thread, Some(77));
        out.push(
            thread,
            ThreadState {
                start,
                end,
                state,
                wakeup,
                waker,
                cpu: None,
            },
        );
    }
    let (capture, selection) = (out.into_capture(), Selection::during(20..50));

    let Scheduling { cores, processes } = scheduling(&capture, &selection);
    assert_eq!(
        cores,
        [CoreUsage {
            cpu: 3,
            slices: 2,
            busy: 30
        }]
    );
    let shares: Vec<_> = processes
        .iter()
        .map(|it| (it.pid, it.tid, it.time))
        .collect();
    assert_eq!(shares, [(None, Some(77), 20), (Some(10), None, 10)]);
    let times = &thread_states(&capture, &selection)[0];
    let states = [State::Running, State::Sleeping, State::Runnable];
    assert_eq!(
        (states.map(|it| times.time_in(it)), times.main_waker),
        ([10, 15, 5], Some((77, 1)))
    );
}

#[test]
fn a_counters_extremes_pass_over_nan() {
    let mut out = Writer::new();
    let track = out.track(TrackKind::Counter, 0, 0, "health");
    for (time, value) in (0..).zip([f64::NAN, 2.0, -1.0, f64::NAN, 1.0]) {
        out.push(
            track,
            Counter {
                time,
                value: Value::Float(value),
            },
        );
    }
    let health = &counters(&out.into_capture(), &Selection::all())[0];
    assert_eq!(
        [health.least, health.greatest, health.last].map(Value::as_f64),
        [-1.0, 2.0, 1.0]
    );
}
