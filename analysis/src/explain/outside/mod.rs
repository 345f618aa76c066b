//! Causes outside the game. The critical path says where a frame's time went: it waited for a core,
//! or its usual work took longer. These rules ask whether the machine was the reason, and each
//! takes over the time that it explains. They need evidence that changed when the frames did.

mod inquiry;
mod libraries;
mod memory;
mod neighbours;
mod split_locks;
mod stops;
mod throttling;

use orbit_capture::HoldupKind;

use self::inquiry::Inquiry;
pub(super) use self::inquiry::Suspect;
use super::machine_state::MachineComparison;
use super::thresholds::OUTSIDE_SHARE;
use super::verdict::Cause;
use super::window::Subject;
use crate::frames::Frame;
use crate::selection::{clip, length};
use crate::units;

/// What leaves the least doubt comes first. A stopped or throttled game, for one, leaves its cores
/// to others, who would then look like hogs.
const RULES: [fn(&mut Inquiry<'_>); 10] = [
    stops::blame,
    throttling::blame_quota,
    split_locks::blame,
    memory::blame_system_memory,
    neighbours::blame_cpu_hog,
    neighbours::blame_disk_hog,
    memory::blame_video_memory,
    neighbours::blame_gpu_hog,
    throttling::blame_gpu_clock,
    throttling::blame_cpu_clock,
];

/// The causes of `slow` frames, from the `suspects` that their critical paths give.
pub(super) fn causes(
    subject: &Subject<'_>,
    slow: &[Frame],
    typical: &[Frame],
    typical_ns: u64,
    mut suspects: Vec<Suspect<'_>>,
) -> Vec<Cause> {
    suspects
        .iter_mut()
        .for_each(|it| libraries::name(subject, it));
    let Some(machine) = MachineComparison::new(&subject.machine, slow, typical) else {
        return suspects.into_iter().map(|it| it.cause).collect();
    };
    let mut inquiry = Inquiry::new(subject, machine, slow, typical_ns, suspects);
    RULES.iter().for_each(|rule| rule(&mut inquiry));
    inquiry.into_causes()
}

/// A warning if Orbit's own reading of the GPU's sensors may have held a frame up. It may as well
/// have been slow because the GPU was, so it is no cause.
pub(super) fn caveat(subject: &Subject<'_>, frame: &Frame, typical_ns: u64) -> Option<String> {
    let holdups = subject.machine.holdups(0, &frame.range());
    let reads = holdups
        .iter()
        .filter(|it| it.kind == HoldupKind::SensorRead);
    let ns = reads
        .map(|it| length(&clip(it.start..it.end, &frame.range())))
        .max()?;
    (ns as f64 >= OUTSIDE_SHARE * frame.duration().saturating_sub(typical_ns) as f64).then(|| {
        format!(
            "Orbit read the GPU's sensors for {} of this frame, which can hold up the driver; \
             record with --no-sensors to rule that out",
            units::duration(ns)
        )
    })
}
