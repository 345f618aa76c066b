//! The column that names each group, and where groups are collapsed, pinned and moved.

use egui::text::{LayoutJob, TextWrapping};
use egui::{Align2, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2, vec2};

use super::arrangement::Arrangement;
use super::layout::{GroupKey, PlacedGroup, TrackGroup};
use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::selection::{IteratorSubject, ViewAction};
use crate::theme;
use crate::widgets::{self, Icon};

/// The height of the line with the title.
const TITLE: f32 = 24.0;

pub(super) struct TrackHeaders<'a> {
    pub(super) context: &'a ViewContext<'a>,
    pub(super) groups: &'a [TrackGroup],
    pub(super) arrangement: &'a mut Arrangement,
}

impl TrackHeaders<'_> {
    /// Shows the headers of `placed` in the `column`.
    pub(super) fn ui(&mut self, ui: &mut Ui, column: Rect, placed: &[PlacedGroup<'_>]) {
        for one in placed.iter().filter(|one| one.y.intersects(one.window)) {
            let clip = Rect::from_x_y_ranges(column.x_range(), one.window);
            let mut ui = ui.new_child(egui::UiBuilder::new().max_rect(clip));
            ui.shrink_clip_rect(clip);
            let response = self.header(&ui, Rect::from_x_y_ranges(column.x_range(), one.y), one);
            if response.dragged() || response.drag_stopped() {
                self.drag(&response, one.group, placed);
            }
        }
    }

    fn header(&mut self, ui: &Ui, rect: Rect, one: &PlacedGroup<'_>) -> Response {
        let (group, look) = (one.group, one.look);
        let id = egui::Id::unique(("header", &group.key));
        let response = ui.interact(rect, id, Sense::CLICK | Sense::DRAG);
        let name = || format!("Track {}", group.title);
        response.widget_info(|| WidgetInfo::labeled(Role::RowHeader, true, name()));
        let thread = match group.key {
            GroupKey::Thread(tid) => Some(tid),
            _ => None,
        };
        let is_selected = thread.is_some() && thread == self.context.selection.thread;
        let is_hovered = ui.rect_contains_pointer(rect);

        let mut canvas = Canvas::new(ui.painter(), rect);
        if is_selected {
            canvas.fill_rect(rect, theme::ACCENT_FILL.gamma_multiply(0.35));
        } else if is_hovered || response.dragged() {
            canvas.fill_rect(rect, theme::RAISED);
        }
        canvas.fill(
            rect.left()..=rect.left() + 3.0,
            one.y.shrink(1.0),
            group.color,
        );
        canvas.row(
            rect.x_range(),
            rect.bottom() - canvas.hairline(),
            theme::BORDER,
        );

        // The title stays in view while a tall group scrolls past.
        let top = one.window.min.min(rect.bottom() - TITLE).max(rect.top());
        let line = Rect::from_min_size(
            pos2(rect.left() + 4.0, top),
            vec2(rect.width() - 6.0, TITLE),
        );
        let button = |x: f32, icon, verb: &str, color| {
            let rect = Rect::from_center_size(pos2(x, line.center().y), vec2(18.0, 18.0));
            let response = ui.interact(rect, id.with(icon as u8), Sense::CLICK);
            let name = format!("{verb} {}", widgets::shortened(&group.title, 60));
            widgets::dress_as_icon(ui, response, icon, &name, color).clicked()
        };
        let (icon, verb) = match look.collapsed {
            true => (Icon::Right, "Expand"),
            false => (Icon::Down, "Collapse"),
        };
        if button(line.left() + 10.0, icon, verb, theme::WEAK)
            || response.double_clicked()
            || group.key == GroupKey::Idle && response.clicked()
        {
            self.arrangement.set_collapsed(group, !look.collapsed);
        }
        let mut right = line.right();
        let mut toggle = |is_on: bool, is_shown: bool, icon, verbs: [&str; 2]| {
            if !is_shown {
                return false;
            }
            right -= 19.0;
            let color = if is_on { theme::ACCENT } else { theme::WEAK };
            button(right + 9.0, icon, verbs[usize::from(is_on)], color)
        };
        let verbs = ["Show sampled stacks of", "Hide sampled stacks of"];
        if toggle(
            look.stack_levels > 0,
            group.has_stacks(),
            Icon::Stacks,
            verbs,
        ) {
            self.arrangement
                .show_stacks(group.key.clone(), look.stack_levels == 0);
            self.arrangement.set_collapsed(group, false);
        }
        if toggle(
            look.pinned,
            look.pinned || is_hovered,
            Icon::Pin,
            ["Pin", "Unpin"],
        ) {
            self.arrangement.set_pinned(group, !look.pinned);
        }

        let is_line_free = right == line.right();
        for (row, y) in group.rows(look, rect.top()) {
            let is_on_line = y.min < line.bottom() - 5.0;
            if !row.label.is_empty() && y.span() >= 12.0 && (is_line_free || !is_on_line) {
                let at = pos2(rect.right() - 6.0, y.min + y.span().min(17.0) / 2.0);
                let label = canvas.note(at, Align2::RIGHT_CENTER, &row.label, theme::WEAK);
                if is_on_line {
                    right = right.min(label.left() - 4.0);
                }
            }
        }
        let is_cut = paint_title(&canvas, group, line.with_max_x(right), rect.bottom());

        if response.clicked() && thread.is_some() {
            let thread = thread.filter(|_| !is_selected);
            self.context.request(ViewAction::SelectThread(thread));
        }
        response.context_menu(|ui| self.menu(ui, group));
        if is_cut {
            let title = widgets::shortened(&group.title, 300);
            return response.on_hover_text(format!("{title}  {}", group.subtitle));
        }
        response
    }

    fn menu(&mut self, ui: &mut Ui, group: &TrackGroup) {
        if let GroupKey::Frames(name) = &group.key {
            if ui.button("Add iterator").clicked() {
                let subject = IteratorSubject::Frames(name.clone());
                self.context.request(ViewAction::AddIterator(subject));
            }
            let is_added = self
                .context
                .added_frame_tracks
                .iter()
                .any(|n| **n == **name);
            if is_added && ui.button("Remove frame track").clicked() {
                let name = name.to_string();
                self.context.request(ViewAction::RemoveFrameTrack(name));
            }
            ui.separator();
        }
        let mut pinned = self.arrangement.look(group).pinned;
        if ui.checkbox(&mut pinned, "Pinned to the top").changed() {
            self.arrangement.set_pinned(group, pinned);
        }
        if group.has_stacks() {
            ui.checkbox(
                &mut self.arrangement.shows_libraries,
                "Every library function in sampled stacks",
            );
        }
        for (label, collapsed) in [("Collapse all", true), ("Expand all", false)] {
            if ui.button(label).clicked() {
                self.arrangement.collapse_all(self.groups, collapsed);
            }
        }
        if ui.button("Reset the order").clicked() {
            self.arrangement.reset_order();
        }
    }

    /// Shows where the dragged group would go, and puts it there when it is dropped.
    fn drag(&mut self, response: &Response, moved: &TrackGroup, placed: &[PlacedGroup<'_>]) {
        let Some(pointer) = response.interact_pointer_pos() else {
            return;
        };
        let mut shown = placed.iter().filter(|one| one.y.intersects(one.window));
        let last = shown.clone().next_back();
        let under = shown.find(|one| pointer.y < one.y.max.min(one.window.max));
        let Some(target) = under.or(last) else { return };
        let after = pointer.y > target.y.center();
        if response.drag_stopped() {
            (self.arrangement).place(self.groups, moved, target.group, after);
        } else {
            let layer = egui::LayerId::new(egui::Order::Foreground, response.id);
            let y = target
                .window
                .clamp(if after { target.y.max } else { target.y.min });
            let x = response.rect.left()..=response.ctx.content_rect().right();
            (response.ctx.layer_painter(layer)).hline(x, y, (2.0, theme::ACCENT));
            response.ctx.set_cursor_icon(egui::CursorIcon::Grabbing);
        }
    }
}

/// Writes the title and, beside or below it, the subtitle. Says whether either was cut.
fn paint_title(canvas: &Canvas, group: &TrackGroup, line: Rect, bottom: f32) -> bool {
    let at = line.left_center() + vec2(22.0, 0.0);
    let (title, font) = (
        widgets::shortened(&group.title, 80),
        egui::FontId::proportional(12.0),
    );
    let mut job = LayoutJob::simple_singleline(title, font, theme::TEXT);
    job.wrap = TextWrapping::truncate_at_width(line.right() - at.x);
    let title = canvas.layout_job(job);
    let (size, is_cut) = (title.size(), title.elided);
    canvas.galley(at - vec2(0.0, size.y / 2.0), title, theme::TEXT);
    let subtitle = canvas.layout_no_wrap(group.subtitle.clone(), theme::small(), theme::WEAK);
    let at = at + vec2(size.x + 6.0, 0.5 - subtitle.size().y / 2.0);
    let fits = at.x + subtitle.size().x <= line.right();
    if fits {
        canvas.galley(at, subtitle, theme::WEAK);
    } else {
        let (at, right) = match bottom - line.bottom() >= 12.0 {
            true => (
                line.left_bottom() + vec2(22.0, 3.0),
                canvas.clip_rect().right() - 4.0,
            ),
            false => (pos2(at.x, line.center().y), line.right()),
        };
        widgets::paint_truncated(
            canvas,
            at,
            right,
            group.subtitle.clone(),
            theme::small(),
            theme::WEAK,
        );
    }
    is_cut || !fits
}
