//! Puts a critical path into words, and says what a capture cannot show.

use std::collections::BTreeMap;

use orbit_capture::{Capture, GpuSpanKind, Loss, Sample, Thread, TrackKind};

use super::activity::Class;
use super::causes::Part;
use super::code::{self, Step};
use super::{Cause, Kind};
use crate::frames::Frame;
use crate::units;

fn thread(capture: &Capture, tid: u32) -> String {
    match capture.thread(tid).filter(|thread| !thread.name.is_empty()) {
        Some(thread) => {
            let is_namesake =
                |it: &Thread| it.tid != tid && (it.pid, &it.name) == (thread.pid, &thread.name);
            match capture.threads().any(is_namesake) {
                true => format!("thread \"{}\" ({tid})", thread.name),
                false => format!("thread \"{}\"", thread.name),
            }
        }
        None => format!("thread {tid}"),
    }
}

/// `word` and the text, or nothing.
fn phrase(word: &str, text: &Option<String>) -> String {
    text.as_ref()
        .map_or(String::new(), |text| format!(" {word} {text}"))
}

/// The game's function under which a thread made a call.
fn caller(capture: &Capture, part: &Part) -> Option<String> {
    let mut votes: BTreeMap<String, usize> = BTreeMap::new();
    let tracks = [TrackKind::Samples, TrackKind::WaitStacks]
        .map(|kind| capture.thread_track(kind, part.tid));
    for track in tracks.into_iter().flatten() {
        for sample in track.events::<Sample>(&part.longest).take(200) {
            let mut path = code::path_of(capture, sample.stack);
            // Bindings wrap each Vulkan call, and say nothing of why it was made.
            path.retain(|step| {
                !["ash::", "<ash::", "vk::"]
                    .iter()
                    .any(|it| step.name(capture).starts_with(it))
            });
            if let Some(own) = code::innermost_own(capture, &path) {
                *votes.entry(own).or_default() += 1;
            }
        }
    }
    votes
        .into_iter()
        .max_by_key(|(_, votes)| *votes)
        .map(|(name, _)| name)
}

/// The kind, the culprit, what the thread did, and a title for its like.
fn ending(capture: &Capture, part: &Part) -> (Kind, Option<String>, String, String) {
    let with_library = matches!(part.class, Class::Running | Class::PageFault);
    let code = code::culprit(capture, &part.path, part.routine, with_library);
    let own = code::innermost_own(capture, &part.path).or(code.clone());
    let (place, own_place) = (phrase("in", &code), phrase("in", &own));
    let call = |kind, did: &str, title: &str| {
        let under = phrase("under", &caller(capture, part));
        (
            kind,
            code.clone(),
            format!("{did}{place}{under}"),
            format!("{title}{under}"),
        )
    };
    let plain = |kind, did: &str, title: &str| {
        (
            kind,
            code.clone(),
            format!("{did}{place}"),
            format!("{title}{own_place}"),
        )
    };
    let unknown = |did: String, title: &str| (Kind::Unknown, None, did, title.to_owned());
    let busy = if part.hops.is_empty() {
        Kind::Cpu
    } else {
        Kind::Lock
    };
    match part.class {
        Class::Running if part.hops.is_empty() => {
            plain(Kind::Cpu, "ran more code", "more code run")
        }
        Class::Running => (
            Kind::Lock,
            code.clone(),
            format!("was running {}", code.as_deref().unwrap_or("code")),
            format!("waits for another thread{}", phrase("running", &own)),
        ),
        Class::Unsampled => {
            let why = match capture.facts().get("sampling-covers") {
                Some(covers) if !covers.contains("kernel") => {
                    "probably in system calls, which only root can sample"
                }
                _ => "where no sample shows the code; record with sampling on",
            };
            (
                busy,
                None,
                format!("ran, {why}"),
                "code that was not sampled".to_owned(),
            )
        }
        Class::PageFault => plain(
            Kind::PageFaults,
            "touched new or evicted memory",
            "page faults",
        ),
        Class::Sleep => plain(Kind::Sleep, "slept on a timer", "sleeps"),
        Class::Io => plain(Kind::Io, "waited for a disk, pipe or socket", "I/O"),
        Class::Lock => {
            let other = part
                .waker
                .map_or("another thread".to_owned(), |tid| thread(capture, tid));
            let did = format!("waited{place} for {other}, whose work the capture does not show");
            (Kind::Lock, None, did, format!("waits{own_place}"))
        }
        Class::Blocked => unknown(
            format!("was blocked{place}; recording as root, with wait stacks on, shows on what"),
            &format!("waits{own_place} of unknown kind"),
        ),
        Class::Stopped => unknown("was stopped by a signal or a debugger".to_owned(), "stops"),
        Class::Preempted => {
            let by = match part.path.first() {
                Some(&Step::Task { pid, .. })
                    if capture.thread(part.tid).is_some_and(|it| it.pid == pid) =>
                {
                    Some("the game's other threads".to_owned())
                }
                _ => code.clone(),
            };
            let holder = by
                .as_ref()
                .map_or(String::new(), |by| format!(", which {by} had"));
            (
                Kind::Preempted,
                code.clone(),
                format!("was ready to run but had no core{holder}"),
                format!("no free core{}", phrase("beside", &by)),
            )
        }
        Class::Compile => call(Kind::Pipeline, "compiled", "pipelines compiled"),
        Class::DriverCompile => {
            let own = phrase("under", &code::innermost_own(capture, &part.path));
            let culprit = Some("the driver's shader compiler".to_owned());
            (
                Kind::Pipeline,
                culprit,
                format!("was compiling shaders in the driver{own}"),
                format!("shaders compiled by the driver{own}"),
            )
        }
        Class::Memory => call(
            Kind::GpuMemory,
            "allocated, mapped or freed device memory",
            "device memory allocated",
        ),
        Class::Swapchain => plain(
            Kind::Present,
            "waited for the swapchain",
            "waits for the swapchain",
        ),
        Class::GpuWait => {
            let Some(growth) = &part.growth else {
                let did = format!(
                    "waited for the GPU{place}, though none of the game's timed work grew: another program may have had the GPU"
                );
                return (Kind::Gpu, None, did, "waits for the GPU".to_owned());
            };
            let what = match growth.kind {
                GpuSpanKind::CommandBuffer => format!("command buffer \"{}\"", growth.name),
                _ => format!("GPU pass \"{}\"", growth.name),
            };
            let (took, usual) = (units::duration(growth.took), units::duration(growth.usual));
            let did = match growth.usual {
                0 => format!("waited for {what}, which typical frames lack: it took {took}"),
                _ => format!("waited for {what}, which took {took} instead of {usual}"),
            };
            (
                Kind::Gpu,
                Some(growth.name.clone()),
                did,
                format!("{what} grew"),
            )
        }
    }
}

