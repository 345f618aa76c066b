//! The Live tab: statistics of every call, scope and marker, also while they arrive.

use std::cmp::Reverse;

use egui::Ui;
use orbit_analysis::Selection;
use orbit_analysis::spans::{self, SpanInstance, SpanStats};
use orbit_analysis::stats::{Histogram, Sorted};

use super::tab::Tab;
use crate::context::ViewContext;
use crate::jobs::BackgroundJob;
use crate::selection::{IteratorSubject, PickedEvent, ViewAction};
use crate::table::{SortOrder, TableColumn, TableView, halves};
use crate::{functions, histogram, theme, units, widgets};

const COLUMNS: [TableColumn; 7] = [
    ("Name", 0.0),
    ("Count", 76.0),
    ("Total", 70.0),
    ("Mean", 70.0),
    ("Min", 70.0),
    ("Max", 70.0),
    ("Deviation", 76.0),
];

/// The figures of the columns after the name.
fn figures(stats: &SpanStats) -> [Option<u64>; 6] {
    let (durations, length) = (&stats.durations, |instance: SpanInstance| {
        instance.duration()
    });
    [
        Some(stats.count()),
        durations.mean().map(|_| durations.total),
        durations.mean(),
        stats.shortest.map(length),
        stats.longest.map(length),
        durations.deviation(),
    ]
}

pub(super) struct LiveTab {
    statistics: BackgroundJob<Selection, Vec<SpanStats>>,
    query: String,
    sort: SortOrder,
    /// The rows that pass the filter, in order, and what they were worked out from.
    order: (Vec<usize>, Option<(u64, String, SortOrder)>),
    selected: Option<spans::SpanSubject>,
    histogram: BackgroundJob<(Selection, spans::SpanSubject), Histogram>,
}

impl LiveTab {
    pub(super) fn new() -> Self {
        Self {
            statistics: BackgroundJob::default(),
            query: String::new(),
            sort: SortOrder {
                column: 2,
                is_reversed: false,
            },
            order: Default::default(),
            selected: None,
            histogram: BackgroundJob::default(),
        }
    }
}

impl Tab for LiveTab {
    fn title(&self) -> &'static str {
        "Live"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let selection = context.selected();
        self.statistics
            .update(context.workers, selection.clone(), || {
                let (capture, selection) = (context.capture.clone(), selection.clone());
                move || spans::statistics(&capture, &selection)
            });
        let Some(all) = self.statistics.value() else {
            return;
        };
        if all.is_empty() {
            let hint = "Hook functions in the Symbols tab, or add scopes with Orbit.h.";
            return widgets::empty_state(ui, "No calls, scopes or markers in the selection", hint);
        }
        let [mut left, mut right] = halves(ui, 0.66);
        widgets::text_box(&mut left, &mut self.query, "Filter names", 200.0);
        let key = Some((self.statistics.version(), self.query.clone(), self.sort));
        if self.order.1 != key {
            let mut order = Vec::from_iter(
                (0..all.len())
                    .filter(|&row| widgets::has_words(&all[row].subject.name, &self.query)),
            );
            match self.sort.column {
                0 => order.sort_by_key(|&row| &all[row].subject.name),
                column => order.sort_by_key(|&row| Reverse(figures(&all[row])[column - 1])),
            }
            if self.sort.is_reversed {
                order.reverse();
            }
            self.order = (order, key);
        }
        let mut table = TableView::new(&COLUMNS, self.order.0.len());
        table.sort = Some(&mut self.sort);
        table.ui(&mut left, "spans", |index, mut row| {
            let stats = &all[self.order.0[index]];
            row.select(self.selected.as_ref() == Some(&stats.subject));
            row.name(
                0.0,
                &stats.subject.name,
                stats.subject.origin.label(),
                theme::TEXT,
            );
            row.number(1, units::count(stats.count()));
            for (column, time) in (1..).zip(figures(stats)).skip(1) {
                row.number(column, units::known_duration(time));
            }
            if row.response.clicked() || row.response.secondary_clicked() {
                self.selected = Some(stats.subject.clone());
            }
            row.response.context_menu(|ui| {
                functions::call_entries(ui, &stats.subject, context);
                additions_ui(ui, stats, context);
                jumps_ui(ui, stats, context);
                if ui.button("Copy name").clicked() {
                    ui.ctx().copy_text(stats.subject.name.clone());
                }
            });
        });

        let Some(stats) = all
            .iter()
            .find(|stats| Some(&stats.subject) == self.selected.as_ref())
        else {
            return widgets::empty_state(&mut right, "Histogram", "Click a row.");
        };
        right.horizontal(|ui| jumps_ui(ui, stats, context));
        right.horizontal(|ui| {
            additions_ui(ui, stats, context);
            if stats.untimed > 0 {
                ui.weak(format!("{} not timed", units::count(stats.untimed)));
            }
        });
        let key = (selection, stats.subject.clone());
        let counted = self.histogram.update(context.workers, key.clone(), || {
            let (capture, (selection, subject)) = (context.capture.clone(), key);
            move || {
                let instances = spans::instances(&capture, &selection, &subject);
                let timed = instances.iter().filter(|instance| instance.timed);
                Sorted::from_iter(timed.map(SpanInstance::duration)).histogram(histogram::BINS)
            }
        });
        if let Some(counted) = counted {
            histogram::ui(
                &right,
                right.available_rect_before_wrap(),
                counted,
                "call",
                None,
            );
        }
    }
}

fn additions_ui(ui: &mut Ui, stats: &SpanStats, context: &ViewContext<'_>) {
    if ui.button("Add iterator").clicked() {
        context.request(ViewAction::AddIterator(IteratorSubject::Spans(
            stats.subject.clone(),
        )));
    }
    if ui.button("Add frame track").clicked() {
        context.request(ViewAction::AddFrameTrack(stats.subject.name.clone()));
    }
}

fn jumps_ui(ui: &mut Ui, stats: &SpanStats, context: &ViewContext<'_>) {
    let (first, last) = (Some(stats.first), Some(stats.last));
    for (name, instance) in [
        ("First", first),
        ("Last", last),
        ("Shortest", stats.shortest),
        ("Longest", stats.longest),
    ] {
        if ui
            .add_enabled(instance.is_some(), egui::Button::new(name))
            .clicked()
            && let Some(picked) =
                instance.and_then(|it| PickedEvent::of_instance(context.capture, &it))
        {
            context.request(ViewAction::Reveal(picked.mark(context.capture)));
            context.request(ViewAction::SelectEvent(Some(picked)));
        }
    }
}
