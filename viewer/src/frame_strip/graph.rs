//! One bar per frame, against the budget.

use std::ops::Range;
use std::sync::Arc;

use egui::{Align2, PointerButton, Rangef, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2};
use orbit_capture::{ALL_TIME, TimeRange};

use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::frames::FrameSet;
use crate::legend::{self, MARKER, waiting};
use crate::selection::ViewAction;
use crate::{details, theme, units, widgets};

/// The most that a frame gets unless the user zooms, in points.
const USUAL_BAR: f64 = 12.0;
/// The fewest frames that zooming leaves.
const FEWEST: f64 = 12.0;
/// The room for the labels of the axis, in points.
const AXIS: f32 = 46.0;
/// The height of the band above the bars, which holds the markers of hitches.
const MARKER_BAND: f32 = 2.0 * MARKER + 3.0;

#[derive(Default)]
pub(super) struct FrameGraph {
    /// The first frame in view and their number. `None` shows all.
    zoomed: Option<(f64, f64)>,
    /// The selected frame as of the last pass.
    followed: Option<usize>,
    bars: Bars,
}

/// The frames of each bar, and the longest of them. They stay while only the timeline moves.
#[derive(Default)]
struct Bars {
    /// The name and the version of the frames, those in view, and how many share a bar.
    key: Option<(Arc<str>, u64, Range<usize>, usize)>,
    all: Vec<(Range<usize>, usize)>,
}

impl Bars {
    /// Bars keep their frames while the capture grows or the view pans.
    fn update(&mut self, plot: &Plot, set: &FrameSet, version: u64) -> &[(Range<usize>, usize)] {
        let per_bar = (plot.count / f64::from(plot.rect.width())).ceil().max(1.0) as usize;
        let visible = plot.visible();
        let key = Some((set.name().clone(), version, visible.clone(), per_bar));
        if self.key != key {
            let starts = (visible.start / per_bar * per_bar..visible.end).step_by(per_bar);
            let runs = starts.map(|start| start..(start + per_bar).min(plot.len));
            (self.key, self.all) = (
                key,
                runs.map(|run| (run.clone(), set.longest(run))).collect(),
            );
        }
        &self.all
    }
}

/// The geometry of one pass.
struct Plot {
    rect: Rect,
    first: f64,
    count: f64,
    /// The frames that exist.
    len: usize,
    /// The duration at the top edge.
    top: f64,
}

impl Plot {
    fn x_of(&self, index: usize) -> f32 {
        let share = ((index as f64 - self.first) / self.count).clamp(-2.0, 3.0);
        self.rect.left() + self.rect.width() * share as f32
    }

    fn x_range(&self, run: &Range<usize>) -> Rangef {
        Rangef::new(self.x_of(run.start), self.x_of(run.end))
    }

    fn index_at(&self, x: f32) -> usize {
        let share = f64::from((x - self.rect.left()) / self.rect.width());
        ((self.first + share * self.count) as usize).min(self.len)
    }

    fn visible(&self) -> Range<usize> {
        self.index_at(self.rect.left())..(self.index_at(self.rect.right()) + 1).min(self.len)
    }

    fn y_of(&self, duration: u64) -> f32 {
        self.rect.bottom() - self.rect.height() * (duration as f64 / self.top).min(1.0) as f32
    }
}

/// A height that shows the budget and ordinary frames well, and cuts off rare outliers.
fn top_of(longest: u64, mean: u64, budget: u64) -> f64 {
    let [longest, mean, budget] = [longest, mean, budget].map(|ns| ns as f64);
    let cap = (mean * 4.0).max((budget * 3.0).min(mean * 12.0));
    let top = (longest * 1.08).min(cap).max(1.0);
    if top > budget / 3.0 {
        top.max(budget * 1.2)
    } else {
        top
    }
}

