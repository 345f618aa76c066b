//! Puts the facts of a cause into words. Nothing is decided here.

use orbit_capture::{Capture, GpuSpanKind, PipelineCompile};
use orbit_symbols::RuntimeWork;

use super::cause::CauseFacts;
use super::classify::ActivityClass;
use super::code_wording;
use super::critical_path::Hop;
use super::culprit::short_name;
use super::gpu::GpuGrowth;
use super::verdict::*;
use super::window::Subject;
use crate::call_stack::{CallStack, Step};
use crate::roles::thread_role;
use crate::units;

/// A cause lists no more pipelines than this. The `pipelines` table has them all.
const MOST_PIPELINES: usize = 8;

/// Such as `thread "audio"`, with its process if that is not the game's first.
fn thread_name(subject: &Subject<'_>, tid: u32) -> String {
    let capture = subject.capture;
    let Some(thread) = capture.thread(tid).filter(|it| !it.name.is_empty()) else {
        return format!("thread {tid}");
    };
    let process = Step::Process(thread.pid).name(capture);
    let role = thread_role(capture, tid).filter(|it| it.owner.is_some());
    let role = role.map_or(String::new(), |it| format!(" ({it})"));
    match (thread.pid == subject.track.pid, thread.pid == tid) {
        (true, true) => "the main thread".to_owned(),
        // A thread that was given no name has its creator's.
        (true, false) if process == thread.name => format!("thread {tid}"),
        (true, false) => format!("thread \"{}\"{role}", thread.name),
        (false, true) => format!("process \"{process}\""),
        (false, false) => format!("thread \"{}\" of process \"{process}\"", thread.name),
    }
}

/// `word` and the text, or nothing.
fn phrase(word: &str, text: Option<impl AsRef<str>>) -> String {
    text.map_or(String::new(), |text| format!(" {word} {}", text.as_ref()))
}

/// What was done at the end of a chain.
struct Action {
    culprit: Option<String>,
    /// Such as `ran load_level`.
    did: String,
    /// For a group of hitches, such as `more code run in load_level`.
    title: String,
}

