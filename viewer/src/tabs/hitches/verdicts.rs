//! Draws what `explain` found: the groups of hitches, the episodes, and the causes of one frame.

use egui::{Color32, Label, RichText, Ui};
use orbit_analysis::explain::{Cause, CauseKind, Evidence, EvidenceTrack, Explanation, Hitch};
use orbit_analysis::frames::FrameTrack;

use crate::context::ViewContext;
use crate::selection::{FrameRef, Highlight, Mark, TimelineRows, ViewAction};
use crate::table::TableView;
use crate::{theme, units, widgets};

/// The summary lists no more episodes than this, the costliest ones.
const MOST_EPISODES: usize = 20;
/// The width of the column of durations.
const DURATION_WIDTH: f32 = 52.0;

pub(super) fn color_of(kind: CauseKind) -> Color32 {
    match kind {
        CauseKind::Cpu => theme::TROUBLE,
        CauseKind::Lock => theme::HIGHLIGHT,
        CauseKind::Sleep | CauseKind::Present => theme::SAMPLE,
        CauseKind::Io | CauseKind::PageFaults => Color32::from_rgb(0xd9, 0xa5, 0x7a),
        CauseKind::Preempted => Color32::from_rgb(0x7f, 0xd8, 0xf0),
        CauseKind::Gc | CauseKind::Jit => Color32::from_rgb(0xb8, 0xd8, 0x58),
        CauseKind::Pipeline | CauseKind::GpuMemory => Color32::from_rgb(0xf0, 0x7c, 0xc0),
        CauseKind::Gpu => theme::PURPLE,
        CauseKind::Throttled
        | CauseKind::MemoryPressure
        | CauseKind::Stopped
        | CauseKind::SplitLock => theme::GPU,
        CauseKind::Unknown => theme::WARNING,
    }
}

pub(super) fn mark_of(evidence: &Evidence) -> Mark {
    Mark {
        place: match evidence.track {
            EvidenceTrack::Thread(tid) => TimelineRows::Thread(tid),
            EvidenceTrack::GpuQueue(track) => TimelineRows::Track(track),
        },
        range: evidence.range.clone(),
    }
}

/// A click on a group goes to the next of its frames.
pub(super) fn groups_ui(
    ui: &mut Ui,
    explanation: &Explanation,
    track: &FrameTrack,
    context: &ViewContext<'_>,
) {
    let groups = &explanation.groups;
    if groups.is_empty() {
        return widgets::empty_state(
            ui,
            "No hitches",
            "No frame stands out from those around it.",
        );
    }
    let selected = context.selection.frame.as_ref().map(|frame| frame.index);
    let columns = [("Cause", 0.0), ("Hitches", 52.0), ("Lost", 62.0)];
    TableView::new(&columns, groups.len()).ui(ui, "groups", |index, mut row| {
        let group = &groups[index];
        row.select(selected.is_some_and(|frame| group.frames.contains(&frame)));
        let at = row.cell(0).left_center() + egui::vec2(8.0, 0.0);
        row.canvas.circle_filled(at, 4.0, color_of(group.kind));
        let period = group
            .period_ns
            .map(|period| format!("every {}", units::duration(period)));
        row.name(14.0, &group.title, &period.unwrap_or_default(), theme::TEXT);
        row.number(1, units::count(group.frames.len() as u64));
        row.number(2, units::duration(group.lost_ns));
        let later = group
            .frames
            .iter()
            .filter(|&&frame| Some(frame) > selected)
            .min();
        let response = row.response.on_hover_text(format!(
            "{}: {}",
            group.kind.label(),
            widgets::shortened(&group.title, 400)
        ));
        if let Some(&index) = later
            .or(group.frames.iter().min())
            .filter(|_| response.clicked())
        {
            let (track, range) = (track.name.as_str().into(), track.frames[index].range());
            context.request(ViewAction::ZoomTo(range.clone()));
            context.request(ViewAction::SelectFrame(FrameRef {
                track,
                index,
                range,
            }));
        }
    });
}

