//! The row of a frame track: each frame is a bar over its own time, as tall as it is long.

use egui::{Rangef, Rect};

use super::pass::{Hover, Nearest, PaintPass, runs};
use crate::frames::FrameSet;
use crate::{theme, units};

/// Bars reach the top of the row at this many times the mean frame time.
const CAP: f32 = 2.2;

pub(super) fn paint(pass: &mut PaintPass<'_>, set: &FrameSet, y: Rangef) {
    let is_tall = y.span() > 24.0;
    let mean = set.mean().max(1) as f32;
    let y_of = |duration: f32| match is_tall {
        true => y.max - y.span() * (duration / mean / CAP).clamp(0.05, 1.0),
        false => y.min,
    };
    let frames = set.frames();
    let mut nearest = Nearest::to(pass.pointer_in(y));
    let mut outliers = Vec::new();
    for run in runs(
        frames,
        |frame| frame.start,
        pass.visible.clone(),
        pass.resolution,
    ) {
        let mut x = (pass.scale).x_range(&(frames[run.start].start..frames[run.end - 1].end));
        let index = set.longest(run);
        let duration = set.duration(index);
        let fill = pass.context.frame_fill(set, index);
        if x.span() >= 4.0 {
            x.max -= pass.canvas.hairline();
        }
        let top = y_of(duration as f32);
        pass.canvas
            .fill(x, top..=y.max, fill.lerp_to_gamma(theme::CANVAS, 0.55));
        // The bright edge would strike through the label of a low bar.
        if x.span() < 64.0 || top < y.max - 17.0 {
            pass.canvas.fill(x, top..=top + 2.0, fill);
        }
        if x.span() >= 64.0 {
            let rect = Rect::from_x_y_ranges(x, y.max - 16.0..=y.max);
            let number = || match pass.context.hitch(set.name(), index) {
                Some(hitch) => format!("frame {index} · {}", hitch.kind().label()),
                None => format!("frame {index}"),
            };
            (pass.canvas).label(rect, &units::duration(duration), number, theme::STRONG);
        } else if is_tall && duration as f32 > mean * CAP {
            outliers.push((duration, x.max));
        }
        nearest.offer(x, || index);
    }
    if is_tall && let (Some(first), Some(last)) = (frames.first(), frames.last()) {
        let x = pass.scale.x_range(&(first.start..last.end));
        pass.canvas
            .row(x, y_of(mean), theme::STRONG.gamma_multiply(0.3));
    }
    pass.canvas.label_outliers(outliers, y.min);
    if let Some(index) = nearest.found {
        pass.hover = Some(Hover::Frame(set.frame_ref(index)));
    }
}
