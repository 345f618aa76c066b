//! Calls, scopes and GPU markers by name: their statistics, and their instances for iterators.

use orbit_capture::{
    Call, CallSource, Capture, Ending, GpuSpan, GpuSpanKind, NameId, Precision, Time, Track,
    TrackId, TrackKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Selection;
use crate::stats::Moments;

/// Where spans of a name come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpanOrigin {
    Cpu(CallSource),
    Gpu(GpuSpanKind),
}

impl SpanOrigin {
    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu(source) => source.label(),
            Self::Gpu(kind) => kind.label(),
        }
    }
}

/// Every span with one name and origin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanSubject {
    pub origin: SpanOrigin,
    pub name: String,
}

/// One call, scope or execution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpanInstance {
    pub start: Time,
    pub end: Time,
    pub track: TrackId,
    /// The thread that ran or submitted it; 0 if none is known.
    pub tid: u32,
    pub depth: u16,
    /// False if it never ended, or ran on the GPU without being timed.
    pub timed: bool,
}

impl SpanInstance {
    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

/// Visits the spans of a track that start in the selection, lane by lane.
fn visit_track(
    track: &Track,
    selection: &Selection,
    visit: &mut impl FnMut(SpanOrigin, NameId, SpanInstance),
) {
    let tid = track.info().tid().unwrap_or(0);
    let is_gpu = match track.kind() {
        TrackKind::GpuCommandBuffers | TrackKind::GpuMarkers => true,
        TrackKind::Calls | TrackKind::Async if selection.has_thread(tid) => false,
        _ => return,
    };
    for lane in track.lanes() {
        for row in lane.rows_starting_in(&selection.range) {
            let (origin, name, start, end, tid, timed) = if is_gpu {
                let span: GpuSpan = lane.get(row);
                let timed = span.precision != Precision::Untimed;
                (
                    SpanOrigin::Gpu(span.kind),
                    span.name,
                    span.start,
                    span.end,
                    span.tid,
                    timed,
                )
            } else {
                let call: Call = lane.get(row);
                let timed = call.ending != Ending::Unfinished;
                (
                    SpanOrigin::Cpu(call.source),
                    call.name,
                    call.start,
                    call.end,
                    tid,
                    timed,
                )
            };
            let instance = SpanInstance {
                start,
                end,
                track: track.id(),
                tid,
                depth: lane.depth(),
                timed,
            };
            if !is_gpu || selection.has_thread(tid) {
                visit(origin, name, instance);
            }
        }
    }
}

/// The spans of one subject in a selection. Those that are not `timed` are only counted.
#[derive(Clone, Debug, PartialEq)]
pub struct SpanStats {
    pub subject: SpanSubject,
    pub durations: Moments,
    pub untimed: u64,
    pub first: SpanInstance,
    pub last: SpanInstance,
    pub shortest: Option<SpanInstance>,
    pub longest: Option<SpanInstance>,
}

impl SpanStats {
    /// Timed or not.
    pub fn count(&self) -> u64 {
        self.durations.count + self.untimed
    }

