//! What the collector knows about each kind of ring. A new in-game library gets a line in each table.

use orbit_capture::{FrameSource, LossSource};
use orbit_shared_mem::Kind;

use crate::ring_decoder::Decoder;
use crate::{Context, scopes, vulkan};

/// The source of the frames that a ring carries, whether or not the user has named a frame track.
fn frame_source(kind: Kind) -> Option<FrameSource> {
    match kind {
        Kind::Vulkan => Some(FrameSource::Vulkan),
        Kind::Instrument => None,
    }
}

/// Whether a process that has such a ring is a game, which is to say that it shows frames in a window.
pub(super) fn marks_game(kind: Kind) -> bool {
    frame_source(kind).is_some_and(FrameSource::is_window)
}

/// What the ring's losses affect. Its notices appear under the same label.
pub(super) fn loss_source(kind: Kind) -> LossSource {
    match kind {
        Kind::Vulkan => LossSource::Layer,
        Kind::Instrument => LossSource::Instrumentation,
    }
}

pub(crate) fn decoder(kind: Kind, context: &Context, pid: u32) -> Box<dyn Decoder> {
    match kind {
        Kind::Vulkan => vulkan::decoder(context, pid),
        Kind::Instrument => scopes::decoder(context, pid),
    }
}
