//! Thread states, wakers, their stacks and CPU time, against the kernel's own counters.

use std::collections::HashMap;
use std::fs;

use orbit_capture::{ALL_TIME, Sample, TrackKind};
use orbit_tests::{
    Program, Row, Run, Sandbox, Table, TestCapture, is_root, monotonic_ns, require, wait_until,
};

const WAITS: [&str; 4] = ["sleeping", "uninterruptible", "stopped", "blocked"];
const NO_STACKS: [&str; 2] = ["--frequency", "0"];

/// A recording of `waits.c`, and what the program said of itself.
struct Waits<'a> {
    capture: TestCapture<'a>,
    episodes: Table,
    states: Table,
    /// Time that the hypervisor took, which counts as running and which `/proc` leaves out.
    stolen_ns: i64,
}

fn stolen_ns() -> i64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    stat.split_whitespace()
        .nth(8)
        .unwrap()
        .parse::<i64>()
        .unwrap()
        * 10_000_000
}

impl<'a> Waits<'a> {
    fn record(sandbox: &'a Sandbox) -> Self {
        let program = Program::new("kernel/waits.c").build(sandbox);
        let stolen_before = stolen_ns();
        // Root sees the whole machine, so another test's storm of switches can overflow a buffer.
        let mut attempts =
            (0..3).map(|_| sandbox.record(&["--frequency", "100"], &sandbox.command(&program)));
        let capture = attempts
            .find(|capture| capture.report()["lost_events"] == 0)
            .expect("no loss");
        let stolen_ns = stolen_ns() - stolen_before;
        let episodes = Table::parse(&capture.outcome().stdout);

        Self {
            states: capture.table("thread-states"),
            capture,
            episodes,
            stolen_ns,
        }
    }

    fn states_in(&self, episode: &Row) -> Table {
        self.states.filter(|state| {
            let during = episode.int("start_ns")..episode.end_ns();
            state.int("tid") == episode.int("tid") && during.contains(&state.int("start_ns"))
        })
    }

    /// The states of all the episodes of a kind.
    fn states_of(&self, kind: &str) -> Vec<Row> {
        let episodes = self.episodes.with("kind", kind);
        episodes
            .iter()
            .flat_map(|episode| self.states_in(episode).to_vec())
            .collect()
    }

    /// Every episode has as many waits and preemptions as `getrusage` counted, and no gap that the
    /// capture does not own up to.
    fn assert_switches(&self) {
        assert_eq!(self.episodes.with("kind", "lock").len(), 20);
        let report = self.capture.report();
        for episode in self.episodes.iter() {
            let states = self.states_in(episode);
            let (first, last) = (states.first(), states.iter().map(Row::end_ns).max());
            let extent = first
                .zip(last)
                .map_or(0, |(first, end)| end - first.int("start_ns"));
            if states.ints("duration_ns").iter().sum::<i64>() != extent {
                let mut losses = report["losses"].as_array().unwrap().iter();
                let is_admitted = |loss: &serde_json::Value| {
                    loss["start_ns"].as_i64() < Some(episode.end_ns())
                        && loss["end_ns"].as_i64() > Some(episode.int("start_ns"))
                };
                assert!(losses.any(is_admitted), "{states:?}");
                continue;
            }

            let waits = states
                .filter(|state| WAITS.contains(&state.text("state")))
                .len();
            let preemptions = states.with("wakeup", "preempted").len();
            for (count, what) in [(waits, "waits"), (preemptions, "preemptions")] {
                let [least, most] =
                    ["least", "most"].map(|bound| episode.int(&format!("{bound}_{what}")));
                assert!(
                    (least..=most).contains(&(count as i64)),
                    "{count} {what} in {episode:?}: {states:?}"
                );
            }
        }
    }

