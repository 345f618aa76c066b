//! A table that draws only the rows in view: a name, and fixed columns to its right.

use std::hash::Hash;

use egui::{Align2, Color32, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2, vec2};
use orbit_analysis::samples::StackLabel;
use orbit_capture::Capture;

use crate::canvas::Canvas;
use crate::{theme, widgets};

pub(crate) const ROW: f32 = 19.0;

/// A title and a width in points. The first column takes the width that the others leave.
pub(crate) type TableColumn = (&'static str, f32);

/// The column that orders a table, and whether its usual direction is reversed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SortOrder {
    pub(crate) column: usize,
    pub(crate) is_reversed: bool,
}

/// One row being drawn.
pub(crate) struct TableRow<'a> {
    pub(crate) ui: &'a Ui,
    pub(crate) canvas: &'a mut Canvas,
    pub(crate) response: Response,
    columns: &'a [TableColumn],
}

fn cell(columns: &[TableColumn], row: Rect, column: usize) -> Rect {
    let after = |column: usize| -> f32 { columns[column + 1..].iter().map(|c| c.1).sum() };
    let rect = row.with_max_x(row.right() - 10.0 - after(column));
    match column {
        0 => rect,
        _ => rect.with_min_x(rect.right() - columns[column].1),
    }
}

impl TableRow<'_> {
    pub(crate) fn cell(&self, column: usize) -> Rect {
        cell(self.columns, self.response.rect, column)
    }

    pub(crate) fn select(&mut self, is_selected: bool) {
        if is_selected {
            self.canvas
                .fill_rect(self.response.rect, theme::ACCENT_FILL);
        }
    }

    /// Writes the first column, `indent` points in, with a `remark` after it.
    pub(crate) fn name(&self, indent: f32, name: &str, remark: &str, color: Color32) {
        self.abridged_name(indent, name, name, remark, color);
    }

    /// The same for a function, with its module. Its full name is in a tooltip.
    pub(crate) fn function(
        &self,
        indent: f32,
        label: StackLabel,
        capture: &Capture,
        color: Color32,
    ) {
        let (short, full) = (label.short_name(capture), label.name(capture));
        let module = label.module(capture).unwrap_or("");
        self.abridged_name(indent, &short, &full, module, color);
        if short != full && self.response.hovered() {
            (self.response.clone()).on_hover_text_at_pointer(widgets::shortened(&full, 300));
        }
    }

    fn abridged_name(&self, indent: f32, name: &str, full: &str, remark: &str, color: Color32) {
        // Code without a name is called after its module.
        let is_redundant =
            name == remark || remark.is_empty() || name.starts_with(&format!("{remark}+0x"));
        let name = widgets::shortened(name, 300);
        (self.response)
            .widget_info(|| WidgetInfo::labeled(Role::Row, true, widgets::shortened(full, 300)));
        let cell = self.cell(0);
        let painter = self.canvas.with_clip_rect(cell);
        let (at, font) = (
            cell.left_center() + vec2(4.0 + indent, 0.0),
            egui::FontId::proportional(12.0),
        );
        let end = widgets::paint_truncated(&painter, at, cell.right(), name, font, color);
        if !is_redundant {
            let (at, remark) = (end + vec2(8.0, 0.0), widgets::shortened(remark, 200));
            widgets::paint_truncated(
                &painter,
                at,
                cell.right(),
                remark,
                theme::small(),
                theme::WEAK,
            );
        }
    }

    pub(crate) fn number(&self, column: usize, text: String) {
        let at = self.cell(column).right_center() - vec2(4.0, 0.0);
        self.canvas
            .note(at, Align2::RIGHT_CENTER, text, theme::TEXT);
    }

    /// A share from 0 to 1, as a percentage over a bar.
    pub(crate) fn share(&mut self, column: usize, share: f64) {
        let bar = self.cell(column).shrink2(vec2(2.0, 2.0));
        if share > 0.0 {
            let x = bar.left()..=bar.left() + bar.width() * share.min(1.0) as f32;
            self.canvas
                .fill(x, bar.y_range(), theme::BLUE.gamma_multiply(0.45));
        }
        self.number(column, format!("{:.1}%", share * 100.0));
    }
}

