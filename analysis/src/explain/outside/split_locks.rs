//! The kernel's penalty for an atomic operation that straddles two cache lines.

use orbit_capture::{Sensor, setup_facts};

use super::super::activity::Activity;
use super::super::remedies::Remedy;
use super::super::thresholds::{OUTSIDE_SHARE, SPLIT_LOCK_WAIT};
use super::super::verdict::{CauseKind, Confidence};
use super::inquiry::{Inquiry, OutsideCause, Suspect};
use crate::selection::length;

/// The kernel reports a split lock only in its log, once for each thread, and mostly to root. But
/// nothing else makes a thread sleep for 10 ms in the middle of its code, outside any system call
/// and with no page to wait for.
pub(super) fn blame(inquiry: &mut Inquiry<'_>) {
    if inquiry.fact(setup_facts::SPLIT_LOCK_PENALTY).is_none() {
        return;
    }
    let capture = inquiry.subject.capture;
    let is_penalty = |wait: &Activity| {
        let entry = (wait.stack.as_ref()).and_then(|it| capture.stack(it.id).next());
        let entry = entry.and_then(|it| capture.location_names(it).next());
        !wait.is_sample()
            && SPLIT_LOCK_WAIT.contains(&length(&wait.range))
            && entry.is_some_and(|it| it == "[kernel]")
    };
    let is_effect = |it: &Suspect<'_>| it.cause.operation.is_none() && it.share(is_penalty) >= 0.5;
    // Without root, a page fault that waits for a disk can look the same.
    let for_disks = inquiry
        .machine
        .added_time(Sensor::IoPressure)
        .unwrap_or(0.0);
    if for_disks >= OUTSIDE_SHARE * inquiry.time_of(is_effect) {
        return;
    }
    let effects = inquiry.suspects.iter().filter(|it| is_effect(it));
    let code = effects
        .max_by_key(|it| it.cause.excess_ns)
        .and_then(|it| it.code.clone());
    let code = code.unwrap_or("the game's code".to_owned());
    let outside = OutsideCause {
        kind: CauseKind::SplitLock,
        confidence: Confidence::Inferred,
        process: None,
        summary: format!(
            "was put to sleep by the kernel, as its penalty for a split lock in {code}"
        ),
        title: format!("split locks in {code}"),
        remedy: Remedy::LiftSplitLockPenalty.text(&[("code", &code)]),
        culprit: code,
    };
    inquiry.take_all(outside, f64::MAX, is_effect);
}
