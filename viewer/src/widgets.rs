//! Small controls that several views share. Icons are drawn, so that they need no font.

use egui::{
    Color32, Painter, Pos2, Rect, Response, RichText, Role, Sense, Shape, Stroke, Ui, WidgetInfo,
    vec2,
};

use orbit_analysis::units::printable;

use crate::theme;

#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Left,
    Right,
    Up,
    Down,
    Close,
    Pin,
    Pencil,
    Stacks,
}

impl Icon {
    pub(crate) fn paint(self, painter: &Painter, centre: Pos2, color: Color32) {
        let line = |points: &[(f32, f32)]| {
            let points = points.iter().map(|&(x, y)| centre + vec2(x, y)).collect();
            painter.add(Shape::line(points, Stroke::new(1.4, color)));
        };
        match self {
            Self::Left => line(&[(2.0, -4.0), (-2.0, 0.0), (2.0, 4.0)]),
            Self::Right => line(&[(-2.0, -4.0), (2.0, 0.0), (-2.0, 4.0)]),
            Self::Up => line(&[(-4.0, 2.0), (0.0, -2.0), (4.0, 2.0)]),
            Self::Down => line(&[(-4.0, -2.0), (0.0, 2.0), (4.0, -2.0)]),
            Self::Close => {
                line(&[(-3.5, -3.5), (3.5, 3.5)]);
                line(&[(-3.5, 3.5), (3.5, -3.5)]);
            }
            Self::Stacks => {
                for (y, right) in [(-3.5, 5.0), (0.0, 2.0), (3.5, -1.0)] {
                    painter.hline(
                        centre.x - 5.0..=centre.x + right,
                        centre.y + y,
                        (2.0, color),
                    );
                }
            }
            Self::Pencil => line(&[
                (-4.5, 4.5),
                (-3.8, 1.6),
                (2.4, -4.6),
                (4.6, -2.4),
                (-1.6, 3.8),
                (-4.5, 4.5),
            ]),
            Self::Pin => {
                let head = Rect::from_center_size(centre - vec2(0.0, 2.5), vec2(5.0, 6.0));
                painter.rect_filled(head, 1.0, color);
                line(&[(-4.5, 1.0), (4.5, 1.0)]);
                line(&[(0.0, 1.0), (0.0, 6.0)]);
            }
        }
    }
}

/// A button that shows only an icon. `name` is its tooltip and what a screen reader says.
pub(crate) fn icon_button(ui: &mut Ui, icon: Icon, name: &str) -> Response {
    let (_, response) = ui.allocate_exact_size(vec2(20.0, 20.0), Sense::click());
    dress_as_icon(ui, response, icon, name, theme::TEXT)
}

/// Makes an area that senses clicks look and act like an [`icon_button`].
pub(crate) fn dress_as_icon(
    ui: &Ui,
    response: Response,
    icon: Icon,
    name: &str,
    color: Color32,
) -> Response {
    response.widget_info(|| WidgetInfo::labeled(Role::Button, ui.is_enabled(), name));
    if response.hovered() || response.has_focus() {
        let fill = ui.visuals().widgets.hovered.weak_bg_fill;
        ui.painter().rect_filled(response.rect, 4.0, fill);
    }
    icon.paint(ui.painter(), response.rect.center(), color);
    response.on_hover_text(name)
}

/// Buttons for the previous and the next `what`. Returns -1 or 1 when one is clicked.
pub(crate) fn stepper(ui: &mut Ui, what: &str) -> Option<isize> {
    let mut steps = [(Icon::Left, "Previous", -1), (Icon::Right, "Next", 1)];
    if ui.layout().prefer_right_to_left() {
        steps.reverse();
    }
    let spacing = ui.spacing().item_spacing.x;
    let mut clicked = None;
    for ((icon, which, step), gap) in steps.into_iter().zip([0.0, spacing]) {
        ui.spacing_mut().item_spacing.x = gap;
        if icon_button(ui, icon, &format!("{which} {what}")).clicked() {
            clicked = Some(step);
        }
    }
    clicked
}

/// A one-line text box whose `name` shows while it is empty.
pub(crate) fn text_box(ui: &mut Ui, text: &mut String, name: &str, width: f32) -> Response {
    let edit = egui::TextEdit::singleline(text)
        // An automatic id would change, and the focus with it, when typing changes what else is shown.
        .id_salt(name)
        .hint_text(name.to_owned())
        .char_limit(4096)
        .margin(vec2(6.0, 3.0))
        .desired_width(width);
    ui.add(edit).accessible_name(name)
}

/// Whether Enter was just pressed in the text box of `response`.
pub(crate) fn submitted(response: &Response) -> bool {
    response.lost_focus()
        && response
            .ctx
            .input(|input| input.key_pressed(egui::Key::Enter))
}

/// A small heading above a group of things.
pub(crate) fn section(ui: &mut Ui, title: &str) {
    let title = RichText::new(title).font(theme::bold(12.5));
    ui.label(title.color(theme::STRONG));
}

pub(crate) fn swatch(ui: &mut Ui, color: Color32) {
    let (rect, _) = ui.allocate_exact_size(vec2(9.0, 9.0), Sense::hover());
    ui.painter().rect_filled(rect, 2.0, color);
}