impl FrameGraph {
    /// Fills `area`. `in_timeline` is the time that the timeline shows.
    pub(super) fn ui(
        &mut self,
        ui: &Ui,
        area: Rect,
        (context, set): (&ViewContext<'_>, &FrameSet),
        in_timeline: &TimeRange,
    ) {
        let rect = area.with_min_x(area.left() + AXIS);
        let response = ui.interact(
            rect,
            egui::Id::unique("frame graph"),
            Sense::CLICK | Sense::DRAG,
        );
        response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Frame graph"));
        let selected = context.selection.frame.as_ref();
        let selected = selected.filter(|frame| frame.track == *set.name());
        let selected = selected.map(|frame| frame.index);
        let (first, count) = self.navigate(&response, set.len(), selected);
        let band = rect.with_max_y(rect.top() + MARKER_BAND);
        let rect = rect.with_min_y(band.bottom());
        let mut plot = Plot {
            rect,
            first,
            count,
            len: set.len(),
            top: 1.0,
        };
        plot.top = top_of(
            set.duration(set.longest(plot.visible())),
            set.mean(),
            context.budget,
        );

        paint_axis(ui, area, &plot);
        let mut canvas = Canvas::new(ui.painter(), rect);
        let lit = set.track().numbers_in(in_timeline);
        let lit = set
            .track()
            .number_at(in_timeline.start)
            .unwrap_or(lit.start)..lit.end;
        if lit.len() < set.len() {
            let x = plot.x_range(&lit);
            let x = x.expand((2.0 - x.span() / 2.0).max(0.0));
            canvas.fill(x, rect.y_range(), theme::STRONG.gamma_multiply(0.12));
        }
        let bars = self.bars.update(&plot, set, context.frames_version);
        let capped = paint_bars(&mut canvas, &plot, bars, context, set);
        // A range that was saved apart holds the frame times of the whole run, but no other events.
        let own = set.track().numbers_in(&ALL_TIME);
        let outside = [0..own.start, own.end..set.len()];
        for run in outside.iter().filter(|run| !run.is_empty()) {
            canvas.fill(
                plot.x_range(run),
                rect.y_range(),
                theme::CANVAS.gamma_multiply(0.7),
            );
        }
        if let Some(range) = &context.selection.range {
            let x = plot.x_range(&set.track().numbers_in(range));
            canvas.fill(x, rect.y_range(), theme::ACCENT.gamma_multiply(0.2));
        }
        paint_budget(&mut canvas, &plot, context.budget);
        canvas.label_outliers(capped, rect.top() + 1.0);
        let markers = paint_markers(ui, &mut canvas, band, &plot, context);

        let outline = |canvas: &mut Canvas, index: usize, color| {
            let x = plot.x_range(&(index..index + 1));
            let x = x.expand((3.5 - x.span() / 2.0).max(1.0));
            canvas.outline(Rect::from_x_y_ranges(x, rect.y_range()), 1.0, color);
        };
        if let Some(index) = selected {
            outline(&mut canvas, index, theme::STRONG);
        }
        select_run(&response, &plot, set, context);
        if let Some(index) =
            marker_at(&response, band, &markers).or_else(|| pointed_at(&response, &plot, set))
        {
            outline(&mut canvas, index, theme::WEAK);
            let frame = set.frame_ref(index);
            let description = details::of_frame(context, &frame);
            widgets::pointer_tooltip(&response, |ui| description.tooltip_ui(ui, context));
            if response.clicked() {
                context.request(ViewAction::GoToFrame(index));
            }
        }
    }

    /// Applies the wheel and drags, and returns the first frame in view and their number.
    fn navigate(&mut self, response: &Response, len: usize, selected: Option<usize>) -> (f64, f64) {
        let width = f64::from(response.rect.width());
        let all = (len as f64).max(width / USUAL_BAR);
        let (mut first, mut count) = self.zoomed.unwrap_or((0.0, all));
        if let Some(pointer) = response.hover_pos() {
            let (zoom, scroll) =
                (response.ctx).input(|i| (i.zoom_delta(), i.smooth_scroll_delta()));
            let pivot = f64::from(pointer.x - response.rect.left()) / width;
            let fewer = (count / f64::from(zoom * (scroll.y / 150.0).exp())).max(FEWEST);
            first += (count - fewer) * pivot - f64::from(scroll.x) / width * fewer;
            count = fewer;
        }
        if response.dragged() && !response.dragged_by(PointerButton::Primary) {
            first -= f64::from(response.drag_delta().x) / width * count;
        }
        if std::mem::replace(&mut self.followed, selected) != selected
            && let Some(index) = selected.map(|index| index as f64)
            && !(first..first + count).contains(&index)
        {
            first = index - count / 2.0;
        }
        let first = first.min(len as f64 - count).max(0.0);
        self.zoomed = (count < all).then_some((first, count));
        self.zoomed.unwrap_or((0.0, all))
    }
}

/// Marks each hitch with the shape of its cause, the worst first, as far as there is room. Returns
/// where each marker is, with its frame.
fn paint_markers(
    ui: &Ui,
    canvas: &mut Canvas,
    band: Rect,
    plot: &Plot,
    context: &ViewContext<'_>,
) -> Vec<(f32, usize)> {
    let (mut markers, visible) = (Vec::new(), plot.visible());
    let mut is_taken = vec![false; band.width() as usize + 1];
    let hitches = context
        .explained
        .into_iter()
        .flat_map(|it| it.worst_first());
    for hitch in hitches.filter(|it| visible.contains(&it.frame)) {
        let x = plot.x_range(&(hitch.frame..hitch.frame + 1)).center();
        let column = ((x - band.left()) as usize).min(is_taken.len() - 1);
        if is_taken[column] {
            continue;
        }
        let reach = 2 * MARKER as usize;
        let near = column.saturating_sub(reach)..is_taken.len().min(column + reach + 1);
        is_taken[near].fill(true);
        // However many frames share a pixel, a hitch's bar is wide enough to see.
        let bar = plot.y_of(hitch.duration_ns)..=plot.rect.bottom();
        if plot.rect.width() < 2.0 * plot.count as f32 {
            canvas.fill(x - 1.0..=x + 1.0, bar, theme::cause_fill(hitch.kind()));
        }
        legend::paint_marker(ui.painter(), pos2(x, band.top() + MARKER), hitch.kind());
        markers.push((x, hitch.frame));
    }
    markers
}

/// The hitch whose marker is under the pointer.
fn marker_at(response: &Response, band: Rect, markers: &[(f32, usize)]) -> Option<usize> {
    let pointer = response
        .hover_pos()
        .filter(|at| band.contains(*at) && !response.dragged())?;
    let distance = |marker: &&(f32, usize)| (marker.0 - pointer.x).abs();
    let nearest = markers
        .iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)));
    nearest
        .filter(|it| distance(it) <= 2.0 * MARKER)
        .map(|it| it.1)
}

