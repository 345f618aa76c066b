//! GPU jobs: from a real AMD recording, and live from uprobes that carry the drivers' fields.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use orbit_analysis::kernel::{LinkEvidence, Links};
use orbit_capture::{ALL_TIME, Call, TrackKind};
use orbit_tests::{
    Driver, Program, Row, Run, Sandbox, Table, has_program, is_root, require, test_data,
};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

fn cells(table: &Table, columns: &str) -> Vec<Vec<String>> {
    let row = |row: &Row| {
        columns
            .split(' ')
            .map(|column| row.text(column).to_owned())
            .collect()
    };
    let mut rows: Vec<_> = table.iter().map(row).collect();
    rows.sort();
    rows
}

const JOB_COLUMNS: &str = "timeline context seqno tid submit_ns scheduled_ns start_ns finish_ns";

/// The recording in its two forms, and as version 7 with and without compression.
fn amd_recordings(sandbox: &Sandbox, data: &Path) -> [std::path::PathBuf; 4] {
    let readable = data.join("amdgpu/amdgpu-a.dat");
    let [packed, plain] = ["zstd", "none"].map(|compression| {
        let mut convert = sandbox.command("trace-cmd");
        convert.args([
            "convert",
            "--file-version",
            "7",
            "--compression",
            compression,
            "-i",
        ]);
        convert.arg(&readable).args(["-o", compression]).succeeds();
        sandbox.path(compression)
    });
    [
        data.join("amdgpu/amdgpu-a.original.dat"),
        readable,
        packed,
        plain,
    ]
}

#[test]
fn the_amd_recording_gives_exactly_its_jobs_in_every_form() {
    require!(test_data().is_some(), "ORBIT_TEST_DATA is not set");
    require!(has_program("trace-cmd"), "trace-cmd is not installed");
    let (sandbox, data) = (Sandbox::new(), test_data().unwrap());
    let listed = Table::parse(&fs::read_to_string(data.join("amdgpu/amdgpu-a.jobs.csv")).unwrap());
    let expected = cells(
        &listed,
        "timeline context seqno tid submit_ns run_ns hw_start_ns done_ns",
    );
    assert_eq!(expected.len(), 639);

    for path in amd_recordings(&sandbox, &data) {
        let capture = sandbox.capture(&path);
        assert_eq!(
            cells(&capture.table("jobs"), JOB_COLUMNS),
            expected,
            "{path:?}"
        );
        let report = capture.report();
        let gfx = &report["jobs"][0];
        for (stage, column) in [
            ("software_queue", "sw_queue_ns"),
            ("hardware_queue", "hw_queue_ns"),
            ("execution", "hw_execution_ns"),
        ] {
            let mut values = listed.ints(column);
            values.sort_unstable();
            let figures =
                ["total_ns", "p50_ns", "max_ns"].map(|key| gfx[stage][key].as_i64().unwrap());
            assert_eq!(figures, [values.iter().sum(), values[319], values[638]]);
        }
        assert_eq!(
            [&gfx["processes"][0]["name"], &gfx["processes"][1]["name"]],
            ["vrcompositor", "Xorg"]
        );
        assert_eq!(
            (&report["complete"], &report["lost_events"]),
            (&true.into(), &0.into())
        );
        assert_eq!(report["losses"][0]["count"], 755 - 639);
    }
}

#[test]
fn the_amd_recordings_slices_are_those_that_trace_cmd_reports() {
    require!(test_data().is_some(), "ORBIT_TEST_DATA is not set");
    require!(has_program("trace-cmd"), "trace-cmd is not installed");
    let (sandbox, path) = (
        Sandbox::new(),
        test_data().unwrap().join("amdgpu/amdgpu-a.dat"),
    );
    let text = sandbox
        .command("trace-cmd")
        .args(["report", "-t", "-R", "-i"])
        .arg(&path)
        .succeeds()
        .stdout;
    let (mut since, mut expected) = ([None; 4], Vec::new());
    for (head, fields) in text
        .lines()
        .filter_map(|line| line.split_once(": sched_switch:"))
    {
        let (cpu, time) = head.rsplit_once('[').unwrap().1.split_once(']').unwrap();
        let (cpu, time): (usize, i64) = (
            cpu.parse().unwrap(),
            time.trim().replace('.', "").parse().unwrap(),
        );
        let tid = fields
            .split_once("prev_pid=")
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap();
        if let Some(start) = since[cpu].replace(time).filter(|_| tid != "0") {
            expected.push(vec![
                cpu.to_string(),
                tid.to_owned(),
                start.to_string(),
                (time - start).to_string(),
            ]);
        }
    }
    expected.sort();
    assert!(expected.len() > 20_000);
    assert!(
        cells(
            &sandbox.capture(path).table("scheduling"),
            "cpu tid start_ns duration_ns"
        ) == expected
    );
}

