//! Another process took the cores, the disk or the GPU. This goes by what each process used, which
//! any user may see.

use orbit_capture::{ProcessUsage, Sensor, setup_facts};

use super::super::classify::ActivityClass;
use super::super::machine_state::Consumer;
use super::super::remedies::Remedy;
use super::super::thresholds::*;
use super::super::verdict::{CauseKind, Confidence};
use super::inquiry::{Inquiry, OutsideCause, Suspect};
use crate::system_calls::KernelReason;
use crate::units;

fn most<'a, 'c>(
    consumers: &'c [Consumer<'a>],
    by: fn(&Consumer<'_>) -> f64,
) -> Option<&'c Consumer<'a>> {
    consumers.iter().max_by(|a, b| by(a).total_cmp(&by(b)))
}

/// What the game's process, or else all the others, used by some `measure`.
fn consumers<'a>(
    inquiry: &Inquiry<'a>,
    of_game: bool,
    measure: impl Fn(&ProcessUsage) -> Option<u64>,
) -> Vec<Consumer<'a>> {
    let game = inquiry.subject.track.pid;
    (inquiry.machine).consumers(|it| measure(it).filter(|_| (it.process_id == game) == of_game))
}

/// Names the process behind a wait for a core, where the scheduler's events do not.
pub(super) fn blame_cpu_hog(inquiry: &mut Inquiry<'_>) {
    let subject = inquiry.subject;
    // Where the game's own threads had the cores, the scheduler's events have said so already.
    let knows_own_slices = !subject.cores.is_empty();
    let is_unseen = |it: &ProcessUsage| !(knows_own_slices && subject.is_recorded(it.process_id));
    let others = consumers(inquiry, false, |it| is_unseen(it).then_some(it.cpu));
    let Some(newest) = most(&others, |it| it.new) else {
        return;
    };
    let own = consumers(inquiry, true, |it| is_unseen(it).then_some(it.cpu));
    if own.iter().any(|it| it.new > newest.new.max(0.0)) {
        return;
    }

    let is_unnamed = |it: &Suspect<'_>| {
        it.class() == Some(ActivityClass::Preempted) && it.cause.culprit.is_none()
    };
    let (waited, excess) = (inquiry.time_of(is_unnamed), inquiry.excess_of(|_| true));
    // The cores that the game is confined to count only if it was seen to wait for them.
    let confined = inquiry
        .fact(setup_facts::GAME_CORES)
        .filter(|_| waited >= SOME_OF_EXCESS * excess);
    let cores = confined
        .or(inquiry.fact("cores"))
        .and_then(|it| it.parse::<f64>().ok());
    // The game may have had a core all along, and waited for a display server that had none. A
    // process that only spread into the cores which the game left idle makes nobody wait, though.
    let others_waited = (inquiry.machine.added_time(Sensor::CpuPressure))
        .is_some_and(|it| it >= OUTSIDE_SHARE * excess);
    let share = if others_waited {
        OUTSIDE_SHARE
    } else {
        HOG_SHARE
    };
    let took_every_core = cores.is_some_and(|cores| newest.new >= share * cores * excess);
    // A hog that always runs gets in the way only now and then. The wait is then what changed.
    let all: f64 = others.iter().map(|it| it.amount).sum();
    let steady = most(&others, |it| it.amount).filter(|it| it.amount >= all.max(waited) / 2.0);
    let newest = Some(newest).filter(|it| it.new >= OUTSIDE_SHARE * waited);
    let Some(&Consumer { name, .. }) = newest.or(steady) else {
        return;
    };
    let outside = OutsideCause {
        kind: CauseKind::Preempted,
        confidence: Confidence::Inferred,
        culprit: name.to_owned(),
        process: Some(name.to_owned()),
        summary: format!("had to wait for a core while {name} ran"),
        title: format!("no free core beside {name}"),
        remedy: Remedy::CloseCpuHog.against(name),
    };
    inquiry.take_all(outside, f64::MAX, |it| {
        is_unnamed(it)
            || took_every_core && it.cause.kind != CauseKind::Preempted && it.may_lack_cores()
    });
}

