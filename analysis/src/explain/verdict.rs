//! What `explain` finds, as data. The fields are those of its JSON.

use orbit_capture::{ModuleId, Time, TimeRange, TrackId};
use serde::{Serialize, Serializer};

/// Declares an enum whose variants are written, in JSON and in text, as the given labels.
macro_rules! labelled {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        impl $name {
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.label())
            }
        }
    };
}

labelled! {
    /// Why a frame was late.
    CauseKind {
        /// A thread that makes the frame ran more code.
        Cpu = "cpu",
        /// The frame waited for another thread or process, which was running.
        Lock = "lock",
        Sleep = "sleep",
        Io = "io",
        PageFaults = "page-faults",
        Preempted = "preempted",
        Pipeline = "pipeline",
        GpuMemory = "gpu-memory",
        Gpu = "gpu",
        Present = "present",
        /// The same work ran slower, because a clock dropped or a quota ran out.
        Throttled = "throttled",
        /// Memory or video memory ran short, and the game's was taken away.
        MemoryPressure = "memory-pressure",
        /// A signal or a debugger stopped the game.
        Stopped = "stopped",
        /// The kernel made a thread wait for an atomic operation across two cache lines.
        SplitLock = "split-lock",
        /// Garbage collection.
        Gc = "gc",
        /// A managed runtime compiled or loaded code that was about to run.
        Jit = "jit",
        Unknown = "unknown",
    }
}

labelled! {
    /// How far a cause can be trusted.
    Confidence {
        /// The capture shows every link from the frame to the cause.
        Measured = "measured",
        /// At least one link is deduced from timing, or from what a call usually means.
        Inferred = "inferred",
    }
}

labelled! {
    /// How a thread on the critical path depended on the next one.
    Dependency {
        /// The kernel saw the next thread wake it.
        Woken = "woken",
        /// The next thread created it.
        Created = "created",
        /// It was blocked, and the next thread finished something unusual just as the wait ended.
        Blocked = "blocked",
        /// It spun, yielded or napped until the next thread finished.
        Polled = "polled",
        /// It was ready to run, and the next thread had its core.
        Preempted = "preempted",
    }
}

labelled! {
    EpisodeKind {
        /// Every frame is slow for a while, as on a loading screen or in a heavy scene.
        SlowStretch = "slow-stretch",
        /// Every few frames, one is slow.
        UnevenRhythm = "uneven-rhythm",
        /// Frames became slow at once, and stayed so to the end.
        LastingSlowdown = "lasting-slowdown",
        /// Frames became slower and slower.
        GradualDecline = "gradual-decline",
        /// The game lived on after its last frame, and never finished another.
        Freeze = "freeze",
    }
}

labelled! {
    /// What sets the pace of ordinary frames.
    Bound {
        Cpu = "cpu",
        Gpu = "gpu",
        Presentation = "presentation",
        Limiter = "limiter",
        Unknown = "unknown",
    }
}

labelled! {
    /// What is wrong with a set-up.
    SetupKind {
        SoftwareRendering = "software-rendering",
        IntegratedGpu = "integrated-gpu",
        ValidationLayer = "validation-layer",
        PowerSaving = "power-saving",
        WineSync = "wine-sync",
        ShaderCacheOff = "shader-cache-off",
        ShaderCacheFull = "shader-cache-full",
        ShaderCacheUnwritable = "shader-cache-unwritable",
    }
}

/// Something about the set-up that costs time in the whole capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SetupFinding {
    pub kind: SetupKind,
    pub summary: String,
    pub remedy: String,
}

/// The one change that would win back most time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BestRemedy {
    pub remedy: String,
    /// The time lost to the causes that it is the remedy for.
    pub lost_ns: u64,
}

labelled! {
    /// Why the screen was uneven or late although the game's frames were not slow.
    DisplayFindingKind {
        /// A frame was ready too late for its refresh, so the one before it was shown again.
        MissedRefresh = "missed-refresh",
        /// The game keeps a pace of its own, which slides against the display's.
        LimiterBeat = "limiter-beat",
        /// A frame was ready in time, and still was not shown.
        LateCompositor = "late-compositor",
        /// Finished frames wait behind others.
        FrameQueue = "frame-queue",
    }
}

/// All the frames that the screen showed badly for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DisplayFinding {
    pub kind: DisplayFindingKind,
    /// The frames that came to the screen late, out of step, or through the queue.
    pub frames: Vec<usize>,
    /// How much longer than usual the frames before them stayed on screen, in all.
    pub lost_ns: u64,
    pub summary: String,
    pub remedy: String,
    pub confidence: Confidence,
}

/// Where on the timeline a claim can be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub track: EvidenceTrack,
    pub range: TimeRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvidenceTrack {
    Thread(u32),
    GpuQueue(TrackId),
}

/// One thread on the way from a frame to a cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChainLink {
    pub tid: u32,
    /// How it depended on the next thread.
    pub dependency: Dependency,
    /// The same in words, with the place where it waited.
    pub summary: String,
}

