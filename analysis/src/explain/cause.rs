//! Decides what a finding amounts to: its kind, its culprit and how sure that is. It makes no
//! sentences; `wording` does that afterwards, from these facts alone.

use std::rc::Rc;

use orbit_capture::{Capture, ModuleId, NameId, Sample, TimeRange, TrackKind};

use super::activity::{Activity, Basis, heaviest, total_ns};
use super::blame::{Blame, Finding};
use super::classify::ActivityClass;
use super::critical_path::{Hop, hops};
use super::culprit::{self, CodeCulprit};
use super::files::{self, FileUse};
use super::gpu_waits;
use super::pipelines::PipelineFacts;
use super::runtimes::{self, Collections};
use super::thresholds::*;
use super::timeline::thread_events;
use super::unnamed::{self, CodeClues};
use super::verdict::{CauseKind, Confidence};
use super::window::Subject;
use crate::call_stack::{CallStack, CallStacks, Polling, Step};
use crate::code::CodeOrigin;
use crate::frames::Frame;
use crate::selection::length;

/// How many stacks are asked for the caller of a Vulkan call.
const MOST_CALLER_VOTES: usize = 200;

pub(super) struct CauseFacts<'a> {
    pub(super) finding: &'a Finding,
    pub(super) kind: CauseKind,
    pub(super) confidence: Confidence,
    /// The thread that spent most of the time, and how many others shared the work.
    pub(super) tid: u32,
    pub(super) other_threads: usize,
    /// When that thread spent it.
    pub(super) range: TimeRange,
    /// The threads that waited for it, the frame's own first.
    pub(super) chain: Vec<&'a Hop>,
    /// The code at the end of the chain or, for a Vulkan call, the game's function that made it.
    pub(super) code: Option<CodeCulprit>,
    /// Whether `code` is instead where another thread waited for this one, whose own has no name.
    pub(super) is_waiters_code: bool,
    /// The process of `tid`, if that is not the game's own but a helper or a child.
    pub(super) other_process: Option<u32>,
    pub(super) location: Option<String>,
    /// For a wait for the GPU: its call, if the frames before did not make that call.
    pub(super) new_gpu_wait: Option<NameId>,
    /// If the code has no names: its module, and what else is known of it.
    pub(super) unnamed_module: Option<ModuleId>,
    pub(super) clues: Option<CodeClues>,
    pub(super) collections: Option<Collections>,
    /// The largest method that a runtime compiled.
    pub(super) compiled_method: Option<String>,
    pub(super) pipelines: PipelineFacts,
    pub(super) file: Option<FileUse>,
    /// Whether `tid` is the thread that ended the frame, which needs no mention.
    pub(super) is_on_frames_thread: bool,
}

