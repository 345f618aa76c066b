//! Iterators: cursors that each rest on one instance of a frame, a call, a marker, a sampled
//! function or a cause of hitches.

use std::sync::Arc;

use egui::{Color32, RichText, Ui};
use orbit_analysis::names::short_name;
use orbit_analysis::samples::appearances;
use orbit_analysis::spans::{self, SpanInstance, SpanOrigin, SpanSubject, nearest};
use orbit_capture::{CallSource, Capture, GpuSpanKind, Time, TimeRange, TrackKind};
use serde::{Deserialize, Serialize};

use crate::context::ViewContext;
use crate::frames::FrameSet;
use crate::hitches::Hitches;
use crate::jobs::{BackgroundJob, JobRunner};
use crate::selection::{
    IteratorStop, IteratorSubject, Mark, PickedEvent, TimelineRows, ViewAction,
};
use crate::widgets::{self, Icon};
use crate::{theme, units};

/// Paler than the colours of causes. Each is drawn with its iterator's name.
const COLORS: [Color32; 5] = [
    Color32::from_rgb(0xf3, 0xef, 0xc0),
    Color32::from_rgb(0xf2, 0xd5, 0xe6),
    Color32::from_rgb(0xcf, 0xee, 0xdd),
    Color32::from_rgb(0xcf, 0xdf, 0xf7),
    Color32::from_rgb(0xe4, 0xe4, 0xe4),
];
/// An iterator on a sampled function has no more instances than this.
const MOST_APPEARANCES: usize = 2_000_000;

/// An iterator as the settings store it, so a field keeps its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedIterator {
    /// `frames`, `sampled`, `cause`, or the label of a span's origin.
    kind: String,
    name: String,
    time: Time,
}

impl SavedIterator {
    fn of(cursor: &IteratorCursor) -> Self {
        let (kind, name) = match &cursor.subject {
            IteratorSubject::Frames(track) => ("frames", &**track),
            IteratorSubject::Spans(subject) => (subject.origin.label(), &*subject.name),
            IteratorSubject::Sampled(name) => ("sampled", &**name),
            IteratorSubject::Cause(title) => ("cause", &**title),
        };
        Self {
            kind: kind.into(),
            name: name.into(),
            time: cursor.time,
        }
    }

    fn subject(&self) -> Option<IteratorSubject> {
        let name = self.name.clone();
        Some(match self.kind.as_str() {
            "frames" => IteratorSubject::Frames(name.into()),
            "sampled" => IteratorSubject::Sampled(name),
            "cause" => IteratorSubject::Cause(name),
            label => {
                let calls = CallSource::ALL.iter().copied().map(SpanOrigin::Cpu);
                let mut origins =
                    calls.chain(GpuSpanKind::ALL.iter().copied().map(SpanOrigin::Gpu));
                IteratorSubject::Spans(SpanSubject {
                    origin: origins.find(|it| it.label() == label)?,
                    name,
                })
            }
        })
    }
}

/// What an iterator can step through at the moment.
#[derive(Clone, Copy)]
enum Steps<'a> {
    Frames(&'a FrameSet),
    Spans(&'a [SpanInstance]),
    /// Some frames, by their numbers.
    Hitches(&'a FrameSet, &'a [usize]),
}

impl Steps<'_> {
    fn len(self) -> usize {
        match self {
            Self::Frames(set) => set.len(),
            Self::Spans(instances) => instances.len(),
            Self::Hitches(_, numbers) => numbers.len(),
        }
    }

    fn range(self, index: usize) -> TimeRange {
        match self {
            Self::Frames(set) => set.frames()[index].range(),
            Self::Spans(instances) => instances[index].start..instances[index].end,
            Self::Hitches(set, numbers) => set.frames()[numbers[index]].range(),
        }
    }

    fn nearest(self, time: Time) -> Option<usize> {
        match self {
            Self::Frames(set) => nearest(set.frames(), time, |frame| frame.start),
            Self::Spans(instances) => nearest(instances, time, |instance| instance.start),
            Self::Hitches(set, numbers) => nearest(numbers, time, |it| set.frames()[*it].start),
        }
    }

    fn mark(self, capture: &Capture, index: usize) -> Option<Mark> {
        match self {
            Self::Frames(set) | Self::Hitches(set, _) => Some(Mark {
                place: TimelineRows::Frames(set.name().clone()),
                range: self.range(index),
            }),
            Self::Spans(instances)
                if capture.track(instances[index].track).kind() == TrackKind::Samples =>
            {
                Some(Mark {
                    place: TimelineRows::Thread(instances[index].tid),
                    range: self.range(index),
                })
            }
            Self::Spans(instances) => {
                Some(PickedEvent::of_instance(capture, &instances[index])?.mark(capture))
            }
        }
    }
}

