//! Every track on one axis of time.
//!
//! The cost of drawing follows the size of the window, not the number of events: only rows in view are drawn, and each asks its lane for
//! buckets a few points wide.

mod arrangement;
mod counters;
mod declared;
mod display;
mod frames;
mod headers;
mod input;
mod lanes;
mod layout;
mod overlays;
mod pass;
mod ruler;
mod scroll;
mod stacks;

use egui::{Align2, Id, Pos2, Rangef, Rect, Role, Sense, Ui, WidgetInfo};
use orbit_capture::Time;

use self::arrangement::Arrangement;
pub(crate) use self::arrangement::SavedTracks;
use self::headers::TrackHeaders;
use self::layout::{
    GroupDisplay, GroupKey, PlacedGroup, RowContent, STACK_LEVEL, TrackGroup, TrackLayout,
};
use self::overlays::Overlays;
use self::pass::{Hover, PaintPass, Palette};
use self::scroll::Scroll;
use self::stacks::{StackOutlines, StackRow};
use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::selection::{CriticalPath, Mark, TimelineRows};
use crate::viewport::{Scale, Viewport};
use crate::{theme, widgets};

const RULER_HEIGHT: f32 = 28.0;
const USUAL_HEADER_WIDTH: f32 = 200.0;
/// The levels of sampled stacks that a thread may have.
const STACK_LEVELS: std::ops::RangeInclusive<u16> = 3..=32;
/// Those of a compact thread: the function in which it waited, and the wait.
const COMPACT_LEVELS: u16 = 2;

pub(crate) struct TimelineView {
    pub(crate) viewport: Viewport,
    layout: TrackLayout,
    /// The versions of the capture and of the frame tracks that the layout is for.
    laid_out: Option<(u64, u64)>,
    /// The critical path that the layout and the arrangement are for.
    path: Option<CriticalPath>,
    outlines: StackOutlines,
    arrangement: Arrangement,
    palette: Palette,
    scroll: Scroll,
    pinned_scroll: Scroll,
    pinned_bottom: f32,
    /// `None` until the user drags it.
    pub(crate) header_width: Option<f32>,
    /// Where the drag that is selecting a range began.
    measure_from: Option<Time>,
    menu_target: Option<Hover>,
    /// What the next pass scrolls to.
    sought: Option<TimelineRows>,
}

impl TimelineView {
    pub(crate) fn new(header_width: Option<f32>) -> Self {
        Self {
            viewport: Viewport::new(0..0),
            layout: TrackLayout::default(),
            laid_out: None,
            path: None,
            outlines: StackOutlines::default(),
            arrangement: Arrangement::default(),
            palette: Palette::default(),
            scroll: Scroll::default(),
            pinned_scroll: Scroll::default(),
            pinned_bottom: 0.0,
            header_width,
            measure_from: None,
            menu_target: None,
            sought: None,
        }
    }

    pub(crate) fn reveal(&mut self, mark: Mark) {
        self.viewport.reveal(&mark.range);
        self.scroll_to(mark.place);
    }

    pub(crate) fn scroll_to(&mut self, place: TimelineRows) {
        self.sought = Some(place);
    }

    pub(crate) fn show_stacks_of(&mut self, tid: u32) {
        self.arrangement.show_stacks(GroupKey::Thread(tid), true);
    }

    pub(crate) fn saved_tracks(&mut self) -> &mut SavedTracks {
        &mut self.arrangement.saved
    }