/// The frame under the pointer; among thin bars, the longest within reach.
fn pointed_at(response: &Response, plot: &Plot, set: &FrameSet) -> Option<usize> {
    let x = response.hover_pos().filter(|_| !response.dragged())?.x;
    let reach = (3.0 - plot.rect.width() / plot.count as f32 / 2.0).max(0.0);
    let run = plot.index_at(x - reach)..(plot.index_at(x + reach) + 1).min(plot.len);
    (!run.is_empty()).then(|| set.longest(run))
}

/// A drag selects the time of the frames that it crosses, and then zooms the timeline to it.
fn select_run(response: &Response, plot: &Plot, set: &FrameSet, context: &ViewContext<'_>) {
    let origin = response.ctx.input(|input| input.pointer.press_origin());
    if response.dragged_by(PointerButton::Primary)
        && let (Some(from), Some(to)) = (origin, response.interact_pointer_pos())
    {
        let frame_at = |x| set.frames()[plot.index_at(x).min(plot.len - 1)];
        let range = frame_at(from.x.min(to.x)).start..frame_at(from.x.max(to.x)).end;
        context.request(ViewAction::SelectRange(Some(range)));
    }
    if response.drag_stopped_by(PointerButton::Primary) {
        context.request(ViewAction::FitSelection);
    }
}