fn remark(ui: &mut Ui, text: &str) {
    ui.add(Label::new(RichText::new(widgets::shortened(text, 1000)).weak()).wrap());
}

/// What is shown while no frame is selected.
pub(super) fn summary_ui(ui: &mut Ui, explanation: &Explanation, context: &ViewContext<'_>) {
    egui::ScrollArea::vertical()
        .auto_shrink(false)
        .show(ui, |ui| {
            ui.spacing_mut().interact_size.y = 16.0;
            let lost = units::duration(explanation.lost_ns);
            let found = explanation
                .describe_findings()
                .map(|it| format!("{it}, {lost} lost"));
            widgets::section(ui, found.as_deref().unwrap_or("No time lost"));
            ui.label(explanation.describe_bound());
            ui.label("Click a cause, or any frame, to see where its time went.");
            for episode in explanation.costliest_episodes(MOST_EPISODES) {
                ui.add_space(6.0);
                ui.add(Label::new(RichText::new(episode.describe()).strong()).wrap());
                causes_ui(ui, &episode.causes, context);
            }
            for note in &explanation.notes {
                remark(ui, &format!("Note: {note}."));
            }
        });
}

pub(super) fn verdict_ui(
    ui: &mut Ui,
    hitch: &Hitch,
    track: &FrameTrack,
    context: &ViewContext<'_>,
) {
    egui::ScrollArea::vertical()
        .auto_shrink(false)
        .show(ui, |ui| {
            ui.spacing_mut().interact_size.y = 16.0;
            ui.horizontal(|ui| {
                let name = widgets::shortened(&track.name, 24);
                widgets::section(ui, &format!("Frame {} of {name}", hitch.frame));
                let [took, typical] = [hitch.duration_ns, hitch.typical_ns].map(units::duration);
                ui.label(format!("took {took} (typical: {typical})"));
            });
            if hitch.causes.is_empty() {
                remark(ui, "It took no longer than a typical frame.");
            }
            causes_ui(ui, &hitch.causes, context);
            hitch.caveats.iter().for_each(|caveat| remark(ui, caveat));
            ui.add_space(6.0);
            widgets::section(ui, "The whole frame");
            for part in &hitch.breakdown {
                ui.horizontal_top(|ui| {
                    duration_ui(ui, part.duration_ns, part.kind);
                    ui.add(Label::new(widgets::shortened(&part.summary, 1000)).wrap());
                });
            }
        });
}

fn duration_ui(ui: &mut Ui, ns: u64, kind: CauseKind) {
    let duration = Label::new(RichText::new(units::duration(ns)).color(color_of(kind)));
    ui.add_sized([DURATION_WIDTH, 16.0], duration)
        .on_hover_text(kind.label());
}

/// A click on a cause shows its evidence on the timeline.
fn causes_ui(ui: &mut Ui, causes: &[Cause], context: &ViewContext<'_>) {
    for (cause, details) in Cause::worth_showing(causes) {
        ui.horizontal_top(|ui| {
            duration_ui(ui, cause.excess_ns, cause.kind);
            ui.vertical(|ui| {
                let verdict = Label::new(widgets::shortened(&cause.verdict(), 1000)).wrap();
                match cause.evidence.last() {
                    Some(evidence) => {
                        let link = ui.add(verdict.sense(egui::Sense::CLICK));
                        let link = link.on_hover_cursor(egui::CursorIcon::PointingHand);
                        if link.on_hover_text("Show the evidence").clicked() {
                            let (marks, arrows) =
                                (cause.evidence.iter().map(mark_of).collect(), Vec::new());
                            context.request(ViewAction::Highlight(Highlight { marks, arrows }));
                            context.request(ViewAction::Reveal(mark_of(evidence)));
                        }
                    }
                    None => _ = ui.add(verdict),
                }
                details.iter().for_each(|detail| remark(ui, detail));
            });
        });
    }
}
