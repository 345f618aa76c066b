//! The mouse and the held keys over the timeline.

use egui::{Key, PointerButton, Response, Ui};
use orbit_capture::Time;

use super::TimelineView;
use super::pass::Hover;
use crate::context::ViewContext;
use crate::selection::{AnyEvent, ViewAction};
use crate::viewport::Scale;
use crate::{details, functions, keys, widgets};

/// Holding W or S for a second zooms by e to this power.
const ZOOM_RATE: f64 = 3.2;
/// Holding A or D for a second pans by this many views.
const PAN_RATE: f64 = 1.1;
/// A tap counts as holding the key for this long, in seconds.
const TAP: f64 = 0.05;

impl TimelineView {
    /// Zooms, pans and scrolls. `area` is the whole timeline, and `scale` is where time is drawn.
    pub(super) fn navigate(&mut self, ui: &Ui, area: egui::Rect, scale: Scale) {
        let is_over = ui.rect_contains_pointer(area);
        let pointer = ui
            .input(|input| input.pointer.hover_pos())
            .filter(|_| is_over);
        let pivot = pointer.map_or(0.5, |at| (at.x - scale.x.min) / scale.x.span());
        let pivot = f64::from(pivot.clamp(0.0, 1.0));
        if is_over {
            let (zoom, scroll) =
                ui.input(|input| (input.zoom_delta(), input.smooth_scroll_delta()));
            if zoom != 1.0 {
                self.viewport.zoom(f64::from(zoom).powf(1.5), pivot);
            }
            if scroll.x != 0.0 {
                self.viewport.pan(f64::from(-scroll.x / scale.x.span()));
            }
            match pointer.is_some_and(|at| at.y < self.pinned_bottom) {
                true if self.pinned_scroll.can_move() => self.pinned_scroll.offset -= scroll.y,
                _ => self.scroll.offset -= scroll.y,
            }
        }
        if keys::are_taken(ui.ctx()) || ui.input(|input| input.modifiers.command) {
            return;
        }
        let axis = |less, more| held(ui, more) - held(ui, less);
        let (zoom, pan) = (axis(Key::S, Key::W), axis(Key::A, Key::D));
        if zoom != 0.0 {
            self.viewport.zoom((zoom * ZOOM_RATE).exp(), pivot);
        }
        if pan != 0.0 {
            self.viewport.pan(pan * PAN_RATE);
        }
        self.scroll.offset += axis(Key::ArrowUp, Key::ArrowDown) as f32 * 700.0;
    }

    /// Pans with a plain drag on the tracks, and selects a range with any other.
    pub(super) fn drag(
        &mut self,
        response: &Response,
        is_ruler: bool,
        scale: Scale,
        context: &ViewContext<'_>,
    ) {
        let whole = context.capture.range();
        let time_at = |x: f32| -> Time { scale.time_at(x).clamp(whole.start, whole.end) };
        if response.drag_started() {
            let (origin, shift) =
                (response.ctx).input(|input| (input.pointer.press_origin(), input.modifiers.shift));
            let measures = is_ruler || shift || response.dragged_by(PointerButton::Secondary);
            self.measure_from = origin.filter(|_| measures).map(|at| time_at(at.x));
        }
        if !response.dragged() && !response.drag_stopped() {
            return;
        }
        match (self.measure_from, response.interact_pointer_pos()) {
            (Some(from), Some(pointer)) => {
                let to = time_at(scale.x.clamp(pointer.x));
                let range = from.min(to)..from.max(to);
                context.request(ViewAction::SelectRange((from != to).then_some(range)));
                self.viewport.follows_end = false;
            }
            _ => {
                let delta = response.drag_delta();
                if delta.x != 0.0 {
                    self.viewport.pan(f64::from(-delta.x / scale.x.span()));
                }
                self.scroll.offset -= delta.y;
                response.ctx.set_cursor_icon(egui::CursorIcon::Grabbing);
            }
        }
    }

