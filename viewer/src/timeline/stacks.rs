//! A thread's samples and waits as nested bars: an estimate of its calls where nothing is instrumented.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use egui::{Align2, Rangef, Rect, pos2};
use orbit_analysis::own_code::{Libraries, OwnCode};
use orbit_analysis::samples::{StackLabel, is_wait, wait_stack};
use orbit_capture::{
    Sample, StackId, StackStatus, State, ThreadState, Time, TimeRange, TrackId, TrackKind,
};
use rustc_hash::FxHashMap;

use super::layout::STACK_LEVEL;
use super::pass::{Hover, PaintPass};
use crate::links::WakeupLink;
use crate::selection::{AnyEvent, PickedEvent};
use crate::{details, theme, units};

/// The time that a sample stands for if it has no weight of its own, in nanoseconds.
const USUAL_PERIOD: u64 = 1_000_000;
/// Where samples are closer than this many points, only some of them are drawn.
const NARROWEST: f64 = 3.0;
/// A sample that stood for more of them than this would say nothing.
const MOST_THINNING: u64 = 32;

/// The functions that are drawn for each stack, outermost first. They hold for one snapshot.
#[derive(Default)]
pub(super) struct StackOutlines {
    known: FxHashMap<(StackId, StackStatus, Libraries), Rc<[StackLabel]>>,
}

/// A stretch in which a thread had one stack.
struct Stretch {
    range: TimeRange,
    functions: Rc<[StackLabel]>,
    /// If the thread waited: its track of states, and the wait.
    wait: Option<(TrackId, ThreadState)>,
}

impl Stretch {
    fn depth(&self) -> usize {
        self.functions.len() + usize::from(self.wait.is_some())
    }
}

/// One thread's row of sampled stacks.
pub(super) struct StackRow {
    pub(super) tid: u32,
    pub(super) y: Rangef,
    /// The most levels that it may grow to.
    pub(super) most_levels: u16,
    pub(super) shows_libraries: bool,
}

impl StackRow {
    /// Draws the levels that the row has room for, and returns how many it needs.
    pub(super) fn paint(&self, pass: &mut PaintPass<'_>, outlines: &mut StackOutlines) -> u16 {
        let Some(stretches) = self.stretches(pass, outlines) else {
            let at = pos2(pass.scale.x.min + 6.0, self.y.min + 1.0);
            pass.canvas.note(
                at,
                Align2::LEFT_TOP,
                "Zoom in to see the sampled stacks",
                theme::WEAK,
            );
            return 1;
        };
        // Stacks that are too deep lose their outer levels, so that the hot function shows.
        let hidden = hot_depth(&stretches, pass).saturating_sub(self.most_levels.into());
        let (mut open, mut end, mut deepest) = (Vec::<(StackLabel, Time)>::new(), 0, 1);
        for stretch in &stretches {
            let outer = hidden.min(stretch.depth().saturating_sub(1));
            let functions = &stretch.functions[outer..];
            let shared = match stretch.range.start > end {
                true => 0,
                false => open
                    .iter()
                    .zip(functions)
                    .take_while(|(bar, label)| bar.0 == **label)
                    .count(),
            };
            self.close(pass, &mut open, shared, end.min(stretch.range.start));
            open.extend(
                functions[shared..]
                    .iter()
                    .map(|label| (*label, stretch.range.start)),
            );
            if let Some((track, wait)) = stretch.wait {
                self.paint_wait(pass, track, wait, open.len());
            }
            (end, deepest) = (stretch.range.end, deepest.max(stretch.depth() - outer));
        }
        self.close(pass, &mut open, 0, end);
        deepest.min(self.most_levels.into()) as u16
    }