    fn add(&mut self, instance: SpanInstance) {
        if instance.start < self.first.start {
            self.first = instance;
        }
        if instance.start > self.last.start {
            self.last = instance;
        }
        if !instance.timed {
            self.untimed += 1;
            return;
        }
        let duration = instance.duration();
        self.durations.add(duration);
        if self
            .shortest
            .is_none_or(|known| duration < known.duration())
        {
            self.shortest = Some(instance);
        }
        if self.longest.is_none_or(|known| duration > known.duration()) {
            self.longest = Some(instance);
        }
    }
}

/// Statistics of each subject whose spans start in the selection, by total time.
pub fn statistics(capture: &Capture, selection: &Selection) -> Vec<SpanStats> {
    let mut found: Vec<SpanStats> = Vec::new();
    // One text has an id for each of its colours.
    let mut by_id: FxHashMap<(SpanOrigin, NameId), usize> = FxHashMap::default();
    let mut by_text: FxHashMap<(SpanOrigin, &str), usize> = FxHashMap::default();
    for track in capture.tracks() {
        visit_track(track, selection, &mut |origin, name, instance| {
            let index = *by_id.entry((origin, name)).or_insert_with(|| {
                let text = capture.text(name);
                *by_text.entry((origin, text)).or_insert_with(|| {
                    let name = text.to_owned();
                    found.push(SpanStats {
                        subject: SpanSubject { origin, name },
                        durations: Moments::default(),
                        untimed: 0,
                        first: instance,
                        last: instance,
                        shortest: None,
                        longest: None,
                    });
                    found.len() - 1
                })
            });
            found[index].add(instance);
        });
    }
    found.sort_by(|a, b| (b.durations.total, &a.subject).cmp(&(a.durations.total, &b.subject)));
    found
}

/// The spans that start in the selection and whose origin and name are wanted, by start time.
pub fn matching(
    capture: &Capture,
    selection: &Selection,
    wants_origin: impl Fn(SpanOrigin) -> bool,
    wants_name: impl Fn(&str) -> bool,
) -> Vec<SpanInstance> {
    let wanted = capture.names().filter(|(_, name)| wants_name(&name.text));
    let names: FxHashSet<NameId> = wanted.map(|(id, _)| id).collect();
    let mut found = Vec::new();
    for track in capture.tracks().filter(|_| !names.is_empty()) {
        visit_track(track, selection, &mut |origin, name, instance| {
            if names.contains(&name) && wants_origin(origin) {
                found.push(instance);
            }
        });
    }
    found.sort_by_key(|instance| (instance.start, instance.depth));
    found
}

/// The spans of a subject that start in the selection, by start time.
pub fn instances(
    capture: &Capture,
    selection: &Selection,
    subject: &SpanSubject,
) -> Vec<SpanInstance> {
    let (origin, name) = (subject.origin, &subject.name);
    matching(capture, selection, |o| o == origin, |text| text == name)
}

/// Of items in time order, the one whose start is nearest to `time`.
pub fn nearest<T>(items: &[T], time: Time, start: impl Fn(&T) -> Time) -> Option<usize> {
    let after = items.partition_point(|item| start(item) < time);
    let around = after.saturating_sub(1)..items.len().min(after + 1);
    around.min_by_key(|index| start(&items[*index]).abs_diff(time))
}

/// The submit call that GPU work came from, with its track.
pub fn submit_of(capture: &Capture, span: &GpuSpan) -> Option<(TrackId, Call)> {
    let track = capture.thread_track(TrackKind::Calls, span.tid)?;
    let moment = span.submit_time..span.submit_time.saturating_add(1);
    let mut calls = track.events_touching::<Call>(&moment);
    let call = calls.find(|call| call.source == CallSource::Vulkan && call.link == span.submit)?;
    Some((track.id(), call))
}

#[cfg(test)]
mod tests {
    use orbit_capture::Writer;

    use super::*;

    #[test]
    fn colours_do_not_split_a_name_and_unfinished_calls_are_not_timed() {
        let mut writer = Writer::new();
        let track = writer.thread_track(TrackKind::Calls, 1, 2);
        let red = writer.colored_name("ai", Some([255, 0, 0, 255]));
        let plain = writer.name("ai");
        let calls = [
            (0, 30, red, Ending::Returned),
            (40, 50, plain, Ending::Unwound),
            (60, 999, plain, Ending::Unfinished),
        ];
        for (start, end, name, ending) in calls {
            let call = Call::default();
            writer.push(
                track,
                Call {
                    start,
                    end,
                    name,
                    ending,
                    ..call
                },
            );
        }
        let capture = writer.into_capture();

        let [stats] = &statistics(&capture, &Selection::all())[..] else {
            panic!("one subject was expected");
        };
        assert_eq!((stats.count(), stats.durations.mean()), (3, Some(20)));
        assert_eq!(stats.longest.map(|call| call.start), Some(0));
        let found = instances(&capture, &Selection::all(), &stats.subject);
        let nearest = [0, 21, 49, 5000].map(|time| nearest(&found, time, |call| call.start));
        assert_eq!(nearest, [0, 1, 1, 2].map(Some));
    }
}
