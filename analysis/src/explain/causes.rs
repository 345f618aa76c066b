//! From slow frames to a list of causes that adds up to the time lost.

use super::blame::{self, Blame};
use super::cause::CauseFacts;
use super::outside::{self, Suspect};
use super::thresholds::*;
use super::verdict::{Cause, CauseKind, FramePart};
use super::window::Subject;
use super::{code_wording, notes, remedies, wording};
use crate::frames::Frame;

/// The frames nearest to number `near` that took about `typical_ns`, by number.
pub(super) fn typical_frames(subject: &Subject<'_>, near: usize, typical_ns: u64) -> Vec<usize> {
    let frames = &subject.track.frames;
    // The next frame may still be catching up, and the last one may hold the cause.
    let distances = (2..frames.len().min(FARTHEST_TYPICAL_FRAME)).chain([1]);
    let around = distances.flat_map(|distance| [near.checked_sub(distance), Some(near + distance)]);
    let is_typical = |number: &usize| {
        frames.get(*number).is_some_and(|frame| {
            frame.duration().abs_diff(typical_ns) as f64 <= TYPICAL_TOLERANCE * typical_ns as f64
                && !subject.left_out.touch(&frame.range())
        })
    };
    let wanted = (TYPICAL_TIME / typical_ns.max(1)) as usize;
    around
        .flatten()
        .filter(is_typical)
        .take(wanted.clamp(TYPICAL_FRAMES, MOST_TYPICAL_FRAMES))
        .collect()
}

fn frames_numbered(subject: &Subject<'_>, numbers: &[usize]) -> Vec<Frame> {
    numbers
        .iter()
        .map(|number| subject.track.frames[*number])
        .collect()
}

fn in_words<'a>(subject: &Subject<'_>, frame: &Frame, blame: &'a Blame) -> Vec<Suspect<'a>> {
    let stacks = subject.stacks();
    let facts = |finding| CauseFacts::of(subject, &stacks, frame, finding, blame);
    let cause = |finding| {
        let own = facts(finding)?;
        let meanwhile = own.finding.meanwhile.as_deref().and_then(facts);
        let mut cause = wording::cause(subject, &own, meanwhile.as_ref());
        let code = (own.code.as_ref()).map(|it| code_wording::function(subject.capture, &own, it));
        if cause.kind == CauseKind::Preempted {
            cause.process = remedies::core_holder(subject, &own);
        }
        cause.remedy = remedies::of(subject, &own, &cause, code.as_deref());
        let finding = Some(finding);
        Some(Suspect {
            cause,
            finding,
            code,
        })
    };
    blame.findings.iter().filter_map(cause).collect()
}

/// The causes that can be found for the time that `slow` frames took beyond `typical_ns` each.
/// `typical` are the numbers of the frames to compare them with.
pub(super) fn of_frames(
    subject: &Subject<'_>,
    slow: &[Frame],
    typical: &[usize],
    typical_ns: u64,
) -> Vec<Cause> {
    let Some(first) = slow.first() else {
        return Vec::new();
    };
    let typical = frames_numbered(subject, typical);
    let blame = blame::of_excess(subject, slow, &typical, typical_ns);
    let suspects = in_words(subject, first, &blame);
    outside::causes(subject, slow, &typical, typical_ns, suspects)
}

/// Joins causes that are alike, drops the negligible, and names what is left of `total` as unknown.
/// The result is largest first, and adds up to `total`. `frame` is one of the slow frames.
pub(super) fn summed_up(
    subject: &Subject<'_>,
    frame: &Frame,
    mut found: Vec<Cause>,
    total: u64,
) -> Vec<Cause> {
    let largest_first =
        |causes: &mut Vec<Cause>| causes.sort_by_key(|it| std::cmp::Reverse(it.excess_ns));
    largest_first(&mut found);
    let (mut causes, mut left) = (Vec::<Cause>::new(), total);
    for mut cause in found {
        cause.excess_ns = cause.excess_ns.min(left);
        left -= cause.excess_ns;
        match causes
            .iter_mut()
            .find(|it| (it.kind, &it.title) == (cause.kind, &cause.title))
        {
            Some(alike) => alike.excess_ns += cause.excess_ns,
            None => causes.push(cause),
        }
    }
    let least = ((total as f64 * SMALLEST_CAUSE_SHARE) as u64)
        .clamp(1, SHORTEST_CAUSE)
        .max(total / 100);
    causes.retain(|cause| cause.excess_ns >= least);
    largest_first(&mut causes);
    let rest = total - causes.iter().map(|cause| cause.excess_ns).sum::<u64>();
    match causes.first_mut() {
        // No more than rounding.
        Some(largest) if rest < 1000 => largest.excess_ns += rest,
        _ if rest > 0 => causes.push(Cause {
            remedy: remedies::for_unexplained(subject, frame),
            ..wording::unexplained(frame.tid, rest, notes::why_unexplained(subject, frame))
        }),
        _ => {}
    }
    largest_first(&mut causes);
    causes
}

/// Where the whole of a frame's time went, largest part first.
pub(super) fn breakdown(
    subject: &Subject<'_>,
    frame: Frame,
    typical: &[usize],
    typical_ns: u64,
) -> Vec<FramePart> {
    let blame = blame::of_whole(
        subject,
        frame,
        &frames_numbered(subject, typical),
        typical_ns,
    );
    let part = |cause: Cause| FramePart {
        kind: cause.kind,
        duration_ns: cause.excess_ns,
        tid: cause.tid,
        culprit: cause.culprit,
        summary: cause.summary,
    };
    let causes = summed_up(
        subject,
        &frame,
        Vec::from_iter(
            in_words(subject, &frame, &blame)
                .into_iter()
                .map(|it| it.cause),
        ),
        frame.duration(),
    );
    causes.into_iter().map(part).collect()
}