    fn lay_out(&mut self, context: &ViewContext<'_>) {
        let versions = Some((context.version, context.frames_version));
        let is_new_capture = std::mem::replace(&mut self.laid_out, versions) != versions;
        let is_new_path = self.path.as_ref() != context.path;
        if is_new_capture {
            self.outlines = StackOutlines::default();
        }
        if is_new_capture || is_new_path {
            self.layout = TrackLayout::new(context.capture, context.frame_sets, context.path);
        }
        if is_new_path {
            self.path = context.path.cloned();
            let rows = context.path.map(|it| it.rows.clone());
            self.scroll.offset = if rows.is_some() {
                0.0
            } else {
                self.scroll.offset
            };
            self.arrangement
                .set_path(&self.layout.groups, rows.unwrap_or_default());
        }
        let is_sought =
            |group: &&TrackGroup| self.sought.as_ref().is_some_and(|it| group.holds(it));
        self.arrangement.shows_idle |= self
            .layout
            .groups
            .iter()
            .filter(is_sought)
            .any(|it| it.is_idle);
    }

    pub(crate) fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        self.lay_out(context);
        let area = ui.available_rect_before_wrap();
        let header_width = self
            .header_width
            .unwrap_or(USUAL_HEADER_WIDTH)
            .clamp(120.0, 500.0);
        let (column, plot) = area.split_left_right_at_x(area.left() + header_width.round());
        let (ruler, tracks) = plot.split_top_bottom_at_y(area.top() + RULER_HEIGHT);
        let (corner, column) = column.split_top_bottom_at_y(tracks.top());
        if !tracks.is_positive() {
            return;
        }

        let on_ruler = ui.interact(ruler, Id::unique("ruler"), Sense::CLICK | Sense::DRAG);
        let on_tracks = ui.interact(tracks, Id::unique("tracks"), Sense::CLICK | Sense::DRAG);
        on_ruler.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Ruler"));
        on_tracks.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Timeline"));
        let scale = self.viewport.scale(plot.x_range());
        self.navigate(ui, area, scale);
        self.drag(&on_ruler, true, scale, context);
        self.drag(&on_tracks, false, scale, context);
        if (self.viewport).animate(ui.input(|input| input.stable_dt.min(0.1).into())) {
            ui.ctx().request_repaint();
        }
        let scale = self.viewport.scale(plot.x_range());

        // The placed groups borrow from the layout while `self` is changed, so it is taken out for now.
        let layout = std::mem::take(&mut self.layout);
        let placed = self.place(&layout.groups, tracks.y_range());
        paint_frame(ui, area, ruler, scale, context);
        let pointer = on_tracks.hover_pos().filter(|_| !on_tracks.dragged());
        let hover = self.paint_tracks(ui, context, scale, &placed, pointer);
        let overlays = Overlays {
            ui,
            context,
            scale,
            placed: &placed,
            ruler,
            tracks,
        };
        overlays.paint(
            &layout.losses,
            hover.as_ref(),
            pointer.or(on_ruler.hover_pos()),
        );
        if placed.is_empty() && !layout.groups.is_empty() {
            let hint = "No track matches the filter.";
            Canvas::new(ui.painter(), tracks).note(
                tracks.center(),
                Align2::CENTER_CENTER,
                hint,
                theme::WEAK,
            );
        }
        if context.is_live && !self.viewport.follows_end {
            let (at, hint) = (
                tracks.right_top() + egui::vec2(-14.0, 4.0),
                "Space follows the recording",
            );
            Canvas::new(ui.painter(), tracks).badge(
                at,
                Align2::RIGHT_TOP,
                hint.into(),
                theme::ACCENT_FILL,
            );
        }
        let mut headers = TrackHeaders {
            context,
            groups: &layout.groups,
            arrangement: &mut self.arrangement,
        };
        headers.ui(ui, column, &placed);
        self.layout = layout;