    fn assert_cpu_time(&self) {
        let slices = self.capture.table("scheduling");
        let spins = self.episodes.with("kind", "contention");
        assert_eq!(spins.len(), 2);
        for episode in spins.iter() {
            let (start, end, in_proc) = (
                episode.int("start_ns"),
                episode.end_ns(),
                episode.int("cpu_ns"),
            );
            let time_in = |rows: &Table| -> i64 {
                let own = rows
                    .iter()
                    .filter(|row| row.int("tid") == episode.int("tid"));
                own.map(|row| (row.end_ns().min(end) - row.int("start_ns").max(start)).max(0))
                    .sum()
            };
            let running = time_in(&self.states.with("state", "running"));
            println!(
                "{running} ns running, {in_proc} ns in /proc, {} ns stolen",
                self.stolen_ns
            );
            assert_eq!(time_in(&slices), running);
            let margin = in_proc / 50;
            assert!((in_proc - margin..in_proc + margin + self.stolen_ns).contains(&running));
        }
    }

    /// How many stacks on the tracks of a kind have all of these functions.
    fn stacks_with(&self, kind: TrackKind, functions: &[&str]) -> usize {
        let capture = orbit_capture::read(&fs::read(self.capture.path()).unwrap()).unwrap();
        let samples = capture
            .tracks_of(kind)
            .flat_map(|track| track.events::<Sample>(&ALL_TIME));
        let has_all = |sample: &Sample| {
            let names = || {
                capture
                    .stack(sample.stack)
                    .flat_map(|at| capture.location_names(at))
            };
            functions
                .iter()
                .all(|function| names().any(|name| name == *function))
        };
        samples.filter(has_all).count()
    }
}

fn count(rows: &[Row], column: &str, value: &str) -> usize {
    rows.iter().filter(|row| row.text(column) == value).count()
}

#[test]
fn root_sees_each_kind_of_wait_with_its_waker_and_stacks() {
    require!(is_root(), "tracepoints need root");
    let sandbox = Sandbox::new();
    let waits = Waits::record(&sandbox);
    waits.assert_switches();
    waits.assert_cpu_time();

    // Some kernels hide the interrupts that land on certain tasks, so a few causes may be unknown.
    let naps = waits.states_of("sleep");
    assert_eq!(count(&naps, "state", "sleeping"), 20);
    assert!(count(&naps, "wakeup", "timer") >= 15, "{naps:?}");
    assert_eq!(count(&naps, "waker_tid", ""), naps.len());

    let locks = waits.states_of("lock");
    let holder = waits.episodes.with("kind", "lock")[0]
        .text("partner")
        .to_owned();
    assert_eq!(
        (
            count(&locks, "state", "sleeping"),
            count(&locks, "waker_tid", &holder)
        ),
        (20, 20)
    );

    let reads = waits.states_of("disk");
    let disk_waits = count(&reads, "state", "uninterruptible");
    require!(disk_waits > 0, "the temporary folder is not on a disk");
    assert_eq!(
        count(&reads, "state", "sleeping") + count(&reads, "wakeup", "timer"),
        0
    );

    let stop = waits.states_of("stop");
    let parent = waits.episodes.with("kind", "stop")[0]
        .text("partner")
        .to_owned();
    assert_eq!(
        (
            count(&stop, "state", "stopped"),
            count(&stop, "waker_tid", &parent)
        ),
        (1, 1)
    );
    let life = waits.states.with("tid", &holder);
    assert_eq!(
        (life[0].text("wakeup"), life[0].text("waker_tid")),
        ("created", &*parent)
    );
    assert_eq!(life.with("state", "dead").len(), 1);

    // While one spinning thread waits for their core, the other has most of its own time on it.
    let spin = &waits.episodes.with("kind", "contention")[0];
    let rivals = waits
        .capture
        .table("scheduling")
        .with("tid", spin.text("partner"));
    let preempted = waits.states_in(spin).with("wakeup", "preempted");
    let is_explained = |wait: &&Row| {
        let during = wait.int("start_ns")..wait.end_ns();
        rivals
            .iter()
            .any(|it| it.int("cpu") == wait.int("cpu") && during.contains(&it.int("start_ns")))
    };
    assert!(
        preempted.iter().filter(is_explained).count() >= 10,
        "{preempted:?}"
    );

    let waited_in = |functions| waits.stacks_with(TrackKind::WaitStacks, functions);
    assert_eq!(
        waited_in(&["sys_clock_nanosleep", "nap_on_a_timer", "main"]),
        20
    );
    assert_eq!(waited_in(&["sys_futex", "take_the_lock", "main"]), 20);
    assert_eq!(waited_in(&["read_from_the_disk", "main"]), disk_waits);
    assert_eq!(
        waits.stacks_with(
            TrackKind::WakeStacks,
            &["release_the_lock", "hold_the_lock"]
        ),
        20
    );
}