    /// Acts on clicks on the tracks, and shows the tooltip or the menu of what is `hover`ed.
    pub(super) fn point(
        &mut self,
        response: &Response,
        hover: Option<Hover>,
        context: &ViewContext<'_>,
    ) {
        if response.clicked() {
            select(hover.as_ref(), response.double_clicked(), context);
        }
        if response.secondary_clicked() {
            self.menu_target.clone_from(&hover);
            if let Some(Hover::Event(picked, _)) = &hover {
                context.request(ViewAction::SelectEvent(Some(picked.clone())));
            }
        }
        response.context_menu(|ui| menu(ui, self.menu_target.as_ref(), context));
        if let Some(hover) = hover.filter(|_| !response.context_menu_opened()) {
            widgets::pointer_tooltip(response, |ui| tooltip(ui, &hover, context));
        }
    }
}

/// For how many seconds of this pass `key` was down.
fn held(ui: &Ui, key: Key) -> f64 {
    let is_fresh_press = |event: &egui::Event| matches!(event, egui::Event::Key { key: k, pressed: true, repeat: false, .. } if *k == key);
    let (taps, is_down, elapsed) = ui.input(|input| {
        let taps = input.events.iter().filter(|event| is_fresh_press(event));
        (taps.count(), input.key_down(key), input.stable_dt.min(0.1))
    });
    if is_down {
        ui.ctx().request_repaint();
    }
    match taps {
        0 if is_down => f64::from(elapsed),
        _ => taps as f64 * TAP,
    }
}

fn select(hover: Option<&Hover>, zoom: bool, context: &ViewContext<'_>) {
    let range = match hover {
        Some(Hover::Event(picked, _)) => {
            if let AnyEvent::Slice(slice) = picked.event {
                context.request(ViewAction::SelectThread(Some(slice.tid)));
            }
            context.request(ViewAction::SelectEvent(Some(picked.clone())));
            picked.range.clone()
        }
        Some(Hover::Frame(frame)) => {
            context.request(ViewAction::SelectFrame(frame.clone()));
            frame.range.clone()
        }
        Some(Hover::Sampled(_, range)) => {
            context.request(ViewAction::SelectRange(Some(range.clone())));
            range.clone()
        }
        Some(Hover::Readings(_)) | None => {
            context.request(ViewAction::SelectEvent(None));
            if context.selection.range.is_some() {
                context.request(ViewAction::SelectRange(None));
            }
            return;
        }
    };
    if zoom && !range.is_empty() {
        context.request(ViewAction::ZoomTo(range));
    }
}

fn menu(ui: &mut Ui, target: Option<&Hover>, context: &ViewContext<'_>) {
    match target {
        Some(Hover::Event(picked, _)) => details::event_buttons(ui, context, picked),
        Some(Hover::Frame(frame)) => details::frame_buttons(ui, context, frame),
        Some(Hover::Sampled(label, _)) => functions::label_menu(ui, *label, context),
        _ => {}
    }
    if let Some(range) = &context.selection.range
        && ui.button("Zoom to the selected range").clicked()
    {
        context.request(ViewAction::ZoomTo(range.clone()));
    }
    if ui.button("Show the whole capture").clicked() {
        context.request(ViewAction::ZoomTo(context.capture.range()));
    }
}

fn tooltip(ui: &mut Ui, hover: &Hover, context: &ViewContext<'_>) {
    match hover {
        Hover::Event(picked, others) => {
            details::of_event(context.capture, picked).tooltip_ui(ui, context);
            if *others > 0 {
                let others = crate::units::counted(*others as u64, "other event");
                ui.weak(format!("Zoom in for {others} here."));
            }
        }
        Hover::Frame(frame) => details::of_frame(context, frame).tooltip_ui(ui, context),
        Hover::Readings(readings) => {
            for (color, name, value) in readings {
                ui.horizontal(|ui| {
                    widgets::legend(ui, *color, name);
                    ui.label(value);
                });
            }
        }
        Hover::Sampled(label, range) => {
            widgets::section(ui, &widgets::shortened(&label.name(context.capture), 90));
            let time = crate::units::duration(range.end - range.start);
            ui.weak(format!("About {time}, estimated from samples"));
        }
    }
}
