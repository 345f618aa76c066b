//! What a program inherits from its parent besides the environment: the umask, resource limits, ignored
//! and blocked signals, and open descriptors.
//!
//! A game must get these as the user had them, not as Orbit has changed them for itself: Orbit catches
//! SIGINT, Rust's runtime ignores SIGPIPE, and the collector raises the limit on open files.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::LazyLock;
use std::{fs, mem, ptr};

use libc::c_int;
use orbit_process::{ProcessDir, machine};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

const SIGNALS: std::ops::RangeInclusive<c_int> = 1..=64;

/// The soft and the hard limit of a resource. `None` is unlimited.
type LimitPair = [Option<u64>; 2];

const UNLIMITED: LimitPair = [None, None];

/// Each resource by `prlimit`'s name for it, with the limits of a login under systemd. Those without
/// any depend on the machine's memory.
const RESOURCES: [(&str, libc::__rlimit_resource_t, Option<LimitPair>); 16] = [
    ("as", libc::RLIMIT_AS, Some(UNLIMITED)),
    ("core", libc::RLIMIT_CORE, Some([Some(0), None])),
    ("cpu", libc::RLIMIT_CPU, Some(UNLIMITED)),
    ("data", libc::RLIMIT_DATA, Some(UNLIMITED)),
    ("fsize", libc::RLIMIT_FSIZE, Some(UNLIMITED)),
    ("locks", libc::RLIMIT_LOCKS, Some(UNLIMITED)),
    ("memlock", libc::RLIMIT_MEMLOCK, Some([Some(8 << 20); 2])),
    ("msgqueue", libc::RLIMIT_MSGQUEUE, Some([Some(819_200); 2])),
    ("nice", libc::RLIMIT_NICE, Some([Some(0); 2])),
    (
        "nofile",
        libc::RLIMIT_NOFILE,
        Some([Some(1024), Some(524_288)]),
    ),
    ("nproc", libc::RLIMIT_NPROC, None),
    ("rss", libc::RLIMIT_RSS, Some(UNLIMITED)),
    ("rtprio", libc::RLIMIT_RTPRIO, Some([Some(0); 2])),
    ("rttime", libc::RLIMIT_RTTIME, Some(UNLIMITED)),
    ("sigpending", libc::RLIMIT_SIGPENDING, None),
    ("stack", libc::RLIMIT_STACK, Some([Some(8 << 20), None])),
];

/// The part of it that can be sent to a service. Its JSON is part of the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inheritance {
    umask: u32,
    limits: BTreeMap<String, LimitPair>,
    ignored_signals: Vec<c_int>,
    blocked_signals: Vec<c_int>,
}

/// That of a usual login.
impl Default for Inheritance {
    fn default() -> Self {
        // The kernel lets one user have half of the threads that fit in memory.
        let threads = machine::sysctl::<u64>("kernel.threads-max");
        let by_memory = [threads.map(|most| most / 2); 2];
        let limits = RESOURCES.map(|(name, _, usual)| (name.into(), usual.unwrap_or(by_memory)));
        Self {
            umask: 0o022,
            limits: limits.into(),
            ignored_signals: Vec::new(),
            blocked_signals: Vec::new(),
        }
    }
}

/// How this process was started.
struct StartState {
    inheritance: Inheritance,
    descriptors: Vec<RawFd>,
}

static AT_START: LazyLock<StartState> = LazyLock::new(|| {
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    StartState {
        inheritance: Inheritance {
            umask: umask.bits(),
            limits: limits_of(0),
            ignored_signals: SIGNALS.filter(|signal| is_ignored(*signal)).collect(),
            blocked_signals: blocked_signals(),
        },
        descriptors: open_descriptors(),
    }
});

/// The dynamic loader calls this before `main`. That is the only chance, because Rust's runtime then
/// ignores SIGPIPE and opens `/dev/null` in the place of a closed standard stream.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_START: extern "C" fn() = {
    extern "C" fn note_start() {
        LazyLock::force(&AT_START);
    }
    note_start
};

