//! Child processes that cannot hang a test or outlive it.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::fs::{Mode, OFlags, fcntl_setfl};
use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal,
    test_kill_process_group,
};

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// Polls until the condition holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, condition), "gave up waiting for {what}");
}

pub(crate) fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > limit {
            return false;
        }
        thread::sleep(POLL_PERIOD);
    }
    true
}

/// Ways to run a [`Command`] under guard. They replace its three standard streams.
pub trait Run {
    /// Starts the command in a process group of its own, with no signal ignored or blocked. It dies with
    /// the calling thread.
    fn start(&mut self) -> Running;

    /// Runs the command to its end, with empty input.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        let mut running = self.start();
        running.close_stdin();
        running.wait()
    }

    /// Runs the command and asserts that it exits with status 0.
    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Running {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let command = words.join(" ");

        normalize_test_process();
        let (stdout, stderr) = (output_file(), output_file());
        self.stdin(Stdio::piped())
            .stdout(stdout.try_clone().expect("share the output file"))
            .stderr(stderr.try_clone().expect("share the output file"))
            .process_group(0);
        // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
        unsafe {
            self.pre_exec(|| {
                reset_signals();
                Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
            })
        };
        match self.spawn() {
            Ok(child) => Running {
                command,
                child,
                stdout,
                stderr,
                group_is_gone: false,
            },
            Err(error) => panic!("cannot start `{command}`: {error}"),
        }
    }
}

/// Undoes what the test's own process has inherited that would change a result: a umask that keeps
/// another user out of its files, and an ignored SIGCHLD, which discards its children's statuses.
pub(crate) fn normalize_test_process() {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// `nohup` ignores SIGHUP and a shell's `&` ignores SIGINT, and both reach every descendant.
fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: it installs no handler. For SIGKILL and the like, it only fails.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // SAFETY: all zeros is the empty set, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
}

/// Kills what is left of a sandbox's processes, when this is dropped or the test's process dies.
///
/// [`Running`] kills a process group, but a game that a service or `sshd` has launched is in a session of
/// its own. Such a process is recognised by a variable that names a folder in the sandbox.
pub(crate) struct StrayKiller(Child);

impl StrayKiller {
    pub(crate) fn start(sandbox: &Path) -> Self {
        // It reads until the pipe closes, and then looks more than once, in case a stray has just forked.
        let script = r#"read -r _
            for _ in 1 2 3 4 5; do
                strays=$(grep -lsF -e "HOME=$SANDBOX/" -e "XDG_CONFIG_DIRS=$SANDBOX/" /proc/[0-9]*/environ | cut -d/ -f3)
                [ -n "$strays" ] || break
                kill -KILL $strays
            done"#;
        let shell = Command::new("sh")
            .args(["-c", script])
            .env("SANDBOX", sandbox)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("start a shell"))
    }
}

impl Drop for StrayKiller {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}

/// A file, because a pipe that nobody reads would block the child.
fn output_file() -> File {
    let file = tempfile::tempfile().expect("create an output file");
    fcntl_setfl(&file, OFlags::APPEND).expect("append to the output file");
    // A child of another user may reopen it as /dev/stdout.
    let shared = Permissions::from_mode(0o666);
    file.set_permissions(shared).expect("share the output file");
    file
}

fn contents(file: &File) -> String {
    let length = file.metadata().expect("measure the output").len();
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, 0).expect("read the output");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A started process. Dropping it kills its process group, which holds its children too.
pub struct Running {
    command: String,
    child: Child,
    stdout: File,
    stderr: File,
    /// Once the group is empty its id may be given to a stranger, who must not be killed.
    group_is_gone: bool,
}

impl Running {
    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The path under `/proc` of the first ring that the process has made.
    #[track_caller]
    pub fn ring(&self) -> PathBuf {
        let files = fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("list its files");
        let is_ring = |file: &PathBuf| {
            fs::read_link(file).is_ok_and(|to| to.to_string_lossy().contains("orbit-ring"))
        };
        let mut files = files.flatten().map(|entry| entry.path());
        files.find(is_ring).expect("a ring among its files")
    }

    /// What the process has written to standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// What the process has written to standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Whether the process has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Sends a signal, such as `libc::SIGINT`, to the process but not to its children.
    #[track_caller]
    pub fn signal(&mut self, signal: i32) {
        assert!(self.is_running(), "too late to signal: {}", self.wait());
        let signal = Signal::from_named_raw(signal).expect("a signal's number");
        kill_process(Pid::from_child(&self.child), signal).expect("signal the child");
    }

    /// Writes a line to the process's standard input.
    #[track_caller]
    pub fn send_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("the input is still open");
        // In one write, since the process may exit as soon as it has the first byte.
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            panic!("cannot send {line:?} ({error}) to {}", self.describe());
        }
    }

    /// Ends the process's standard input.
    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Waits until standard output holds `text`, and returns all of it.
    #[track_caller]
    pub fn wait_for_stdout(&mut self, text: &str) -> String {
        self.wait_for(text, Self::stdout)
    }

    /// Waits until standard error holds `text`, and returns all of it.
    #[track_caller]
    pub fn wait_for_stderr(&mut self, text: &str) -> String {
        self.wait_for(text, Self::stderr)
    }

    /// Waits for the process to exit. Its children live until this guard is dropped.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        self.wait_at_most(PATIENCE)
    }

    /// Like [`Running::wait`], for a benchmark that is meant to take long.
    #[track_caller]
    pub fn wait_at_most(&mut self, limit: Duration) -> Outcome {
        poll(limit, || !self.is_running());
        let Some(status) = self.status() else {
            panic!("gave up waiting for the end of {}", self.describe());
        };
        Outcome {
            command: self.command.clone(),
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str, stream: fn(&Self) -> String) -> String {
        poll(PATIENCE, || {
            stream(self).contains(text) || !self.is_running()
        });
        let output = stream(self);
        assert!(
            output.contains(text),
            "no {text:?} from {}",
            self.describe()
        );
        output
    }

    fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("ask for the child's status");
        if status.is_some() && test_kill_process_group(Pid::from_child(&self.child)).is_err() {
            self.group_is_gone = true;
        }
        status
    }

    fn describe(&self) -> String {
        let (command, stdout, stderr) = (&self.command, self.stdout(), self.stderr());
        format!("`{command}`\n{}", streams(&stdout, &stderr))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.group_is_gone {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended and what it printed. Its `Display` suits an assertion's message.
#[derive(Clone, Debug)]
pub struct Outcome {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The exit status. Fails the test if a signal ended the process.
    #[track_caller]
    pub fn code(&self) -> i32 {
        match self.status.code() {
            Some(code) => code,
            None => panic!("{self}"),
        }
    }

    /// Standard output, parsed as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("the output is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "`{}` ended with {}", self.command, self.status)?;
        f.write_str(&streams(&self.stdout, &self.stderr))
    }
}

/// The ends of both streams, where the reason for a failure usually is.
fn streams(stdout: &str, stderr: &str) -> String {
    let tail = |text: &str| {
        let start = text.ceil_char_boundary(text.len().saturating_sub(6000));
        text[start..].to_owned()
    };
    format!("-- stdout:\n{}\n-- stderr:\n{}", tail(stdout), tail(stderr))
}
