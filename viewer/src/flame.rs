//! Lays out and draws flame graphs.

use egui::{Color32, Rangef, Rect, Response, Role, Sense, Ui, WidgetInfo, vec2};
use orbit_analysis::samples::{CallTree, Cost, NodeId, StackLabel};
use orbit_capture::Capture;

use crate::canvas::Canvas;
use crate::{theme, widgets};

const LEVEL: f32 = 17.0;
/// Narrower boxes are left out, as a share of the width.
const LEAST_WIDTH: f64 = 1.0 / 1500.0;

/// One box, ready to be drawn.
pub(crate) struct FlameBox {
    pub(crate) label: StackLabel,
    pub(crate) key: u64,
    pub(crate) cost: Cost,
    pub(crate) fill: Color32,
    share: f64,
    pub(crate) depth: u32,
    /// From 0 to 1.
    pub(crate) x: Rangef,
}

/// The graph of `tree`, zoomed to the node that `path` leads to from the root.
pub(crate) fn blocks(tree: &mut CallTree, capture: &Capture, path: &[StackLabel]) -> Vec<FlameBox> {
    let mut focus = CallTree::ROOT;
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
        FlameBox {
            label: node.label,
            key: node.key,
            cost: node.inclusive,
            fill: match node.label {
                StackLabel::Function(_) | StackLabel::Address(_) => {
                    theme::fill_of(&node.label.name(capture))
                }
                StackLabel::Thread(tid) => theme::thread_fill(tid),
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
pub(crate) fn change_fill(before: f64, after: f64) -> Color32 {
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
pub(crate) fn graph_ui<'a>(
    ui: &mut Ui,
    capture: &Capture,
    blocks: &'a [FlameBox],
    describe: impl FnOnce(&FlameBox) -> String,
) -> (Response, Option<&'a FlameBox>) {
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
                    &block.label.short_name(capture),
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