fn action(subject: &Subject<'_>, facts: &CauseFacts<'_>) -> Action {
    let (capture, finding) = (subject.capture, facts.finding);
    let code = facts.code.as_ref();
    let names = code_wording::code(capture, facts);
    let headline = code_wording::title(capture, facts);
    let place = match names.as_ref().filter(|_| facts.is_waiters_code) {
        Some(names) => format!(", and was awaited in {names}"),
        None => phrase("in", names.as_ref()),
    };
    let short_place = phrase("in", headline.as_ref());
    let in_code = |did: &str, title: &str| Action {
        culprit: code.map(|code| code.full_names(capture)),
        did: format!("{did}{place}"),
        title: format!("{title}{short_place}"),
    };
    let step = finding
        .excess
        .path
        .first()
        .map(|it| it.name(capture).into_owned());
    let under = phrase("under", code_wording::headline(capture, facts));
    let in_call = |did: &str, title: &str| Action {
        did: format!("{did}{}{under}", phrase("in", step.as_ref())),
        title: format!("{title}{}", phrase("under", headline.as_ref())),
        culprit: step.clone(),
    };
    let without_culprit = |did: String, title: String| Action {
        culprit: None,
        did,
        title,
    };
    let ran = Action {
        did: match names.as_ref().filter(|_| !facts.is_waiters_code) {
            Some(names) => format!("ran {names}"),
            None => format!("ran more code{place}"),
        },
        ..in_code(
            "",
            match facts.kind {
                CauseKind::Lock => "waits for work on another thread",
                CauseKind::Preempted => "cores taken by the game's own work",
                _ => "more code run",
            },
        )
    };
    let path = facts.file.as_ref().and_then(|it| it.path.as_ref());
    let file = path.map_or(String::new(), |path| format!(": {path}"));
    let operation = facts.file.as_ref().map(|it| it.operation.as_str());
    match finding.excess.class {
        ActivityClass::Running => ran,
        ActivityClass::Io | ActivityClass::PageFault
            if !matches!(facts.kind, CauseKind::Io | CauseKind::PageFaults) =>
        {
            ran
        }
        ActivityClass::Unsampled => {
            let why = match (subject.sampling_period, subject.samples_kernel) {
                (None, _) => "ran code that is not shown; record with sampling on",
                _ if subject.is_polled => "ran code that cannot be sampled without perf events",
                (_, false) => "ran in system calls, all of which only root can sample",
                (_, true) => "had a core but was not sampled, as when a hypervisor takes the core",
            };
            without_culprit(why.to_owned(), "code that was not sampled".to_owned())
        }
        ActivityClass::PageFault => match operation {
            Some(operation) => in_code(
                &format!("waited for pages ({operation}{file})"),
                "page faults",
            ),
            None => in_code("touched new or evicted memory", "page faults"),
        },
        ActivityClass::Sleep => in_code("slept on a timer", "sleeps"),
        ActivityClass::Io => match operation {
            Some(operation) => in_code(&format!("waited for I/O ({operation}{file})"), "I/O"),
            None => in_code("waited for a disk, a device or another program", "I/O"),
        },
        ActivityClass::OutsideLock => in_code(
            "waited for a program that was not recorded",
            "waits for another program",
        ),
        ActivityClass::Blocked => {
            let advice = match subject.samples_kernel {
                true => "the capture does not show for what",
                false => "recording as root shows for what",
            };
            without_culprit(
                format!("waited{place}; {advice}"),
                format!("waits{short_place} of unknown kind"),
            )
        }
        ActivityClass::Stopped => without_culprit(
            "got stopped by a signal or a debugger".to_owned(),
            "stops".to_owned(),
        ),
        ActivityClass::Preempted => Action {
            did: match &step {
                Some(process) => format!("had to wait for a core while {process} ran"),
                None => "had to wait for a core".to_owned(),
            },
            title: format!("no free core{}", phrase("beside", step.as_ref())),
            culprit: step,
        },
        ActivityClass::Compile => {
            let compiles = &facts.pipelines.compiles;
            let which = code_wording::pipelines(capture, compiles);
            let (did, title) = match (&step, facts.pipelines.is_by_timing) {
                (Some(_), false) => (
                    format!("compiled{}", phrase("the", which)),
                    "pipelines compiled",
                ),
                (Some(_), true) => ("compiled".to_owned(), "pipelines compiled"),
                (None, _) => (
                    format!(
                        "compiled shaders in the driver{}",
                        phrase("soon after creating the", which)
                    ),
                    "shaders compiled by the driver",
                ),
            };
            let is_named = step.is_none() || !facts.pipelines.is_by_timing;
            let name = compiles
                .first()
                .filter(|_| is_named)
                .map(|it| capture.text(it.name));
            let compiler = step.as_deref().unwrap_or("the driver's shader compiler");
            Action {
                culprit: Some(Vec::from_iter(name.into_iter().chain([compiler])).join(" < ")),
                ..in_call(&did, title)
            }
        }
        ActivityClass::Gc => {
            let mut triggers = facts.collections.iter().flat_map(|it| &it.triggers);
            let elsewhere = triggers.next().filter(|(tid, _)| *tid != facts.tid);
            let thread = phrase("on", elsewhere.map(|(tid, _)| thread_name(subject, *tid)));
            let trigger = names
                .as_ref()
                .map(|it| format!(", triggered{thread} by {it}"));
            Action {
                did: code_wording::collection(facts) + &trigger.unwrap_or_default(),
                title: "garbage collection".to_owned(),
                ..in_code("", "")
            }
        }
        ActivityClass::Jit => {
            let loads = |stack: &CallStack| stack.runtime == Some(RuntimeWork::ClassLoading);
            let method = facts.compiled_method.as_deref();
            let did = match method.map(orbit_symbols::short_name) {
                _ if finding.share(|it| it.stack.as_deref().is_some_and(loads)) > 0.5 => {
                    "loaded classes on their first use".to_owned()
                }
                Some(method) => {
                    format!("JIT-compiled methods on their first call (the largest: {method})")
                }
                None if finding.share(|it| it.is_sample()) > 0.5 => {
                    "ran the JIT compiler".to_owned()
                }
                None => "waited for the JIT compiler".to_owned(),
            };
            let action = in_code(&did, "code compiled or loaded on first use");
            let names = Vec::from_iter(method.into_iter().chain(action.culprit.as_deref()));
            Action {
                culprit: (!names.is_empty()).then(|| names.join(" < ")),
                ..action
            }
        }
        ActivityClass::DeviceMemory => in_call(
            "allocated, mapped or freed device memory",
            "device memory allocated",
        ),
        ActivityClass::Swapchain => in_call("waited for the swapchain", "waits for the swapchain"),
        ActivityClass::Gpu => match (facts.new_gpu_wait, &finding.growth) {
            (Some(call), growth) => {
                let call = capture.text(call);
                let grown = growth.iter().map(|it| it.name.as_str());
                Action {
                    culprit: Some(Vec::from_iter([call].into_iter().chain(grown)).join(" < ")),
                    did: format!("waited for the GPU in {call}{under}"),
                    title: format!("waits for the GPU in {call}"),
                }
            }
            (None, Some(growth)) => gpu_action(growth),
            (None, None) => without_culprit(
                format!("waited for the GPU{under}"),
                "waits for the GPU".to_owned(),
            ),
        },
    }
}

