//! The real format files of eight kernels, from `ORBIT_TEST_DATA`.

use std::fs;
use std::path::{Path, PathBuf};

use orbit_capture::{ALL_TIME, GpuJob, Instant, State, TrackKind, Wakeup};
use orbit_tracepoints::{TraceSetup, TracepointDecoder, TracepointFormat};

use crate::machine::*;

fn format_files(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => format_files(&path),
        false if path.ends_with("format") => vec![fs::read_to_string(path).unwrap()],
        false => Vec::new(),
    };
    entries.flat_map(read).collect()
}

/// Each kernel's release and formats.
fn kernels() -> Vec<(String, Vec<String>)> {
    let Some(data) = std::env::var_os("ORBIT_TEST_DATA") else {
        assert!(
            std::env::var_os("CI").is_none(),
            "ORBIT_TEST_DATA is not set"
        );
        eprintln!("skipped: ORBIT_TEST_DATA is not set");
        return Vec::new();
    };
    let entries = fs::read_dir(Path::new(&data).join("tracefs-formats")).unwrap();
    let folders = entries
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir());
    let kernels: Vec<_> = folders
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                format_files(&entry.path()),
            )
        })
        .collect();
    assert_eq!(kernels.len(), 8);
    kernels
}

fn machine((release, formats): &(String, Vec<String>)) -> FakeKernel {
    let setup = TraceSetup {
        thread_states: true,
        monotonic: true,
        ..TraceSetup::default()
    };
    FakeKernel::new(formats.clone(), release, &setup)
}

#[test]
fn every_family_of_job_events_gives_the_same_job() {
    for kernel in kernels() {
        let release = &kernel.0;
        let has_new = ["6.17", "6.18", "7."]
            .iter()
            .any(|it| release.starts_with(it));
        let scheduler = if has_new { NEW } else { OLD };
        for family in [AMDGPU, scheduler] {
            if family == OLD && release.starts_with("4.11") {
                continue;
            }
            let mut machine = machine(&kernel);
            // From 6.17, amdgpu has all 64 bits of the key and dma_fence still has 32.
            machine.whole_job(
                family,
                Job {
                    context: 1 << 32 | 41,
                    ..job(7)
                },
                [100, 150, 400],
            );
            let capture = machine.finish(500);
            let ring = if family == OLD && release.starts_with("5.10") {
                "queue 0"
            } else {
                "gfx"
            };
            assert_eq!(
                jobs(&capture),
                [(ring, [100, 150, 150, 400])],
                "{release} {family:?}"
            );
            let track = capture.tracks_of(TrackKind::GpuJobs).next().unwrap();
            let job: GpuJob = track.events(&ALL_TIME).next().unwrap();
            let key = if family == OLD { (0, 1007) } else { (41, 7) };
            assert_eq!(
                ((job.context, job.seqno), job.pid, job.tid),
                (key, Some(10), Some(11))
            );
        }
    }
}

#[test]
fn a_job_that_two_families_describe_is_written_once() {
    for kernel in kernels()
        .iter()
        .filter(|kernel| !kernel.0.starts_with("4.11"))
    {
        let mut machine = machine(kernel);
        let scheduler = if machine.has(NEW[0]) { NEW } else { OLD };
        // In the order that the kernel fires them.
        let events = [
            AMDGPU[0],
            scheduler[0],
            scheduler[1],
            AMDGPU[1],
            scheduler[2],
            AMDGPU[2],
        ];
        for seqno in 0..3 {
            for (step, event) in (0..).zip(events) {
                let task = if step < 2 { 11 } else { 0 };
                machine.job(
                    100 * seqno + step,
                    task,
                    event,
                    Job {
                        address: 8,
                        ..job(seqno)
                    },
                );
            }
        }
        let capture = machine.finish(500);
        let submits: Vec<_> = jobs(&capture).iter().map(|job| (job.0, job.1[0])).collect();
        assert_eq!(
            submits,
            [("gfx", 0), ("gfx", 100), ("gfx", 200)],
            "{}",
            kernel.0
        );
        assert_eq!(capture.losses(), [], "{}", kernel.0);
    }
}

#[test]
fn each_prev_state_has_its_kernels_meaning() {
    use State::*;
    let old = [
        (130, Uninterruptible),
        (132, Stopped),
        (64, Dead),
        (512, Parked),
        (1026, Idle),
        (4096, Runnable),
    ];
    let new = [
        (16, Dead),
        (32, Dead),
        (64, Parked),
        (128, Idle),
        (256, Runnable),
    ];
    let both = [
        (0, Runnable),
        (1, Sleeping),
        (2, Uninterruptible),
        (4, Stopped),
        (8, Traced),
    ];
    for kernel in kernels() {
        let own = if kernel.0.starts_with("4.11") {
            &old[..]
        } else {
            &new
        };
        for &(bits, state) in both.iter().chain(own) {
            let mut machine = machine(&kernel);
            machine.switch(10, 0, 0, 0, 11);
            machine.switch(20, 0, 11, bits, 0);
            let capture = machine.finish(30);
            let last = states(&capture, 11).pop().unwrap();
            assert_eq!((last.0, last.1), (state, 20), "{} {bits}", kernel.0);
            assert_eq!(capture.thread(11).unwrap().name, "t11");
        }
    }
}

#[test]
fn wakeups_vblanks_and_markers_decode() {
    for kernel in kernels() {
        let is_oldest = kernel.0.starts_with("4.11");
        let mut machine = machine(&kernel);
        let vblank = [
            ("crtc", Int(1)),
            ("seq", Int(9)),
            ("time", Int(95)),
            ("high_prec", Int(1)),
        ];
        machine.emit((100, 0, 0), "drm_vblank_event", &vblank);
        machine.emit((110, 0, 21), "print", &[("buf", Text("frame 3\n"))]);
        if !is_oldest {
            machine.wake((120, 0, 21), "sched_waking", 11, 0);
            machine.switch(130, 1, 0, 0, 11);
            machine.switch(140, 1, 11, 1, 0);
        }
        let capture = machine.finish(150);
        let instants: Vec<_> = (capture.tracks_of(TrackKind::Instants))
            .flat_map(|track| track.events::<Instant>(&ALL_TIME))
            .map(|instant| (instant.time, capture.text(instant.name), instant.link))
            .collect();
        let vblank_time = if is_oldest { 100 } else { 95 };
        assert_eq!(
            instants,
            [(vblank_time, "vblank", 9), (110, "frame 3", 0)],
            "{}",
            kernel.0
        );
        if !is_oldest {
            let woken = thread_states(&capture, 11)[0];
            assert_eq!(
                (woken.start, woken.wakeup, woken.waker),
                (120, Wakeup::Thread, Some(21))
            );
        }
    }
}

#[test]
fn a_renamed_field_is_named_and_a_short_record_is_counted() {
    let formats = plain_formats();
    let renamed = TracepointFormat::parse(&formats[6].replace("seqno", "sequence")).unwrap();
    let error = TracepointDecoder::new("")
        .add(&renamed)
        .unwrap_err()
        .to_string();
    assert_eq!(
        error,
        "the event amdgpu_cs_ioctl has no field `seqno` on this kernel"
    );

    let record = encode(&formats[6], &[("timeline", Text("gfx"))]);
    let mut machine = FakeKernel::file();
    for length in 0..record.len() {
        machine.raw(5, 0, 11, &record[..length]);
    }
    assert_eq!(machine.finish(9).lost_events(), record.len() as u64);
}