/// A pipeline, a shader object or an OpenGL program that was compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CompiledPipeline {
    pub name: String,
    pub shaders: String,
    /// What the game's pipeline cache did for it.
    pub cache: &'static str,
    pub duration_ns: Option<u64>,
}

/// One part of the time that a frame or an episode lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub excess_ns: u64,
    /// The thread on which the time was spent; if there were several, the one that spent most.
    pub tid: Option<u32>,
    /// Code, a Vulkan call, a marker or a process, depending on the kind.
    pub culprit: Option<String>,
    /// The verdict, in one line.
    pub summary: String,
    /// What to change, in one or two sentences.
    pub remedy: String,
    pub confidence: Confidence,
    /// `file:line` in the game's own source, where lines are known.
    pub location: Option<String>,
    /// For `io` and `page-faults`, the file.
    pub file: Option<String>,
    /// For `io` and `page-faults`, what was done: `read`, `fsync`, `mapped file`, `swap` and so on.
    pub operation: Option<String>,
    /// The file name of an overlay, a layer or a preloaded library in which the time was spent.
    pub library: Option<String>,
    /// Another process that took the cores, the disk or the GPU, or that stopped the game.
    pub process: Option<String>,
    /// The threads that waited for it, the frame's own first.
    pub waiting_tids: Vec<u32>,
    /// The same threads, with how each one waited.
    pub chain: Vec<ChainLink>,
    /// For `gc`, how long the game was held still.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_ns: Option<u64>,
    /// For `pipeline`, the costliest of those that were compiled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipelines: Vec<CompiledPipeline>,
    /// The culprit's module, if that has no symbols for it.
    #[serde(skip)]
    pub unnamed_module: Option<ModuleId>,
    /// What it has in common with the like causes of other frames.
    #[serde(skip)]
    pub title: String,
    /// The critical path, from the frame's thread to the cause, which is last.
    #[serde(skip)]
    pub evidence: Vec<Evidence>,
}

/// One part of a whole frame, whether or not typical frames have it too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FramePart {
    pub kind: CauseKind,
    pub duration_ns: u64,
    pub tid: Option<u32>,
    pub culprit: Option<String>,
    pub summary: String,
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
    /// The index of the episode whose worst frame it is.
    pub episode: Option<usize>,
    /// Reasons to trust the verdict less.
    pub caveats: Vec<String>,
    /// The whole critical path of a frame that was asked for by number, largest part first. The
    /// parts add up to the duration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breakdown: Vec<FramePart>,
    /// The numbers of the frames that it was compared with.
    #[serde(skip)]
    pub typical_frames: Vec<usize>,
}

impl Hitch {
    pub fn excess(&self) -> u64 {
        self.duration_ns.saturating_sub(self.typical_ns)
    }

    /// The kind of its largest cause.
    pub fn kind(&self) -> CauseKind {
        (self.causes.first()).map_or(CauseKind::Unknown, |cause| cause.kind)
    }
}

/// Many slow frames that make one finding. A freeze has no frame of its own, so its three frame
/// numbers are all that of the last frame before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Episode {
    pub kind: EpisodeKind,
    pub first_frame: usize,
    pub last_frame: usize,
    pub worst_frame: usize,
    pub start_ns: Time,
    pub duration_ns: u64,
    /// The duration of a good frame, with which its frames are compared.
    pub typical_ns: u64,
    /// The median duration of its slow frames.
    pub slow_ns: u64,
    /// The time that all its frames took beyond good ones.
    pub lost_ns: u64,
    /// Largest first. Their excesses add up to the time lost.
    pub causes: Vec<Cause>,
}

/// Hitches with the same largest cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HitchGroup {
    pub kind: CauseKind,
    pub title: String,
    /// The culprit of its worst hitch.
    pub culprit: Option<String>,
    /// The remedy for that hitch's largest cause.
    pub remedy: Option<String>,
    pub frames: Vec<usize>,
    /// The whole excess of its hitches.
    pub lost_ns: u64,
    /// If they recur at a fixed period.
    pub period_ns: Option<u64>,
}

/// How much more work an ordinary frame could take before it would get longer. A figure is `None`
/// where the capture does not show it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Headroom {
    /// The mean duration of an ordinary frame.
    pub frame_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub gpu_ns: Option<u64>,
}

/// Every hitch and episode of a frame track, and what they have in common.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub track: String,
    pub frames: usize,
    /// In time order.
    pub hitches: Vec<Hitch>,
    /// In time order.
    pub episodes: Vec<Episode>,
    /// By time lost.
    pub groups: Vec<HitchGroup>,
    /// The time lost to hitches and episodes together, with each frame counted once.
    pub lost_ns: u64,
    pub best_remedy: Option<BestRemedy>,
    /// What is wrong with the set-up.
    pub findings: Vec<SetupFinding>,
    pub bound: Bound,
    pub headroom: Headroom,
    /// Stutter and latency that show only on screen, the costliest first.
    pub display: Vec<DisplayFinding>,
    /// Evidence that the capture lacks, and how to get it.
    pub notes: Vec<String>,
}