fn paint_axis(ui: &Ui, area: Rect, plot: &Plot) {
    let mut canvas = Canvas::new(ui.painter(), area.expand2(egui::vec2(0.0, 7.0)));
    canvas.fill_rect(plot.rect, theme::CANVAS);
    let step = units::round_step(plot.top * 17.0 / f64::from(plot.rect.height()));
    for duration in (0..plot.top as u64).step_by(step as usize) {
        let y = plot.y_of(duration);
        canvas.row(plot.rect.x_range(), y, theme::RAISED);
        let (at, text) = (
            pos2(plot.rect.left() - 5.0, y),
            units::round_duration(duration),
        );
        canvas.note(at, Align2::RIGHT_CENTER, text, theme::WEAK);
    }
}

/// Returns the durations and the right edges of the bars that were cut off.
fn paint_bars(
    canvas: &mut Canvas,
    plot: &Plot,
    bars: &[(Range<usize>, usize)],
    context: &ViewContext<'_>,
    set: &FrameSet,
) -> Vec<(u64, f32)> {
    let mut capped = Vec::new();
    let bottom = plot.rect.bottom();
    for &(ref run, index) in bars {
        let mut x = plot.x_range(run);
        if x.span() >= 4.0 * canvas.pixel() {
            x.max -= canvas.pixel();
        }
        let (duration, fill) = (set.duration(index), context.frame_fill(set, index));
        let top = plot.y_of(duration);
        if duration as f64 > plot.top {
            capped.push((duration, x.max));
        }
        let breakdown = context.breakdowns.get(index).copied().unwrap_or_default();
        let busy = breakdown.cpu_busy_ns.map_or(top, |busy| plot.y_of(busy));
        canvas.fill(x, top..=busy, waiting(fill));
        // Among bars that are split, one that cannot be must not look busy throughout.
        let is_unknown = breakdown.cpu_busy_ns.is_none() && context.has_breakdowns();
        let fill = if is_unknown {
            fill.lerp_to_gamma(theme::GREY, 0.6)
        } else {
            fill
        };
        canvas.fill(x, busy..=bottom, fill);
        canvas.row(x, top, fill);
        if let Some(y) = breakdown.gpu_busy_ns.map(|busy| plot.y_of(busy)) {
            match x.span() < 3.0 {
                true => canvas.row(x, y, theme::GPU.gamma_multiply(0.75)),
                false => canvas.fill(x, y - 1.0..=y + 1.0, theme::GPU),
            }
        }
    }
    capped
}

fn paint_budget(canvas: &mut Canvas, plot: &Plot, budget: u64) {
    let (x, y) = (plot.rect.x_range(), plot.y_of(budget));
    let mut text = format!("budget {}", units::duration(budget));
    if budget as f64 > plot.top {
        text.push_str(" ↑");
    } else {
        for dash in (0..x.span() as usize)
            .step_by(8)
            .map(|offset| x.min + offset as f32)
        {
            canvas.row(dash..=dash + 5.0, y, theme::STRONG.gamma_multiply(0.8));
        }
    }
    // In a very low graph it would lie on the labels of the hitches.
    if plot.rect.height() < 50.0 {
        return;
    }
    let at = pos2(x.max - 2.0, (y - 2.0).max(plot.rect.top() + 17.0));
    canvas.badge(
        at,
        Align2::RIGHT_BOTTOM,
        text,
        theme::PANEL.gamma_multiply(0.85),
    );
}
