//! The stretch of time on screen, and the mapping between time and position.

use std::ops::Range;

use egui::Rangef;

/// The narrowest view, in nanoseconds.
const MIN_SPAN: f64 = 100.0;
/// How long a jump takes, in seconds.
const EASE_SECONDS: f64 = 0.25;
/// How far off screen a position may lie, in points. Beyond it, `f32` loses whole pixels.
const FAR: f64 = 100_000.0;

/// A stretch of time, in nanoseconds after the viewport's origin.
#[derive(Clone, Copy, Debug, PartialEq)]
struct TimeWindow {
    start: f64,
    span: f64,
}

#[derive(Clone, Copy, Debug)]
struct EasedJump {
    from: TimeWindow,
    to: TimeWindow,
    progress: f64,
}

/// What the timeline shows. Times are kept relative to the capture's start, because `f64` cannot
/// hold single nanoseconds of a clock that has run for months.
#[derive(Clone, Debug)]
pub(crate) struct Viewport {
    origin: u64,
    length: f64,
    window: TimeWindow,
    jump: Option<EasedJump>,
    /// Whether the view stays at the end of a growing capture.
    pub(crate) follows_end: bool,
}

impl Viewport {
    /// A view of all of `bounds`.
    pub(crate) fn new(bounds: Range<u64>) -> Self {
        let length = bounds.end.saturating_sub(bounds.start) as f64;
        Self {
            origin: bounds.start,
            length,
            window: TimeWindow {
                start: 0.0,
                span: length.max(MIN_SPAN),
            },
            jump: None,
            follows_end: false,
        }
    }

    /// Takes the new extent of the capture. The same moment stays on screen.
    pub(crate) fn set_bounds(&mut self, bounds: Range<u64>) {
        let shift = -self.offset_of(bounds.start);
        self.window.start += shift;
        if let Some(jump) = &mut self.jump {
            jump.from.start += shift;
            jump.to.start += shift;
        }
        self.origin = bounds.start;
        self.length = bounds.end.saturating_sub(bounds.start) as f64;
        if self.follows_end {
            let window = self
                .jump
                .as_mut()
                .map_or(&mut self.window, |jump| &mut jump.to);
            window.start = (self.length - window.span).max(0.0);
        }
    }

    fn offset_of(&self, time: u64) -> f64 {
        time.wrapping_sub(self.origin) as i64 as f64
    }

    fn destination(&self) -> TimeWindow {
        self.jump.map_or(self.window, |jump| jump.to)
    }

    /// The times on screen once the current jump has ended.
    pub(crate) fn range(&self) -> Range<u64> {
        let TimeWindow { start, span } = self.destination();
        let time = |offset: f64| self.origin.saturating_add_signed(offset.round() as i64);
        time(start)..time(start + span)
    }

    pub(crate) fn centre(&self) -> u64 {
        let range = self.range();
        range.start.midpoint(range.end)
    }

    /// Keeps some of the capture in view.
    fn confined(&self, window: TimeWindow) -> TimeWindow {
        let widest = (self.length * 1.5)
            .max(self.destination().span)
            .max(MIN_SPAN);
        let span = window.span.clamp(MIN_SPAN, widest);
        let start = window.start.clamp(-span * 0.5, self.length - span * 0.5);
        TimeWindow { start, span }
    }

    fn take_over(&mut self, window: TimeWindow) {
        self.window = self.confined(window);
        self.jump = None;
    }

    /// Magnifies by `factor`, holding still the time at `pivot` (0 is the left edge, 1 the right).
    pub(crate) fn zoom(&mut self, factor: f64, pivot: f64) {
        let TimeWindow { start, span: old } = self.window;
        let span = old / factor;
        let span = self.confined(TimeWindow { start, span }).span;
        let pivot = if self.follows_end { 1.0 } else { pivot };
        let start = start + (old - span) * pivot;
        self.take_over(TimeWindow { start, span });
    }

    /// Moves later in time by a `fraction` of the view.
    pub(crate) fn pan(&mut self, fraction: f64) {
        let TimeWindow { start, span } = self.window;
        self.follows_end = false;
        let start = start + span * fraction;
        self.take_over(TimeWindow { start, span });
    }

    fn jump_to(&mut self, to: TimeWindow) {
        self.follows_end = false;
        self.jump = Some(EasedJump {
            from: self.window,
            to,
            progress: 0.0,
        });
    }

    /// Eases to `range`, with `margin` times its length to spare on each side.
    pub(crate) fn show(&mut self, range: &Range<u64>, margin: f64) {
        let length = range.end.saturating_sub(range.start) as f64;
        let span = (length * (1.0 + 2.0 * margin)).max(MIN_SPAN);
        let start = self.offset_of(range.start) + (length - span) / 2.0;
        self.jump_to(TimeWindow { start, span });
    }

    /// Centres `range` at the current zoom, and zooms only if it would be too small or too large.
    pub(crate) fn reveal(&mut self, range: &Range<u64>) {
        let length = range.end.saturating_sub(range.start) as f64;
        let span = self.destination().span;
        if length > span * 0.95 {
            self.show(range, 0.15);
        } else if length > 0.0 && length < span / 200.0 {
            self.show(range, 4.0);
        } else {
            let start = self.offset_of(range.start) + (length - span) / 2.0;
            self.jump_to(TimeWindow { start, span });
        }
    }

