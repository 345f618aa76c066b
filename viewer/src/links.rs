//! Turns what an event is linked to into boxes and arrows.

use orbit_analysis::kernel::Links;
use orbit_analysis::samples::is_wait;
use orbit_analysis::spans;
use orbit_analysis::vulkan::Purpose;
use orbit_capture::{
    Call, CallSource, Capture, GpuSpan, Slice, State, ThreadState, Time, TimeRange, Track, TrackId,
    TrackKind,
};

use crate::selection::{AnyEvent, Highlight, Mark, PickedEvent, TimelineRows};

/// A view with more states of a thread than this is too crowded for all of its arrows.
const MOST_STATES: usize = 150;
/// No more of a submit's command buffers are pointed out.
const MOST_BUFFERS: usize = 200;

/// The end of a wait, or a preemption.
pub(crate) struct WakeupLink {
    pub(crate) wait: Option<ThreadState>,
    /// It says who or what ended the wait.
    pub(crate) runnable: Option<ThreadState>,
}

impl WakeupLink {
    /// The one that ends `state` if that is a wait, or that begins it if it is runnable.
    pub(crate) fn around(capture: &Capture, track: TrackId, state: &ThreadState) -> Self {
        let track = capture.track(track);
        let (mut wait, mut runnable) = (None, None);
        if is_wait(state.state) {
            let mut next = track.events::<ThreadState>(&(state.end..state.end.saturating_add(1)));
            (wait, runnable) = (
                Some(*state),
                next.find(|next| next.state == State::Runnable),
            );
        } else if state.state == State::Runnable {
            let before = track.last_until::<ThreadState>(state.start.saturating_sub(1));
            wait = before.filter(|before| is_wait(before.state) && before.end == state.start);
            runnable = Some(*state);
        }
        Self { wait, runnable }
    }

    fn arrow(&self, capture: &Capture, track: TrackId) -> Option<[(TimelineRows, Time); 2]> {
        let (waker, time) = (self.runnable?.waker?, self.runnable?.start);
        let from = match capture.thread_track(TrackKind::ThreadStates, waker) {
            Some(states) => TimelineRows::Track(states.id()),
            // Another process's thread has no rows but those of the core that it ran on.
            None => {
                let ran = |core: &&Track| {
                    let slice = core.last_until::<Slice>(time);
                    slice.is_some_and(|slice| slice.tid == waker && slice.end >= time)
                };
                TimelineRows::Track(capture.tracks_of(TrackKind::Cpu).find(ran)?.id())
            }
        };
        Some([(from, time), (TimelineRows::Track(track), time)])
    }
}

/// The arrow from the thread that ended a wait.
pub(crate) fn wakeup(capture: &Capture, picked: &PickedEvent) -> Highlight {
    let mut highlight = Highlight::default();
    if let AnyEvent::State(state) = &picked.event {
        let waking = WakeupLink::around(capture, picked.track, state);
        highlight.arrows.extend(waking.arrow(capture, picked.track));
    }
    highlight
}

/// The arrows to a thread from all that woke it in `range` from a wait of `least_ns` or more,
/// unless there are too many to read.
pub(crate) fn wakeups_in(
    capture: &Capture,
    tid: u32,
    range: &TimeRange,
    least_ns: u64,
) -> Highlight {
    let mut highlight = Highlight::default();
    if let Some(track) = capture.thread_track(TrackKind::ThreadStates, tid) {
        let states: Vec<ThreadState> = track.events(range).take(MOST_STATES).collect();
        let runnable = states.iter().filter(|state| state.state == State::Runnable);
        let wakings = runnable.map(|state| WakeupLink::around(capture, track.id(), state));
        let wakings =
            wakings.filter(|it| it.wait.map_or(0, |wait| wait.end - wait.start) >= least_ns);
        if states.len() < MOST_STATES {
            (highlight.arrows).extend(wakings.filter_map(|w| w.arrow(capture, track.id())));
        }
    }
    highlight
}

/// The call that `picked` came from if it is GPU work, or else itself if it is a call.
fn origin_of(capture: &Capture, picked: &PickedEvent, links: &Links) -> Option<(TrackId, Call)> {
    match &picked.event {
        AnyEvent::Gpu(span) => spans::submit_of(capture, span),
        AnyEvent::Job(job) => {
            let link = links.submit_of(picked.track, job)?;
            Some((link.submit_track, link.submit))
        }
        AnyEvent::Call(call) => Some((picked.track, *call)),
        _ => None,
    }
}

/// The command buffers of the submit `id`, which ran around `time`.
fn buffers_of(capture: &Capture, id: u64, time: Time) -> Vec<PickedEvent> {
    const REACH: u64 = 5_000_000_000;
    let around = time.saturating_sub(REACH)..time.saturating_add(REACH);
    let queues = capture.tracks_of(TrackKind::GpuCommandBuffers);
    let buffers = queues.flat_map(|queue| {
        let own = queue.events::<GpuSpan>(&around);
        let own = own.filter(move |span| span.submit == id && span.depth == 0);
        own.map(|span| PickedEvent::new(queue.id(), span, AnyEvent::Gpu))
    });
    buffers.take(MOST_BUFFERS).collect()
}

/// Everything that an event is linked to.
#[derive(Default)]
pub(crate) struct EventLinks {
    pub(crate) highlight: Highlight,
    /// The submit, if the event is GPU work.
    pub(crate) submit: Option<PickedEvent>,
}

impl EventLinks {
    /// Follows `picked` from a submit through the driver's jobs to its command buffers, from those
    /// to the wait for them, or from a waker to the woken. It can take a while.
    pub(crate) fn of(capture: &Capture, picked: &PickedEvent) -> Self {
        let mut chain = Self {
            highlight: wakeup(capture, picked),
            submit: None,
        };
        let links = Links::around(capture, picked.range.start);
        let origin = origin_of(capture, picked, &links);
        let is_linked = |(_, call): &(_, Call)| call.source == CallSource::Vulkan && call.link != 0;
        let Some((track, call)) = origin.filter(is_linked) else {
            return chain;
        };
        let origin = PickedEvent::new(track, call, AnyEvent::Call);
        let jobs = links.jobs_of(call.link).iter();
        let jobs = jobs.map(|link| PickedEvent::new(link.job_track, link.job, AnyEvent::Job));
        let jobs: Vec<Mark> = jobs.map(|job| job.mark(capture)).collect();
        let buffers = buffers_of(capture, call.link, call.start);
        let buffers: Vec<Mark> = buffers.iter().map(|buffer| buffer.mark(capture)).collect();

        let Highlight { marks, arrows } = &mut chain.highlight;
        let mark = origin.mark(capture);
        let start = |mark: &Mark| (mark.place.clone(), mark.range.start);
        let end = |mark: &Mark| (mark.place.clone(), mark.range.end);
        if Purpose::of(capture, &call) == Some(Purpose::Submit) {
            let work = jobs.first().into_iter().chain(buffers.first());
            arrows.extend(work.map(|work| [start(&mark), start(work)]));
        } else {
            arrows.extend(buffers.last().map(|last| [end(last), end(&mark)]));
        }
        marks.extend(jobs.into_iter().chain(buffers).chain([mark]));
        chain.submit = Some(origin).filter(|origin| origin != picked);
        chain
    }
}
