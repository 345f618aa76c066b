//! Rows of spans and ticks.

use egui::{Color32, Rangef, Rect};
use orbit_capture::{
    Bucket, Call, Ending, GpuJob, GpuSpan, Instant, Lane, NameId, Precision, Sample, Slice,
    StackStatus, ThreadState, Track, TrackKind,
};

use super::pass::{Hover, Nearest, PaintPass};
use crate::selection::PickedEvent;
use crate::{details, theme, units};

/// Boxes narrower than this, in points, have no room for a label.
const LABELLED: f32 = 24.0;

/// How one event looks.
pub(super) struct SpanStyle<'a> {
    pub(super) fill: Color32,
    pub(super) label: &'a str,
    /// Its times are not all measured.
    pub(super) is_uncertain: bool,
}

impl SpanStyle<'_> {
    pub(super) fn plain(fill: Color32) -> Self {
        Self {
            fill,
            label: "",
            is_uncertain: false,
        }
    }
}

pub(super) fn paint(pass: &mut PaintPass<'_>, track: &Track, lane: &Lane, y: Rangef) {
    match track.kind() {
        TrackKind::Calls | TrackKind::Async => spans(pass, track, lane, y, |pass, row, _| {
            let call: Call = lane.peak(row);
            let mut style = named(
                pass,
                call.name,
                Some(&call),
                call.ending != Ending::Returned,
            );
            // An async track is named after its spans, so their strings say more.
            if track.kind() == TrackKind::Async && call.detail != NameId::NONE {
                style.label = pass.context.capture.text(call.detail);
            }
            style
        }),
        TrackKind::GpuCommandBuffers | TrackKind::GpuMarkers => {
            spans(pass, track, lane, y, |pass, row, _| {
                let span: GpuSpan = lane.peak(row);
                named(pass, span.name, None, span.precision == Precision::Untimed)
            });
        }
        TrackKind::Cpu => spans(pass, track, lane, y, |pass, row, is_wide| {
            let Slice { pid, tid, .. } = lane.peak(row);
            owned_by(pass, pid, tid, is_wide)
        }),
        TrackKind::ThreadStates => spans(pass, track, lane, y, |_, row, _| {
            SpanStyle::plain(theme::state_fill(lane.peak::<ThreadState>(row).state))
        }),
        TrackKind::GpuJobs => jobs(pass, track, lane, y),
        TrackKind::Samples => ticks(pass, track, lane, y, |_, row| {
            match lane.peak::<Sample>(row).status {
                StackStatus::Complete => (theme::SAMPLE, 1.0),
                _ => (theme::GREY, 0.6),
            }
        }),
        TrackKind::PageFaults => ticks(pass, track, lane, y, |_, _| (theme::WARNING, 1.0)),
        TrackKind::Instants => ticks(pass, track, lane, y, |pass, row| {
            let style = named(pass, lane.peak::<Instant>(row).name, None, false);
            (theme::lighter(style.fill), 1.0)
        }),
        _ => {}
    }
}

pub(super) fn named<'a>(
    pass: &mut PaintPass<'a>,
    name: NameId,
    call: Option<&Call>,
    is_uncertain: bool,
) -> SpanStyle<'a> {
    let capture = pass.context.capture;
    let fill = pass.palette.fill(capture, name, || match call {
        Some(call) => theme::call_fill(capture, call),
        None => theme::name_fill(capture.name(name)),
    });
    let is_sought = pass.context.matches.is_none_or(|found| found.has(name));
    SpanStyle {
        fill: if is_sought { fill } else { theme::faded(fill) },
        label: pass.context.capture.text(name),
        is_uncertain,
    }
}

/// The game's threads have their own colours, and other processes are grey.
fn owned_by<'a>(pass: &PaintPass<'a>, pid: u32, tid: u32, needs_label: bool) -> SpanStyle<'a> {
    let capture = pass.context.capture;
    let is_game = capture.process(pid).is_some_and(|process| process.recorded);
    let mut style = SpanStyle::plain(match is_game {
        true => theme::thread_fill(tid),
        false => theme::FOREIGN,
    });
    if is_game && (pass.context.selection.thread).is_some_and(|selected| selected != tid) {
        style.fill = style.fill.lerp_to_gamma(theme::CANVAS, 0.5);
    }
    if needs_label {
        style.label = details::owner_name(capture, pid, tid);
    }
    style
}

fn note_hover(pass: &mut PaintPass<'_>, track: &Track, lane: &Lane, nearest: Nearest<Bucket>) {
    if let Some(bucket) = nearest.found {
        let picked = PickedEvent::read(pass.context.capture, track.id(), lane, bucket.peak);
        pass.hover = picked.map(|picked| Hover::Event(picked, bucket.rows.len() - 1));
    }
}

/// Boxes too narrow to tell apart, gathered so that a run of one colour costs one rectangle.
#[derive(Default)]
struct NarrowRun(Option<(Rangef, Color32)>);

impl NarrowRun {
    fn add(&mut self, pass: &mut PaintPass<'_>, x: Rangef, y: Rangef, fill: Color32) {
        match &mut self.0 {
            Some((run, color)) if *color == fill && x.min - run.max < pass.canvas.pixel() => {
                run.max = run.max.max(x.max);
            }
            _ => {
                self.flush(pass, y);
                self.0 = Some((x, fill));
            }
        }
    }

    fn flush(&mut self, pass: &mut PaintPass<'_>, y: Rangef) {
        if let Some((x, fill)) = self.0.take() {
            pass.canvas.fill(x, y, fill);
        }
    }
}