    pub(crate) fn show_all(&mut self) {
        self.show(&(self.origin..self.origin + self.length as u64), 0.01);
    }

    /// Shows the last `span` nanoseconds, and stays at the end as the capture grows.
    pub(crate) fn show_last(&mut self, span: u64) {
        let span = span as f64;
        let start = (self.length - span).max(0.0);
        self.jump_to(TimeWindow { start, span });
        self.follows_end = true;
    }

    pub(crate) fn is_jumping(&self) -> bool {
        self.jump.is_some()
    }

    /// Ends a jump at once.
    pub(crate) fn arrive(&mut self) {
        self.animate(EASE_SECONDS);
    }

    /// Advances a jump by `seconds`, and says whether it is still under way.
    pub(crate) fn animate(&mut self, seconds: f64) -> bool {
        let Some(jump) = &mut self.jump else {
            return false;
        };
        jump.progress += seconds / EASE_SECONDS;
        if jump.progress >= 1.0 {
            self.window = jump.to;
            self.jump = None;
            return false;
        }
        let (from, to) = (jump.from, jump.to);
        let eased = 1.0 - (1.0 - jump.progress).powi(3);
        // Zoom at a steady rate, and pan in step with it so that the target never leaves the view.
        let span = from.span * (to.span / from.span).powf(eased);
        let way = if (to.span / from.span - 1.0).abs() > 0.01 {
            (span - from.span) / (to.span - from.span)
        } else {
            eased
        };
        let start = from.start + (to.start - from.start) * way;
        self.window = TimeWindow { start, span };
        true
    }

    /// The mapping onto the horizontal range `x`, as of now.
    pub(crate) fn scale(&self, x: Rangef) -> Scale {
        Scale {
            origin: self.origin,
            start: self.window.start,
            ns_per_point: self.window.span / f64::from(x.span().max(1.0)),
            x,
        }
    }
}

/// Converts between time and horizontal position for one pass of drawing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    /// The capture's start, from which the ruler counts.
    pub(crate) origin: u64,
    start: f64,
    pub(crate) ns_per_point: f64,
    pub(crate) x: Rangef,
}

impl Scale {
    pub(crate) fn x_of(&self, time: u64) -> f32 {
        let offset = match time.checked_sub(self.origin) {
            Some(after) => after as f64,
            None => -((self.origin - time) as f64),
        };
        let points = ((offset - self.start) / self.ns_per_point).clamp(-FAR, FAR);
        self.x.min + points as f32
    }

    pub(crate) fn x_range(&self, range: &Range<u64>) -> Rangef {
        Rangef::new(self.x_of(range.start), self.x_of(range.end))
    }

    pub(crate) fn time_at(&self, x: f32) -> u64 {
        let offset = self.start + f64::from(x - self.x.min) * self.ns_per_point;
        self.origin.saturating_add_signed(offset.round() as i64)
    }

    pub(crate) fn visible(&self) -> Range<u64> {
        self.time_at(self.x.min)..self.time_at(self.x.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Half a year of uptime, which `f64` cannot count in nanoseconds.
    const BOOT: u64 = 180 * 86_400 * 1_000_000_000;
    const SECOND: u64 = 1_000_000_000;
    const X: Rangef = Rangef {
        min: 200.0,
        max: 1200.0,
    };

    fn an_hour() -> Viewport {
        Viewport::new(BOOT..BOOT + 3600 * SECOND)
    }

    #[test]
    fn zooming_holds_the_time_under_the_pointer() {
        let mut view = an_hour();
        let before = view.scale(X).time_at(450.0);
        for _ in 0..200 {
            view.zoom(1.3, 0.25);
        }
        assert!(view.scale(X).time_at(450.0).abs_diff(before) <= 1);
        assert_eq!(view.range().end - view.range().start, MIN_SPAN as u64);
    }

    #[test]
    fn single_nanoseconds_are_placed_exactly_late_in_a_capture() {
        let mut view = an_hour();
        let start = BOOT + 3599 * SECOND + 1;
        view.show(&(start..start + 100), 0.0);
        view.animate(1.0);
        assert_eq!(view.scale(X).x_of(start + 37), 570.0);
    }

    #[test]
    fn a_jump_keeps_its_target_on_screen() {
        let mut view = an_hour();
        let target = BOOT + 3000 * SECOND..BOOT + 3000 * SECOND + 1000;
        view.show(&target, 0.1);
        while view.animate(0.01) {
            assert!(view.scale(X).visible().contains(&target.start));
        }
        assert_eq!(view.range(), target.start - 100..target.end + 100);
    }

    #[test]
    fn the_capture_cannot_be_lost_off_screen() {
        let mut view = an_hour();
        view.zoom(1e-9, 0.5);
        view.pan(1e9);
        assert!(view.range().contains(&(BOOT + 3600 * SECOND)));
    }

    #[test]
    fn it_follows_the_end_until_the_user_pans() {
        let mut view = Viewport::new(BOOT..BOOT + SECOND);
        view.show_last(2 * SECOND);
        view.animate(1.0);
        view.set_bounds(BOOT..BOOT + 10 * SECOND);
        assert_eq!(view.range(), BOOT + 8 * SECOND..BOOT + 10 * SECOND);
        view.pan(-0.5);
        view.set_bounds(BOOT - SECOND..BOOT + 20 * SECOND);
        assert_eq!(view.range(), BOOT + 7 * SECOND..BOOT + 9 * SECOND);
    }
}
