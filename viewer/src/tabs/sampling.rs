//! The Sampling tab: the cost of each function, and the stacks of the selected one.

use std::cmp::Reverse;

use egui::Ui;
use orbit_analysis::samples::{Cost, FunctionCost, Profile, StackCost, StackLabel};

use super::profile::{SharedProfile, color_of};
use super::tab::Tab;
use crate::context::ViewContext;
use crate::functions::label_menu;
use crate::jobs::BackgroundJob;
use crate::table::{SortOrder, TableColumn, TableView, halves};
use crate::widgets;

const COLUMNS: [TableColumn; 5] = [
    ("Function", 0.0),
    ("Exclusive", 78.0),
    ("Own", 64.0),
    ("Inclusive", 78.0),
    ("Total", 64.0),
];
/// Rarer stacks of a function are left out.
const MOST_STACKS: usize = 1000;

pub(super) struct SamplingTab {
    shared: SharedProfile,
    query: String,
    sort: SortOrder,
    /// With the cost of the whole profile.
    functions: BackgroundJob<(u64, String, SortOrder), (Vec<FunctionCost>, Cost)>,
    selected: Option<StackLabel>,
    stacks: BackgroundJob<(u64, StackLabel), Vec<StackCost>>,
    stack: usize,
}

impl SamplingTab {
    pub(super) fn new(shared: SharedProfile) -> Self {
        Self {
            shared,
            query: String::new(),
            sort: SortOrder {
                column: 1,
                is_reversed: false,
            },
            functions: BackgroundJob::default(),
            selected: None,
            stacks: BackgroundJob::default(),
            stack: 0,
        }
    }

    fn stacks_ui(
        &mut self,
        ui: &mut Ui,
        (profile, version): (Profile, u64),
        context: &ViewContext<'_>,
    ) {
        let Some(label) = self.selected else {
            return widgets::empty_state(ui, "Stacks", "Click a function. Right-click to hook it.");
        };
        let total = profile.total();
        let stacks = self.stacks.update(context.workers, (version, label), || {
            move || profile.stacks_of(label).take(MOST_STACKS).collect()
        });
        let Some(stacks) = stacks.filter(|stacks| !stacks.is_empty()) else {
            return;
        };
        let shared = self.shared.borrow();
        self.stack = self.stack.min(stacks.len() - 1);
        let StackCost { frames, cost } = &stacks[self.stack];
        ui.horizontal(|ui| {
            let step = widgets::stepper(ui, "stack").unwrap_or(0);
            let more = if stacks.len() == MOST_STACKS {
                " or more"
            } else {
                ""
            };
            ui.label(format!(
                "Stack {} of {}{more}",
                self.stack + 1,
                stacks.len()
            ));
            ui.weak(format!(
                "{} · {:.1}%",
                shared.amount(*cost),
                cost.share_of(total) * 100.0
            ));
            self.stack = self.stack.saturating_add_signed(step);
        });
        TableView::new(&[("Innermost first", 0.0)], frames.len()).ui(
            ui,
            "stack",
            |index, mut row| {
                let (frame, capture) = (frames[index], context.capture);
                row.select(frame == label);
                row.function(0.0, frame, capture, color_of(frame, context));
                row.response
                    .context_menu(|ui| label_menu(ui, frame, context));
            },
        );
    }
}

impl Tab for SamplingTab {
    fn title(&self) -> &'static str {
        "Sampling"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let mut copies = false;
        let controls = |ui: &mut Ui| {
            widgets::text_box(ui, &mut self.query, "Filter functions", 200.0);
            copies = ui.button("Copy").clicked();
        };
        let Some((profile, version)) = self.shared.borrow_mut().header(ui, context, controls)
        else {
            return;
        };
        let key = (version, self.query.clone(), self.sort);
        let listed = self.functions.update(context.workers, key.clone(), || {
            let (capture, profile, (_, query, sort)) =
                (context.capture.clone(), profile.clone(), key);
            move || {
                let mut functions = profile.functions();
                functions
                    .retain(|function| widgets::has_words(&function.label.name(&capture), &query));
                match sort.column {
                    0 => functions.sort_by_cached_key(|function| {
                        function.label.short_name(&capture).to_lowercase()
                    }),
                    1 | 2 => {}
                    _ => functions.sort_by_key(|function| Reverse(function.inclusive)),
                }
                if sort.is_reversed {
                    functions.reverse();
                }
                (functions, profile.total())
            }
        });
        let Some((functions, total)) = listed else {
            return;
        };
        let (capture, shared) = (context.capture, self.shared.borrow());
        if copies {
            let line = |FunctionCost {
                            label,
                            inclusive,
                            exclusive,
                        }: &FunctionCost| {
                let name = widgets::shortened(&label.name(capture), usize::MAX);
                format!(
                    "{}\t{}\t{}\n",
                    shared.count(*exclusive),
                    shared.count(*inclusive),
                    crate::table::as_cell(name)
                )
            };
            let lines: String = functions.iter().map(line).collect();
            ui.ctx()
                .copy_text(format!("exclusive\tinclusive\tfunction\n{lines}"));
        }
        let [mut left, mut right] = halves(ui, 0.62);
        let mut table = TableView::new(&COLUMNS, functions.len());
        table.sort = Some(&mut self.sort);
        table.ui(&mut left, "functions", |index, mut row| {
            let FunctionCost {
                label,
                inclusive,
                exclusive,
            } = functions[index];
            row.select(self.selected == Some(label));
            row.function(0.0, label, capture, color_of(label, context));
            for (column, cost) in [(1, exclusive), (3, inclusive)] {
                row.share(column, cost.share_of(*total));
                row.number(column + 1, shared.count(cost));
            }
            if row.response.clicked() {
                (self.selected, self.stack) = (Some(label), 0);
            }
            row.response
                .context_menu(|ui| label_menu(ui, label, context));
        });
        drop(shared);
        self.stacks_ui(&mut right, (profile, version), context);
    }
}
