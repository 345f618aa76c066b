//! The Hitches tab: why the slow frames were slow. It also colours them, and draws the critical path
//! of the selected frame over the tracks.

mod verdicts;

use std::sync::Arc;

use egui::{RichText, Ui};
use orbit_analysis::explain::{Explainer, Explanation, Hitch};
use orbit_analysis::frames::FrameTrack;
use orbit_analysis::samples::Profile;
use orbit_capture::{Capture, Sample, TrackKind};
use rustc_hash::FxHashMap;

use self::verdicts::{color_of, groups_ui, mark_of, summary_ui, verdict_ui};
use super::tab::Tab;
use crate::context::ViewContext;
use crate::flame::{self, FlameBox};
use crate::jobs::BackgroundJob;
use crate::selection::{FrameTints, Highlight, Mark, ViewAction};
use crate::table::halves;
use crate::{units, widgets};

pub(crate) const TITLE: &str = "Hitches";

/// One frame against typical ones.
struct FrameVerdict {
    hitch: Hitch,
    /// Its samples, innermost first, the redder the more they exceed a typical frame's.
    flames: Vec<FlameBox>,
    /// The samples of a typical frame, by the key of a box.
    typical: FxHashMap<u64, f64>,
}

impl FrameVerdict {
    fn new(capture: &Capture, track: &FrameTrack, number: usize) -> Self {
        let hitch = Explainer::new(capture, track, None).explain_frame(number);
        let tree_of = |numbers: &[usize]| {
            let samples = capture.tracks_of(TrackKind::Samples).flat_map(|samples| {
                let tid = samples.info().tid().unwrap_or(0);
                let during = numbers
                    .iter()
                    .flat_map(|&n| samples.events::<Sample>(&track.frames[n].range()));
                during.map(move |sample| (tid, sample))
            });
            Profile::of_samples(capture, samples).bottom_up()
        };
        let mut flames = flame::blocks(&mut tree_of(&[number]), capture, &[]);
        let mut typical: FxHashMap<u64, f64> =
            flames.iter().map(|block| (block.key, 0.0)).collect();
        tree_of(&hitch.typical_frames).walk(|_, node| {
            let each = node.inclusive.samples as f64 / hitch.typical_frames.len().max(1) as f64;
            typical
                .get_mut(&node.key)
                .map(|known| *known = each)
                .is_some()
        });
        flames.retain(|block| block.cost.samples > 0);
        for block in &mut flames {
            block.fill = flame::change_fill(typical[&block.key], block.cost.samples as f64);
        }
        Self {
            hitch,
            flames,
            typical,
        }
    }

    /// The path of the largest cause, with an arrow from each step to the one that waited for it.
    fn path(&self) -> Highlight {
        let evidence = self
            .hitch
            .causes
            .first()
            .map_or(&[][..], |cause| &cause.evidence);
        let marks: Vec<Mark> = evidence.iter().map(mark_of).collect();
        let hops = marks
            .windows(2)
            .filter(|pair| pair[0].place != pair[1].place);
        let arrows =
            hops.map(|pair| [&pair[1], &pair[0]].map(|mark| (mark.place.clone(), mark.range.end)));
        let arrows = arrows.collect();
        Highlight { marks, arrows }
    }
}

/// While recording, a frame is judged this long after its end, when all its evidence has arrived.
const SETTLING_NS: u64 = 1_500_000_000;

struct Explained {
    /// As it was when it was explained.
    track: Arc<FrameTrack>,
    explanation: Explanation,
}

#[derive(Default)]
pub(super) struct HitchesTab {
    /// By the version of the frame tracks, and the name of the one in use.
    explained: BackgroundJob<(Option<u64>, String), Arc<Explained>>,
    /// By the same, and the frame's number.
    verdict: BackgroundJob<(Option<u64>, String, usize), FrameVerdict>,
    /// The version of the explanation whose colours are in use.
    tinted: u64,
    /// The version of the verdict whose path is drawn.
    pointed_out: Option<u64>,
}

impl HitchesTab {
    /// Of the frame track in use. A capture that still loads has none: any frame may lack evidence.
    fn explanation(&self, context: &ViewContext<'_>) -> Option<&Arc<Explained>> {
        let key = (
            context.settled_version(),
            context.frame_track()?.name.clone(),
        );
        let is_current = self.explained.key() == Some(&key) && !context.is_loading();
        self.explained.value().filter(|_| is_current)
    }

