//! The Compare tab: this capture against an earlier one.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use egui::{Align2, Color32, Label, RichText, Ui, pos2};
use orbit_analysis::Selection;
use orbit_analysis::compare::{ComparedRun, Statistic, TimeChange, compare};
use orbit_analysis::frames::{FrameTrack, frame_tracks, named_track};
use orbit_analysis::samples::{CallTree, CallTreeNode, Measure, Profile};
use orbit_analysis::stats::Sorted;
use orbit_capture::{ALL_TIME, Capture, FrameSource};
use orbit_files::Document;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::tab::Tab;
use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::flame::{self, FlameBox};
use crate::jobs::BackgroundJob;
use crate::picker::FilePicker;
use crate::table::{TableView, halves};
use crate::{theme, units, widgets};

/// Of the earlier capture and of this one.
const SIDES: [(&str, Color32); 2] = [("before", theme::ACCENT), ("after", theme::WARNING)];

struct ComparedCaptures {
    /// Each with its name and its kind.
    changes: Vec<(String, &'static str, TimeChange)>,
    notes: Vec<String>,
    durations: [Sorted; 2],
    flames: Vec<FlameBox>,
    /// Nanoseconds a frame, before and after, by the key of a box.
    costs: FxHashMap<u64, [f64; 2]>,
}

impl ComparedCaptures {
    fn new(earlier: &Path, capture: &Capture, track: &FrameTrack) -> Result<Self, String> {
        let before = Document::open(earlier)
            .map_err(|error| error.to_string())?
            .capture;
        let sides = [(&before, &counterpart(track, &before)?), (capture, track)];
        let runs =
            sides.map(|(capture, track)| ComparedRun::new(capture, track, &Selection::all()));
        let comparison = compare(&runs[..1], &runs[1..]);
        let statistics = comparison.frame_time.into_iter();
        let statistics = statistics.map(|(it, change)| ("Frame time".into(), name_of(it), change));
        let items = [comparison.gpu, comparison.calls, comparison.functions]
            .into_iter()
            .flatten();
        let (flames, costs) = difference(sides);
        Ok(Self {
            changes: statistics
                .chain(items.map(|item| (item.name, item.kind, item.change)))
                .collect(),
            notes: comparison.notes,
            durations: runs.map(|run| run.durations),
            flames,
            costs,
        })
    }
}

/// The frames of `earlier` that are defined as those of `track` are. Frames of a scope are never
/// compared with presents, which may come at quite another rate.
fn counterpart(track: &FrameTrack, earlier: &Capture) -> Result<FrameTrack, String> {
    let has_frames = |other: &FrameTrack| !other.frames_in(&ALL_TIME).is_empty();
    if track.source == FrameSource::Calls {
        let same = named_track(earlier, &track.name).filter(has_frames);
        return same.ok_or(format!("That capture has no frames of {}.", track.name));
    }
    let mut windows = frame_tracks(earlier);
    windows.retain(|other| other.source != FrameSource::Calls && has_frames(other));
    let namesake = windows.iter().position(|other| other.name == track.name);
    let same = windows.into_iter().nth(namesake.unwrap_or(0));
    same.ok_or("That capture has no presented frames.".into())
}

fn name_of(statistic: Statistic) -> &'static str {
    use Statistic::*;
    match statistic {
        Mean => "mean",
        P50 => "median",
        P95 => "p95",
        P99 => "p99",
    }
}

/// Visits a tree with a hash of the names from its root to each node, which holds across builds.
fn walk_by_name(
    tree: &mut CallTree,
    capture: &Capture,
    mut visit: impl FnMut(u64, &CallTreeNode) -> bool,
) {
    let mut path: Vec<u64> = Vec::new();
    tree.walk(|_, node| {
        path.truncate(node.depth as usize);
        let hash = FxBuildHasher.hash_one((path.last(), node.label.name(capture)));
        path.push(hash);
        visit(hash, node)
    });
}

/// The later side's flame graph, red where it costs more a frame and blue where less. It is empty
/// unless both sides have samples.
fn difference(sides: [(&Capture, &FrameTrack); 2]) -> (Vec<FlameBox>, FxHashMap<u64, [f64; 2]>) {
    let [mut before, mut after] = sides.map(|(capture, track)| {
        let frames = track.frames_in(&ALL_TIME);
        let range = frames[0].start..frames[frames.len() - 1].end;
        Profile::new(
            capture,
            &Selection::during(range).within(capture),
            Measure::Cpu,
        )
        .bottom_up()
    });
    if [&before, &after]
        .iter()
        .any(|tree| tree.node(CallTree::ROOT).inclusive.weight == 0)
    {
        return Default::default();
    }
    let each_frame =
        |weight: u64, side: usize| weight as f64 / sides[side].1.frames_in(&ALL_TIME).len() as f64;
    let mut blocks = flame::blocks(&mut after, sides[1].0, &[]);
    let costs = blocks
        .iter()
        .map(|block| (block.key, [0.0, each_frame(block.cost.weight, 1)]));
    let (mut costs, mut keys): (FxHashMap<_, _>, _) = (costs.collect(), FxHashMap::default());
    walk_by_name(&mut after, sides[1].0, |hash, node| {
        keys.insert(hash, node.key);
        costs.contains_key(&node.key)
    });
    walk_by_name(&mut before, sides[0].0, |hash, node| {
        let cost = keys.get(&hash).and_then(|key| costs.get_mut(key));
        cost.map(|cost| cost[0] += each_frame(node.inclusive.weight, 0))
            .is_some()
    });
    for block in &mut blocks {
        let [before, after] = costs[&block.key];
        block.fill = flame::change_fill(before, after);
    }
    (blocks, costs)
}

