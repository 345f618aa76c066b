//! Draws what `explain` found: the groups of hitches, the overview, and the verdict on one frame.

use egui::{Align, Label, Layout, Ui};
use orbit_analysis::explain::{EpisodeKind, Explanation};

use super::causes::{causes_ui, remark, remedy_ui, text, timed_row};
use crate::context::ViewContext;
use crate::hitches::{Explained, FrameVerdict, MOST_EPISODES};
use crate::selection::{IteratorSubject, ViewAction};
use crate::table::TableView;
use crate::{legend, theme, units, widgets};

/// The totals, and the causes by time lost. A click on one goes to its worst hitch, and then to the next.
pub(super) fn groups_ui(ui: &mut Ui, explanation: &Explanation, context: &ViewContext<'_>) {
    let lost = units::duration(explanation.lost_ns);
    let found = explanation
        .describe_findings()
        .map(|it| format!("{it}, {lost} lost"));
    ui.horizontal(|ui| {
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if ui
                .button("Copy")
                .on_hover_text("Copy a summary in Markdown, for an issue")
                .clicked()
            {
                context.request(ViewAction::CopyReport);
            }
            let overview = match explanation.findings_with_remedies().count() as u64 {
                0 => "Overview".into(),
                count => format!("Overview ({})", units::counted(count, "finding")),
            };
            if context.verdict.is_some() && ui.button(overview).clicked() {
                context.request(ViewAction::SelectRange(None));
            }
            let totals = text(found.as_deref().unwrap_or("No time lost")).font(theme::bold(12.5));
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                ui.add(Label::new(totals.color(theme::STRONG)).truncate())
            });
        });
    });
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
        let current = selected.and_then(|frame| group.frames.binary_search(&frame).ok());
        row.select(current.is_some());
        legend::paint_marker(
            row.canvas,
            row.cell(0).left_center() + egui::vec2(8.0, 0.0),
            group.kind,
        );
        let period = group
            .period_ns
            .map(|period| format!(", every {}", units::duration(period)));
        let about = format!("{}{}", group.kind.label(), period.unwrap_or_default());
        row.name(14.0, &group.title, &about, theme::TEXT);
        row.number(1, units::count(group.frames.len() as u64));
        row.number(2, units::duration(group.lost_ns));
        let response =
            row.response
                .on_hover_text(text(&format!("{}: {}", group.kind.label(), group.title)));
        if response.clicked() {
            let worst = || {
                group
                    .frames
                    .iter()
                    .max_by_key(|it| explanation.hitch(**it).map(|it| it.excess()))
            };
            let next = current.map(|at| &group.frames[(at + 1) % group.frames.len()]);
            context.request_all(next.or_else(worst).copied().map(ViewAction::GoToFrame));
        }
        response.context_menu(|ui| {
            if ui.button("Add iterator").clicked() {
                context.request(ViewAction::AddIterator(IteratorSubject::Cause(
                    group.title.clone(),
                )));
            }
        });
    });
}

fn page(ui: &mut Ui, id: Option<usize>, contents: impl FnOnce(&mut Ui)) {
    let scroll = egui::ScrollArea::vertical().id_salt(id).auto_shrink(false);
    scroll.show(ui, |ui| {
        ui.spacing_mut().interact_size.y = 16.0;
        ui.spacing_mut().item_spacing.y = 3.0;
        ui.set_max_width(ui.available_width() - 10.0);
        ui.add_space(3.0);
        contents(ui);
    });
}

/// What is shown while no frame is selected.
pub(super) fn overview_ui(ui: &mut Ui, explained: &Explained, context: &ViewContext<'_>) {
    let explanation = &explained.explanation;
    page(ui, None, |ui| {
        if let Some(best) = explanation.describe_best_remedy() {
            ui.add(Label::new(text(&best).color(theme::STRONG)).wrap());
        }
        ui.label(explanation.describe_bound());
        let episodes = explanation.costliest_episodes(MOST_EPISODES).into_iter();
        let mut episodes = Vec::from_iter(episodes.zip(&explained.episode_places));
        // The timeline opens on a freeze, so its verdict must be in view.
        episodes.sort_by_key(|(episode, _)| episode.kind != EpisodeKind::Freeze);
        for (episode, places) in episodes {
            ui.add_space(6.0);
            ui.add(Label::new(text(&episode.describe()).color(theme::STRONG)).wrap());
            let range = episode.start_ns..episode.start_ns + episode.duration_ns;
            causes_ui(ui, &episode.causes, places, &range, context);
        }
        for (summary, remedy) in explanation.findings_with_remedies() {
            ui.add_space(6.0);
            ui.add(Label::new(text(summary).color(theme::STRONG)).wrap());
            remedy_ui(ui, remedy);
        }
        for note in &explanation.notes {
            remark(ui, &format!("Note: {note}."));
        }
    });
}

pub(super) fn verdict_ui(
    ui: &mut Ui,
    verdict: &FrameVerdict,
    explained: &Explained,
    context: &ViewContext<'_>,
) {
    let (hitch, explanation) = (&verdict.hitch, &explained.explanation);
    page(ui, Some(hitch.frame), |ui| {
        ui.horizontal(|ui| {
            let name = widgets::shortened(&explained.track.name, 24);
            widgets::section(ui, &format!("Frame {} of {name}", hitch.frame));
            let [took, typical] = [hitch.duration_ns, hitch.typical_ns].map(units::duration);
            ui.label(format!("took {took} (typical: {typical})"));
        });
        if hitch.causes.is_empty() {
            remark(ui, "It took no longer than a typical frame.");
        }
        let range = hitch.start_ns..hitch.start_ns + hitch.duration_ns;
        causes_ui(ui, &hitch.causes, &verdict.places, &range, context);
        if let Some(episode) = explanation.hitch(hitch.frame).and_then(|it| it.episode) {
            remark(
                ui,
                &format!("{}.", explanation.episodes[episode].describe()),
            );
        }
        hitch.caveats.iter().for_each(|caveat| remark(ui, caveat));
        ui.add_space(6.0);
        widgets::section(ui, "The whole frame");
        for part in &hitch.breakdown {
            timed_row(ui, part.duration_ns, part.kind, |ui| {
                _ = ui.add(Label::new(text(&part.summary)).wrap())
            });
        }
    });
}