/// Adds to a wait for a disk the process that kept the disks busy. It stays a wait of the game's
/// code, since without that I/O the hog would have done no harm.
pub(super) fn blame_disk_hog(inquiry: &mut Inquiry<'_>) {
    let stalled = inquiry
        .machine
        .added_time(Sensor::IoPressure)
        .unwrap_or(0.0);
    let is_for_disk = |it: &Suspect<'_>| {
        let in_file_call = it.share(|it| {
            it.stack
                .as_ref()
                .is_some_and(|it| it.kernel == Some(KernelReason::File))
        });
        let has_file = it.cause.file.as_ref().is_some_and(|it| it.starts_with('/'));
        let is_felt = stalled >= OUTSIDE_SHARE * it.cause.excess_ns as f64;
        match it.cause.kind {
            CauseKind::Io => has_file || in_file_call > 0.5 || is_felt,
            CauseKind::PageFaults => has_file,
            _ => false,
        }
    };
    let waited = inquiry.time_of(is_for_disk);
    if waited == 0.0 {
        return;
    }
    let own: f64 = consumers(inquiry, true, |it| it.disk)
        .iter()
        .map(|it| it.amount)
        .sum();
    let enough = (DISK_HOG_RATE * waited / 1e9)
        .max(LEAST_DISK_HOG_BYTES)
        .max(own / 2.0);
    let by_bytes = consumers(inquiry, false, |it| it.disk);
    // Of another user's process we see only whether it waits for a disk itself.
    let by_waits = consumers(inquiry, false, |it| {
        it.waits_for_disk.then(|| it.end.saturating_sub(it.start))
    });
    let moved = |it: &Consumer<'_>| {
        format!(
            "{} read and wrote {}",
            it.name,
            units::bytes(it.amount as u64)
        )
    };
    let is_new = |it: &Consumer<'_>, enough| it.new >= enough && it.new >= it.amount / 2.0;
    let (hog, what, is_to_blame) = if let Some(hog) =
        most(&by_bytes, |it| it.new).filter(|it| is_new(it, enough))
    {
        (hog, moved(hog), true)
    } else if let Some(hog) = most(&by_waits, |it| it.new).filter(|it| is_new(it, waited / 2.0)) {
        (hog, format!("{} used the disk", hog.name), true)
    } else if let Some(hog) = most(&by_bytes, |it| it.amount).filter(|it| it.amount >= enough) {
        // It did as much during good frames, so it is worth knowing of, and no more.
        (hog, moved(hog), false)
    } else {
        return;
    };
    for suspect in inquiry.suspects.iter_mut().filter(|it| is_for_disk(it)) {
        let (cause, name) = (&mut suspect.cause, hog.name);
        cause.summary += &format!(", while {what}");
        if is_to_blame {
            let code = cause.culprit.take().map(|code| format!("{name}: {code}"));
            cause.culprit = Some(code.unwrap_or(name.to_owned()));
            cause.process = Some(name.to_owned());
            cause.title = format!("the disk kept busy by {name}");
            cause.remedy = Remedy::CloseDiskHog.against(name);
            cause.confidence = Confidence::Inferred;
        }
    }
}

/// The game's own GPU work seems to grow when it must share the GPU, so this takes over from that too.
pub(super) fn blame_gpu_hog(inquiry: &mut Inquiry<'_>) {
    let others = consumers(inquiry, false, |it| it.gpu);
    let waited = inquiry.time_of(|it| it.may_be_the_gpu());
    let Some(&Consumer { name, new, .. }) =
        most(&others, |it| it.new).filter(|it| it.new >= OUTSIDE_SHARE * waited)
    else {
        return;
    };
    let outside = OutsideCause {
        kind: CauseKind::Gpu,
        confidence: Confidence::Inferred,
        culprit: name.to_owned(),
        process: Some(name.to_owned()),
        summary: format!("waited for the GPU while {name} used it"),
        title: format!("the GPU shared with {name}"),
        remedy: Remedy::CloseGpuHog.against(name),
    };
    inquiry.take_all(outside, new, |it| it.may_be_the_gpu());
}
