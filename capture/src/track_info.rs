//! What identifies a track, and where a track of frames comes from.

use serde::{Deserialize, Serialize};

use crate::definitions::NameId;
use crate::events::{Cell, DynEvent, TrackIdentity, TrackKind, TrackOwner};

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
        (self.kind.declaration()?.owner == TrackOwner::Thread).then_some(self.id as u32)
    }

    /// Appends the cells of one of its events, for the [columns](crate::TrackDeclaration::columns)
    /// of its kind.
    pub fn write_row(&self, event: &DynEvent, row: &mut Vec<Cell<'static>>) {
        let Self { pid, id, name, .. } = *self;
        let identity = TrackIdentity {
            pid,
            tid: self.tid(),
            id,
            name,
        };
        if let Some(declaration) = self.kind.declaration() {
            declaration.write_row(&identity, event, row);
        }
    }
}
