//! Search among calls, scopes, GPU work, sampled functions, causes of hitches and frame numbers.

use std::sync::Arc;

use egui::{Key, Ui};
use orbit_analysis::Selection;
use orbit_analysis::frames::FrameTrack;
use orbit_analysis::samples::appearances;
use orbit_analysis::spans::{self, SpanInstance, nearest};
use orbit_capture::{Capture, NameId, Time};
use rustc_hash::FxHashSet;

use crate::frames::FrameSet;
use crate::hitches::{Explained, Hitches};
use crate::jobs::{BackgroundJob, JobRunner};
use crate::{theme, units, widgets};

/// The list of matches ends once it is this long, which bounds its memory.
const MOST_MATCHES: usize = 2_000_000;
/// The capture is searched in this many stretches, to find out early that the list is full.
const STRETCHES: u64 = 32;

#[derive(Clone, Copy)]
pub(crate) enum Match {
    Span(SpanInstance),
    /// A stretch in which samples found a function.
    Sampled(SpanInstance),
    Frame {
        number: usize,
        start: Time,
    },
}

impl Match {
    pub(crate) fn start(&self) -> Time {
        match *self {
            Self::Span(it) | Self::Sampled(it) => it.start,
            Self::Frame { start, .. } => start,
        }
    }
}

pub(crate) struct Matches {
    names: FxHashSet<NameId>,
    all: Vec<Match>,
    /// The index of the frame whose number was typed, to which the first step goes.
    numbered: Option<usize>,
    is_cut: bool,
}

/// Reads `1234`, `frame 1,234` or `#1234`.
fn frame_number(query: &str) -> Option<usize> {
    let digits = query
        .trim_start_matches("frame")
        .trim_start_matches([' ', '#']);
    digits.replace(',', "").parse().ok()
}

impl Matches {
    /// Finds what holds every word of `query`, in any letter case.
    fn find(
        capture: &Capture,
        track: Option<&FrameTrack>,
        explained: Option<&Explained>,
        query: &str,
    ) -> Self {
        let query = query.to_lowercase();
        let is_match = |name: &str| {
            let name = name.to_lowercase();
            query.split_whitespace().all(|word| name.contains(word))
        };
        let found = || capture.names().filter(|(_, name)| is_match(&name.text));
        let texts: FxHashSet<&str> = found().map(|(_, name)| &*name.text).collect();
        let whole = capture.range();
        let length = (whole.end - whole.start) / STRETCHES + 1;
        let (mut instances, mut from) = (Vec::new(), whole.start);
        while from < whole.end && instances.len() < MOST_MATCHES {
            let range = from..from.saturating_add(length);
            from = range.end;
            let stretch = Selection::during(range);
            instances.extend(spans::matching(
                capture,
                &stretch,
                |_| true,
                |t| texts.contains(t),
            ));
        }
        let room = MOST_MATCHES.saturating_sub(instances.len());
        let sampled = appearances(capture, is_match, room);
        let is_cut = from < whole.end || sampled.len() == room;
        let mut all = Vec::from_iter(instances.into_iter().map(Match::Span));
        all.extend(sampled.into_iter().map(Match::Sampled));

        let typed = frame_number(&query);
        let hitches = explained
            .iter()
            .flat_map(|it| &it.explanation.hitches)
            .filter(|hitch| {
                let words = hitch
                    .causes
                    .first()
                    .map(|it| format!("{} {} {}", it.kind.label(), it.title, it.summary));
                Some(hitch.frame) != typed && words.is_some_and(|it| is_match(&it))
            });
        let frame = |number: usize| {
            Some(Match::Frame {
                number,
                start: track?.frames.get(number)?.start,
            })
        };
        all.extend(hitches.map(|it| it.frame).chain(typed).filter_map(frame));
        all.sort_by_key(Match::start);
        Self {
            names: found().map(|(id, _)| id).collect(),
            numbered: all
                .iter()
                .position(|it| matches!(it, Match::Frame { number, .. } if Some(*number) == typed)),
            all,
            is_cut,
        }
    }

    pub(crate) fn has(&self, name: NameId) -> bool {
        self.names.contains(&name)
    }

    /// By start time.
    pub(crate) fn all(&self) -> &[Match] {
        &self.all
    }
}

#[derive(Default)]
pub(crate) struct SearchBox {
    pub(crate) query: String,
    pub(crate) wants_focus: bool,
    /// By the query, and the version of the hitches.
    matches: BackgroundJob<(String, u64), Matches>,
    current: Option<usize>,
    /// A step that waits for the matches.
    pending: Option<isize>,
}

impl SearchBox {
    pub(crate) fn step(&mut self, step: isize) {
        self.pending = Some(step);
    }

    /// Returns the match that a step has reached. The first is the one nearest to `centre`.
    pub(crate) fn update(
        &mut self,
        workers: &JobRunner,
        capture: &Capture,
        frames: Option<&FrameSet>,
        hitches: &Hitches,
        centre: Time,
    ) -> Option<Match> {
        let query = self.query.trim();
        if query.is_empty() {
            (self.matches, self.current, self.pending) = Default::default();
            return None;
        }
        self.matches
            .update(workers, (query.into(), hitches.version()), || {
                let (capture, query) = (capture.clone(), query.to_owned());
                let (track, explained) = (
                    frames.map(FrameSet::track).map(Arc::clone),
                    hitches.explained().cloned(),
                );
                move || Matches::find(&capture, track.as_deref(), explained.as_deref(), &query)
            });
        if self.matches.key().is_none_or(|known| known.0 != query) {
            self.current = None;
            return None;
        }
        let (step, matches) = (self.pending.take()?, self.matches.value()?);
        let found = &matches.all;
        let first = matches
            .numbered
            .or_else(|| nearest(found, centre, Match::start))?;
        let after =
            |index: usize| (index as isize + step).rem_euclid(found.len() as isize) as usize;
        let index = *self.current.insert(self.current.map_or(first, after));
        Some(found[index])
    }

    pub(crate) fn matches(&self) -> Option<&Matches> {
        self.matches.value()
    }

    /// The search box and its result, for a layout that runs from right to left.
    pub(crate) fn ui(&mut self, ui: &mut Ui) {
        let edit = widgets::text_box(ui, &mut self.query, "Search (Ctrl+F)", 170.0);
        if std::mem::take(&mut self.wants_focus) {
            edit.request_focus();
        }
        if widgets::submitted(&edit) {
            self.step(if ui.input(|input| input.modifiers.shift) {
                -1
            } else {
                1
            });
            edit.request_focus();
        } else if edit.lost_focus() && ui.input(|input| input.key_pressed(Key::Escape)) {
            self.query.clear();
        }
        let Some(matches) = self.matches.value() else {
            return;
        };
        let count = matches.all.len() as u64;
        if count == 0 {
            ui.colored_label(theme::WARNING, "No match");
            return;
        }
        self.pending = widgets::stepper(ui, "match").or(self.pending);
        let first = if matches.is_cut { "the first " } else { "" };
        let all = format!("{first}{}", units::counted(count, "match"));
        ui.weak(match self.current {
            Some(index) => format!("{} of {all}", units::count(index as u64 + 1)),
            None => all,
        });
    }
}