struct IteratorCursor {
    subject: IteratorSubject,
    color: Color32,
    instances: BackgroundJob<(), Arc<[SpanInstance]>>,
    /// For a cause: the name of the frame track, and the numbers of its hitches there.
    hitches: (String, Vec<usize>),
    /// The start of its instance. Late events of a live capture can shift `index`, which is then found
    /// again from this. Before it has an instance, this is the time near which it looks for one.
    time: Time,
    index: Option<usize>,
}

impl IteratorCursor {
    fn name(&self) -> String {
        match &self.subject {
            IteratorSubject::Frames(track) => format!("{} frame", widgets::shortened(track, 22)),
            IteratorSubject::Spans(subject) => widgets::shortened(&subject.name, 28),
            IteratorSubject::Sampled(name) => widgets::shortened(&short_name(name), 28),
            IteratorSubject::Cause(title) => widgets::shortened(title, 36),
        }
    }

    fn steps<'a>(&'a self, sets: &'a [FrameSet]) -> Steps<'a> {
        let set = |name: &str| sets.iter().find(|set| **set.name() == *name);
        match (&self.subject, self.instances.value()) {
            (IteratorSubject::Frames(name), _) => {
                set(name).map_or(Steps::Spans(&[]), Steps::Frames)
            }
            (IteratorSubject::Cause(_), _) => {
                let (track, numbers) = &self.hitches;
                let set = set(track).filter(|set| numbers.last() < Some(&set.len()));
                set.map_or(Steps::Spans(&[]), |set| Steps::Hitches(set, numbers))
            }
            (_, instances) => Steps::Spans(instances.map_or(&[], |instances| instances)),
        }
    }

    /// Where it would be after `step` steps, if it can go that far.
    fn after(&self, sets: &[FrameSet], step: isize) -> Option<usize> {
        let index = self.index?.checked_add_signed(step)?;
        (index < self.steps(sets).len()).then_some(index)
    }

    fn rest_on(&mut self, sets: &[FrameSet], index: Option<usize>) {
        self.time = index.map_or(self.time, |index| self.steps(sets).range(index).start);
        self.index = index;
    }
}

#[derive(Default)]
pub(crate) struct Iterators {
    cursors: Vec<IteratorCursor>,
}

impl Iterators {
    pub(crate) fn is_empty(&self) -> bool {
        self.cursors.is_empty()
    }

    pub(crate) fn saved(&self) -> Vec<SavedIterator> {
        self.cursors.iter().map(SavedIterator::of).collect()
    }

    pub(crate) fn restore(&mut self, saved: &[SavedIterator]) {
        self.cursors.clear();
        for (subject, time) in saved.iter().filter_map(|it| Some((it.subject()?, it.time))) {
            self.add(subject, time);
        }
    }

    /// The hitch on which the first iterator on a cause rests.
    pub(crate) fn hitch(&self) -> Option<usize> {
        self.cursors
            .iter()
            .find_map(|cursor| cursor.hitches.1.get(cursor.index?).copied())
    }

    /// Adds an iterator, which will rest on the instance that starts nearest to `time`.
    pub(crate) fn add(&mut self, subject: IteratorSubject, time: Time) {
        let uses = |color: &Color32| self.cursors.iter().filter(|c| c.color == *color).count();
        self.cursors.push(IteratorCursor {
            subject,
            color: COLORS.into_iter().min_by_key(uses).unwrap_or_default(),
            instances: BackgroundJob::default(),
            hitches: Default::default(),
            time,
            index: None,
        });
    }