    /// The selected frame, if it has been judged.
    fn selected(&self, context: &ViewContext<'_>) -> Option<(Option<u64>, String, usize)> {
        let (explained, frame) = (
            self.explanation(context)?,
            context.selection.frame.as_ref()?,
        );
        let name = &explained.track.name;
        let first = explained.track.numbers_in(&orbit_capture::ALL_TIME).start;
        (*frame.track == **name && frame.index < first + explained.explanation.frames)
            .then(|| (context.settled_version(), name.clone(), frame.index))
    }

    fn verdict(&self, context: &ViewContext<'_>) -> Option<&FrameVerdict> {
        let key = self.selected(context)?;
        self.verdict
            .value()
            .filter(|_| self.verdict.key() == Some(&key))
    }

    fn compute(&mut self, context: &ViewContext<'_>) -> Option<()> {
        let track = context.frame_track()?;
        self.explained.update(
            &context.unhurried(),
            (context.settled_version(), track.name.clone()),
            || {
                let (capture, track) = (context.capture.clone(), track.clone());
                let settled = if context.is_live {
                    capture.range().end.saturating_sub(SETTLING_NS)
                } else {
                    u64::MAX
                };
                move || {
                    let judged = track.frames.partition_point(|frame| frame.end <= settled);
                    let shown = track.numbers_in(&orbit_capture::ALL_TIME);
                    let numbers = shown.start..shown.end.min(judged);
                    Arc::new(Explained {
                        explanation: Explainer::new(&capture, &track, None).explain(numbers),
                        track,
                    })
                }
            },
        );
        let (explained, key) = (self.explanation(context)?.clone(), self.selected(context)?);
        let number = key.2;
        self.verdict.update(context.workers, key, || {
            let capture = context.capture.clone();
            move || FrameVerdict::new(&capture, &explained.track, number)
        });
        Some(())
    }
}

impl Tab for HitchesTab {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn update(&mut self, context: &ViewContext<'_>) {
        if !context.workers.is_growing() {
            self.compute(context);
        }
        let explained = self.explanation(context).cloned();
        if let Some(Explained { explanation, .. }) = explained.as_deref()
            && std::mem::replace(&mut self.tinted, self.explained.version()) != self.tinted
        {
            let tint = |hitch: &Hitch| {
                Some((
                    hitch.frame,
                    (
                        color_of(hitch.kind()),
                        hitch.causes.first()?.summary.clone(),
                    ),
                ))
            };
            context.request(ViewAction::TintFrames(Arc::new(FrameTints {
                track: explanation.track.as_str().into(),
                frames: explanation.hitches.iter().filter_map(tint).collect(),
            })));
        }
        let is_hitch = |verdict: &&FrameVerdict| {
            explained.as_ref().is_some_and(|it| {
                it.explanation
                    .hitches
                    .binary_search_by_key(&verdict.hitch.frame, |it| it.frame)
                    .is_ok()
            })
        };
        let verdict = self.verdict(context).filter(is_hitch);
        let version = verdict.map(|_| self.verdict.version());
        if version != self.pointed_out {
            context.request(ViewAction::Highlight(
                verdict.map(FrameVerdict::path).unwrap_or_default(),
            ));
            if verdict.is_some() && !context.is_live && context.selection.event.is_none() {
                context.request(ViewAction::OfferTab(TITLE));
            }
            self.pointed_out = version;
        }
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        // The game needs the cores, so a recording is explained only while somebody looks.
        if context.is_live {
            self.compute(context);
        }
        let Some(explained) = self.explanation(context) else {
            let (what, hint) = match context.frame_track() {
                None => (
                    "No frames",
                    "Without Vulkan presents, right-click a call or a scope and add a frame track.",
                ),
                Some(_) if context.is_loading() => {
                    ("Hitches are explained once the capture has loaded", "")
                }
                Some(_) => ("Looking for hitches", ""),
            };
            return widgets::empty_state(ui, what, hint);
        };
        let track = &explained.track;
        let [mut left, mut right] = halves(ui, 0.36);
        groups_ui(&mut left, &explained.explanation, track, context);
        let Some(verdict) = self.verdict(context) else {
            return summary_ui(&mut right, &explained.explanation, context);
        };
        if verdict.flames.is_empty() {
            return verdict_ui(&mut right, &verdict.hitch, track, context);
        }
        let [mut middle, mut right] = halves(&mut right, 0.55);
        verdict_ui(&mut middle, &verdict.hitch, track, context);
        right.label(
            RichText::new("Its samples, innermost first; red is more than in a typical frame")
                .small()
                .weak(),
        );
        flame::graph_ui(&mut right, context.capture, &verdict.flames, |block| {
            format!(
                "{}; typical: {:.1}",
                units::counted(block.cost.samples, "sample"),
                verdict.typical[&block.key]
            )
        });
    }
}