/// Everything but the cause's excess and evidence.
pub(super) fn cause(capture: &Capture, part: &Part) -> Cause {
    let (kind, culprit, did, title) = ending(capture, part);
    let mut summary = String::new();
    let waited_for = part
        .hops
        .iter()
        .skip(1)
        .map(|hop| hop.tid)
        .chain([part.tid]);
    for (index, (hop, next)) in part.hops.iter().zip(waited_for).enumerate() {
        // The ends of a long chain say the most, and `waiting_tids` has all of it.
        let is_between = index > 0 && index + 1 < part.hops.len();
        if is_between && part.hops.len() > 3 {
            continue;
        }
        let others = if index > 0 && part.hops.len() > 3 {
            ", through others,"
        } else {
            ""
        };
        let place = match hop.path.first() {
            _ if !others.is_empty() => None,
            Some(call @ Step::Call(_)) => Some(call.name(capture).into_owned()),
            _ => code::innermost_own(capture, &hop.path),
        };
        let doubt = if hop.is_inferred { ", probably" } else { "" };
        summary += &format!(
            "waited{}{doubt}{others} for {}, which ",
            phrase("in", &place),
            thread(capture, next)
        );
    }
    Cause {
        kind,
        excess_ns: 0,
        tid: Some(part.tid),
        culprit,
        summary: summary + &did,
        waiting_tids: part.hops.iter().map(|hop| hop.tid).collect(),
        title,
        evidence: Vec::new(),
    }
}

pub(super) fn unexplained(capture: &Capture, frame: &Frame, excess_ns: u64) -> Cause {
    let has = |kind| capture.thread_track(kind, frame.tid).is_some();
    let is_unsaved = |loss: &Loss| {
        loss.source == orbit_capture::LossSource::FlightRecorder
            && loss.start < frame.end
            && loss.end > frame.start
    };
    let summary = match (has(TrackKind::ThreadStates), has(TrackKind::Samples)) {
        _ if capture.losses().iter().any(is_unsaved) => {
            "the flight recorder did not save this moment"
        }
        _ if !caveats(capture, frame).is_empty() => "not shown: events were lost in this frame",
        (true, true) => {
            "spread over many small differences; a higher --frequency or hooks may show more"
        }
        (true, false) => "not shown: record with sampling on",
        (false, _) => {
            "not shown: record with sampling and thread states on; `orbit doctor` says whether they are permitted"
        }
    };
    Cause {
        kind: Kind::Unknown,
        excess_ns,
        tid: Some(frame.tid).filter(|tid| *tid != 0),
        culprit: None,
        summary: summary.to_owned(),
        waiting_tids: Vec::new(),
        title: "unexplained".to_owned(),
        evidence: Vec::new(),
    }
}

pub(super) fn caveats(capture: &Capture, frame: &Frame) -> Vec<String> {
    let mut by_source: BTreeMap<&str, u64> = BTreeMap::new();
    let lost = capture.losses().iter().filter(|loss| !loss.omitted);
    for loss in lost.filter(|it| it.start < frame.end && it.end >= frame.start) {
        let count = by_source.entry(loss.source.label()).or_default();
        *count = count.saturating_add(loss.count);
    }
    let describe = |(source, count)| {
        format!(
            "{source} lost {} around this frame",
            units::counted(count, "event")
        )
    };
    by_source.into_iter().map(describe).collect()
}

pub(super) fn missing_evidence(capture: &Capture) -> Vec<String> {
    let has = |kind| capture.tracks_of(kind).next().is_some();
    let without_root = capture
        .facts()
        .get("sampling-covers")
        .is_some_and(|it| !it.contains("kernel"));
    let notes = [
        (
            !has(TrackKind::Samples),
            "there are no CPU samples, so no function can be named; record with sampling on",
        ),
        (
            !has(TrackKind::ThreadStates),
            "there are no thread states, so only waits inside Vulkan calls are seen",
        ),
        (
            without_root,
            "recorded without root: the thread that ended a wait is inferred; root adds the true one, short waits' stacks, time in system calls and who had the core",
        ),
    ];
    notes
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| note.to_owned())
        .collect()
}
