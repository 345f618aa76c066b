//! What is drawn across the tracks: the selection, iterators, links, search matches and losses.

use egui::{Align2, Color32, Pos2, Rangef, Rect, Ui, pos2};
use orbit_capture::TimeRange;

use super::layout::{GroupKey, PlacedGroup};
use super::pass::{Hover, runs};
use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::search::Match;
use crate::selection::{Highlight, Mark, TimelineRows};
use crate::viewport::Scale;
use crate::{links, theme, units};

pub(super) struct Overlays<'a> {
    pub(super) ui: &'a Ui,
    pub(super) context: &'a ViewContext<'a>,
    pub(super) scale: Scale,
    pub(super) placed: &'a [PlacedGroup<'a>],
    /// The ruler and the tracks, without the headers.
    pub(super) ruler: Rect,
    pub(super) tracks: Rect,
}

impl Overlays<'_> {
    pub(super) fn paint(&self, losses: &[TimeRange], hover: Option<&Hover>, pointer: Option<Pos2>) {
        let context = self.context;
        let mut canvas = Canvas::new(self.ui.painter(), self.ruler.union(self.tracks));
        self.losses(&mut canvas, losses);
        self.matches(&mut canvas);
        self.selected_time(&mut canvas);
        if let Some(pointer) = pointer {
            let color = theme::STRONG.gamma_multiply(0.18);
            canvas.column(pointer.x, self.tracks.y_range(), color);
            let time = self.scale.time_at(pointer.x);
            if let Some(since) = time.checked_sub(self.scale.origin) {
                let text = units::moment(since, self.scale.ns_per_point as u64);
                let at = pos2(pointer.x, self.ruler.top() + 3.0);
                canvas.badge(at, Align2::CENTER_TOP, text, theme::BORDER);
            }
        }
        drop(canvas);

        let mut canvas = Canvas::new(self.ui.painter(), self.tracks);
        self.iterators(&mut canvas);
        self.long_waits(&mut canvas);
        if let Some(path) = context.path {
            self.highlight(&mut canvas, &path.highlight, theme::cause_fill(path.kind));
        }
        self.highlight(&mut canvas, &context.chain.highlight, theme::ACCENT);
        if let Some(tid) = context.selection.thread {
            let wakeups = links::wakeups_in(context.capture, tid, &self.scale.visible(), 0);
            self.highlight(&mut canvas, &wakeups, theme::ACCENT);
        }
        if let Some(Hover::Event(picked, _)) = hover {
            self.outline(
                &mut canvas,
                &picked.mark(context.capture),
                1.0,
                theme::STRONG,
            );
            self.highlight(
                &mut canvas,
                &links::wakeup(context.capture, picked),
                theme::STRONG,
            );
        }
        if let Some(picked) = &context.selection.event {
            self.outline(
                &mut canvas,
                &picked.mark(context.capture),
                2.0,
                theme::STRONG,
            );
        }
    }

    /// Draws an arrow to each long wait of the threads that show their stacks, from its waker.
    fn long_waits(&self, canvas: &mut Canvas) {
        const LEAST_POINTS: f64 = 60.0;
        let least = (self.scale.ns_per_point * LEAST_POINTS) as u64;
        let on_path = self.context.path.map_or(&[][..], |it| &it.highlight.arrows);
        for one in self
            .placed
            .iter()
            .filter(|it| it.look.stack_levels > 0 && it.y.intersects(it.window))
        {
            let GroupKey::Thread(tid) = one.group.key else {
                continue;
            };
            let mut wakeups =
                links::wakeups_in(self.context.capture, tid, &self.scale.visible(), least);
            let is_drawn = |time: u64| {
                on_path
                    .iter()
                    .any(|[_, to]| one.group.holds(&to.0) && to.1.abs_diff(time) < least / 4)
            };
            wakeups.arrows.retain(|[_, to]| !is_drawn(to.1));
            self.highlight(canvas, &wakeups, theme::WEAK);
        }
    }

    /// Where a place is, even if it has scrolled away, and the band in which it can show.
    fn extent(&self, place: &TimelineRows) -> Option<(Rangef, Rangef)> {
        let one = self.placed.iter().find(|one| one.group.holds(place))?;
        Some((one.group.extent(place, one.look, one.y.min), one.window))
    }

    fn outline(&self, canvas: &mut Canvas, mark: &Mark, width: f32, color: Color32) {
        let x = self.scale.x_range(&mark.range);
        if x.intersects(self.scale.x)
            && let Some((y, window)) = self.extent(&mark.place)
            && y.intersects(window)
        {
            let x = x.expand((2.0 - x.span() / 2.0).max(0.0));
            canvas.outline(
                Rect::from_x_y_ranges(x, y.intersection(window)),
                width,
                color,
            );
        }
    }

    fn highlight(&self, canvas: &mut Canvas, highlight: &Highlight, color: Color32) {
        for mark in &highlight.marks {
            self.outline(canvas, mark, 2.0, color);
        }
        for [(cause, from), (effect, to)] in &highlight.arrows {
            let x = [*from, *to].map(|time| self.scale.x_of(time));
            let is_in_view = Rangef::new(x[0].min(x[1]), x[0].max(x[1])).intersects(self.scale.x);
            if is_in_view
                && let (Some(cause), Some(effect)) = (self.extent(cause), self.extent(effect))
            {
                let is_down = effect.0.center() > cause.0.center();
                let (from, to) = match is_down {
                    true => (cause.0.max, effect.0.min),
                    false => (cause.0.min, effect.0.max),
                };
                // An end that has scrolled away stays at the edge, and shows which way to look.
                let ends = [
                    pos2(x[0], cause.1.clamp(from)),
                    pos2(x[1], effect.1.clamp(to)),
                ];
                if ends[0].y != ends[1].y {
                    canvas.link(ends[0], ends[1], color);
                }
            }
        }
    }

    fn selected_time(&self, canvas: &mut Canvas) {
        let selection = self.context.selection;
        let Some(range) = selection.time() else {
            return;
        };
        let x = self.scale.x_range(&range);
        if !x.intersects(self.scale.x) {
            return;
        }
        let y = self.ruler.top()..=self.tracks.bottom();
        let strength = if selection.range.is_some() { 0.1 } else { 0.03 };
        canvas.fill(
            x,
            self.tracks.y_range(),
            theme::ACCENT.gamma_multiply(strength),
        );
        canvas.fill(x, self.ruler.y_range(), theme::ACCENT.gamma_multiply(0.16));
        for edge in [x.min, x.max] {
            canvas.column(edge, y.clone(), theme::ACCENT.gamma_multiply(0.8));
        }
        if selection.range.is_some() {
            let at = pos2(
                x.intersection(self.scale.x).center(),
                self.tracks.top() + 3.0,
            );
            let text = units::duration(range.end - range.start);
            canvas.badge(at, Align2::CENTER_TOP, text, theme::ACCENT);
        }
    }

    /// Shades and measures the time from each iterator's start to the next one's.
    fn iterators(&self, canvas: &mut Canvas) {
        let stops = self.context.iterators;
        let y = self.tracks.y_range();
        for (index, pair) in stops.windows(2).enumerate() {
            let range = pair[0].mark.range.start..pair[1].mark.range.start;
            let x = self.scale.x_range(&range);
            if x.intersects(self.scale.x) {
                canvas.fill(x, y, pair[0].color.gamma_multiply(0.1));
                let (from, to) = (&pair[0].name, &pair[1].name);
                let text = format!(
                    "{from} → {to}: {}",
                    units::duration(range.end - range.start)
                );
                let bottom = y.max - 6.0 - 19.0 * (index % 6) as f32;
                canvas.row(x, bottom - 8.0, pair[0].color);
                let at = pos2(x.intersection(self.scale.x).center(), bottom);
                canvas.badge(at, Align2::CENTER_BOTTOM, text, pair[0].color);
            }
        }
        for stop in stops {
            canvas.column(self.scale.x_of(stop.mark.range.start), y, stop.color);
            self.outline(canvas, &stop.mark, 2.0, stop.color);
        }
    }

    /// Marks the matches on the ruler, where they show even if their tracks do not.
    fn matches(&self, canvas: &mut Canvas) {
        let Some(matches) = self.context.matches else {
            return;
        };
        let (found, y) = (
            matches.all(),
            self.ruler.bottom() - 5.0..=self.ruler.bottom(),
        );
        let resolution = (self.scale.ns_per_point * 2.0) as u64;
        for run in runs(found, Match::start, self.scale.visible(), resolution) {
            let x = self.scale.x_of(found[run.start].start());
            canvas.fill(x..=x + 2.0, y.clone(), theme::STRONG);
        }
    }

    fn losses(&self, canvas: &mut Canvas, losses: &[TimeRange]) {
        let resolution = (self.scale.ns_per_point * 2.0) as u64;
        let mut labelled_to = f32::MIN;
        for run in runs(losses, |loss| loss.start, self.scale.visible(), resolution) {
            let x = self
                .scale
                .x_range(&(losses[run.start].start..losses[run.end - 1].end));
            let (x, top) = (x.expand(1.0), self.ruler.bottom());
            canvas.fill(
                x,
                self.tracks.y_range(),
                theme::TROUBLE.gamma_multiply(0.08),
            );
            canvas.fill(x, top - 3.0..=top, theme::TROUBLE);
            let left = x.min.max(self.scale.x.min);
            if left > labelled_to && x.intersects(self.scale.x) {
                let (at, text) = (pos2(left, top + 1.0), "events lost".into());
                labelled_to = canvas
                    .badge(at, Align2::LEFT_TOP, text, theme::TROUBLE)
                    .right()
                    + 80.0;
            }
        }
    }
}
