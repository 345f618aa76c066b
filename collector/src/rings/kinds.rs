//! What the collector knows about each kind of ring. A new in-game library gets a line in each table.

use orbit_capture::{FrameSource, LossSource};
use orbit_shared_mem::RingKind;

use crate::ring_decoder::RingDecoder;
use crate::{Context, opengl, scopes, vulkan};

/// The source of the frames that a ring carries, whether or not the user has named a frame track.
fn frame_source(kind: RingKind) -> Option<FrameSource> {
    match kind {
        RingKind::Vulkan => Some(FrameSource::Vulkan),
        RingKind::OpenGl => Some(FrameSource::OpenGl),
        RingKind::Instrument => None,
    }
}

/// Whether a process that has such a ring is a game, which is to say that it shows frames in a window.
pub(super) fn marks_game(kind: RingKind) -> bool {
    frame_source(kind).is_some_and(FrameSource::is_window)
}

/// What the ring's losses affect. Its notices appear under the same label.
pub(super) fn loss_source(kind: RingKind) -> LossSource {
    match kind {
        RingKind::Vulkan => LossSource::Layer,
        RingKind::OpenGl => LossSource::OpenGl,
        RingKind::Instrument => LossSource::Instrumentation,
    }
}

pub(crate) fn decoder(kind: RingKind, context: &Context, pid: u32) -> Box<dyn RingDecoder> {
    match kind {
        RingKind::Vulkan => vulkan::decoder(context, pid),
        RingKind::OpenGl => opengl::decoder(context, pid),
        RingKind::Instrument => scopes::decoder(context, pid),
    }
}
