//! A thread's samples as nested bars: an estimate of its calls where nothing is instrumented.

use std::borrow::Cow;

use egui::{Align2, Rangef, Rect, pos2};
use orbit_capture::{Capture, Lane, Sample, StackStatus, Time, Track};

use super::pass::{Hover, PaintPass};
use crate::theme;

/// Deeper frames are left out.
const MOST_LEVELS: usize = 48;
/// The time that a sample stands for if it has no weight of its own, in nanoseconds.
const USUAL_PERIOD: u64 = 1_000_000;

struct SampledBar<'a> {
    name: Cow<'a, str>,
    start: Time,
}

/// The functions of a sample, outermost first.
fn names_of<'a>(capture: &'a Capture, sample: &Sample) -> Vec<Cow<'a, str>> {
    let is_guessed = sample.status == StackStatus::GuessedWindowsCallers;
    if sample.status != StackStatus::Complete && !is_guessed {
        return vec!["[unwinding failed]".into()];
    }
    let stack = capture.stack(sample.stack);
    let mut names: Vec<_> = stack
        .flat_map(|location| capture.location_names(location))
        .collect();
    names.extend(is_guessed.then(|| "[guessed Windows callers]".into()));
    names.reverse();
    names
}

/// The outer frames that most samples of the thread share, going by a few from all over the
/// capture. They are start-up code, and would fill the screen.
fn common_root<'a>(capture: &'a Capture, lane: &Lane) -> Vec<Cow<'a, str>> {
    let samples = (0..lane.len())
        .step_by(lane.len().div_ceil(24))
        .map(|row| lane.get(row));
    let whole = samples.filter(|sample: &Sample| sample.status == StackStatus::Complete);
    let mut stacks: Vec<_> = whole.map(|sample| names_of(capture, &sample)).collect();
    stacks.sort();
    // In sorted order, what two stacks share is shared by all between them.
    let most = stacks.windows((stacks.len() * 9).div_ceil(10).max(1));
    let shared = most.map(|run| {
        let pairs = run[0].iter().zip(&run[run.len() - 1]);
        &run[0][..pairs.take_while(|(a, b)| a == b).count()]
    });
    let root = shared.max_by_key(|root| root.len()).unwrap_or_default();
    root.to_vec()
}

/// Draws `levels` levels into `y`, and returns how many the deepest stack in view needs.
pub(super) fn paint(pass: &mut PaintPass<'_>, track: &Track, y: Rangef, levels: u16) -> u16 {
    let capture = pass.context.capture;
    let Some(lane) = track.lanes().first() else {
        return 1;
    };
    let period = match lane.get::<Sample>(0).weight {
        0 => USUAL_PERIOD,
        weight => weight,
    };
    // Once samples are too close to draw, a bar would stand for only one of them.
    if (period as f64) < pass.scale.ns_per_point * 2.0 {
        let at = pos2(pass.scale.x.min + 6.0, y.min + 1.0);
        let hint = "Zoom in to see the sampled stacks";
        pass.canvas.note(at, Align2::LEFT_TOP, hint, theme::WEAK);
        return 1;
    }
    let height = (y.span() + 1.0) / f32::from(levels.max(1));
    let close =
        |pass: &mut PaintPass<'_>, open: &mut Vec<SampledBar<'_>>, keep: usize, end: Time| {
            for (level, bar) in (keep..).zip(open.drain(keep..)) {
                let top = y.min + height * level as f32;
                if level < usize::from(levels) {
                    paint_bar(pass, &bar, end, Rangef::new(top, top + height - 1.0));
                }
            }
        };
    let around = pass.visible.start.saturating_sub(period)..pass.visible.end.saturating_add(period);
    let (mut open, root) = (Vec::new(), common_root(capture, lane));
    let (mut end, mut deepest) = (0, 1);
    for row in lane.rows_starting_in(&around).take(8192) {
        let sample: Sample = lane.get(row);
        // Each sample stands for the time around it; a longer gap means that the thread did not run.
        let mut start = sample.time.saturating_sub(period / 2);
        if start > end + period / 2 {
            close(pass, &mut open, 0, end);
        } else {
            start = end;
        }
        let mut names = names_of(capture, &sample);
        let rooted = names.iter().zip(&root).take_while(|(a, b)| a == b).count();
        names.drain(..rooted.saturating_sub(1));
        names.truncate(MOST_LEVELS);
        let pairs = open.iter().zip(&names);
        let shared = pairs.take_while(|(bar, name)| bar.name == **name).count();
        close(pass, &mut open, shared, start);
        open.extend(names.drain(shared..).map(|name| SampledBar { name, start }));
        end = sample.time.saturating_add(period / 2).max(start);
        deepest = deepest.max(open.len());
    }
    close(pass, &mut open, 0, end);
    deepest as u16
}

fn paint_bar(pass: &mut PaintPass<'_>, bar: &SampledBar<'_>, end: Time, y: Rangef) {
    if !pass.canvas.clip_rect().y_range().intersects(y) {
        return;
    }
    let x = pass.scale.x_range(&(bar.start..end));
    let rect = Rect::from_x_y_ranges(x.min..=x.max - pass.canvas.pixel(), y);
    // Duller than calls, whose times are measured.
    let fill = theme::fill_of(&bar.name).lerp_to_gamma(theme::CANVAS, 0.45);
    pass.canvas.fill_rect(rect, fill);
    pass.canvas.label(rect, &bar.name, String::new, theme::TEXT);
    if pass.pointer_in(y).is_some_and(|at| x.contains(at)) {
        pass.hover = Some(Hover::Sampled(bar.name.to_string(), bar.start..end));
    }
}
