//! The table of changes, and the graph of both sides' frame times.

use egui::{Align2, Color32, Ui, pos2};
use orbit_analysis::compare::{CauseChange, Comparison, ItemChange, TimeChange};
use orbit_analysis::stats::Sorted;

use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::functions::{self, NamedFunction};
use crate::table::{TableRow, TableView};
use crate::{theme, units};

/// The earlier runs and the later ones, which are also told apart by dashes.
pub(super) const SIDES: [(&str, Color32); 2] = [("Before", theme::WEAK), ("After", theme::ACCENT)];

enum ChangeRow<'a> {
    Statistic(&'static str, &'a TimeChange),
    Item(&'a ItemChange),
    Cause(&'static str, &'a CauseChange),
}

/// The culprit, the causes that came and went, and what really changed come before the rest.
fn rows(comparison: &Comparison) -> Vec<ChangeRow<'_>> {
    let statistics = comparison.frame_time.iter().chain(&comparison.load);
    let statistics = statistics.map(|(it, change)| ChangeRow::Statistic(it.title(), change));
    let items = [&comparison.functions, &comparison.gpu, &comparison.calls]
        .into_iter()
        .flatten();
    let items = items.filter(|it| !it.is_plumbing() && Some(*it) != comparison.culprit.as_ref());
    let mut rows = Vec::from_iter(comparison.culprit.iter().map(ChangeRow::Item));
    rows.extend(
        comparison
            .new_causes
            .iter()
            .map(|it| ChangeRow::Cause("new hitches", it)),
    );
    rows.extend(
        comparison
            .vanished_causes
            .iter()
            .map(|it| ChangeRow::Cause("vanished hitches", it)),
    );
    rows.extend(statistics.chain(items.map(ChangeRow::Item)));
    rows.sort_by_key(|row| match row {
        ChangeRow::Statistic(_, change) => !change.significant,
        ChangeRow::Item(item) => !item.change.significant,
        ChangeRow::Cause(..) => false,
    });
    rows
}

pub(super) fn changes_ui(ui: &mut Ui, comparison: &Comparison, context: &ViewContext<'_>) {
    let columns = [
        ("Per frame", 0.0),
        ("Before", 66.0),
        ("After", 66.0),
        ("Change", 70.0),
        ("95% interval", 130.0),
    ];
    let rows = rows(comparison);
    TableView::new(&columns, rows.len()).ui(ui, "changes", |index, row| match rows[index] {
        ChangeRow::Statistic(name, change) => change_ui(&row, name, "", change),
        ChangeRow::Item(item) => {
            change_ui(&row, &item.name, item.kind, &item.change);
            if matches!(item.kind, "inclusive" | "exclusive" | "hook") {
                let function = || NamedFunction::called(context.capture, "", &item.name);
                row.response
                    .context_menu(|ui| functions::menu(ui, &function(), context));
            }
        }
        ChangeRow::Cause(what, cause) => {
            row.name(0.0, &cause.title, what, theme::STRONG);
            (0..2)
                .for_each(|side| row.number(1 + side, units::duration(cause.lost_ns[side] as u64)));
            row.number(4, "lost in a run".into());
        }
    });
}

fn change_ui(row: &TableRow<'_>, name: &str, kind: &str, change: &TimeChange) {
    row.name(
        0.0,
        name,
        kind,
        if change.significant {
            theme::STRONG
        } else {
            theme::WEAK
        },
    );
    row.number(1, units::duration(change.before_ns.round() as u64));
    row.number(2, units::duration(change.after_ns.round() as u64));
    let new = if change.change_ns > 0.0 {
        "new"
    } else {
        units::UNKNOWN
    };
    row.number(
        3,
        change
            .change_percent
            .map_or(new.into(), |it| format!("{it:+.1}%")),
    );
    let interval = change
        .interval_percent
        .map(|[low, high]| format!("{low:+.1}% to {high:+.1}%"));
    row.number(4, interval.unwrap_or(units::UNKNOWN.into()));
}

/// Each run's frame time at every percentile from 1 to 99.
pub(super) fn distributions_ui(ui: &Ui, durations: &[Vec<Sorted>; 2]) {
    let area = ui.max_rect();
    let plot = egui::Rect::from_min_max(
        area.min + egui::vec2(44.0, 8.0),
        area.max - egui::vec2(10.0, 16.0),
    );
    if plot.height() < 20.0 {
        return;
    }
    let mut canvas = Canvas::new(ui.painter(), area);
    canvas.fill_rect(plot, theme::CANVAS);
    let slowest = durations
        .iter()
        .flatten()
        .filter_map(|run| run.percentile(99))
        .max();
    let top = slowest.unwrap_or(0).max(1) as f64 * 1.1;
    let place = |percent: usize, ns: u64| {
        plot.lerp_inside([percent as f32 / 100.0, 1.0 - (ns as f64 / top) as f32])
    };
    let step = units::round_step(top * 20.0 / f64::from(plot.height()));
    for ns in (0..top as u64).step_by(step as usize) {
        let y = place(0, ns).y;
        canvas.row(plot.x_range(), y, theme::RAISED);
        canvas.note(
            pos2(plot.left() - 4.0, y),
            Align2::RIGHT_CENTER,
            units::round_duration(ns),
            theme::WEAK,
        );
    }
    for percent in [1, 25, 50, 75, 99] {
        let x = place(percent, 0).x;
        canvas.column(x, plot.y_range(), theme::RAISED);
        canvas.note(
            pos2(x, area.bottom()),
            Align2::CENTER_BOTTOM,
            format!("p{percent}"),
            theme::WEAK,
        );
    }
    let title = "Frame time; dashed is before";
    canvas.note(
        plot.left_top() + egui::vec2(6.0, 1.0),
        Align2::LEFT_TOP,
        title,
        theme::WEAK,
    );
    for (side, runs) in durations.iter().enumerate() {
        for run in runs {
            let points =
                Vec::from_iter((1..100).map(|it| place(it, run.percentile(it).unwrap_or(0))));
            match side {
                0 => canvas.extend(egui::Shape::dashed_line(
                    &points,
                    (1.5, SIDES[side].1),
                    5.0,
                    3.0,
                )),
                _ => _ = canvas.line(points, (1.5, SIDES[side].1)),
            }
        }
    }
}