#[test]
fn an_ordinary_user_sees_running_preempted_and_blocked() {
    let sandbox = Sandbox::new().unprivileged();
    let waits = Waits::record(&sandbox);
    waits.assert_switches();
    waits.assert_cpu_time();

    let mut states = waits.states.texts("state");
    states.sort_unstable();
    states.dedup();
    assert_eq!(states, ["blocked", "dead", "runnable", "running"]);
    assert_eq!(count(&waits.states_of("lock"), "state", "blocked"), 20);
    assert_eq!(waits.states.with("wakeup", "thread").len(), 0);
    let own = waits.states.ints("tid");
    assert!(
        waits
            .capture
            .table("scheduling")
            .ints("tid")
            .iter()
            .all(|tid| own.contains(tid))
    );

    let said = &waits.capture.outcome().stderr;
    assert!(
        said.contains("wakers, kinds of wait") && said.contains("sudo"),
        "{said}"
    );
    let doctor = sandbox.orbit().arg("doctor").run().stdout;
    assert!(
        doctor.contains("only root may read the kernel's tracepoints")
            && doctor.contains("collect as root (--sudo)"),
        "{doctor}"
    );
}

#[test]
fn attaching_shows_a_thread_that_never_wakes_and_names_other_processes() {
    require!(is_root(), "tracepoints need root");
    let sandbox = Sandbox::new();
    let program = Program::new("kernel/ping_pong.c")
        .name("bystander")
        .build(&sandbox);
    let [mut game, mut bystander] = ["1", "100"].map(|rounds| {
        let mut process = sandbox.command(&program).args([rounds, "wait"]).start();
        process.wait_for_stdout("ready");
        process
    });
    let stat = format!("/proc/{}/stat", game.pid());
    wait_until("the game to sleep", || {
        fs::read_to_string(&stat).unwrap().contains(") S ")
    });

    let path = sandbox.path("attached.orbitcap");
    let mut recorder = sandbox.orbit();
    recorder
        .args(["record", "--pid", &game.pid().to_string(), "-o"])
        .arg(&path)
        .args(NO_STACKS);
    let mut recorder = recorder.start();
    wait_until("the recording to start", || path.exists());
    bystander.send_line("go");
    bystander.wait_for_stdout("done");
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().code(), 0);
    assert!(game.is_running());

    let capture = sandbox.capture(path);
    // In a container, a thread is known only once it has run. The first namespace has this number.
    let is_contained =
        fs::read_link("/proc/self/ns/pid").unwrap().as_os_str() != "pid:[4026531836]";
    let states: &[&str] = if is_contained { &[] } else { &["sleeping"] };
    assert_eq!(capture.table("thread-states").texts("state"), states);
    let report = capture.report();
    let processes = report["scheduling"]["processes"].as_array().unwrap();
    let other = processes
        .iter()
        .find(|process| process["pid"] == bystander.pid())
        .unwrap();
    assert_eq!(other["name"], "bystander");
    assert!(other["slices"].as_u64().unwrap() >= 200);
}

#[test]
fn every_short_thread_has_its_states_its_name_and_its_process() {
    for sandbox in [Sandbox::new(), Sandbox::new().unprivileged()] {
        let program = Program::new("kernel/short_threads.c").build(&sandbox);
        let recorded = sandbox.record(&["--frequency", "100"], &sandbox.command(program));
        let truth = Table::parse(&recorded.outcome().stdout);
        assert_eq!(truth.len(), 200);
        let capture = orbit_capture::read(&fs::read(recorded.path()).unwrap()).unwrap();
        let states = recorded.table("thread-states");
        for row in truth.iter() {
            let life = states.with("tid", row.text("tid"));
            let ran = life.with("state", "running").len();
            assert!(ran > 0, "{row:?}: {life:?}, {:?}", capture.losses());
            assert_eq!(life.with("state", "dead").len(), 1, "{life:?}");
            let thread = capture.thread(row.int("tid") as u32).unwrap();
            assert_eq!(i64::from(thread.pid), row.int("pid"));
            assert_eq!(thread.name, "short_threads");
        }
    }
}