    /// The stretches in view, in order and not overlapping. `None` if the view is too wide for them.
    fn stretches(
        &self,
        pass: &PaintPass<'_>,
        outlines: &mut StackOutlines,
    ) -> Option<Vec<Stretch>> {
        let capture = pass.context.capture;
        let code = LazyCell::new(|| OwnCode::new(capture));
        let mut outline = |sample: &Sample, libraries| {
            let libraries = if self.shows_libraries {
                Libraries::All
            } else {
                libraries
            };
            let read = || {
                let failed = (sample.status != StackStatus::Complete)
                    .then_some(StackLabel::Failed(sample.status));
                failed
                    .into_iter()
                    .chain(code.outline(sample.stack, libraries))
                    .collect()
            };
            let key = (sample.stack, sample.status, libraries);
            outlines.known.entry(key).or_insert_with(read).clone()
        };
        let (mut stretches, narrowest) = (Vec::new(), (pass.scale.ns_per_point * NARROWEST) as u64);
        if narrowest > USUAL_PERIOD * MOST_THINNING {
            return None;
        }
        let lane_of = |kind| {
            let track = capture.thread_track(kind, self.tid)?;
            Some((
                track.id(),
                track.lanes().first().filter(|it| !it.is_empty())?,
            ))
        };
        let is_awake = |gap: TimeRange| {
            lane_of(TrackKind::ThreadStates).is_some_and(|(_, lane)| {
                let mut rows = lane.rows_touching(&gap);
                (1..16).contains(&rows.len())
                    && rows.all(|row| {
                        matches!(
                            lane.get::<ThreadState>(row).state,
                            State::Running | State::Runnable
                        )
                    })
            })
        };
        if let Some((_, lane)) = lane_of(TrackKind::Samples) {
            let reach = lane.get::<Sample>(0).weight.max(USUAL_PERIOD);
            let mut row = lane.first_from(pass.visible.start.saturating_sub(reach));
            while row < lane.len() && lane.start(row) < pass.visible.end.saturating_add(reach) {
                let sample: Sample = lane.get(row);
                let half = if sample.weight == 0 {
                    USUAL_PERIOD
                } else {
                    sample.weight
                } / 2;
                let next = lane
                    .first_from(sample.time.saturating_add(narrowest))
                    .max(row + 1);
                let range =
                    sample.time.saturating_sub(half)..lane.start(next - 1).saturating_add(half);
                // Samples jitter, and a thread that only lacks a core is still within its functions.
                if let Some(Stretch { range: last, .. }) = stretches.last_mut()
                    && (range.start <= last.end.saturating_add(half.max(narrowest))
                        || is_awake(last.end..range.start))
                {
                    last.end = range.start;
                }
                stretches.push(Stretch {
                    range,
                    functions: outline(&sample, Libraries::Called),
                    wait: None,
                });
                row = next;
            }
        }
        if let Some((track, lane)) = lane_of(TrackKind::ThreadStates) {
            lane.summarize(&pass.visible, narrowest, |bucket| {
                let wait: ThreadState = lane.get(bucket.peak);
                if is_wait(wait.state) && wait.end - wait.start >= 2 * narrowest {
                    // The bar of the wait takes the place of the library functions that it was in.
                    let functions = wait_stack(capture, self.tid, &wait)
                        .map(|it| outline(&it, Libraries::None));
                    let (range, functions) = (wait.start..wait.end, functions.unwrap_or_default());
                    stretches.push(Stretch {
                        range,
                        functions,
                        wait: Some((track, wait)),
                    });
                }
            });
        }
        // A wait's ends are measured, so the samples around it give way.
        stretches.sort_by_key(|it| it.range.start.midpoint(it.range.end));
        for index in 1..stretches.len() {
            let (earlier_end, later_start) =
                (stretches[index - 1].range.end, stretches[index].range.start);
            match stretches[index].wait {
                Some(_) => stretches[index - 1].range.end = earlier_end.min(later_start),
                None => stretches[index].range.start = later_start.max(earlier_end),
            }
        }
        stretches.retain(|it| !it.range.is_empty());
        Some(stretches)
    }

    /// Where a bar goes, if its level is in the row and in view.
    fn place(&self, pass: &PaintPass<'_>, range: &TimeRange, level: usize) -> Option<Rect> {
        let (x, top) = (
            pass.scale.x_range(range),
            self.y.min + STACK_LEVEL * level as f32,
        );
        let rect = Rect::from_x_y_ranges(
            x.min..=x.max - pass.canvas.pixel(),
            top..=top + STACK_LEVEL - 1.0,
        );
        (top < self.y.max && pass.canvas.clip_rect().y_range().intersects(rect.y_range()))
            .then_some(rect)
    }