fn gpu_action(growth: &GpuGrowth) -> Action {
    let what = match growth.kind {
        GpuSpanKind::CommandBuffer => format!("command buffer \"{}\"", growth.name),
        _ => format!("GPU pass \"{}\"", growth.name),
    };
    let [took, usual] = [growth.took, growth.usual].map(units::duration);
    Action {
        culprit: Some(growth.name.clone()),
        did: match growth.usual {
            0 => format!("waited for {what}, which typical frames lack: it took {took}"),
            _ => format!("waited for {what}, which took {took} instead of {usual}"),
        },
        title: format!("{what} grew"),
    }
}

/// The threads that spent the time, such as `thread "worker 1" and 3 others`.
fn actors(subject: &Subject<'_>, facts: &CauseFacts<'_>) -> String {
    let others =
        (facts.other_threads > 0).then(|| units::counted(facts.other_threads as u64, "other"));
    thread_name(subject, facts.tid) + &phrase("and", others)
}

fn summary(subject: &Subject<'_>, facts: &CauseFacts<'_>, did: &str) -> String {
    let actors = actors(subject, facts);
    match facts.kind {
        // The driver's own threads mean nothing to the game's developer.
        CauseKind::Gpu | CauseKind::Present | CauseKind::Gc => did.to_owned(),
        CauseKind::Lock if !facts.chain.is_empty() => format!("waited for {actors}, which {did}"),
        CauseKind::Preempted if facts.finding.excess.class != ActivityClass::Preempted => {
            format!("had to wait for a core while {actors} {did}")
        }
        _ if facts.chain.is_empty() && facts.is_on_frames_thread => did.to_owned(),
        _ => format!("{actors} {did}"),
    }
}

fn link(subject: &Subject<'_>, hop: &Hop, next: u32) -> ChainLink {
    let capture: &Capture = subject.capture;
    let function = hop.stack.as_ref().and_then(|it| it.innermost_game_step());
    let place = phrase("in", function.map(|it| short_name(capture, it)));
    let (thread, next) = (thread_name(subject, hop.tid), thread_name(subject, next));
    let summary = match hop.dependency {
        Dependency::Woken => format!("{thread} waited{place} for {next}"),
        Dependency::Created => format!("{thread} was not yet created by {next}"),
        Dependency::Blocked => format!("{thread} waited{place}, probably for {next}"),
        Dependency::Polled => format!("{thread} polled{place} until {next} was done"),
        Dependency::Preempted => format!("{thread} was ready to run, but {next} had the core"),
    };
    ChainLink {
        tid: hop.tid,
        dependency: hop.dependency,
        summary,
    }
}

