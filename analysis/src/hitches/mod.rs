//! Finds the frames that took too long, and says why. `docs/hitches.md` has the method.

mod activity;
mod causes;
mod code;
mod excess;
mod find;
mod gpu;
mod summary;
#[cfg(test)]
mod tests;
mod wording;

use std::ops::Range;

use orbit_capture::{Capture, Time, TimeRange, TrackId};
use rayon::prelude::*;
use serde::Serialize;

pub use self::find::{Episode, EpisodeKind, FEWEST_FRAMES, Findings, find};
pub use self::summary::{Bound, Group};
use crate::frames::FrameTrack;

/// Why a frame was late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cpu,
    Lock,
    Sleep,
    Io,
    PageFaults,
    Preempted,
    Pipeline,
    GpuMemory,
    Gpu,
    Present,
    Unknown,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::Cpu,
        Self::Lock,
        Self::Sleep,
        Self::Io,
        Self::PageFaults,
        Self::Preempted,
        Self::Pipeline,
        Self::GpuMemory,
        Self::Gpu,
        Self::Present,
        Self::Unknown,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Lock => "lock",
            Self::Sleep => "sleep",
            Self::Io => "io",
            Self::PageFaults => "page-faults",
            Self::Preempted => "preempted",
            Self::Pipeline => "pipeline",
            Self::GpuMemory => "gpu-memory",
            Self::Gpu => "gpu",
            Self::Present => "present",
            Self::Unknown => "unknown",
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.label())
    }
}

/// Where on the timeline a claim can be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub place: Place,
    pub range: TimeRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Thread(u32),
    /// A GPU queue.
    Track(TrackId),
}

/// One part of a frame's excess over a typical frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub kind: Kind,
    pub excess_ns: u64,
    /// The thread on which the time was spent.
    pub tid: Option<u32>,
    /// Code, a Vulkan call, a marker or a process, depending on the kind.
    pub culprit: Option<String>,
    pub summary: String,
    /// The threads that waited for it, the frame's own first.
    pub waiting_tids: Vec<u32>,
    /// What it has in common with the like causes of other hitches.
    #[serde(skip)]
    title: String,
    /// The critical path, from the frame's thread to the cause, which is last.
    #[serde(skip)]
    pub evidence: Vec<Evidence>,
}

/// A frame, and why it took longer than those around it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hitch {
    pub frame: usize,
    pub start_ns: Time,
    pub duration_ns: u64,
    pub typical_ns: u64,
    /// Largest first. Their excesses add up to the duration less the typical one.
    pub causes: Vec<Cause>,
    /// The episode whose worst frame it is.
    pub episode: Option<usize>,
    /// Reasons to trust the verdict less.
    pub caveats: Vec<String>,
    /// The numbers of the frames that it was compared with.
    #[serde(skip)]
    pub typical_frames: Vec<usize>,
}

impl Hitch {
    pub fn excess(&self) -> u64 {
        self.duration_ns.saturating_sub(self.typical_ns)
    }

    /// The kind of its largest cause.
    pub fn kind(&self) -> Kind {
        self.causes
            .first()
            .map_or(Kind::Unknown, |cause| cause.kind)
    }
}

/// Every hitch of a frame track, and what they have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    pub track: String,
    pub frames: usize,
    /// In time order.
    pub hitches: Vec<Hitch>,
    pub episodes: Vec<Episode>,
    /// By time lost.
    pub groups: Vec<Group>,
    /// What sets the pace of ordinary frames.
    pub bound: Bound,
    /// Evidence that the capture lacks, and how to get it.
    pub notes: Vec<String>,
}

/// Explains the hitches among the frames `numbers`: those that stand out from their neighbours, or
/// those over `budget` if there is one.
pub fn explain(
    capture: &Capture,
    track: &FrameTrack,
    numbers: Range<usize>,
    budget: Option<u64>,
) -> Explanation {
    let findings = find(&track.frames, budget);
    let mut episodes = findings.episodes.clone();
    episodes.retain(|it| it.first_frame < numbers.end && it.last_frame >= numbers.start);
    let wanted = findings
        .hitches
        .iter()
        .filter(|number| numbers.contains(number));
    let hitches: Vec<Hitch> = Vec::from_iter(wanted)
        .into_par_iter()
        .map(|&number| Hitch {
            episode: episodes.iter().position(|it| it.worst_frame == number),
            ..explain_frame(capture, track, &findings, number)
        })
        .collect();
    let mut notes = wording::missing_evidence(capture);
    if track.frames.len() < FEWEST_FRAMES {
        notes.insert(
            0,
            format!("there are too few frames to tell what is typical: it takes {FEWEST_FRAMES}"),
        );
    }
    Explanation {
        track: track.name.clone(),
        frames: numbers.len(),
        groups: summary::groups(&hitches),
        bound: summary::bound(capture, track, &findings, numbers),
        hitches,
        episodes,
        notes,
    }
}

/// Compares any frame of `track`, slow or not, with the typical ones around it.
pub fn explain_frame(
    capture: &Capture,
    track: &FrameTrack,
    findings: &Findings,
    number: usize,
) -> Hitch {
    let frame = track.frames[number];
    let typical_frames = findings.typical_frames(&track.frames, number);
    let typical = Vec::from_iter(typical_frames.iter().map(|number| track.frames[*number]));
    let typical_ns = findings.typical_duration(number);
    Hitch {
        frame: number,
        start_ns: frame.start,
        duration_ns: frame.duration(),
        typical_ns,
        causes: causes::of_frame(capture, track.pid, &frame, &typical, typical_ns),
        episode: None,
        caveats: wording::caveats(capture, &frame),
        typical_frames,
    }
}