#[test]
fn a_full_buffer_is_a_counted_gap() {
    for sandbox in [Sandbox::new(), Sandbox::new().unprivileged()] {
        let program = Program::new("kernel/ping_pong.c").build(&sandbox);
        let path = sandbox.path("stalled.orbitcap");
        let mut game = sandbox.command(program);
        let mut recorder = sandbox
            .record_command(&path, &NO_STACKS, game.args(["14000", "wait"]))
            .start();
        recorder.wait_for_stdout("ready");
        let pid = recorder.pid() as i32;
        // SAFETY: a signal takes no pointer, and the process is our own child.
        let signal = |signal| unsafe { libc::kill(pid, signal) };
        signal(libc::SIGSTOP);
        recorder.send_line("go");
        recorder.wait_for_stdout("done");
        let stalled_until = monotonic_ns();
        signal(libc::SIGCONT);
        recorder.close_stdin();
        assert_eq!(recorder.wait().code(), 0);

        let capture = sandbox.capture(path);
        let report = capture.report();
        let losses = report["losses"].as_array().unwrap().iter();
        let is_overflow =
            |loss: &&serde_json::Value| loss["source"] == "kernel" && loss["omitted"] == false;
        let loss = losses
            .filter(is_overflow)
            .max_by_key(|loss| loss["count"].as_u64())
            .unwrap();
        assert!(loss["count"].as_u64().unwrap() > 1000, "{loss}");
        let gap = loss["start_ns"].as_i64().unwrap() + 1..stalled_until;
        let states = capture.table("thread-states");
        let mut by_state: HashMap<&str, usize> = HashMap::new();
        for state in states
            .iter()
            .filter(|it| it.end_ns() > gap.start && it.int("start_ns") < gap.end)
        {
            *by_state.entry(state.text("state")).or_default() += 1;
        }
        by_state.retain(|state, _| !["running", "dead"].contains(state));
        assert!(states.len() > 100 && by_state.is_empty(), "{by_state:?}");
    }
}

#[test]
fn in_a_container_ids_are_the_containers() {
    require!(is_root(), "tracepoints and namespaces need root");
    let sandbox = Sandbox::new();
    let program = Program::new("kernel/ping_pong.c").build(&sandbox);
    let path = sandbox.path("contained.orbitcap");
    let recorder = sandbox.record_command(
        &path,
        &NO_STACKS,
        sandbox.command(program).args(["100", "wait"]),
    );
    // Its private mounts leave tracefs out, so orbit has to mount one for itself.
    let script = "umount -q /sys/kernel/tracing /sys/kernel/debug; \"$@\" </dev/null && ls /sys/kernel/tracing";
    let mut contained = sandbox.command("unshare");
    contained.args(["--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]);
    let said = contained
        .arg(recorder.get_program())
        .args(recorder.get_args())
        .succeeds()
        .stdout;
    assert_eq!(said.lines().count(), 2, "the mount is visible: {said}");

    let pid = said.split_whitespace().nth(1).unwrap();
    let states = sandbox.capture(path).table("thread-states");
    assert!(
        states.ints("tid").iter().all(|&tid| tid < 100),
        "{states:?}"
    );
    let of_partner = states.filter(|state| state.text("tid") != pid);
    assert!(of_partner.with("state", "running").len() >= 100);
    assert_eq!(of_partner[0].text("waker_tid"), pid);
}

#[test]
fn without_thread_states_only_slices_are_recorded() {
    let sandbox = Sandbox::new().unprivileged();
    let program = Program::new("kernel/ping_pong.c").build(&sandbox);
    let options = ["--frequency", "0", "--no-thread-states"];
    let capture = sandbox.record(&options, sandbox.command(program).arg("100"));
    assert_eq!(capture.table("thread-states").len(), 0);
    assert!(capture.table("scheduling").len() >= 200);
    assert_eq!(
        capture.report()["scheduling"]["processes"][0]["name"],
        "ping_pong"
    );
}
