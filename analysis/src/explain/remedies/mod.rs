//! Chooses what to do about a cause. The texts are in `table`.

pub(super) mod shader_cache;
mod table;

use std::collections::BTreeMap;

use orbit_capture::Capture;
use orbit_symbols::hotspot;

pub(super) use self::table::Remedy;
use super::cause::CauseFacts;
use super::classify::ActivityClass;
use super::thresholds::JITTER;
use super::verdict::{BestRemedy, Cause, CauseKind};
use super::window::Subject;
use crate::call_stack::Step;
use crate::code::CodeOrigin;
use crate::frames::Frame;

/// Processes that cannot simply be closed, by how their names begin.
const SPECIAL_PROCESSES: [(Remedy, &[&str]); 5] = [
    (Remedy::FreeMemory, &["kswapd", "kcompactd"]),
    (
        Remedy::RelieveKernel,
        &["kworker/", "ksoftirqd/", "jbd2/", "irq/", "rcu_"],
    ),
    (Remedy::StopSteamCompiles, &["fossilize_repl"]),
    (Remedy::RelieveDesktop, &["Xorg", "Xwayland", "Xvfb"]),
    (
        Remedy::RelieveDesktop,
        &[
            "gnome-shell",
            "kwin_",
            "gamescope",
            "pipewire",
            "pulseaudio",
        ],
    ),
];

impl Remedy {
    /// Its text, with each `{blank}` filled in. What is filled in is not searched for blanks.
    pub(super) fn text(self, blanks: &[(&str, &str)]) -> String {
        let mut pieces = self.template().split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (name, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
            let value = blanks.iter().find(|(blank, _)| *blank == name);
            debug_assert!(value.is_some(), "{self:?} needs `{name}`");
            text.extend([value.map_or("it", |it| it.1), rest]);
        }
        text
    }

    /// This remedy against another process, unless that process calls for one of its own.
    pub(super) fn against(self, process: &str) -> String {
        let lists_it = |names: &[&str]| names.iter().any(|it| process.starts_with(it));
        let remedy = match SPECIAL_PROCESSES.iter().find(|it| lists_it(it.1)) {
            Some((special, _)) => *special,
            None if process == "orbit" => Self::LightenRecording,
            None => self,
        };
        remedy.text(&[("process", process)])
    }
}

/// The remedy for a cause on the critical path. `outside` replaces it where the cause turns out to
/// lie outside the game. `code` is the short name of the function to blame.
pub(super) fn of(
    subject: &Subject<'_>,
    facts: &CauseFacts<'_>,
    cause: &Cause,
    code: Option<&str>,
) -> String {
    let (capture, excess) = (subject.capture, &facts.finding.excess);
    let is_read = |operation: &str| operation.contains("read") || operation.contains("open");
    let remedy = match cause.kind {
        CauseKind::Unknown => return for_unknown(subject),
        _ if excess.class == ActivityClass::Unsampled && code.is_none() => {
            return for_unknown(subject);
        }
        CauseKind::Cpu if excess.usual_ns > JITTER as f64 => Remedy::CheapenWork,
        CauseKind::Cpu => Remedy::SpreadWork,
        CauseKind::Lock if excess.class == ActivityClass::OutsideLock => {
            Remedy::StopWaitingForProgram
        }
        CauseKind::Lock => Remedy::StopWaiting,
        CauseKind::Sleep => Remedy::RemoveSleep,
        CauseKind::Io
            if cause.file.is_some() && cause.operation.as_deref().is_some_and(is_read) =>
        {
            Remedy::FasterDisk
        }
        CauseKind::Io => Remedy::MoveIo,
        CauseKind::PageFaults if cause.file.is_some() => Remedy::PrefetchMapping,
        CauseKind::PageFaults => Remedy::ReuseMemory,
        CauseKind::Preempted => match &cause.process {
            Some(process) => return Remedy::CloseCpuHog.against(process),
            None if excess.class == ActivityClass::Preempted => Remedy::FindCpuHog,
            None => Remedy::LowerWorkerPriority,
        },
        CauseKind::Pipeline => match shader_cache::problem(capture) {
            Some(finding) => return finding.remedy,
            None if subject.origins.has(CodeOrigin::Translator) => Remedy::UpdateTranslator,
            None => Remedy::CompileAhead,
        },
        CauseKind::Gc => match facts.collections.as_ref().filter(|it| it.is_exact) {
            // Only the JVM times its collections.
            Some(jvm) if jvm.reason.as_deref() == Some("System.gc()") => {
                Remedy::DropExplicitCollection
            }
            Some(_) => Remedy::UseConcurrentJvmCollector,
            None => Remedy::AllocateLess,
        },
        CauseKind::Jit
            if capture
                .modules()
                .any(|(_, it)| it.name() == hotspot::LIBRARY) =>
        {
            Remedy::WarmUpJava
        }
        CauseKind::Jit => Remedy::WarmUpMethods,
        CauseKind::GpuMemory => Remedy::PoolDeviceMemory,
        CauseKind::Gpu if facts.new_gpu_wait.is_some() => Remedy::StopWaitingForGpu,
        CauseKind::Gpu if cause.culprit.as_ref().is_some_and(|it| !it.is_empty()) => {
            Remedy::LightenPass
        }
        CauseKind::Gpu => Remedy::LightenGpu,
        CauseKind::Present => Remedy::BypassCompositor,
        CauseKind::Throttled => Remedy::PerformanceProfile,
        CauseKind::MemoryPressure => Remedy::FreeMemory,
        CauseKind::Stopped => Remedy::StopStopping,
        CauseKind::SplitLock => Remedy::LiftSplitLockPenalty,
    };
    remedy.text(&[
        ("code", code.unwrap_or("this code")),
        ("file", cause.file.as_deref().unwrap_or_default()),
        ("pass", cause.culprit.as_deref().unwrap_or_default()),
        ("processor", "CPU"),
    ])
}