#[derive(Default)]
pub(super) struct CompareTab {
    earlier: Option<PathBuf>,
    picker: Option<FilePicker>,
    compared: BackgroundJob<(PathBuf, Option<u64>, String), Result<ComparedCaptures, String>>,
}

impl Tab for CompareTab {
    fn title(&self) -> &'static str {
        "Compare"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let Some(track) = context.frame_track().filter(|_| !context.is_loading()) else {
            return widgets::empty_state(
                ui,
                "Nothing to compare",
                "It takes a capture with frames.",
            );
        };
        let chosen =
            FilePicker::dialog(&mut self.picker, ui.ctx(), context.workers, "Compare with");
        self.earlier = chosen.or(self.earlier.take());
        let compared = self.earlier.clone().and_then(|earlier| {
            let key = (
                earlier.clone(),
                context.settled_version(),
                track.name.clone(),
            );
            self.compared.update(&context.unhurried(), key.clone(), || {
                let (capture, track) = (context.capture.clone(), track.clone());
                move || ComparedCaptures::new(&earlier, &capture, &track)
            });
            self.compared
                .value()
                .filter(|_| self.compared.key() == Some(&key))
        });
        ui.horizontal(|ui| {
            if ui.button("Choose an earlier capture…").clicked() {
                self.picker = Some(FilePicker::new(&context.app.dirs.captures().join("")));
            }
            let remark = match compared {
                Some(Ok(compared)) => compared.notes.join("; "),
                Some(Err(problem)) => problem.clone(),
                None if self.earlier.is_some() => "Comparing…".into(),
                None => "Whole captures are compared, per frame.".into(),
            };
            ui.add(Label::new(RichText::new(remark).weak()).truncate());
        });
        let Some(Ok(compared)) = compared else { return };
        let [mut left, mut right] = halves(ui, 0.52);
        changes_ui(&mut left, &compared.changes);
        let [middle, mut right] = halves(&mut right, 0.42);
        distributions_ui(&middle, &compared.durations);
        flame::graph_ui(&mut right, context.capture, &compared.flames, |block| {
            let [before, after] = compared.costs[&block.key].map(|ns| units::duration(ns as u64));
            format!("{after} a frame; before: {before}")
        });
    }
}

fn changes_ui(ui: &mut Ui, changes: &[(String, &str, TimeChange)]) {
    let columns = [
        ("Per frame", 0.0),
        ("Before", 66.0),
        ("After", 66.0),
        ("Change", 66.0),
        ("95% interval", 130.0),
    ];
    TableView::new(&columns, changes.len()).ui(ui, "changes", |index, row| {
        let (name, kind, change) = &changes[index];
        let color = match change.significant {
            true => SIDES[usize::from(change.change_ns > 0.0)].1,
            false => theme::TEXT,
        };
        row.name(0.0, name, kind, color);
        row.number(1, units::duration(change.before_ns.round() as u64));
        row.number(2, units::duration(change.after_ns.round() as u64));
        row.number(
            3,
            change
                .change_percent
                .map_or("new".into(), |it| format!("{it:+.1}%")),
        );
        let interval = change
            .interval_percent
            .map(|[low, high]| format!("{low:+.1}% to {high:+.1}%"));
        row.number(4, interval.unwrap_or(units::UNKNOWN.into()));
    });
}

/// Each side's frame time at every percentile from 1 to 99.
fn distributions_ui(ui: &Ui, durations: &[Sorted; 2]) {
    let area = ui.max_rect();
    let plot = area.with_max_y(area.bottom() - 14.0);
    let mut canvas = Canvas::new(ui.painter(), area);
    canvas.fill_rect(plot, theme::CANVAS);
    let top = durations
        .iter()
        .filter_map(|side| side.percentile(99))
        .max()
        .unwrap_or(0)
        .max(1);
    let mut corner = canvas.note(
        plot.left_top(),
        Align2::LEFT_TOP,
        units::duration(top),
        theme::WEAK,
    );
    for (side, (name, color)) in durations.iter().zip(SIDES) {
        let point = |percent: usize| {
            let height = side.percentile(percent).unwrap_or(0) as f32 / top as f32;
            plot.shrink(2.0)
                .lerp_inside([percent as f32 / 100.0, 1.0 - height])
        };
        canvas.line((1..100).map(point).collect(), (1.5, color));
        corner = canvas.note(
            pos2(corner.right() + 10.0, corner.top()),
            Align2::LEFT_TOP,
            name,
            color,
        );
    }
    canvas.note(
        area.center_bottom(),
        Align2::CENTER_BOTTOM,
        "frame time, from p1 to p99",
        theme::WEAK,
    );
}