    /// Keeps each iterator on its instance as snapshots change.
    pub(crate) fn update(
        &mut self,
        workers: &JobRunner,
        capture: &Capture,
        sets: &[FrameSet],
        hitches: &Hitches,
    ) {
        for cursor in &mut self.cursors {
            match (&cursor.subject, hitches.explained()) {
                (IteratorSubject::Spans(subject), _) => {
                    _ = cursor.instances.update(workers, (), || {
                        let (capture, subject) = (capture.clone(), subject.clone());
                        let all = orbit_analysis::Selection::all();
                        move || spans::instances(&capture, &all, &subject).into()
                    })
                }
                (IteratorSubject::Sampled(name), _) => {
                    _ = cursor.instances.update(workers, (), || {
                        let (capture, name) = (capture.clone(), name.clone());
                        move || appearances(&capture, |it| it == name, MOST_APPEARANCES).into()
                    })
                }
                (IteratorSubject::Cause(title), Some(explained)) => {
                    let group = explained
                        .explanation
                        .groups
                        .iter()
                        .find(|it| it.title == *title);
                    cursor.hitches = (
                        explained.track.name.clone(),
                        group.map(|it| it.frames.clone()).unwrap_or_default(),
                    );
                }
                _ => {}
            }
            let steps = cursor.steps(sets);
            let held = cursor.after(sets, 0);
            let held = held.filter(|&index| steps.range(index).start == cursor.time);
            cursor.rest_on(sets, held.or_else(|| steps.nearest(cursor.time)));
        }
    }

    /// In time order.
    pub(crate) fn stops(&self, capture: &Capture, sets: &[FrameSet]) -> Vec<IteratorStop> {
        let stop = |cursor: &IteratorCursor| {
            Some(IteratorStop {
                name: cursor.name(),
                color: cursor.color,
                mark: cursor.steps(sets).mark(capture, cursor.index?)?,
            })
        };
        let mut stops: Vec<IteratorStop> = self.cursors.iter().filter_map(stop).collect();
        stops.sort_by_key(|stop| stop.mark.range.start);
        stops
    }

    /// Moves every iterator, or none if one is at its end, since that would change their spacing.
    /// Returns the time that they then cover.
    pub(crate) fn step_all(&mut self, sets: &[FrameSet], step: isize) -> Option<TimeRange> {
        let placed = self.cursors.iter_mut().filter(|c| c.index.is_some());
        let moves = placed.map(|cursor| Some((cursor.after(sets, step)?, cursor)));
        let ranges = moves
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .map(|(index, cursor)| {
                cursor.rest_on(sets, Some(index));
                cursor.steps(sets).range(index)
            });
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub(crate) fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let scroll = egui::ScrollArea::horizontal().auto_shrink([false, true]);
        scroll.show(ui, |ui| {
            ui.horizontal(|ui| {
                widgets::section(ui, "Iterators");
                if self.cursors.len() > 1 {
                    ui.label("All functions");
                    context
                        .request_all(widgets::stepper(ui, "of all").map(ViewAction::StepIterators));
                }
                self.cursors.retain_mut(|cursor| {
                    let chip = egui::Frame::new().fill(theme::RAISED).corner_radius(4);
                    let chip = chip.inner_margin(egui::Margin::symmetric(6, 0));
                    chip.show(ui, |ui| chip_ui(ui, cursor, context)).inner
                });
            });
        });
    }
}

/// Shows one iterator, and says whether it stays.
fn chip_ui(ui: &mut Ui, cursor: &mut IteratorCursor, context: &ViewContext<'_>) -> bool {
    let (capture, sets) = (context.capture, context.frame_sets);
    let name = cursor.name();
    let label = egui::Label::new(RichText::new(&name).color(cursor.color));
    let label = ui.add(label.sense(egui::Sense::CLICK));
    let step = widgets::stepper(ui, &name).or(label.clicked().then_some(0));
    if let Some(index) = step.and_then(|step| cursor.after(sets, step)) {
        cursor.rest_on(sets, Some(index));
        context.request_all(match cursor.steps(sets) {
            Steps::Hitches(_, numbers) => Some(ViewAction::GoToFrame(numbers[index])),
            steps => steps.mark(capture, index).map(ViewAction::Reveal),
        });
    }
    let steps = cursor.steps(sets);
    let position = match cursor.after(sets, 0) {
        Some(index) => {
            let range = steps.range(index);
            let is_timed = !matches!(steps, Steps::Spans(instances) if !instances[index].timed);
            let time = units::known_duration(is_timed.then_some(range.end - range.start));
            let [nth, all] = [index + 1, steps.len()].map(|n| units::count(n as u64));
            match steps {
                Steps::Frames(_) => format!("frame {index} · {time}"),
                Steps::Spans(_) | Steps::Hitches(..) => format!("{nth} of {all} · {time}"),
            }
        }
        None if cursor.instances.is_running() => "searching".into(),
        None => "none".into(),
    };
    // A fixed width keeps the next iterator's buttons under the pointer while stepping.
    let position = egui::Label::new(RichText::new(position).small().weak()).truncate();
    ui.add_sized([138.0, 20.0], position);
    !widgets::icon_button(ui, Icon::Close, &format!("Remove iterator {name}")).clicked()
}