/// A square of `color`, followed by what it stands for.
pub(crate) fn legend(ui: &mut Ui, color: Color32, text: &str) {
    ui.horizontal(|ui| {
        ui.spacing_mut().item_spacing.x = 4.0;
        let text = RichText::new(text).small().weak();
        if ui.layout().prefer_right_to_left() {
            ui.label(text);
            swatch(ui, color);
        } else {
            swatch(ui, color);
            ui.label(text);
        }
    });
}

/// What a view shows instead of data: what is missing, and what to do about it.
pub(crate) fn empty_state(ui: &mut Ui, what: &str, next_step: &str) {
    ui.vertical_centered(|ui| {
        ui.add_space((ui.available_height() / 2.0 - 28.0).clamp(4.0, 160.0));
        section(ui, what);
        ui.weak(next_step);
    });
}

/// A table of names and their values.
pub(crate) fn facts<N: AsRef<str>>(ui: &mut Ui, id: &str, rows: &[(N, String)]) {
    ui.scope(|ui| {
        ui.spacing_mut().interact_size.y = 14.0;
        egui::Grid::new(id).spacing([14.0, 3.0]).show(ui, |ui| {
            for (name, value) in rows {
                ui.weak(name.as_ref());
                ui.label(value);
                ui.end_row();
            }
        });
    });
}

/// Shows a tooltip beside the pointer at once, as graphs do.
pub(crate) fn pointer_tooltip(response: &Response, contents: impl FnOnce(&mut Ui)) {
    let (ctx, anchor) = (response.ctx.clone(), egui::PopupAnchor::Pointer);
    egui::Tooltip::always_open(ctx, response.layer_id, response.id, anchor)
        .gap(14.0)
        .show(|ui| {
            ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
            contents(ui);
        });
}

/// The first `most` characters of `text`, on one line, with an ellipsis if there are more.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", printable(&text[..cut])),
        None => printable(text).into(),
    }
}

/// Writes one line from `at`, its left middle, with an ellipsis if it would pass `right`. Returns where
/// it ends.
pub(crate) fn paint_truncated(
    painter: &Painter,
    at: Pos2,
    right: f32,
    text: String,
    font: egui::FontId,
    color: Color32,
) -> Pos2 {
    if right - at.x < 16.0 {
        return at;
    }
    let mut job = egui::text::LayoutJob::simple_singleline(text, font, color);
    job.wrap = egui::text::TextWrapping::truncate_at_width(right - at.x);
    let galley = painter.layout_job(job);
    let size = galley.size();
    painter.galley(at - vec2(0.0, size.y / 2.0), galley, color);
    at + vec2(size.x, 0.0)
}

/// The last part of a path of Linux or of Windows.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether `name` holds every word of `query`, in any letter case.
pub(crate) fn has_words(name: &str, query: &str) -> bool {
    let name = name.to_lowercase();
    (query.split_whitespace()).all(|word| name.contains(&word.to_lowercase()))
}

/// A message from elsewhere, with a capital letter if it begins with a plain word.
pub(crate) fn sentence(text: &str) -> String {
    let mut text = text.to_owned();
    let opening = [
        "cannot ",
        "the ",
        "there ",
        "a ",
        "it ",
        "another ",
        "logging ",
        "copying ",
        "starting ",
        "connecting",
    ];
    if opening.iter().any(|word| text.starts_with(word)) {
        text[..1].make_ascii_uppercase();
    }
    text
}

/// Readies a text box for its text to be typed over.
pub(crate) fn focus_and_select_all(edit: &Response) {
    use egui::text::{CCursor, CCursorRange};
    edit.request_focus();
    let mut state = egui::TextEdit::load_state(&edit.ctx, edit.id).unwrap_or_default();
    (state.cursor).set_char_range(Some(CCursorRange::two(
        CCursor::new(0),
        CCursor::new(usize::MAX),
    )));
    state.store(&edit.ctx, edit.id);
}

/// The button that a view most expects to be pressed.
pub(crate) fn main_button(text: &str) -> egui::Button<'static> {
    let button = egui::Button::new(RichText::new(text).color(theme::STRONG));
    button.fill(theme::ACCENT_FILL).stroke(Stroke::NONE)
}

/// A planet with a moon on a tilted orbit, in a square of `size`.
pub(crate) fn logo(ui: &mut Ui, size: f32) {
    let (rect, _) = ui.allocate_exact_size(vec2(size, size), Sense::hover());
    let on_orbit = |turn: f32| {
        let flat = egui::Vec2::angled(turn * std::f32::consts::TAU) * vec2(0.48, 0.2) * size;
        rect.center() + egui::emath::Rot2::from_angle(-0.5) * flat
    };
    let half = |from: f32| {
        let points = (0..=24).map(|step| on_orbit(from + step as f32 / 48.0));
        Shape::line(
            points.collect(),
            Stroke::new((size / 26.0).max(1.2), theme::TEXT),
        )
    };
    let painter = ui.painter();
    painter.add(half(0.5));
    painter.circle_filled(rect.center(), size * 0.27, theme::BLUE);
    painter.add(half(0.0));
    painter.circle_filled(on_orbit(0.05), size * 0.09, theme::WARNING);
}