fn compiled_pipeline(capture: &Capture, compile: &PipelineCompile) -> CompiledPipeline {
    CompiledPipeline {
        name: capture.text(compile.name).to_owned(),
        shaders: capture.text(compile.shaders).to_owned(),
        cache: compile.cache.label(),
        duration_ns: compile.compile,
    }
}

/// `meanwhile` are the facts of the work that contradicts the cause, if there is any.
pub(super) fn cause(
    subject: &Subject<'_>,
    facts: &CauseFacts<'_>,
    meanwhile: Option<&CauseFacts<'_>>,
) -> Cause {
    let mut action = action(subject, facts);
    if let Some(seen) = meanwhile {
        let did = action.did.split(';').next().unwrap_or_default();
        let mut seen_did = self::action(subject, seen).did;
        // A collection is the subject of its own sentence.
        if seen.kind != CauseKind::Gc {
            seen_did = format!("{} {seen_did}", actors(subject, seen));
        }
        action = Action {
            culprit: None,
            did: format!("{did}; meanwhile {seen_did}"),
            title: "waits beside new work that may be their cause".to_owned(),
        };
    }
    let nexts = facts
        .chain
        .iter()
        .skip(1)
        .map(|hop| hop.tid)
        .chain([facts.tid]);
    let waits = facts
        .chain
        .iter()
        .map(|hop| (EvidenceTrack::Thread(hop.tid), hop.range.clone()));
    let gpu = facts
        .finding
        .growth
        .iter()
        .map(|it| (EvidenceTrack::GpuQueue(it.track), it.range.clone()));
    let evidence = waits
        .chain([(EvidenceTrack::Thread(facts.tid), facts.range.clone())])
        .chain(gpu);
    Cause {
        kind: facts.kind,
        excess_ns: facts.finding.excess.ns as u64,
        tid: Some(facts.tid),
        summary: summary(subject, facts, &action.did),
        culprit: action.culprit,
        remedy: String::new(),
        library: None,
        process: None,
        confidence: facts.confidence,
        location: facts.location.clone(),
        file: facts.file.as_ref().and_then(|it| it.path.clone()),
        operation: facts.file.as_ref().map(|it| it.operation.clone()),
        waiting_tids: facts.chain.iter().map(|hop| hop.tid).collect(),
        chain: (facts.chain.iter().zip(nexts))
            .map(|(hop, next)| link(subject, hop, next))
            .collect(),
        pause_ns: facts.collections.as_ref().and_then(|it| it.pause_ns),
        pipelines: (facts.pipelines.compiles.iter().take(MOST_PIPELINES))
            .map(|it| compiled_pipeline(subject.capture, it))
            .collect(),
        unnamed_module: facts.unnamed_module,
        title: action.title,
        evidence: evidence
            .map(|(track, range)| Evidence { track, range })
            .collect(),
    }
}

/// The part of an excess that no finding accounts for. `why` says what is missing.
pub(super) fn unexplained(tid: u32, excess_ns: u64, why: &str) -> Cause {
    Cause {
        kind: CauseKind::Unknown,
        excess_ns,
        tid: Some(tid).filter(|tid| *tid != 0),
        culprit: None,
        summary: why.to_owned(),
        remedy: String::new(),
        library: None,
        process: None,
        confidence: Confidence::Inferred,
        location: None,
        file: None,
        operation: None,
        waiting_tids: Vec::new(),
        chain: Vec::new(),
        pause_ns: None,
        pipelines: Vec::new(),
        unnamed_module: None,
        title: "unexplained".to_owned(),
        evidence: Vec::new(),
    }
}

impl Cause {
    /// The summary, marked if it is only inferred.
    pub fn verdict(&self) -> String {
        let is_guess = self.confidence == Confidence::Inferred && self.kind != CauseKind::Unknown;
        format!(
            "{}{}",
            self.summary,
            if is_guess { " (inferred)" } else { "" }
        )
    }

