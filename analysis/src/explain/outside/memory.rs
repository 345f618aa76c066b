//! Memory or video memory ran short, and the game's was taken away.

use orbit_capture::{Sensor, setup_facts};

use super::super::activity::Activity;
use super::super::classify::ActivityClass;
use super::super::machine_state::Change;
use super::super::remedies::Remedy;
use super::super::thresholds::*;
use super::super::verdict::{CauseKind, Confidence};
use super::inquiry::{Inquiry, OutsideCause, Suspect};
use crate::system_calls::KernelReason;
use crate::units;

/// Any game has page faults, and the kernel reclaims all day once its caches have filled the memory.
/// So it takes both: more reclaiming than usual, and threads that stalled for it.
pub(super) fn blame_system_memory(inquiry: &mut Inquiry<'_>) {
    let machine = &inquiry.machine;
    let rose = |sensor| {
        machine
            .amount(sensor)
            .is_some_and(|it| it.now >= 1.0 && it.now >= RECLAIM_RISE * it.usual)
    };
    let is_from_swap = |it: &Suspect<'_>| it.cause.operation.as_deref() == Some("swap");
    let is_effect = |it: &Suspect<'_>| {
        use ActivityClass::*;
        matches!(it.class(), None | Some(PageFault | Unsampled | Blocked))
    };
    let lost = inquiry.time_of(is_effect);
    let stalled = machine.added_time(Sensor::MemoryPressure);
    let swapped = inquiry.time_of(is_from_swap) > 0.0;
    let (cgroup, hit_limit) = (
        inquiry.fact(setup_facts::MEMORY_LIMIT_CGROUP),
        rose(Sensor::MemoryLimitHits),
    );
    let (culprit, what, remedy) = match cgroup.filter(|_| hit_limit) {
        Some(cgroup) => (
            "the cgroup's memory limit",
            "its cgroup was at its memory limit, and the kernel reclaimed its pages",
            Remedy::RaiseMemoryLimit.text(&[("cgroup", cgroup)]),
        ),
        None if swapped || rose(Sensor::SwappedIn) => (
            "swap",
            "its pages were read back from swap",
            Remedy::FreeMemory.text(&[]),
        ),
        None if rose(Sensor::Reclaimed) => (
            "memory reclaim",
            "the machine was short of memory, and the kernel reclaimed pages",
            Remedy::FreeMemory.text(&[]),
        ),
        None => return,
    };
    // Pressure is a mean over the cores, so one stalled thread shows only as a part of its time.
    // Code that touches much new memory is slow by itself, though, and needs the full proof.
    let is_proven = stalled.is_some_and(|it| it >= OUTSIDE_SHARE * lost);
    // It also leaves out waits for pages that the kernel did not think were in use. Those show as
    // pages that were read again, which a first read of a file does not.
    let refaulted = machine
        .amount(Sensor::Refaulted)
        .filter(|_| hit_limit || rose(Sensor::Refaulted));
    let is_felt = stalled.is_some_and(|it| it >= DILUTED_PRESSURE_SHARE * lost)
        || refaulted.is_some_and(|it| it.now * LONGEST_PAGE_READ as f64 >= lost);
    let waits = |it: &Suspect<'_>| {
        it.finding.is_some() && it.share(Activity::is_sample) < 1.0 - BLOCKED_IO_SHARE
    };
    let outside = OutsideCause {
        kind: CauseKind::MemoryPressure,
        confidence: if swapped {
            Confidence::Measured
        } else {
            Confidence::Inferred
        },
        culprit: culprit.to_owned(),
        process: None,
        summary: format!("waited for memory: {what}"),
        title: format!("memory pressure: {culprit}"),
        remedy,
    };
    inquiry.take_all(outside, f64::MAX, |it| {
        is_from_swap(it) || is_effect(it) && (is_proven || is_felt && waits(it))
    });
}

/// Only amdgpu says what it has evicted. Elsewhere the sign is video memory that has just filled up.
pub(super) fn blame_video_memory(inquiry: &mut Inquiry<'_>) {
    let machine = &inquiry.machine;
    // An integrated GPU has a token amount of its own, and the same memory beyond it.
    if inquiry.fact(setup_facts::GPU_KIND) == Some(setup_facts::INTEGRATED) {
        return;
    }
    let evicted = || {
        let Change { now, usual } = machine.rise(Sensor::VideoMemoryEvicted, EVICTION_DELAY)?;
        let bytes = units::bytes((now - usual) as u64);
        (now - usual >= LEAST_EVICTION).then(|| format!("the driver evicted {bytes} of the game's"))
    };
    let filled_up = || {
        let total = machine.level_at(Sensor::VideoMemoryTotal, machine.slow_range.end)?;
        let Change { now, usual } = machine.rise(Sensor::VideoMemoryUsed, EVICTION_DELAY)?;
        let bytes = units::bytes(total as u64);
        (now >= FULL_VIDEO_MEMORY * total && usual < FULL_VIDEO_MEMORY * total - LEAST_EVICTION)
            .then(|| format!("its {bytes} filled up, so that the driver must evict some"))
    };
    let what = match machine.has(Sensor::VideoMemoryEvicted) {
        true => evicted(),
        false => filled_up(),
    };
    let Some(what) = what else { return };
    let outside = OutsideCause {
        kind: CauseKind::MemoryPressure,
        confidence: Confidence::Inferred,
        culprit: "video memory".to_owned(),
        process: None,
        summary: format!("video memory ran out: {what}"),
        title: "video memory evicted".to_owned(),
        remedy: Remedy::FreeVideoMemory.text(&[]),
    };
    // The kernel moves buffers while a submit or an allocation waits.
    let is_in_driver = |it: &Activity| {
        it.stack
            .as_ref()
            .is_some_and(|it| it.kernel == Some(KernelReason::Device))
    };
    inquiry.take_all(outside, f64::MAX, |it| {
        it.may_be_the_gpu() || it.cause.kind == CauseKind::GpuMemory || it.share(is_in_driver) > 0.5
    });
}