/// Draws a lane whose events look as `style` says, given a row and whether a label would fit. A
/// crowd takes the colour of its longest event.
pub(super) fn spans<'a>(
    pass: &mut PaintPass<'a>,
    track: &Track,
    lane: &Lane,
    y: Rangef,
    style: impl Fn(&mut PaintPass<'a>, usize, bool) -> SpanStyle<'a>,
) {
    let mut nearest = Nearest::to(pass.pointer_in(y));
    let mut crowd = NarrowRun::default();
    lane.summarize(&pass.visible.clone(), pass.resolution_of(lane), |bucket| {
        let x = pass.scale.x_range(&(bucket.start..bucket.end));
        let style = style(pass, bucket.peak, x.span() >= LABELLED);
        if bucket.rows.len() > 1 && x.span() >= 4.0 {
            // A box that stands for several events is duller than one that is a single event.
            crowd.add(pass, x, y, style.fill.lerp_to_gamma(theme::CANVAS, 0.25));
        } else if x.span() < 4.0 {
            crowd.add(pass, x, y, style.fill);
        } else {
            crowd.flush(pass, y);
            paint_box(pass, x, y, &style, bucket.end - bucket.start);
        }
        nearest.offer(x, || bucket);
    });
    crowd.flush(pass, y);
    note_hover(pass, track, lane, nearest);
}

fn paint_box(pass: &mut PaintPass<'_>, x: Rangef, y: Rangef, style: &SpanStyle<'_>, duration: u64) {
    let rect = Rect::from_x_y_ranges(x.min..=x.max - pass.canvas.pixel(), y);
    let mut fill = style.fill;
    if style.is_uncertain {
        fill = theme::faded(fill);
        pass.canvas.fill_rect(rect, fill);
        pass.canvas.outline(rect, 1.0, style.fill);
    } else {
        pass.canvas.fill_rect(rect, fill);
    }
    if x.span() >= LABELLED && y.span() >= 12.0 && !style.label.is_empty() {
        let detail = || match style.is_uncertain {
            true => "time unknown".into(),
            false => units::duration(duration),
        };
        (pass.canvas).label(rect, style.label, detail, theme::text_on(fill));
    }
}

/// Draws moments, with the colour and the share of the row's height that `style` gives.
pub(super) fn ticks<'a>(
    pass: &mut PaintPass<'a>,
    track: &Track,
    lane: &Lane,
    y: Rangef,
    style: impl Fn(&mut PaintPass<'a>, usize) -> (Color32, f32),
) {
    let mut nearest = Nearest::to(pass.pointer_in(y));
    lane.summarize(&pass.visible.clone(), pass.resolution_of(lane), |bucket| {
        let mut x = pass.scale.x_range(&(bucket.start..bucket.end));
        x.max = x.max.max(x.min + pass.canvas.hairline());
        let (color, share) = style(pass, bucket.peak);
        let color = if x.span() >= 4.0 {
            color.lerp_to_gamma(theme::CANVAS, 0.4)
        } else {
            color
        };
        (pass.canvas).fill(x, y.max - y.span() * share..=y.max, color);
        nearest.offer(x, || bucket);
    });
    note_hover(pass, track, lane, nearest);
}

/// Draws each job as its stages, which thicken from the software queue to execution.
fn jobs(pass: &mut PaintPass<'_>, track: &Track, lane: &Lane, y: Rangef) {
    let mut nearest = Nearest::to(pass.pointer_in(y));
    lane.summarize(&pass.visible.clone(), pass.resolution_of(lane), |bucket| {
        let x = pass.scale.x_range(&(bucket.start..bucket.end));
        let job: GpuJob = lane.peak(bucket.peak);
        // The stages are drawn over this line, so it shows only where a stage is not known.
        pass.canvas.row(x, y.center(), theme::GREY);
        for (stage, inset) in details::stages(&job).into_iter().zip([2.0, 1.0, 0.0]) {
            if let Some(range) = stage.range {
                (pass.canvas).fill(pass.scale.x_range(&range), y.shrink(inset), stage.color);
            }
        }
        nearest.offer(x, || bucket);
    });
    note_hover(pass, track, lane, nearest);
}

/// Draws the execution stages of all of a timeline's jobs in one row, named after their owners.
pub(super) fn paint_execution(pass: &mut PaintPass<'_>, track: &Track, y: Rangef) {
    let mut nearest = Nearest::to(pass.pointer_in(y));
    // A trace of the whole machine has no game to set apart from the rest.
    let has_no_game = pass
        .context
        .capture
        .processes()
        .all(|process| !process.recorded);
    for lane in track.lanes() {
        lane.summarize(&pass.visible.clone(), pass.resolution_of(lane), |bucket| {
            let job: GpuJob = lane.peak(bucket.peak);
            let (Some(start), Some(end)) = (job.started, job.finished) else {
                return;
            };
            let x = pass.scale.x_range(&(start..end));
            let (pid, tid) = (job.pid.unwrap_or(0), job.tid.unwrap_or(0));
            let mut style = owned_by(pass, pid, tid, x.span() >= LABELLED);
            if has_no_game {
                style.fill = theme::thread_fill(tid);
            }
            paint_box(pass, x, y, &style, end.saturating_sub(start));
            nearest.offer(x, || (lane, bucket));
        });
    }
    if let Some((lane, bucket)) = nearest.found {
        let picked = PickedEvent::read(pass.context.capture, track.id(), lane, bucket.peak);
        pass.hover = picked.map(|picked| Hover::Event(picked, bucket.rows.len() - 1));
    }
}