#[test]
fn a_cut_recording_keeps_the_cores_that_are_whole() {
    require!(test_data().is_some(), "ORBIT_TEST_DATA is not set");
    require!(has_program("trace-cmd"), "trace-cmd is not installed");
    let sandbox = Sandbox::new();
    let recordings = amd_recordings(&sandbox, &test_data().unwrap());
    let first_core = |path: &Path| {
        cells(
            &sandbox.capture(path).table("scheduling").with("cpu", "0"),
            "tid start_ns duration_ns",
        )
    };
    let whole = first_core(&recordings[0]);
    for path in &recordings[1..] {
        let (bytes, cut) = (fs::read(path).unwrap(), sandbox.path("cut.dat"));
        fs::write(&cut, &bytes[..bytes.len() / 8 * 7]).unwrap();
        assert!(first_core(&cut) == whole, "{path:?}");
        let report = sandbox.capture(&cut).report();
        assert!(report["complete"] == false && report["notices"].to_string().contains("cut short"));

        fs::write(&cut, &bytes[..bytes.len() / 2]).unwrap();
        let refusal = sandbox.capture(&cut).orbit("report").run();
        assert!(
            refusal.code() == 2 && refusal.stderr.contains("cut short"),
            "{}",
            refusal.stderr
        );
    }
}

/// Uprobe events in a group of their own, which is removed on drop.
struct StandIns {
    uprobe_events: File,
    group: String,
    events: Vec<&'static str>,
}

