//! The Flame graph tab.

use std::sync::Arc;

use egui::Ui;
use orbit_analysis::samples::{CallTree, StackLabel};
use parking_lot::Mutex;

use super::profile::SharedProfile;
use super::tab::Tab;
use crate::context::ViewContext;
use crate::flame::{FlameBox, blocks, graph_ui};
use crate::jobs::BackgroundJob;
use crate::{functions, theme, widgets};

pub(super) struct FlameGraphTab {
    shared: SharedProfile,
    query: String,
    is_inverted: bool,
    tree: BackgroundJob<(u64, bool), Arc<Mutex<CallTree>>>,
    /// From the root to the box that fills the width.
    focus: Vec<StackLabel>,
    blocks: BackgroundJob<(u64, Vec<StackLabel>, String), Vec<FlameBox>>,
}

impl FlameGraphTab {
    pub(super) fn new(shared: SharedProfile) -> Self {
        Self {
            shared,
            query: String::new(),
            is_inverted: false,
            tree: BackgroundJob::default(),
            focus: Vec::new(),
            blocks: BackgroundJob::default(),
        }
    }
}

impl Tab for FlameGraphTab {
    fn title(&self) -> &'static str {
        "Flame graph"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let mut shared = self.shared.borrow_mut();
        let controls = |ui: &mut Ui| {
            widgets::text_box(ui, &mut self.query, "Find a function", 200.0);
            let is_turned = ui
                .checkbox(&mut self.is_inverted, "Innermost first")
                .changed();
            if is_turned || (!self.focus.is_empty() && ui.button("Zoom out").clicked()) {
                self.focus.clear();
            }
        };
        let Some((profile, version)) = shared.header(ui, context, controls) else {
            return;
        };
        let is_inverted = self.is_inverted;
        let tree = self
            .tree
            .update(context.workers, (version, is_inverted), || {
                move || {
                    Arc::new(Mutex::new(if is_inverted {
                        profile.bottom_up()
                    } else {
                        profile.top_down_by_thread()
                    }))
                }
            });
        let Some(tree) = tree.cloned() else { return };
        let key = (self.tree.version(), self.focus.clone(), self.query.clone());
        let shown = self.blocks.update(context.workers, key.clone(), || {
            let (capture, (_, focus, query)) = (context.capture.clone(), key);
            move || {
                let mut blocks = blocks(&mut tree.lock(), &capture, &focus);
                for block in blocks
                    .iter_mut()
                    .filter(|block| !widgets::has_words(&block.label.name(&capture), &query))
                {
                    block.fill = theme::faded(block.fill);
                }
                blocks
            }
        });
        let Some(blocks) = shown else { return };
        let (response, hovered) = graph_ui(ui, context.capture, blocks, |block| {
            shared.amount(block.cost)
        });
        if let Some(clicked) = hovered.filter(|_| response.clicked()) {
            let is_on_path = |block: &&FlameBox| {
                (1..=clicked.depth).contains(&block.depth) && block.x.contains(clicked.x.center())
            };
            let mut path: Vec<&FlameBox> = blocks.iter().filter(is_on_path).collect();
            path.sort_by_key(|block| block.depth);
            self.focus = path.into_iter().map(|block| block.label).collect();
            ui.ctx().request_repaint();
        }
        functions::graph_menu(&response, hovered.map(|block| block.label), context);
    }
}
