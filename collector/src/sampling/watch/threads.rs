//! The threads of the recording, and how much each has run since it was last asked.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut, Range};

use orbit_capture::Time;
use orbit_process::{ProcessDir, RunCounters, ThreadDir, ThreadPoller, machine};
use orbit_shared_mem::now_ns;
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use crate::{Context, Target};

const MS: u64 = 1_000_000;

/// Unless it is urgent, new threads are looked for this often.
const DISCOVERY_PERIOD: u64 = 250 * MS;
/// Of the ids that were given out since the last look, so many are checked for a child of the game.
const MOST_NEW_IDS: u32 = 16;
/// Most of a game's threads hardly ever run. One that has not for this long is asked only so often,
/// unless a frame is overdue.
const DORMANT_AFTER: u64 = 1000 * MS;
const DORMANT_PERIOD: u64 = 50 * MS;
/// A thread that waits again and again is looked at no more often than this.
const LOOK_SPACING: u64 = 2 * MS;
/// No thread is thought to wait longer than this as a habit, so such waits always get a stack.
const LONGEST_USUAL_QUIET: u64 = 40 * MS;

/// What came of a look at a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LookOutcome {
    /// It was not blocked, or not for long enough to be read.
    Running,
    Waiting,
    WaitingForFile,
}

pub(super) struct WatchedThread {
    pub dir: ThreadDir,
    pub counters: RunCounters,
    /// How they grew in the latest round, if they did.
    pub change: Option<RunCounters>,
    /// It last ran between these two polls.
    pub ran_after: Time,
    pub ran_before: Time,
    /// How long it usually goes without running, at most.
    pub usual_quiet: u64,
    /// The CPU time that it used lately, which fades with each round in which it runs.
    pub load: u64,
    pub looked_at: Time,
    /// Whether its present wait has been looked at.
    is_examined: bool,
    /// Whether the last wait that was looked at was for a file.
    pub reads_files: bool,
    polled_at: Time,
    pub poller: ThreadPoller,
    own_id: OnceCell<Option<u32>>,
}

impl WatchedThread {
    fn new(dir: ThreadDir, most_descriptors: u64, born: Range<Time>) -> Option<Self> {
        let (poller, now) = (ThreadPoller::new(dir, most_descriptors), born.end);
        Some(Self {
            dir,
            counters: poller.counters()?,
            change: None,
            ran_after: born.start,
            ran_before: now,
            usual_quiet: 0,
            load: 0,
            looked_at: 0,
            is_examined: false,
            reads_files: false,
            polled_at: now,
            poller,
            own_id: OnceCell::new(),
        })
    }

    /// Its id as the game knows it, which differs from ours in a container.
    pub(super) fn own_id(&self) -> Option<u32> {
        *(self.own_id).get_or_init(|| self.dir.namespace_ids().last().copied())
    }

    pub(super) fn is_worth_a_look(&self, now: Time) -> bool {
        !self.is_examined && now >= self.looked_at + LOOK_SPACING
    }

    pub(super) fn note_look(&mut self, outcome: LookOutcome, now: Time) {
        if outcome != LookOutcome::Running {
            (self.is_examined, self.looked_at) = (true, now);
            self.reads_files = outcome == LookOutcome::WaitingForFile;
        }
    }

    fn poll(&mut self, now: Time, is_overdue: bool) -> Option<()> {
        let (before, after) = (self.counters, self.poller.counters()?);
        if after != before {
            let change = self.change.insert(RunCounters {
                running_ns: after.running_ns.saturating_sub(before.running_ns),
                runnable_ns: after.runnable_ns.saturating_sub(before.runnable_ns),
                runs: after.runs.saturating_sub(before.runs),
            });
            self.load = self.load / 8 * 7 + change.running_ns;
            if !is_overdue {
                let quiet = (self.polled_at - self.ran_before).min(LONGEST_USUAL_QUIET);
                self.usual_quiet = quiet.max(self.usual_quiet / 32 * 31);
            }
            (self.ran_after, self.ran_before) = (self.polled_at, now);
            (self.counters, self.is_examined) = (after, false);
        }
        self.polled_at = now;
        Some(())
    }
}