/// For a wait for a core: the name of the process that had it, unless that is the game's own.
pub(super) fn core_holder(subject: &Subject<'_>, facts: &CauseFacts<'_>) -> Option<String> {
    let capture: &Capture = subject.capture;
    let pid = match (
        facts.finding.excess.class,
        facts.finding.excess.path.first(),
    ) {
        (ActivityClass::Preempted, Some(Step::Process(pid))) => *pid,
        (ActivityClass::Preempted, _) => return None,
        // What the game's launcher started beside the game is recorded with it.
        _ => capture.thread(facts.tid)?.pid,
    };
    (pid != subject.track.pid).then(|| Step::Process(pid).name(capture).into_owned())
}

/// How to see the rest of `frame` next time.
pub(super) fn for_unexplained(subject: &Subject<'_>, frame: &Frame) -> String {
    match subject.left_out.touch(&frame.range()) {
        true => Remedy::RecordAll.text(&[]),
        false => for_unknown(subject),
    }
}

/// How to get a cause next time.
pub(super) fn for_unknown(subject: &Subject<'_>) -> String {
    match (subject.sampling_period, subject.samples_kernel) {
        (None, _) => Remedy::RecordMore.text(&[]),
        (Some(_), false) => Remedy::RecordWithPermission.text(&[]),
        (Some(_), true) => Remedy::RecordFiner.text(&[]),
    }
}

/// The remedy whose causes cost most together. Recording again wins nothing back.
pub(super) fn best<'a>(causes: impl Iterator<Item = &'a Cause>) -> Option<BestRemedy> {
    let no_cures = [
        Remedy::RecordMore,
        Remedy::RecordWithPermission,
        Remedy::RecordFiner,
        Remedy::RecordAll,
    ]
    .map(Remedy::template);
    let mut lost: BTreeMap<&str, u64> = BTreeMap::new();
    for cause in causes.filter(|it| !no_cures.contains(&&*it.remedy)) {
        let sum = lost.entry(&cause.remedy).or_default();
        *sum = sum.saturating_add(cause.excess_ns);
    }
    let (remedy, lost_ns) = lost.into_iter().max_by_key(|(_, ns)| *ns)?;
    Some(BestRemedy {
        remedy: remedy.to_owned(),
        lost_ns,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_is_one_or_two_sentences() {
        for remedy in Remedy::ALL {
            let text = remedy.template();
            assert!(text.ends_with('.'), "{text}");
            assert!(text.matches(". ").count() <= 1, "{text}");
            assert_eq!(text.matches('{').count(), text.matches('}').count());
        }
    }

    #[test]
    fn a_name_that_looks_like_a_blank_stays_as_it_is() {
        let text = Remedy::FasterDisk.text(&[("file", "{code}.pak"), ("code", "{{closure}}")]);
        assert!(text.starts_with("Put {code}.pak on") && text.contains("in {{closure}} ahead"));
    }

    #[test]
    fn nobody_is_told_to_close_the_display_server() {
        assert!(Remedy::CloseCpuHog.against("make").starts_with("Close"));
        assert!(!Remedy::CloseCpuHog.against("Xorg").starts_with("Close"));
    }
}