impl StandIns {
    /// Each event is a name and its fields, for the program's `queued`, `run` and `done` in turn.
    fn define(sandbox: &Sandbox, program: &Path, events: [(&'static str, &str); 3]) -> Self {
        let context = mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC).unwrap();
        mount::fsconfig_create(&context).unwrap();
        let root = mount::fsmount(
            context,
            FsMountFlags::FSMOUNT_CLOEXEC,
            MountAttrFlags::empty(),
        );
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CLOEXEC;
        let file = rustix::fs::openat(root.unwrap(), "uprobe_events", flags, Mode::empty());
        let group = format!(
            "orbit_test_gpu_{}",
            rustix::thread::gettid().as_raw_nonzero()
        );
        let mut defined = Self {
            uprobe_events: file.unwrap().into(),
            group,
            events: Vec::new(),
        };
        let offsets = sandbox.command(program).arg("offsets").succeeds().stdout;
        for ((event, fields), offset) in events.into_iter().zip(offsets.split_whitespace()) {
            let line = format!(
                "p:{}/{event} {}:{offset} {fields}\n",
                defined.group,
                program.display()
            );
            defined.uprobe_events.write_all(line.as_bytes()).unwrap();
            defined.events.push(event);
        }
        defined
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        for event in &self.events {
            let removed = self
                .uprobe_events
                .write_all(format!("-:{}/{event}\n", self.group).as_bytes());
            assert!(
                removed.is_ok() || std::thread::panicking(),
                "{event} is left: {removed:?}"
            );
        }
    }
}

fn record_and_check(events: [(&'static str, &str); 3]) {
    require!(
        is_root() && cfg!(target_arch = "x86_64"),
        "these uprobes need root on x86-64"
    );
    let sandbox = Sandbox::new().headless(Driver::Debian);
    let program = Program::new("kernel/gpu_driver.c")
        .args(["-lvulkan"])
        .build(&sandbox);
    let stand_ins = StandIns::define(&sandbox, &program, events);
    let mut game = sandbox.command(&program);
    game.env("ORBIT_GPU_TRACEPOINTS", &stand_ins.group);
    let capture = sandbox.record(&["--frequency", "0"], &game);
    let (truth, jobs) = (
        Table::parse(&capture.outcome().stdout),
        capture.table("jobs"),
    );
    assert_eq!(truth.len(), 2 * (12 + 9));
    let columns = "timeline context seqno pid tid";
    assert_eq!(cells(&jobs, columns), cells(&truth, columns));

    let capture = orbit_capture::read(&fs::read(capture.path()).unwrap()).unwrap();
    let links = Links::new(&capture);
    let mut by_order = 0;
    for made in truth.iter() {
        let job = &jobs
            .with("context", made.text("context"))
            .with("seqno", made.text("seqno"))[0];
        let [before, queued, run, done] =
            ["before", "after_queued", "after_run", "after_done"].map(|it| made.int(it));
        let [submit, scheduled, start, finish] =
            ["submit_ns", "scheduled_ns", "start_ns", "finish_ns"].map(|it| job.int(it));
        assert!(
            [before, submit, queued, scheduled, run, finish, done].is_sorted(),
            "{job:?} {made:?}"
        );
        assert!((scheduled..=finish).contains(&start));

        let calls = capture
            .thread_track(TrackKind::Calls, made.int("pid") as u32)
            .unwrap();
        let mut submits = calls
            .events::<Call>(&ALL_TIME)
            .filter(|it| capture.text(it.name) == "vkQueueSubmit");
        let call = submits.nth(made.int("submit") as usize).unwrap();
        let key = (made.int("context") as u64, made.int("seqno") as u64);
        let link = links
            .all()
            .iter()
            .find(|link| (link.job.context, link.job.seqno) == key);
        let is_direct = made.int("tid") == made.int("pid");
        let evidence = if is_direct {
            LinkEvidence::SameThread
        } else {
            LinkEvidence::Order
        };
        match link {
            Some(link) => assert_eq!((link.submit, link.evidence), (call, evidence)),
            // A busy machine can hold the driver's thread up for longer than a link may span.
            None => assert!(
                !is_direct && submit as u64 - call.end > 100_000_000,
                "{made:?}"
            ),
        }
        by_order += usize::from(link.is_some() && !is_direct);
    }
    assert!(by_order > 0);
}

#[test]
fn live_amdgpu_events_become_jobs_linked_to_their_submits() {
    let fields = "timeline=+0(%di):string context=%si:u64 seqno=%dx:u64";
    let fence = "timeline=+0(%di):string context=%si:u32 seqno=%dx:u32";
    record_and_check([
        ("amdgpu_cs_ioctl", fields),
        ("amdgpu_sched_run_job", fields),
        ("dma_fence_signaled", fence),
    ]);
}

#[test]
fn live_gpu_scheduler_events_do_too() {
    let fence = "fence_context=%si:u64 fence_seqno=%dx:u64";
    let fields = format!("name=+0(%di):string {fence}");
    record_and_check([
        ("drm_sched_job_queue", &fields),
        ("drm_sched_job_run", &fields),
        ("drm_sched_job_done", fence),
    ]);
}

#[test]
fn a_renamed_field_is_named_and_the_rest_is_recorded() {
    require!(
        is_root() && cfg!(target_arch = "x86_64"),
        "these uprobes need root on x86-64"
    );
    let sandbox = Sandbox::new();
    let program = Program::new("kernel/gpu_driver.c")
        .args(["-lvulkan"])
        .build(&sandbox);
    let fields = "timeline=+0(%di):string context=%si:u32 sequence=%dx:u32";
    let events = [
        "amdgpu_cs_ioctl",
        "amdgpu_sched_run_job",
        "dma_fence_signaled",
    ];
    let stand_ins = StandIns::define(&sandbox, &program, events.map(|event| (event, fields)));
    let variable = ("ORBIT_GPU_TRACEPOINTS", &stand_ins.group);

    let capture = sandbox.record(&[], sandbox.command("true").envs([variable]));
    let doctor = sandbox.orbit().arg("doctor").envs([variable]).run();
    for said in [&capture.outcome().stderr, &doctor.stdout] {
        assert!(
            said.contains("amdgpu_cs_ioctl has no field `seqno` on this kernel"),
            "{said}"
        );
    }
    assert!(!capture.table("thread-states").is_empty());
}
