//! The Top-down and Bottom-up tabs.

use std::sync::Arc;

use egui::{Ui, vec2};
use orbit_analysis::samples::{CallTree, Cost, NodeId, StackLabel};
use orbit_capture::Capture;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::{SharedProfile, color_of};
use super::tab::Tab;
use crate::context::ViewContext;
use crate::functions::label_menu;
use crate::jobs::BackgroundJob;
use crate::selection::ViewAction;
use crate::table::{TableColumn, TableView};
use crate::theme;
use crate::widgets::{self, Icon};

pub(crate) const BOTTOM_UP: &str = "Bottom-up";

const COLUMNS: [TableColumn; 6] = [
    ("Function", 0.0),
    ("Inclusive", 90.0),
    ("Total", 70.0),
    ("Exclusive", 90.0),
    ("Own", 70.0),
    ("Of parent", 90.0),
];
const INDENT: f32 = 11.0;
/// A search opens the way to this many of its costliest matches.
const MOST_MATCHES: usize = 200;
/// No more rows are opened.
const MOST_ROWS: usize = 100_000;

/// Which rows are open, by their keys, so that they stay so when the selection changes.
#[derive(Clone, Default, PartialEq)]
struct TreeExpansion {
    /// What the user has opened or closed.
    chosen: FxHashMap<u64, bool>,
    /// Whether the other rows are open. With `None`, those are that have most of their parent's cost.
    others: Option<bool>,
    query: String,
}

struct TreeRow {
    label: StackLabel,
    key: u64,
    depth: u32,
    /// `None` for a leaf.
    is_open: Option<bool>,
    is_match: bool,
    costs: [(Cost, f64); 2],
    of_parent: f64,
}

fn lines(
    tree: &mut CallTree,
    capture: &Capture,
    opening: &TreeExpansion,
    opens_costly_rows: bool,
) -> Vec<TreeRow> {
    let matches = match opening.query.trim() {
        "" => Vec::new(),
        query => tree.find(MOST_MATCHES, |label| {
            widgets::has_words(&label.name(capture), query)
        }),
    };
    let mut on_the_way = FxHashSet::default();
    for &found in &matches {
        let mut id = tree.node(found).parent;
        while on_the_way.insert(id) {
            id = tree.node(id).parent;
        }
    }
    let total = tree.node(CallTree::ROOT).inclusive;
    let mut visited: Vec<(NodeId, bool)> = Vec::new();
    let mut ancestors = Vec::new();
    tree.walk(|id, node| {
        ancestors.truncate(node.depth as usize);
        let is_most_of = |parent: &Cost| node.inclusive.share_of(*parent) > 0.5;
        let is_costly = opens_costly_rows && ancestors.last().is_some_and(is_most_of);
        ancestors.push(node.inclusive);
        let by_default = match matches.is_empty() {
            true => opening.others.unwrap_or(is_costly),
            false => on_the_way.contains(&id),
        };
        let is_wanted = opening.chosen.get(&node.key).copied().unwrap_or(by_default);
        let is_open = node.depth == 0 || (is_wanted && visited.len() < MOST_ROWS);
        visited.push((id, is_open));
        is_open
    });
    let line = |&(id, is_open): &(NodeId, bool)| {
        let node = tree.node(id);
        TreeRow {
            label: node.label,
            key: node.key,
            depth: node.depth - 1,
            is_open: node.has_children().then_some(is_open),
            is_match: matches.contains(&id),
            costs: [node.inclusive, node.exclusive].map(|cost| (cost, cost.share_of(total))),
            of_parent: tree.share_of_parent(id),
        }
    };
    visited.iter().skip(1).map(line).collect()
}

pub(super) struct CallTreeTab {
    shared: SharedProfile,
    is_top_down: bool,
    by_thread: bool,
    tree: BackgroundJob<(u64, bool, Option<StackLabel>), Arc<Mutex<CallTree>>>,
    opening: TreeExpansion,
    lines: BackgroundJob<(u64, TreeExpansion), Vec<TreeRow>>,
    /// The search whose first match was last scrolled to.
    scrolled_for: String,
}

impl CallTreeTab {
    pub(super) fn new(shared: SharedProfile, is_top_down: bool) -> Self {
        Self {
            shared,
            is_top_down,
            by_thread: true,
            tree: BackgroundJob::default(),
            opening: TreeExpansion::default(),
            lines: BackgroundJob::default(),
            scrolled_for: String::new(),
        }
    }
}