    /// Draws the `open` bars from level `keep` on, which last until `end`, and takes them out.
    fn close(
        &self,
        pass: &mut PaintPass<'_>,
        open: &mut Vec<(StackLabel, Time)>,
        keep: usize,
        end: Time,
    ) {
        let capture = pass.context.capture;
        for (level, (label, start)) in (keep..).zip(open.drain(keep..)) {
            let Some(rect) = self.place(pass, &(start..end), level) else {
                continue;
            };
            let is_sought = pass.context.matches.is_none_or(|found| {
                matches!(label, StackLabel::Function(id) if found.has(capture.function(id).name))
            });
            let fill = match label {
                StackLabel::Function(id) => theme::fill_of(capture.function_name(id)),
                // Code without names would otherwise change its colour with every sample.
                StackLabel::Address(_) => theme::fill_of(label.module(capture).unwrap_or("")),
                _ => theme::GREY,
            };
            // Duller than calls, whose times are measured.
            let fill = fill.lerp_to_gamma(theme::CANVAS, if is_sought { 0.3 } else { 0.75 });
            pass.canvas.fill_rect(rect, fill);
            if rect.width() > 24.0 {
                pass.canvas
                    .label(rect, &label.short_name(capture), String::new, theme::STRONG);
            }
            if pass
                .pointer_in(rect.y_range())
                .is_some_and(|at| rect.x_range().contains(at))
            {
                pass.hover = Some(Hover::Sampled(label, start..end));
            }
        }
    }

    fn paint_wait(
        &self,
        pass: &mut PaintPass<'_>,
        track: TrackId,
        wait: ThreadState,
        level: usize,
    ) {
        let capture = pass.context.capture;
        let Some(rect) = self.place(pass, &(wait.start..wait.end), level) else {
            return;
        };
        pass.canvas
            .fill_rect(rect, theme::state_fill(State::Sleeping));
        if rect.width() > 24.0 {
            let waker = WakeupLink::around(capture, track, &wait)
                .runnable
                .and_then(|it| it.waker);
            let name = waker.map_or("waiting".into(), |tid| {
                format!("waiting for {}", details::thread_name(capture, tid))
            });
            pass.canvas.label(
                rect,
                &name,
                || units::duration(wait.end - wait.start),
                theme::TEXT,
            );
        }
        if pass
            .pointer_in(rect.y_range())
            .is_some_and(|at| rect.x_range().contains(at))
        {
            pass.hover = Some(Hover::Event(
                PickedEvent::new(track, wait, AnyEvent::State),
                0,
            ));
        }
    }
}

/// How deep the hot path goes: the calls that each take a good share of the critical path's time, or
/// else of the view's. Below it the stacks scatter.
fn hot_depth(stretches: &[Stretch], pass: &PaintPass<'_>) -> usize {
    const LEAST_SHARE: f64 = 0.25;
    let overlap =
        |a: &TimeRange, b: &TimeRange| a.end.min(b.end).saturating_sub(a.start.max(b.start)) as f64;
    let path = pass
        .context
        .path
        .map(|it| &it.range)
        .filter(|it| overlap(it, &pass.visible) > 0.0);
    let during = path.unwrap_or(&pass.visible);
    let mut hot = Vec::from_iter(stretches.iter().map(|it| (it, overlap(&it.range, during))));
    let least = LEAST_SHARE * hot.iter().map(|it| it.1).sum::<f64>();
    let mut depth = 0;
    loop {
        hot.retain(|(stretch, time)| stretch.depth() > depth && *time > 0.0);
        // `None` is a wait.
        let mut times: BTreeMap<Option<&StackLabel>, f64> = BTreeMap::new();
        for &(stretch, time) in &hot {
            *times.entry(stretch.functions.get(depth)).or_default() += time;
        }
        match times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((label, time)) if time >= least => {
                hot.retain(|it| it.0.functions.get(depth) == label)
            }
            _ => return depth,
        }
        depth += 1;
    }
}
