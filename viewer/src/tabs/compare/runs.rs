//! Reads the runs of both sides, and compares them.

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;

use orbit_analysis::Selection;
use orbit_analysis::compare::{ComparedRun, Comparison, Gate, compare};
use orbit_analysis::frames::{FrameTrack, frame_tracks, named_track};
use orbit_analysis::samples::{CallTree, CallTreeNode, Measure, Profile};
use orbit_analysis::stats::Sorted;
use orbit_capture::{ALL_TIME, Capture, FrameSource};
use orbit_files::Document;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::flame::{self, FlameBox};

/// The limit of the gate whose verdict the tab leads with.
pub(super) const GATE_PERCENT: f64 = 5.0;
/// Further callers are mostly the same start of a thread under every function.
const FLAME_LEVELS: u32 = 4;

/// The files of the runs before the change, and of those after it besides the open capture.
pub(super) type RunFiles = [Vec<PathBuf>; 2];

pub(super) struct ComparedCaptures {
    pub(super) comparison: Comparison,
    /// `None` if the runs are too short to judge.
    pub(super) gate: Option<Gate>,
    /// The frame times of each run of each side.
    pub(super) durations: [Vec<Sorted>; 2],
    /// The open capture against the first earlier run.
    pub(super) flames: Vec<FlameBox>,
    /// Nanoseconds a frame, before and after, by the key of a box.
    pub(super) costs: FxHashMap<u64, [f64; 2]>,
}

impl ComparedCaptures {
    /// There is at least one earlier run. Only one file at a time is held in memory.
    pub(super) fn new(
        files: &RunFiles,
        capture: &Capture,
        track: &Arc<FrameTrack>,
    ) -> Result<Self, String> {
        let mut sides = [
            Vec::new(),
            vec![ComparedRun::new(capture, track, &Selection::all())],
        ];
        let mut graph = None;
        for (runs, files) in sides.iter_mut().zip(files) {
            for file in files {
                let other = Document::open(file)
                    .map_err(|error| error.to_string())?
                    .capture;
                let name = file.file_name().unwrap_or_default().display();
                let frames = counterpart(track, &other)
                    .map_err(|why| format!("Cannot compare {name}: {why}."))?;
                graph.get_or_insert_with(|| difference([(&other, &frames), (capture, track)]));
                runs.push(ComparedRun::new(&other, &frames, &Selection::all()));
            }
        }
        let (comparison, mut gate) = (compare(&sides[0], &sides[1]), Gate::default());
        let judged = gate.limit_change([&sides[0], &sides[1]], &comparison, GATE_PERCENT, &[]);
        let (mut flames, costs) = graph.unwrap_or_default();
        flames.retain(|block| block.depth <= FLAME_LEVELS);
        Ok(Self {
            comparison,
            gate: judged.is_ok().then_some(gate),
            durations: sides.map(|runs| runs.into_iter().map(|run| run.durations).collect()),
            flames,
            costs,
        })
    }
}

/// The frames of `other_run` that are defined as those of `track` are. Frames of a scope are never
/// compared with presents, which may come at quite another rate.
fn counterpart(track: &FrameTrack, other_run: &Capture) -> Result<FrameTrack, String> {
    let has_frames = |other: &FrameTrack| !other.frames_in(&ALL_TIME).is_empty();
    if track.source == FrameSource::Calls {
        let same = named_track(other_run, &track.name).filter(has_frames);
        return same.ok_or(format!("it has no frames of {}", track.name));
    }
    let mut windows = frame_tracks(other_run);
    windows.retain(|other| other.source != FrameSource::Calls && has_frames(other));
    let namesake = windows.iter().position(|other| other.name == track.name);
    let same = windows.into_iter().nth(namesake.unwrap_or(0));
    same.ok_or("it has no presented frames".into())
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
