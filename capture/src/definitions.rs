//! What events refer to by id: names, tracks, modules, code locations, stacks and functions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::EventKind;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// Nothing, or unknown. Every capture defines it.
            pub const NONE: Self = Self(0);

            /// Ids are dense, so they can index a vector.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A [`Name`].
    NameId,
    /// A track.
    TrackId,
    /// A [`Module`].
    ModuleId,
    /// A [`Location`].
    LocationId,
    /// A [`StackNode`], which stands for the whole stack from its root to it.
    StackId,
    /// A [`Function`].
    FunctionId,
}

/// A piece of text, with the colour that the game gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub text: Arc<str>,
    /// Red, green, blue and alpha.
    pub color: Option<[u8; 4]>,
}

/// What a track holds, and so what its [`TrackInfo::id`] means.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum TrackKind {
    /// [`Present`](crate::Present)s to one window. The id tells windows apart.
    Presents,
    /// [`GpuSpan`](crate::GpuSpan)s of command buffers. The id tells queues apart.
    GpuCommandBuffers,
    /// [`GpuSpan`](crate::GpuSpan)s of markers, render passes and queue labels, with the id of
    /// their queue's command buffer track.
    GpuMarkers,
    /// [`GpuJob`](crate::GpuJob)s of one driver timeline.
    GpuJobs,
    /// [`Call`](crate::Call)s of the thread `id`.
    Calls,
    /// [`CallArguments`](crate::CallArguments) of the thread `id`.
    CallArguments,
    /// [`Call`](crate::Call)s that belong to no thread, and may overlap.
    Async,
    /// CPU [`Sample`](crate::Sample)s of the thread `id`.
    Samples,
    /// [`Sample`](crate::Sample)s taken at page faults of the thread `id`.
    PageFaults,
    /// [`Sample`](crate::Sample)s taken where the thread `id` blocked.
    WaitStacks,
    /// [`Sample`](crate::Sample)s taken where the thread `id` woke another.
    WakeStacks,
    /// [`Slice`](crate::Slice)s of the core `id`.
    Cpu,
    /// [`ThreadState`](crate::ThreadState)s of the thread `id`.
    ThreadStates,
    /// [`Counter`](crate::Counter) values. A name `group/series` is drawn with its group.
    Counter,
    /// [`Counter`](crate::Counter) values that are bytes.
    ByteCounter,
    /// [`Instant`](crate::Instant)s, such as vblanks.
    Instants,
    /// A kind from a later release, or a definition that was lost.
    #[default]
    #[serde(other)]
    Unknown,
}

impl TrackKind {
    /// Whether each event describes the time until the next one.
    pub(crate) fn holds_until_next(self) -> bool {
        matches!(self, Self::Counter | Self::ByteCounter | Self::WaitStacks)
    }

    pub(crate) fn events(self) -> Option<EventKind> {
        Some(match self {
            Self::Presents => EventKind::Present,
            Self::GpuCommandBuffers | Self::GpuMarkers => EventKind::GpuSpan,
            Self::GpuJobs => EventKind::GpuJob,
            Self::Calls | Self::Async => EventKind::Call,
            Self::CallArguments => EventKind::CallArguments,
            Self::Samples | Self::PageFaults | Self::WaitStacks | Self::WakeStacks => {
                EventKind::Sample
            }
            Self::Cpu => EventKind::Slice,
            Self::ThreadStates => EventKind::ThreadState,
            Self::Counter | Self::ByteCounter => EventKind::Counter,
            Self::Instants => EventKind::Instant,
            Self::Unknown => return None,
        })
    }
}

/// What marks the boundaries of frames. Whatever the source, each boundary is a
/// [`Present`](crate::Present).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FrameSource {
    /// The entries of `vkQueuePresentKHR` for one window.
    #[default]
    Vulkan,
    /// The buffer swaps of one GLX or EGL window.
    OpenGl,
    /// The starts of a hooked function, a scope or a GPU marker that the user named.
    Calls,
    /// Another tool's record of frame times, or a source of a later release.
    #[serde(other)]
    Log,
}

impl FrameSource {
    /// Whether the frames are those that a process showed in a window, which makes it a game.
    pub fn is_window(self) -> bool {
        matches!(self, Self::Vulkan | Self::OpenGl)
    }
}

/// What identifies a track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TrackInfo {
    pub kind: TrackKind,
    /// The process, or 0 for a track of the whole machine.
    pub pid: u32,
    pub id: u64,
    pub name: NameId,
    /// What a track of presents says about its origin. Read it with [`Self::frame_source`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) frames: Option<FrameSource>,
}

impl TrackInfo {
    /// Where its frames come from, or `None` if it is not a track of presents.
    pub fn frame_source(&self) -> Option<FrameSource> {
        // Tracks that state no source: a flight recorder gave its copies of calls the greatest id,
        // and a log has no process.
        let inferred = match (self.id, self.pid) {
            (u64::MAX, _) => FrameSource::Calls,
            (_, 0) => FrameSource::Log,
            _ => FrameSource::Vulkan,
        };
        (self.kind == TrackKind::Presents).then_some(self.frames.unwrap_or(inferred))
    }

    /// The thread, for the kinds of track that belong to one.
    pub fn tid(&self) -> Option<u32> {
        use TrackKind::*;
        let of_thread = matches!(
            self.kind,
            Calls | CallArguments | Samples | PageFaults | WaitStacks | WakeStacks | ThreadStates
        );
        of_thread.then_some(self.id as u32)
    }
}

/// An executable, a library, or a region of generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// As the game saw it, or a label such as `[vdso]` or `[jit]`.
    pub path: String,
    /// Lower-case hexadecimal; empty if the file has none.
    pub build_id: String,
    /// The file's size in bytes, or 0 if unknown.
    pub size: u64,
    /// For a file without a build id: the CRC-32 of its code, by which it is recognised later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_checksum: Option<u32>,
}

impl Module {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        match self.path.rsplit('/').next() {
            Some("") | None => "[unknown]",
            Some(name) => name,
        }
    }
}

/// A place in a module's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub module: ModuleId,
    /// As the module's own symbols count it. For a caller's frame it is the return address less
    /// one, which lies within the call.
    pub address: u64,
}

/// A node of the tree of all stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackNode {
    /// The callers, or [`StackId::NONE`] for an outermost frame. Always less than the node's id.
    pub parent: StackId,
    pub location: LocationId,
}

/// A function, whether it was called or inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub module: ModuleId,
    pub name: NameId,
}

/// One frame of a location's inline chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: FunctionId,
    /// [`NameId::NONE`] if unknown.
    pub file: NameId,
    /// 0 if unknown.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}