impl Tab for CallTreeTab {
    fn title(&self) -> &'static str {
        if self.is_top_down {
            "Top-down"
        } else {
            BOTTOM_UP
        }
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let (mut shared, opening, mut copies) =
            (self.shared.borrow_mut(), &mut self.opening, false);
        let callee = context.selection.callee.filter(|_| !self.is_top_down);
        let controls = |ui: &mut Ui| {
            if widgets::text_box(ui, &mut opening.query, "Find a function", 200.0).changed() {
                opening.chosen.clear();
            }
            for (name, is_open) in [("Expand all", true), ("Collapse all", false)] {
                if ui.button(name).clicked() {
                    *opening = TreeExpansion {
                        others: Some(is_open),
                        ..TreeExpansion::default()
                    };
                }
            }
            copies = ui.button("Copy").clicked();
            if self.is_top_down {
                ui.checkbox(&mut self.by_thread, "By thread");
            }
            if let Some(callee) = callee {
                let name = widgets::shortened(&callee.short_name(context.capture), 40);
                ui.colored_label(theme::ACCENT, format!("Callers of {name}"));
                if widgets::icon_button(ui, Icon::Close, "Show all functions").clicked() {
                    context.request(ViewAction::ShowCallers(None));
                }
            }
        };
        let Some((profile, version)) = shared.header(ui, context, controls) else {
            return;
        };
        let (is_top_down, by_thread, capture) = (self.is_top_down, self.by_thread, context.capture);
        let tree =
            self.tree
                .update(context.workers, (version, by_thread, callee), || {
                    move || {
                        Arc::new(Mutex::new(match (is_top_down, by_thread) {
                            (true, true) => profile.top_down_by_thread(),
                            (true, false) => profile.top_down(),
                            (false, _) => callee
                                .map_or_else(|| profile.bottom_up(), |it| profile.callers_of(it)),
                        }))
                    }
                });
        let Some(tree) = tree.cloned() else { return };
        self.lines.update(
            context.workers,
            (self.tree.version(), opening.clone()),
            || {
                let (capture, opening) = (capture.clone(), opening.clone());
                move || {
                    lines(
                        &mut tree.lock(),
                        &capture,
                        &opening,
                        is_top_down || callee.is_some(),
                    )
                }
            },
        );
        let (Some((_, shown)), Some(lines)) = (self.lines.key(), self.lines.value()) else {
            return;
        };
        if copies {
            let text = |line: &TreeRow| {
                let name = crate::table::as_cell(widgets::shortened(
                    &line.label.name(capture),
                    usize::MAX,
                ));
                format!(
                    "{:.1}%\t{}{name}\n",
                    line.costs[0].1 * 100.0,
                    "  ".repeat(line.depth as usize)
                )
            };
            ui.ctx().copy_text(lines.iter().map(text).collect());
        }
        let mut table = TableView::new(&COLUMNS, lines.len());
        if self.scrolled_for != shown.query {
            self.scrolled_for.clone_from(&shown.query);
            table.scroll_to = lines.iter().position(|line| line.is_match);
        }
        table.ui(ui, "tree", |index, mut row| {
            let line = &lines[index];
            // Very deep rows stop moving right, so that their names stay in view.
            let indent = (line.depth as f32 * INDENT).min(row.cell(0).width() * 0.6);
            let color = if line.is_match {
                theme::HIGHLIGHT
            } else {
                color_of(line.label, context)
            };
            row.function(indent + 14.0, line.label, capture, color);
            for (column, (cost, share)) in [1, 3].into_iter().zip(line.costs) {
                row.share(column, share);
                row.number(column + 1, shared.count(cost));
            }
            row.share(5, line.of_parent);
            if let Some(is_open) = line.is_open {
                let icon = if is_open { Icon::Down } else { Icon::Right };
                icon.paint(
                    row.canvas,
                    row.cell(0).left_center() + vec2(indent + 9.0, 0.0),
                    theme::WEAK,
                );
                if row.response.clicked() {
                    opening.chosen.insert(line.key, !is_open);
                    row.ui.ctx().request_repaint();
                }
            }
            row.response
                .context_menu(|ui| label_menu(ui, line.label, context));
        });
    }
}