pub(crate) struct TableView<'a> {
    pub(crate) columns: &'a [TableColumn],
    pub(crate) len: usize,
    /// A click on a title changes it.
    pub(crate) sort: Option<&'a mut SortOrder>,
    /// A row to bring to the middle.
    pub(crate) scroll_to: Option<usize>,
}

impl<'a> TableView<'a> {
    pub(crate) fn new(columns: &'a [TableColumn], len: usize) -> Self {
        Self {
            columns,
            len,
            sort: None,
            scroll_to: None,
        }
    }

    /// Fills the rest of `ui`, and calls `draw` for each row in view.
    pub(crate) fn ui(
        mut self,
        ui: &mut Ui,
        salt: impl Hash + std::fmt::Debug,
        mut draw: impl FnMut(usize, TableRow<'_>),
    ) {
        let id = ui.make_persistent_id(salt);
        ui.spacing_mut().item_spacing.y = 0.0;
        self.titles_ui(ui, id);
        let mut scroll = egui::ScrollArea::vertical()
            .id_salt(id)
            .auto_shrink(false)
            .min_scrolled_height(0.0);
        if let Some(row) = self.scroll_to {
            scroll = scroll
                .vertical_scroll_offset((row as f32 * ROW - ui.available_height() / 2.0).max(0.0));
        }
        scroll.show_rows(ui, ROW, self.len, |ui, rows| {
            let mut canvas = Canvas::new(ui.painter(), ui.clip_rect());
            for index in rows {
                let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW));
                let response = ui.interact(rect, id.with(index), Sense::CLICK);
                if response.hovered() {
                    canvas.fill_rect(rect, theme::BORDER);
                } else if index % 2 == 1 {
                    canvas.fill_rect(rect, theme::GRID);
                }
                let (canvas, columns) = (&mut canvas, self.columns);
                draw(
                    index,
                    TableRow {
                        ui,
                        canvas,
                        response,
                        columns,
                    },
                );
            }
        });
    }

    fn titles_ui(&mut self, ui: &mut Ui, id: egui::Id) {
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW));
        let mut canvas = Canvas::new(ui.painter(), rect);
        canvas.row(rect.x_range(), rect.bottom() - 1.0, theme::BORDER);
        for (column, &(title, _)) in self.columns.iter().enumerate() {
            let (cell, mut text, mut color) = (
                cell(self.columns, rect, column),
                title.to_owned(),
                theme::WEAK,
            );
            if let Some(sort) = &mut self.sort {
                let response = ui.interact(cell, id.with(title), Sense::CLICK);
                response.widget_info(|| WidgetInfo::labeled(Role::ColumnHeader, true, title));
                if response.clicked() {
                    let is_reversed = sort.column == column && !sort.is_reversed;
                    **sort = SortOrder {
                        column,
                        is_reversed,
                    };
                    ui.ctx().request_repaint();
                }
                if sort.column == column {
                    text += if sort.is_reversed { " ↑" } else { " ↓" };
                    color = theme::STRONG;
                }
            }
            let (x, anchor) = match column {
                0 => (cell.left() + 4.0, Align2::LEFT_CENTER),
                _ => (cell.right() - 4.0, Align2::RIGHT_CENTER),
            };
            canvas.note(pos2(x, cell.center().y), anchor, text, color);
        }
    }
}

/// Splits the rest of `ui` in two, with `share` of the width on the left.
pub(crate) fn halves(ui: &mut Ui, share: f32) -> [Ui; 2] {
    let area = ui.available_rect_before_wrap();
    let (left, right) = area.split_left_right_at_fraction(share);
    ui.painter().vline(
        left.right().round() + 0.5,
        area.y_range(),
        (1.0, theme::BORDER),
    );
    let sides = [
        ("left", left.with_max_x(left.right() - 4.0)),
        ("right", right.with_min_x(right.left() + 8.0)),
    ];
    sides.map(|(side, rect)| {
        let mut half = ui.new_child(egui::UiBuilder::new().id_salt(side).max_rect(rect));
        half.shrink_clip_rect(rect.expand(1.0));
        half
    })
}

/// A name for the clipboard, which a spreadsheet will not take for a formula.
pub(crate) fn as_cell(name: String) -> String {
    match name.trim_start().starts_with(['=', '+', '-', '@', '"']) {
        true => format!("'{name}"),
        false => name,
    }
}