impl<'a> CauseFacts<'a> {
    /// `frame` is the slow frame, or one of them.
    pub(super) fn of(
        subject: &Subject<'_>,
        stacks: &CallStacks<'_>,
        frame: &Frame,
        finding: &'a Finding,
        blame: &Blame,
    ) -> Option<Self> {
        let capture = subject.capture;
        let holds_core = finding.share(Activity::holds_core) >= CORE_HOLDER_SHARE;
        let telling = finding
            .activities
            .iter()
            .filter(|it| it.holds_core() == holds_core);
        let tid = heaviest(telling.clone().map(|it| (it.tid, it.ns)))?;
        let own = Vec::from_iter(telling.filter(|it| it.tid == tid));
        let waited = |it: &&&Activity| it.chain.as_ref().map_or(u64::MAX, |hop| length(&hop.range));
        let chain_end = &own.iter().max_by_key(waited)?.chain;
        let mut chain = Vec::from_iter(hops(chain_end));
        chain.reverse();

        let is_frames_own = finding
            .share(|it| it.chain.is_none() || subject.frame_threads.contains(frame, it.tid))
            >= 0.5;
        let working = match (holds_core, is_frames_own) {
            (true, _) => CauseKind::Preempted,
            (false, true) => CauseKind::Cpu,
            (false, false) => CauseKind::Lock,
        };
        let kind = match finding.excess.class {
            _ if finding.meanwhile.is_some() => CauseKind::Unknown,
            ActivityClass::Running => working,
            ActivityClass::Unsampled
                if subject.samples_kernel && subject.sampling_period.is_some() =>
            {
                CauseKind::Unknown
            }
            ActivityClass::Unsampled => working,
            ActivityClass::Io if finding.share(|it| !it.is_sample()) < BLOCKED_IO_SHARE => working,
            ActivityClass::Io | ActivityClass::PageFault if holds_core => working,
            ActivityClass::Io => CauseKind::Io,
            ActivityClass::PageFault => CauseKind::PageFaults,
            ActivityClass::Sleep => CauseKind::Sleep,
            ActivityClass::OutsideLock => CauseKind::Lock,
            ActivityClass::Preempted => CauseKind::Preempted,
            ActivityClass::Compile => CauseKind::Pipeline,
            ActivityClass::DeviceMemory => CauseKind::GpuMemory,
            ActivityClass::Swapchain => CauseKind::Present,
            ActivityClass::Gpu => CauseKind::Gpu,
            ActivityClass::Gc => CauseKind::Gc,
            ActivityClass::Jit => CauseKind::Jit,
            ActivityClass::Stopped => CauseKind::Stopped,
            ActivityClass::Blocked => CauseKind::Unknown,
        };

        // A thread that spins for no thread that we could find may still have been waiting.
        let spins = finding.share(
            |it| matches!(it.basis, Basis::Sample(Some(polling)) if polling != Polling::Clock),
        );
        // A software GPU's timestamps also grow when its threads compile, or have no core.
        let has_timestamps =
            finding.growth.is_some() && !subject.origins.has(CodeOrigin::SoftwareGpu);
        let is_inferred = finding.is_deduced
            || kind == CauseKind::Unknown
            || finding.share(Activity::is_inferred) >= 0.5 && !has_timestamps
            || spins >= 0.5 && !has_timestamps
            || kind == CauseKind::Gpu && finding.growth.is_none();
        let range = own
            .iter()
            .map(|it| it.range.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        let mut threads = Vec::from_iter(finding.activities.iter().map(|it| it.tid));
        threads.sort_unstable();
        threads.dedup();
        let mut facts = Self {
            finding,
            kind,
            confidence: if is_inferred {
                Confidence::Inferred
            } else {
                Confidence::Measured
            },
            tid,
            other_threads: threads.len() - 1,
            collections: (kind == CauseKind::Gc).then(|| {
                let lost_ns = (!holds_core).then(|| total_ns(&finding.activities) as u64);
                Collections::find(capture, stacks, (tid, &range), lost_ns)
            }),
            compiled_method: (kind == CauseKind::Jit)
                .then(|| {
                    runtimes::largest_compiled(
                        capture,
                        tid,
                        &(range.start..range.end.max(frame.end)),
                    )
                })
                .flatten(),
            pipelines: match kind {
                CauseKind::Pipeline => PipelineFacts::of(subject, &finding.activities, &range),
                _ => PipelineFacts::default(),
            },
            range,
            chain,
            code: None,
            is_waiters_code: false,
            other_process: (capture.thread(tid).map(|it| it.pid))
                .filter(|pid| *pid != subject.track.pid),
            new_gpu_wait: (kind == CauseKind::Gpu)
                .then(|| gpu_waits::new_wait(capture, finding, frame))
                .flatten(),
            location: None,
            unnamed_module: None,
            clues: None,
            file: matches!(kind, CauseKind::Io | CauseKind::PageFaults)
                .then(|| files::of(capture, finding))
                .flatten(),
            is_on_frames_thread: tid == frame.tid,
        };
        let game_thread = subject.frame_threads.game_thread(frame);
        facts.find_code(capture, stacks, blame, game_thread);
        Some(facts)
    }

    fn find_code(
        &mut self,
        capture: &Capture,
        stacks: &CallStacks<'_>,
        blame: &Blame,
        game_thread: u32,
    ) {
        use ActivityClass::*;
        let (finding, routine, trunk) = (self.finding, &blame.routine_steps, &blame.trunk_steps);
        let is_blameless = |step: &Step| trunk.contains(step) && step.is_unnamed(capture);
        // The innermost function of the game, if it is not to be blamed.
        let mut spared = None;
        let own = finding
            .activities
            .iter()
            .filter_map(|it| Some((it.stack.as_deref()?, it.ns)));
        // The relays that wait for the game's thread do so in the same place whatever it does.
        let tids = self.chain.iter().map(|hop| hop.tid);
        let relays = tids.chain([self.tid]).position(|it| it == game_thread);
        let waits = self.chain[relays.unwrap_or(0)..]
            .iter()
            .rev()
            .filter_map(|hop| hop.stack.as_deref());
        let mut weighed: Vec<(&CallStack, f64)> = own.collect();
        let waiting = waits.clone().find_map(CallStack::innermost_game_step);
        let calling;
        self.code = match finding.excess.class {
            Preempted | Stopped => None,
            Gc => {
                let triggers = self.collections.iter().flat_map(|it| &it.triggers);
                calling = Vec::from_iter(triggers.map(|(_, stack)| stack.clone()));
                weighed = calling.iter().map(|stack| (&**stack, 1.0)).collect();
                let paths = calling.iter().map(|stack| {
                    let own = stack.steps.iter().copied().filter(|it| it.is_game_code());
                    (Vec::from_iter(own), 1.0)
                });
                heaviest(paths).and_then(|it| CodeCulprit::choose(capture, &it, routine, false))
            }
            Compile | DeviceMemory | Swapchain | Gpu => {
                // A driver's thread has none of the game's code, but a thread that waits for it has.
                calling = self.stacks_of_callers(capture, stacks);
                weighed.extend(calling.iter().map(|stack| (&**stack, 1.0)));
                let callers = weighed
                    .iter()
                    .filter_map(|(stack, ns)| Some((stack.innermost_game_step()?, *ns)));
                let caller = heaviest(callers).or(waiting);
                caller.and_then(|step| CodeCulprit::choose(capture, &[step], routine, false))
            }
            class => {
                let with_library =
                    matches!(class, Running | PageFault) || self.kind == CauseKind::Cpu;
                let waiting = waiting.filter(|_| self.kind != CauseKind::Preempted);
                let mut path = self.path_to_name();
                let innermost = path.iter().rposition(|it| it.is_game_code());
                if let Some(at) = innermost.filter(|at| is_blameless(&path[*at])) {
                    let branch = unnamed::beyond_trunk(&finding.activities, trunk);
                    spared = branch.is_none().then_some(path[at]);
                    // What is left are its scopes, and the library function that it called.
                    let called = path[at + 1..].iter().find(|it| !it.is_unnamed(capture));
                    let scopes = path.iter().filter(|it| matches!(it, Step::Scope(_)));
                    path = branch.unwrap_or(scopes.chain(called).copied().collect());
                }
                path.retain(|step| !is_blameless(step));
                let waiting = waiting.filter(|step| !is_blameless(step));
                let code = CodeCulprit::choose(capture, &path, routine, with_library);
                let in_waiter = || CodeCulprit::choose(capture, &[waiting?], routine, false);
                let code = code.map(|it| it.waited_for_in(waiting)).or_else(in_waiter);
                self.is_waiters_code =
                    (code.as_ref()).is_some_and(|it| !path.contains(&it.headline));
                code
            }
        };
        let headline = self.code.as_ref().map(|code| code.headline);
        let unnamed = spared.or(headline.filter(|it| it.is_unnamed(capture)));
        self.unnamed_module = unnamed.and_then(|step| step.module(capture));
        weighed.retain(|(stack, _)| stack.innermost_game_step().is_some());
        weighed.extend(waits.map(|stack| (stack, f64::MIN_POSITIVE)));
        self.clues = unnamed.map(|_| CodeClues::of(capture, &weighed, routine, trunk));
        self.location =
            headline.and_then(|it| culprit::source_line(capture, it, weighed.into_iter()));
    }

    /// The path of the excess. If that ends above the game's code, because stacks are missing or cut
    /// short, the path that most of the stacks that we do have share.
    fn path_to_name(&self) -> Vec<Step> {
        let mut path = self.finding.excess.path.clone();
        if path.iter().any(|step| step.is_game_code()) {
            return path;
        }
        let known = Vec::from_iter(
            self.finding
                .activities
                .iter()
                .filter(|it| it.path.len() > path.len()),
        );
        let innermost = |it: &Activity| it.path.iter().copied().rfind(|step| step.is_game_code());
        let function = heaviest(known.iter().map(|it| (innermost(it), it.ns))).flatten();
        let alike = Vec::from_iter(
            known
                .iter()
                .copied()
                .filter(|it| function.is_some() && innermost(it) == function),
        );
        // Many short waits may share a place, but one long one is no likelier to be at any other's,
        // least of all on another thread.
        let unplaced = self
            .finding
            .activities
            .iter()
            .filter(|it| it.stack.is_none());
        let longest_unplaced = unplaced.max_by(|a, b| a.ns.total_cmp(&b.ns));
        let alike_ns = total_ns(alike.iter().copied());
        let may_be_alike = |unplaced: &Activity| {
            let ratio = match alike.iter().any(|it| it.tid == unplaced.tid) {
                true => UNPLACED_RATIO_ON_SAME_THREAD,
                false => UNPLACED_RATIO_ON_OTHER_THREAD,
            };
            unplaced.ns <= alike_ns * ratio
        };
        if alike_ns >= total_ns(known) / 2.0
            && longest_unplaced.is_none_or(may_be_alike)
            && let Some(common) = heaviest(alike.iter().map(|it| (&it.path, it.ns)))
        {
            path.clone_from(common);
        }
        path
    }

    /// The stacks of the threads on the chain while they were in, or waiting for, a Vulkan call.
    fn stacks_of_callers(&self, capture: &Capture, stacks: &CallStacks<'_>) -> Vec<Rc<CallStack>> {
        let longest = self
            .finding
            .activities
            .iter()
            .filter(|it| it.tid == self.tid)
            .max_by(|a, b| a.ns.total_cmp(&b.ns));
        let range = longest.map_or(0..0, |it| it.range.clone());
        let of_kind =
            |kind| thread_events::<Sample>(capture, kind, self.tid, &range).take(MOST_CALLER_VOTES);
        let samples = [TrackKind::Samples, TrackKind::PageFaults]
            .into_iter()
            .flat_map(of_kind);
        samples.map(|sample| stacks.get(sample.stack)).collect()
    }
}
