//! Finds the call by which a frame made itself wait for the GPU.

use orbit_capture::{Call, Capture, GpuSpanKind, NameId, TimeRange, TrackKind};

use super::activity::{heaviest, total_ns};
use super::blame::Finding;
use super::critical_path::hops;
use super::thresholds::LONGEST_CALL_PAUSE;
use super::timeline::{calls_at, thread_events};
use crate::frames::Frame;
use crate::vulkan::Purpose;

/// The call in which most of a wait for the GPU was spent, if the frames before `frame` did not make
/// it: a read-back, or a wait for an idle queue. A pass that grew says more, and is named instead.
pub(super) fn new_wait(capture: &Capture, wait: &Finding, frame: &Frame) -> Option<NameId> {
    if (wait.growth.as_ref()).is_some_and(|it| it.kind != GpuSpanKind::CommandBuffer) {
        return None;
    }
    let calls = |tid, range: &TimeRange| {
        Vec::from_iter(thread_events::<Call>(capture, TrackKind::Calls, tid, range))
    };
    let in_calls = wait.activities.iter().filter_map(|activity| {
        let moment = activity.range.start.midpoint(activity.range.end);
        let waiters = hops(&activity.chain).map(|hop| hop.tid);
        let call = [activity.tid].into_iter().chain(waiters).find_map(|tid| {
            let mut around = calls_at(capture, tid, moment);
            let call = around.find(|it| Purpose::of(capture, it) == Some(Purpose::WaitForGpu))?;
            Some((tid, call.name))
        })?;
        Some((call, activity.ns))
    });
    let in_calls = Vec::from_iter(in_calls);
    let (tid, name) = heaviest(in_calls.iter().copied())?;
    let ns: f64 = (in_calls.iter().filter(|it| it.0 == (tid, name)))
        .map(|it| it.1)
        .sum();
    // A call that began a frame early, as with frames in flight, is still the same stall.
    let first = calls(tid, &wait.range())
        .into_iter()
        .map(|it| it.start)
        .min()?;
    let start = frame.start.min(first);
    let before = calls(tid, &(start.saturating_sub(LONGEST_CALL_PAUSE)..start));
    let is_new = before.iter().all(|it| it.name != name || it.end > start);
    (is_new && ns > total_ns(&wait.activities) / 2.0).then_some(name)
}