    /// Those of a frame's causes that are a twentieth of them or more, each with the lines to show
    /// beneath it: its source line and its chain. Minor causes get none, since they mostly repeat
    /// the chain of the first.
    pub fn worth_showing(causes: &[Self]) -> impl Iterator<Item = (&Self, Vec<String>)> {
        let total = causes.iter().map(|it| it.excess_ns).sum::<u64>();
        let shown = causes.iter().filter(move |it| it.excess_ns >= total / 20);
        shown.map(|cause| {
            let location = cause.location.iter().map(|it| format!("at {it}"));
            let details = location.chain(cause.chain.iter().map(|it| it.summary.clone()));
            let is_major = cause.excess_ns >= causes[0].excess_ns / 3;
            (cause, details.filter(|_| is_major).collect())
        })
    }
}

impl Explanation {
    /// The `limit` episodes that lost most time, in time order.
    pub fn costliest_episodes(&self, limit: usize) -> Vec<&Episode> {
        let mut episodes = Vec::from_iter(&self.episodes);
        episodes.sort_by_key(|episode| std::cmp::Reverse(episode.lost_ns));
        episodes.truncate(limit);
        episodes.sort_by_key(|episode| episode.start_ns);
        episodes
    }

    /// Such as `3 hitches and 1 episode`, or `None` if nothing was found.
    pub fn describe_findings(&self) -> Option<String> {
        let counts = [
            (self.hitches.len(), "hitch"),
            (self.episodes.len(), "episode"),
        ];
        let found = counts.into_iter().filter(|(count, _)| *count > 0);
        let found = Vec::from_iter(found.map(|(count, noun)| units::counted(count as u64, noun)));
        (!found.is_empty()).then(|| found.join(" and "))
    }

    /// The change that would win back most time, as the first sentences of a summary.
    pub fn describe_best_remedy(&self) -> Option<String> {
        let BestRemedy { remedy, lost_ns } = self.best_remedy.as_ref()?;
        let gain = units::duration(*lost_ns);
        Some(format!("One change would win back {gain}. {remedy}"))
    }

    /// What sets the pace of ordinary frames and how much headroom they have, as a sentence.
    pub fn describe_bound(&self) -> String {
        let bound = match self.bound {
            Bound::Cpu => "bound by the CPU",
            Bound::Gpu => "bound by the GPU",
            Bound::Presentation => "bound by presentation, as with vsync",
            Bound::Limiter => "paced by a frame limiter",
            Bound::Unknown => "bound by something that the capture does not show",
        };
        let Headroom {
            frame_ns,
            cpu_ns,
            gpu_ns,
        } = self.headroom;
        let room = [(cpu_ns, "CPU", Bound::Cpu), (gpu_ns, "GPU", Bound::Gpu)]
            .into_iter()
            .filter(|it| it.2 != self.bound);
        let room =
            Vec::from_iter(room.filter_map(|(ns, what, _)| {
                Some(format!("{} on the {what}", units::duration(ns?)))
            }));
        match frame_ns.filter(|_| !room.is_empty()) {
            Some(frame) => format!(
                "Ordinary frames are {bound}. Of their {}, the headroom is {}.",
                units::duration(frame),
                room.join(" and ")
            ),
            None => format!("Ordinary frames are {bound}."),
        }
    }
}

impl Episode {
    /// What happened, as a sentence without its causes.
    pub fn describe(&self) -> String {
        let (first, last) = (self.first_frame, self.last_frame);
        let [length, typical, slow, lost] = [
            self.duration_ns,
            self.typical_ns,
            self.slow_ns,
            self.lost_ns,
        ]
        .map(units::duration);
        let what = match self.kind {
            EpisodeKind::Freeze => {
                return format!(
                    "After frame {last} the game froze for {length}, and finished no more frames"
                );
            }
            EpisodeKind::SlowStretch => "a slow stretch",
            EpisodeKind::UnevenRhythm => "an uneven rhythm",
            EpisodeKind::LastingSlowdown => "a lasting slowdown",
            EpisodeKind::GradualDecline => "a gradual decline",
        };
        format!(
            "Frames {first} to {last} ({length}) are {what}: a median frame of {slow} instead of {typical}, {lost} lost"
        )
    }
}
