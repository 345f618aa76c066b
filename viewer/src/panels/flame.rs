//! The Flame graph tab, and the drawing of flame graphs.

use std::sync::{Arc, Mutex, PoisonError};

use egui::{Color32, Rangef, Rect, Response, Role, Sense, Ui, WidgetInfo, vec2};
use orbit_analysis::samples::{Cost, Label, NodeId, Tree};
use orbit_capture::Capture;

use super::sampled::Shared;
use super::{Context, Panel};
use crate::canvas::Canvas;
use crate::jobs::Job;
use crate::{theme, widgets};

const LEVEL: f32 = 17.0;
/// Narrower boxes are left out, as a share of the width.
const LEAST_WIDTH: f64 = 1.0 / 1500.0;

/// One box, ready to be drawn.
pub(super) struct Block {
    pub(super) label: Label,
    pub(super) key: u64,
    pub(super) cost: Cost,
    pub(super) fill: Color32,
    share: f64,
    depth: u32,
    /// From 0 to 1.
    x: Rangef,
}

/// The graph of `tree`, zoomed to the node that `path` leads to from the root.
pub(super) fn blocks(tree: &mut Tree, capture: &Capture, path: &[Label]) -> Vec<Block> {
    let mut focus = Tree::ROOT;
    for &label in path {
        let children: Vec<NodeId> = tree.children(focus).to_vec();
        match children
            .into_iter()
            .find(|&id| tree.node(id).label == label)
        {
            Some(child) => focus = child,
            None => break,
        }
    }
    let flames = tree.flames(focus, LEAST_WIDTH).into_iter();
    let blocks = flames.map(|flame| {
        let node = tree.node(flame.node);
        Block {
            label: node.label,
            key: node.key,
            cost: node.inclusive,
            fill: match node.label {
                Label::Function(_) | Label::Address(_) => theme::fill_of(&node.label.name(capture)),
                Label::Thread(tid) => theme::thread_fill(tid),
                _ => theme::FOREIGN,
            },
            share: tree.share_of_total(flame.node),
            depth: flame.depth,
            x: Rangef::new(flame.left as f32, (flame.left + flame.width) as f32),
        }
    });
    blocks.collect()
}

/// Grey for a cost that is as it was, turning red as it grows and blue as it shrinks.
pub(super) fn change_fill(before: f64, after: f64) -> Color32 {
    let hue = if after > before {
        theme::TROUBLE
    } else {
        theme::BLUE
    };
    let strength = (after - before).abs() / before.max(after).max(f64::MIN_POSITIVE);
    theme::FOREIGN.lerp_to_gamma(hue.lerp_to_gamma(theme::CANVAS, 0.25), strength as f32)
}

/// Fills the rest of `ui`, with the root at the top. `describe` adds to a box's tooltip. Returns the
/// box under the pointer.
pub(super) fn graph_ui<'a>(
    ui: &mut Ui,
    capture: &Capture,
    blocks: &'a [Block],
    describe: impl FnOnce(&Block) -> String,
) -> (Response, Option<&'a Block>) {
    let levels = blocks
        .iter()
        .map(|block| block.depth + 1)
        .max()
        .unwrap_or(0);
    let scroll = egui::ScrollArea::vertical()
        .auto_shrink(false)
        .min_scrolled_height(0.0);
    let shown = scroll.show(ui, |ui| {
        let size = vec2(ui.available_width() - 10.0, levels as f32 * LEVEL);
        let (area, response) = ui.allocate_exact_size(size, Sense::CLICK);
        response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Flames"));
        let (mut canvas, mut hovered) = (Canvas::new(ui.painter(), area), None);
        for block in blocks {
            let [left, right] = [block.x.min, block.x.max].map(|x| area.left() + area.width() * x);
            let top = area.top() + block.depth as f32 * LEVEL;
            let rect = Rect::from_x_y_ranges(left..=right, top..=top + LEVEL);
            if !ui.is_rect_visible(rect) {
                continue;
            }
            let mut fill = block.fill;
            if response
                .hover_pos()
                .is_some_and(|pointer| rect.contains(pointer))
            {
                (hovered, fill) = (Some(block), theme::lighter(fill));
            }
            let rect = Rect::from_min_max(rect.min, rect.max - vec2(canvas.pixel(), 1.0));
            canvas.fill_rect(rect, fill);
            if rect.width() > 24.0 {
                let share = || format!("{:.1}%", block.share * 100.0);
                canvas.label(
                    rect,
                    &block.label.name(capture),
                    share,
                    theme::text_on(fill),
                );
            }
        }
        if let Some(block) = hovered.filter(|_| !response.context_menu_opened()) {
            widgets::pointer_tooltip(&response, |ui| {
                widgets::section(ui, &widgets::shortened(&block.label.name(capture), 100));
                ui.label(format!("{:.1}% · {}", block.share * 100.0, describe(block)));
                if let Some(module) = block.label.module(capture) {
                    ui.weak(widgets::shortened(module, 60));
                }
            });
        }
        (response, hovered)
    });
    shown.inner
}

pub(super) struct FlameGraph {
    shared: Shared,
    query: String,
    is_inverted: bool,
    tree: Job<(u64, bool), Arc<Mutex<Tree>>>,
    /// From the root to the box that fills the width.
    focus: Vec<Label>,
    blocks: Job<(u64, Vec<Label>, String), Vec<Block>>,
    menu_target: Option<Label>,
}

impl FlameGraph {
    pub(super) fn new(shared: Shared) -> Self {
        Self {
            shared,
            query: String::new(),
            is_inverted: false,
            tree: Job::default(),
            focus: Vec::new(),
            blocks: Job::default(),
            menu_target: None,
        }
    }
}

impl Panel for FlameGraph {
    fn title(&self) -> &'static str {
        "Flame graph"
    }

    fn ui(&mut self, ui: &mut Ui, context: &mut Context<'_>) {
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
                let mut blocks = blocks(
                    &mut tree.lock().unwrap_or_else(PoisonError::into_inner),
                    &capture,
                    &focus,
                );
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
            let is_on_path = |block: &&Block| {
                (1..=clicked.depth).contains(&block.depth) && block.x.contains(clicked.x.center())
            };
            let mut path: Vec<&Block> = blocks.iter().filter(is_on_path).collect();
            path.sort_by_key(|block| block.depth);
            self.focus = path.into_iter().map(|block| block.label).collect();
            ui.ctx().request_repaint();
        }
        if response.secondary_clicked() {
            self.menu_target = hovered.map(|block| block.label);
        }
        if let Some(label) = self.menu_target {
            response.context_menu(|ui| shared.menu(ui, label, context));
        }
    }
}