        let (pinned, rest) = tracks.split_top_bottom_at_y(self.pinned_bottom);
        self.pinned_scroll
            .bar(ui, Id::unique("pinned scroll"), pinned);
        self.scroll.bar(ui, Id::unique("scroll"), rest);
        if pinned.is_positive() {
            (ui.painter()).hline(area.x_range(), pinned.bottom() - 1.0, (2.0, theme::GREY));
        }
        let edge = Rect::from_x_y_ranges(column.right() - 3.0..=column.right(), column.y_range());
        let edge = ui.interact(edge, Id::unique("header width"), Sense::DRAG);
        if edge.dragged() {
            self.header_width = Some(header_width + edge.drag_delta().x);
        }
        edge.on_hover_and_drag_cursor(egui::CursorIcon::ResizeHorizontal);
        self.point(&on_tracks, hover, context);
        let corner = egui::UiBuilder::new()
            .id_salt("filter")
            .max_rect(corner.shrink2(egui::vec2(5.0, 3.0)));
        ui.scope_builder(corner, |ui| {
            let width = ui.available_width();
            widgets::text_box(ui, &mut self.arrangement.filter, "Filter tracks", width);
        });
    }

    /// Stacks the pinned groups at the top of `y`, in half of it at most, and the others below.
    fn place<'a>(&mut self, groups: &'a [TrackGroup], y: Rangef) -> Vec<PlacedGroup<'a>> {
        self.arrangement.fit_path(groups, y.span());
        let (pinned, rest) = self.arrangement.shown(groups);
        let arrangement = &self.arrangement;
        let height = |groups: &[&TrackGroup]| -> f32 {
            let heights = groups.iter().map(|g| g.height(arrangement.look(g)));
            heights.sum()
        };
        self.pinned_bottom = y.min + height(&pinned).min(y.span() / 2.0).round();
        let sought = self.sought.take();
        let mut placed = Vec::new();
        for (groups, scroll, window) in [
            (pinned, &mut self.pinned_scroll, y.min..=self.pinned_bottom),
            (rest, &mut self.scroll, self.pinned_bottom..=y.max),
        ] {
            let window = Rangef::from(window);
            scroll.fit(height(&groups), window.span());
            if let Some(place) = &sought
                && let Some(index) = groups.iter().position(|group| group.holds(place))
            {
                let (group, top) = (groups[index], height(&groups[..index]));
                let extent = group.extent(place, arrangement.look(group), top);
                scroll.reveal(extent, window.span());
            }
            let mut top = window.min - scroll.offset.round();
            placed.extend(groups.into_iter().map(|group| {
                let look = arrangement.look(group);
                let y = Rangef::new(top, top + group.height(look));
                top = y.max;
                PlacedGroup {
                    group,
                    look,
                    y,
                    window,
                }
            }));
        }
        placed
    }

    /// How many levels of stacks a thread may have. Those on the critical path share the height that the
    /// rows down to the last of them leave, so that the whole path is on screen.
    fn most_levels(&self, one: &PlacedGroup<'_>, placed: &[PlacedGroup<'_>]) -> u16 {
        let is_on_path = |it: &PlacedGroup<'_>| self.arrangement.place_on_path(it.group).is_some();
        let Some(last) = placed
            .iter()
            .rposition(is_on_path)
            .filter(|_| is_on_path(one))
        else {
            return *STACK_LEVELS.end();
        };
        let above = placed[..=last].iter().filter(|it| it.window == one.window);
        let compact_levels = if above
            .clone()
            .filter(|it| it.look.is_compact && it.group.has_stacks())
            .count()
            > 3
        {
            1
        } else {
            COMPACT_LEVELS
        };
        if one.look.is_compact {
            return compact_levels;
        }
        let fixed = |it: &PlacedGroup<'_>| {
            let stack_levels = if it.look.is_compact {
                compact_levels
            } else {
                0
            };
            it.group.height(GroupDisplay {
                stack_levels,
                ..it.look
            })
        };
        let room = one.window.span() - above.clone().map(fixed).sum::<f32>();
        let sharers = above
            .filter(|it| it.look.stack_levels > 0 && it.group.has_stacks() && !it.look.is_compact)
            .count();
        let levels = (room / STACK_LEVEL / sharers.max(1) as f32) as u16;
        levels.clamp(*STACK_LEVELS.start(), *STACK_LEVELS.end())
    }

    fn paint_tracks(
        &mut self,
        ui: &Ui,
        context: &ViewContext<'_>,
        scale: Scale,
        placed: &[PlacedGroup<'_>],
        pointer: Option<Pos2>,
    ) -> Option<Hover> {
        let (mut hover, visible) = (None, scale.visible());
        let rows = placed.iter().flat_map(PlacedGroup::rows_in_view);
        let events = rows.filter_map(|(row, _)| match row.content {
            RowContent::Lane(id, lane) => Some(
                context.capture.track(id).lanes()[lane]
                    .rows_starting_in(&visible)
                    .len(),
            ),
            _ => None,
        });
        let quota = pass::quota(ui.max_rect().with_min_x(scale.x.min), events.collect());
        for one in placed.iter().filter(|one| one.y.intersects(one.window)) {
            let shown = one.y.intersection(one.window);
            let most_levels = self.most_levels(one, placed);
            let canvas = Canvas::new(ui.painter(), Rect::from_x_y_ranges(scale.x, shown));
            let mut pass =
                PaintPass::new(context, scale, quota, canvas, &mut self.palette, pointer);
            pass.canvas
                .row(scale.x, one.y.max - pass.canvas.hairline(), theme::RAISED);
            for (row, y) in one.rows_in_view() {
                let track = |id| context.capture.track(id);
                match &row.content {
                    &RowContent::Frames(index) => {
                        frames::paint(&mut pass, &context.frame_sets[index], y)
                    }
                    RowContent::Display(display) => display.paint(&mut pass, y),
                    &RowContent::Lane(id, lane) => {
                        let (track, lane) = (track(id), &track(id).lanes()[lane]);
                        match track.kind().drawn_by_default() {
                            Some(it) => declared::paint(&mut pass, (track, it), lane, y),
                            None => lanes::paint(&mut pass, track, lane, y),
                        }
                    }
                    &RowContent::Execution(id) => lanes::paint_execution(&mut pass, track(id), y),
                    RowContent::Graph(graph) => graph.paint(&mut pass, y),
                    &RowContent::Stacks(tid) => {
                        let shows_libraries = self.arrangement.shows_libraries;
                        let row = StackRow {
                            tid,
                            y,
                            most_levels,
                            shows_libraries,
                        };
                        // The row does not shrink to fit, so that the tracks below it hold still while panning.
                        let needed = row.paint(&mut pass, &mut self.outlines);
                        let levels = needed.max(one.look.stack_levels).min(most_levels);
                        if levels != one.look.stack_levels {
                            self.arrangement.set_stack_levels(one.group, levels);
                            ui.ctx().request_repaint();
                        }
                    }
                }
            }
            hover = pass.hover.take().or(hover);
        }
        hover
    }
}

/// Draws the backgrounds, the ruler and its grid.
fn paint_frame(ui: &Ui, area: Rect, ruler: Rect, scale: Scale, context: &ViewContext<'_>) {
    let mut canvas = Canvas::new(ui.painter(), area);
    canvas.fill_rect(area.with_max_x(ruler.left()), theme::PANEL);
    canvas.fill_rect(ruler, theme::PANEL);
    canvas.row(
        area.x_range(),
        ruler.bottom() - canvas.hairline(),
        theme::BORDER,
    );
    canvas.column(
        ruler.left() - canvas.hairline(),
        area.y_range(),
        theme::BORDER,
    );
    let mut canvas = Canvas::new(ui.painter(), area.with_min_x(ruler.left()));
    let below = Rangef::new(ruler.bottom(), area.bottom());
    let recorded = scale.x_range(&context.capture.range());
    for outside in [
        scale.x.min - 2.0..=recorded.min,
        recorded.max..=scale.x.max + 2.0,
    ] {
        if outside.start() < outside.end() {
            canvas.fill(outside, below, theme::PANEL);
        }
    }
    ruler::paint_grid(&mut canvas, &scale, below);
    ruler::paint(&mut canvas, &scale, ruler.y_range());
}