pub(super) struct WatchedThreads {
    context: Context,
    by_tid: FxHashMap<u32, WatchedThread>,
    processes: BTreeSet<u32>,
    /// Their ids may have gone to other processes.
    exited_processes: BTreeSet<u32>,
    /// The threads that were found gone in the latest round.
    pub exited: Vec<ThreadDir>,
    newest_id: Option<u32>,
    discovered_at: Time,
    /// Any thread that is not known yet has started since then.
    listed_at: Time,
    /// A launched program is a copy of our own process until it has been released.
    is_held: bool,
    /// Half of the limit on open files. The unwinder needs the rest for the game's modules.
    most_descriptors: u64,
}

impl WatchedThreads {
    pub(super) fn new(context: &Context) -> Self {
        let is_held = matches!(context.target, Target::Held(_));
        Self {
            context: context.clone(),
            by_tid: FxHashMap::default(),
            processes: BTreeSet::new(),
            exited_processes: BTreeSet::new(),
            exited: Vec::new(),
            newest_id: None,
            discovered_at: 0,
            most_descriptors: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2,
            listed_at: if is_held { now_ns() } else { 0 },
            is_held,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &WatchedThread> {
        self.by_tid.values()
    }

    pub(super) fn contains(&self, tid: u32) -> bool {
        self.by_tid.contains_key(&tid)
    }

    /// The threads that ran in the latest round, with how much.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&WatchedThread, RunCounters)> {
        self.iter()
            .filter_map(|thread| Some((thread, thread.change?)))
    }

    /// Finds the threads and processes that are new.
    pub(super) fn discover(&mut self, now: Time, is_urgent: bool) {
        let arguments = |pid| ProcessDir::new(pid).arguments();
        self.is_held =
            self.is_held && arguments(self.context.target.pid()) == arguments(std::process::id());
        let is_due = now >= self.discovered_at + DISCOVERY_PERIOD;
        // Before the first frame, nothing says which waits matter.
        if self.is_held || !(is_due || is_urgent || self.context.pace.typical_frame().is_none()) {
            return;
        }
        let newest = machine::newest_id();
        let before = std::mem::replace(&mut self.newest_id, newest);
        let mut has_news = before != newest || newest.is_none();
        if !has_news && !is_due {
            return;
        }
        self.discovered_at = now;
        for pid in self.context.processes().difference(&self.exited_processes) {
            has_news |= self.processes.insert(*pid);
        }
        if has_news {
            self.list_threads(now);
        }
        let new_ids = before
            .zip(newest)
            .map(|(before, newest)| before + 1..=newest);
        for id in new_ids.into_iter().flatten().take(MOST_NEW_IDS as usize) {
            let is_child = |parent| self.processes.contains(&parent);
            if !self.contains(id)
                && ProcessDir::new(id).parent().is_some_and(is_child)
                && (ProcessDir::new(id).status()).is_some_and(|it| it.tgid as u32 == id)
            {
                self.context.add_process(id);
                self.processes.insert(id);
                self.add_threads_of(id, now);
            }
        }
    }

    fn list_threads(&mut self, now: Time) {
        for pid in self.processes.clone() {
            if !self.add_threads_of(pid, now) {
                self.processes.remove(&pid);
                self.exited_processes.insert(pid);
            }
        }
        self.listed_at = now;
    }

    /// Returns whether the process has any.
    fn add_threads_of(&mut self, pid: u32, now: Time) -> bool {
        let threads = ProcessDir::new(pid).threads();
        for &dir in &threads {
            if !self.contains(dir.tid) {
                let thread = WatchedThread::new(dir, self.most_descriptors, self.listed_at..now);
                self.by_tid.extend(thread.map(|thread| (dir.tid, thread)));
            }
        }
        !threads.is_empty()
    }

    pub(super) fn poll(&mut self, now: Time, is_overdue: bool) {
        self.exited.clear();
        self.by_tid.retain(|_, thread| {
            thread.change = None;
            let is_dormant = now >= thread.ran_before + DORMANT_AFTER;
            let may_skip = is_dormant && !is_overdue && now < thread.polled_at + DORMANT_PERIOD;
            let is_alive = may_skip || thread.poll(now, is_overdue).is_some();
            self.exited.extend((!is_alive).then_some(thread.dir));
            is_alive
        });
    }
}

impl Index<u32> for WatchedThreads {
    type Output = WatchedThread;

    fn index(&self, tid: u32) -> &WatchedThread {
        &self.by_tid[&tid]
    }
}

impl IndexMut<u32> for WatchedThreads {
    fn index_mut(&mut self, tid: u32) -> &mut WatchedThread {
        self.by_tid.get_mut(&tid).expect("the thread is watched")
    }
}