impl Inheritance {
    /// What this process itself was started with.
    pub fn ours() -> &'static Self {
        &AT_START.inheritance
    }

    /// The umask and the limits of a running process, as far as they can be read. Its signals are its
    /// own business, so they are left at their defaults.
    pub fn like_process(process: ProcessDir) -> Self {
        let mut like = Self::default();
        like.limits.extend(limits_of(process.pid));
        let umask = process.status().and_then(|status| status.umask);
        like.umask = umask.unwrap_or(like.umask);
        like
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored_signals.contains(&signal)
    }

    /// Gives it to the calling process. It allocates nothing and takes no lock, so a forked child may
    /// call it.
    pub(crate) fn apply(&self) {
        rustix::process::umask(Mode::from_bits_truncate(self.umask));
        for (name, resource, _) in RESOURCES {
            self.limits
                .get(name)
                .inspect(|it| set_limits(resource, **it));
        }
        // SAFETY: all zeros is the empty set.
        let mut blocked: libc::sigset_t = unsafe { mem::zeroed() };
        for signal in SIGNALS {
            let action = if self.ignores(signal) {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            };
            // SAFETY: neither action is a handler. For SIGKILL and the like, the call only fails.
            unsafe { libc::signal(signal, action) };
            if self.blocked_signals.contains(&signal) {
                // SAFETY: the set is a live local.
                unsafe { libc::sigaddset(&mut blocked, signal) };
            }
        }
        // SAFETY: the set is a live local, and the old one is not asked for.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, ptr::null_mut()) };
    }
}

/// Which descriptors a launched program gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descriptors {
    /// Those that this process was started with, and none that it or a GPU driver has opened since.
    Ours,
    OnlyStandardStreams,
}

impl Descriptors {
    /// Makes `exec` close all the others. A forked child may call it.
    pub(crate) fn apply(self) {
        let close_on_exec = |number: RawFd, is_closed: bool| {
            let flags = if is_closed { libc::FD_CLOEXEC } else { 0 };
            // SAFETY: it changes only a flag, and fails for a descriptor that is not open.
            unsafe { libc::fcntl(number, libc::F_SETFD, flags) };
        };
        // SAFETY: with this flag it closes nothing yet. Before Linux 5.11 it fails, which leaves open
        // only what a library opened without O_CLOEXEC.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            )
        };
        let ours = &AT_START.descriptors;
        // The list is empty if `/proc` could not be read.
        if self == Self::Ours && !ours.is_empty() {
            (0..3).for_each(|stream| close_on_exec(stream, true));
            ours.iter().for_each(|number| close_on_exec(*number, false));
        }
    }
}

fn open_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir(machine::own_path("fd"))
        .into_iter()
        .flatten()
        .flatten();
    let mut listed = Vec::from_iter(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()));
    // SAFETY: it only reads a flag. It fails for the descriptor that read the list, which is closed now.
    listed.retain(|number| unsafe { libc::fcntl(*number, libc::F_GETFD) } == 0);
    listed
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: with no new action, the call only fills in `action`.
    unsafe { libc::sigaction(signal, ptr::null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

fn blocked_signals() -> Vec<c_int> {
    // SAFETY: all zeros is the empty set.
    let mut blocked: libc::sigset_t = unsafe { mem::zeroed() };
    // SAFETY: with no new set, the call only fills in `blocked`.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked) };
    // SAFETY: the set is a live local.
    Vec::from_iter(SIGNALS.filter(|signal| unsafe { libc::sigismember(&blocked, *signal) } == 1))
}

/// Process 0 is the calling one.
fn read_limits(pid: u32, resource: libc::__rlimit_resource_t) -> Option<libc::rlimit> {
    let mut limits = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: with no new limits, the call only fills in `limits`.
    let result = unsafe { libc::prlimit(pid as libc::pid_t, resource, ptr::null(), &mut limits) };
    (result == 0).then_some(limits)
}

fn limits_of(pid: u32) -> BTreeMap<String, LimitPair> {
    let finite = |limit| Some(limit).filter(|limit| *limit != libc::RLIM_INFINITY);
    let read = |(name, resource, _): (&str, _, _)| {
        let limits = read_limits(pid, resource)?;
        Some((name.into(), [limits.rlim_cur, limits.rlim_max].map(finite)))
    };
    RESOURCES.into_iter().filter_map(read).collect()
}

/// Only root can raise a hard limit, so anybody else gets as near as the present one allows.
fn set_limits(resource: libc::__rlimit_resource_t, limits: LimitPair) {
    let [soft, hard] = limits.map(|limit| limit.unwrap_or(libc::RLIM_INFINITY));
    let present = read_limits(0, resource).map_or(hard, |present| present.rlim_max);
    for rlim_max in [hard, present] {
        let limits = libc::rlimit {
            rlim_cur: soft.min(rlim_max),
            rlim_max,
        };
        // SAFETY: `limits` is a live local.
        if unsafe { libc::setrlimit(resource, &limits) } == 0 {
            break;
        }
    }
}
