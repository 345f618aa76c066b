//! A signal or a debugger stopped the game.

use orbit_capture::{HoldupKind, State, ThreadState, TimeRange, TrackKind};

use super::super::activity::Activity;
use super::super::classify::ActivityClass;
use super::super::machine_state::touch;
use super::super::remedies::Remedy;
use super::super::timeline::thread_events;
use super::super::verdict::{CauseKind, Confidence};
use super::inquiry::{Inquiry, OutsideCause, Suspect};
use crate::call_stack::Step;

/// Root has the stop among a thread's states. For anyone else the thread only seems to wait, but
/// the recorder saw that it was stopped at some moments of that wait.
pub(super) fn blame(inquiry: &mut Inquiry<'_>) {
    let subject = inquiry.subject;
    let mut seen = subject
        .machine
        .holdups(subject.track.pid, &inquiry.machine.slow_range);
    seen.retain(|it| matches!(it.kind, HoldupKind::Stopped | HoldupKind::Traced));
    let was_seen_in = |range: &TimeRange| seen.iter().any(|it| touch(&(it.start..it.end), range));
    let is_stop = |it: &Activity| {
        it.class == ActivityClass::Stopped || !it.is_sample() && was_seen_in(&it.range)
    };
    let in_frames = inquiry.excess_of(|frame| was_seen_in(&frame.range()));
    let share_of = |suspect: &Suspect<'_>| match suspect.finding {
        Some(_) => suspect.share(is_stop),
        None => in_frames / suspect.cause.excess_ns.max(1) as f64,
    };
    if inquiry.time_of(|it| share_of(it) > 0.0) == 0.0 {
        return;
    }

    let continuer_of = |state| {
        let mut activities = inquiry.suspects.iter().flat_map(Suspect::activities);
        activities.find_map(|it| continuer(inquiry, it, state))
    };
    let tracer = seen.iter().find(|it| it.kind == HoldupKind::Traced);
    let tracer = tracer.map(|it| subject.capture.text(it.by).to_owned());
    // A tracer such as strace makes many stops, each too short for the recorder to come upon it.
    let tracer = tracer.or_else(|| continuer_of(State::Traced));
    let continuer = continuer_of(State::Stopped);
    let summary = match (&tracer, &continuer) {
        (Some(tracer), _) => format!("was stopped by {tracer}, which traces it as a debugger does"),
        (_, Some(process)) => {
            format!("was stopped by a signal such as SIGSTOP, until {process} let it go on")
        }
        _ if seen.is_empty() => {
            "was stopped by a signal such as SIGSTOP, or by a debugger".to_owned()
        }
        _ => "was stopped by a signal such as SIGSTOP".to_owned(),
    };
    let process = tracer.or(continuer);
    let outside = OutsideCause {
        kind: CauseKind::Stopped,
        confidence: Confidence::Measured,
        culprit: process.clone().unwrap_or("SIGSTOP".to_owned()),
        summary,
        title: format!("stops by {}", process.as_deref().unwrap_or("a signal")),
        remedy: match &process {
            Some(process) => Remedy::CloseStopper.against(process),
            None => Remedy::StopStopping.text(&[]),
        },
        process,
    };
    inquiry.take(outside, f64::MAX, share_of);
}

/// The process that ended a stop in `state`, which is as a rule the one that began it.
fn continuer(inquiry: &Inquiry<'_>, stop: &Activity, state: State) -> Option<String> {
    let capture = inquiry.subject.capture;
    let end = stop.range.end.saturating_sub(1)..stop.range.end.saturating_add(1);
    let end = Some(end).filter(|_| stop.class == ActivityClass::Stopped)?;
    let states = thread_events::<ThreadState>(capture, TrackKind::ThreadStates, stop.tid, &end);
    let mut from_stop = states.skip_while(|it| it.state != state);
    let waker = from_stop.find(|it| it.state == State::Runnable)?.waker?;
    let pid = capture.thread(waker)?.pid;
    let process = Step::Process(if pid == 0 { waker } else { pid });
    (pid != inquiry.subject.track.pid).then(|| process.name(capture).into_owned())
}
