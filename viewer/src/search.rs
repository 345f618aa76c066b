//! Search among calls, scopes and GPU work by name.

use egui::{Key, Ui};
use orbit_analysis::Selection;
use orbit_analysis::spans::{self, SpanInstance, nearest};
use orbit_capture::{Capture, NameId, Time};
use rustc_hash::FxHashSet;

use crate::jobs::{BackgroundJob, JobRunner};
use crate::selection::PickedEvent;
use crate::{theme, units, widgets};

/// The list of matches ends once it is this long, which bounds its memory.
const MOST_MATCHES: usize = 2_000_000;
/// The capture is searched in this many stretches, to find out early that the list is full.
const STRETCHES: u64 = 32;

pub(crate) struct Matches {
    names: FxHashSet<NameId>,
    instances: Vec<SpanInstance>,
    is_cut: bool,
}

impl Matches {
    /// Finds the names that hold every word of `query`, in any letter case.
    fn find(capture: &Capture, query: &str) -> Self {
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
        Self {
            names: found().map(|(id, _)| id).collect(),
            instances,
            is_cut: from < whole.end,
        }
    }

    pub(crate) fn has(&self, name: NameId) -> bool {
        self.names.contains(&name)
    }

    /// By start time.
    pub(crate) fn instances(&self) -> &[SpanInstance] {
        &self.instances
    }
}

#[derive(Default)]
pub(crate) struct SearchBox {
    pub(crate) query: String,
    pub(crate) wants_focus: bool,
    matches: BackgroundJob<String, Matches>,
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
        centre: Time,
    ) -> Option<PickedEvent> {
        let query = self.query.trim();
        if query.is_empty() {
            (self.matches, self.current, self.pending) = Default::default();
            return None;
        }
        self.matches.update(workers, query.into(), || {
            let (capture, query) = (capture.clone(), query.to_owned());
            move || Matches::find(&capture, &query)
        });
        if self.matches.key().is_none_or(|known| known != query) {
            self.current = None;
            return None;
        }
        let (step, found) = (self.pending.take()?, &self.matches.value()?.instances);
        let first = nearest(found, centre, |instance| instance.start)?;
        let after =
            |index: usize| (index as isize + step).rem_euclid(found.len() as isize) as usize;
        let index = *self.current.insert(self.current.map_or(first, after));
        PickedEvent::of_instance(capture, &found[index])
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
        let count = matches.instances.len() as u64;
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
