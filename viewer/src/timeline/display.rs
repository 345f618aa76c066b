//! The row beneath a frame track: each picture is a box over the time that it was on screen, and a line
//! leads there from its present. A picture that never reached the screen gets a cross instead.

use std::ops::Range;

use egui::{Color32, Rangef, Rect, pos2, vec2};
use orbit_analysis::frames::FrameDisplay;

use super::pass::{Hover, Nearest, PaintPass, runs};
use crate::frames::FrameSet;
use crate::{theme, units};

pub(super) const HEIGHT: f32 = 36.0;
const BOX_HEIGHT: f32 = 17.0;
/// Presents get their lines, and refreshes their ticks, if they are this many points apart.
const LEAST_SPACING: f32 = 7.0;
/// A picture is marked if it stays this many times as long as the one before it, and this much longer.
const HELD_RATIO: f64 = 1.5;
const HELD_NS: u64 = 2_000_000;
/// The most refreshes that are ticked off within one picture.
const MOST_TICKS: u64 = 256;

/// What must stay visible at any zoom. Each list has the numbers of frames, in order.
pub(super) struct DisplayRow {
    /// An index into the frame tracks.
    set: usize,
    /// Those with a known time on screen.
    shown: Vec<usize>,
    held: Vec<usize>,
    dropped: Vec<usize>,
}

/// The first of `numbers` within `range`.
fn first_in(numbers: &[usize], range: Range<usize>) -> Option<usize> {
    let first = numbers.get(numbers.partition_point(|&it| it < range.start));
    first.copied().filter(|it| range.contains(it))
}

impl DisplayRow {
    /// `None` if the track has no display times.
    pub(super) fn new(set: usize, frames: &FrameSet) -> Option<Self> {
        let displays = frames.track().display.frames();
        let numbers = |is: fn(&FrameDisplay) -> bool| {
            Vec::from_iter((0..displays.len()).filter(|&number| is(&displays[number])))
        };
        let shown = numbers(|it| it.on_screen_ns.is_some());
        let stay = |number: usize| displays[number].on_screen_ns.unwrap_or(0);
        let held = shown.windows(2).filter(|pair| {
            let (before, own) = (stay(pair[0]), stay(pair[1]));
            own as f64 > before as f64 * HELD_RATIO && own - before > HELD_NS
        });
        let held = held.map(|pair| pair[1]).collect();
        (!displays.is_empty()).then(|| Self {
            set,
            held,
            dropped: numbers(|it| it.dropped == Some(true)),
            shown,
        })
    }

    pub(super) fn paint(&self, pass: &mut PaintPass<'_>, y: Rangef) {
        let set = &pass.context.frame_sets[self.set];
        let mut nearest = Nearest::to(pass.pointer_in(y));
        let boxes = Rangef::new(y.max - BOX_HEIGHT, y.max);
        self.paint_pictures(pass, set, boxes, &mut nearest);
        self.paint_drops(pass, set, y.min + 7.0, &mut nearest);
        self.paint_links(pass, set, Rangef::new(y.min, boxes.min));
        if let Some(number) = nearest.found {
            pass.hover = Some(Hover::Frame(set.frame_ref(number)));
        }
    }

    fn paint_pictures(
        &self,
        pass: &mut PaintPass<'_>,
        set: &FrameSet,
        y: Rangef,
        nearest: &mut Nearest<usize>,
    ) {
        let display = &set.track().display;
        let start = |number: &usize| display.of_frame(*number).displayed_ns.unwrap_or(0);
        let stay = |number: usize| display.of_frame(number).on_screen_ns.unwrap_or(0);
        let period = (display.refresh.period_ns)
            .filter(|&period| !display.refresh.is_variable && is_spaced(pass, period));
        for run in runs(&self.shown, start, pass.visible.clone(), pass.resolution) {
            let (first, last) = (self.shown[run.start], self.shown[run.end - 1]);
            let held = first_in(&self.held, first..last + 1);
            let number = held.unwrap_or(first);
            let end = start(&last).saturating_add(stay(last));
            let mut x = pass.scale.x_range(&(start(&first)..end.max(start(&first))));
            if x.span() >= 4.0 {
                x.max -= pass.canvas.hairline();
            }
            // A picture that was held stands taller, too.
            let (top, color) = match held {
                Some(_) => (y.min - 3.0, theme::WARNING),
                None => (y.min, theme::BLUE),
            };
            let fill = color.lerp_to_gamma(theme::CANVAS, 0.45);
            pass.canvas.fill(x, top..=y.max, fill);
            if let Some(period) = period {
                let refreshes = stay(number).saturating_add(period / 2) / period;
                for refresh in 0..refreshes.min(MOST_TICKS) {
                    let at = start(&number).saturating_add(refresh * period);
                    let at = pass.scale.x_range(&(at..at)).min;
                    pass.canvas.column(at, y.max - 4.0..=y.max, theme::STRONG);
                }
            }
            if x.span() >= 64.0 {
                let rect = Rect::from_x_y_ranges(x, y);
                let name = || format!("frame {number}");
                (pass.canvas).label(rect, &units::duration(stay(number)), name, theme::STRONG);
            }
            nearest.offer(x, || number);
        }
    }

    fn paint_drops(
        &self,
        pass: &mut PaintPass<'_>,
        set: &FrameSet,
        y: f32,
        nearest: &mut Nearest<usize>,
    ) {
        let end = |number: &usize| set.frames()[*number].end;
        let apart = (pass.scale.ns_per_point * f64::from(LEAST_SPACING)) as u64;
        for run in runs(&self.dropped, end, pass.visible.clone(), apart) {
            let number = self.dropped[run.start];
            let middle = pos2(pass.scale.x_range(&(end(&number)..end(&number))).min, y);
            for arm in [vec2(2.5, 2.5), vec2(2.5, -2.5)] {
                (pass.canvas).line_segment([middle - arm, middle + arm], (1.5, theme::WARNING));
            }
            nearest.offer(Rangef::point(middle.x).expand(2.0), || number);
        }
    }

    /// The selected frame has its line at any zoom.
    fn paint_links(&self, pass: &mut PaintPass<'_>, set: &FrameSet, y: Rangef) {
        let display = &set.track().display;
        let link = |pass: &PaintPass<'_>, number: usize, color: Color32| {
            let frame = display.of_frame(number);
            if let Some(displayed) = frame.displayed_ns {
                let x = |time| pass.scale.x_range(&(time..time)).min;
                let ends = [
                    pos2(x(frame.presented_ns), y.min),
                    pos2(x(displayed), y.max),
                ];
                pass.canvas.line_segment(ends, (1.0, color));
                pass.canvas.circle_filled(ends[1], 1.5, color);
            }
        };
        if is_spaced(pass, set.mean()) {
            let before = |it: &usize| display.of_frame(*it).displayed_ns < Some(pass.visible.start);
            let first = self.shown.partition_point(before);
            let is_in_view = |it: &&usize| set.frames()[**it].end < pass.visible.end;
            let most = pass.scale.x.span() as usize;
            for &number in self.shown[first..].iter().take_while(is_in_view).take(most) {
                link(pass, number, theme::WEAK);
            }
        }
        let selected = pass.context.selection.frame.as_ref();
        if let Some(frame) = selected.filter(|frame| frame.track == *set.name()) {
            link(pass, frame.index, theme::STRONG);
        }
    }
}

/// Whether marks that are `ns` apart can be told from each other.
fn is_spaced(pass: &PaintPass<'_>, ns: u64) -> bool {
    ns as f64 / pass.scale.ns_per_point >= f64::from(LEAST_SPACING)
}
