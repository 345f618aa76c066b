//! What the two threads of this source know of the game.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use orbit_process::ThreadDir;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::Context;

pub(super) struct GameState {
    gpu_address: Mutex<Option<String>>,
    /// The thread that waits for late frames cannot wait for the stop too, so the other one rings this.
    end: Option<OwnedFd>,
}

/// A thread of the game, while that shows frames. Where frames are the calls of a function, we do
/// not hear of them as they come, and the recorded process stands for the game.
pub(super) fn presenting_thread(context: &Context) -> Option<ThreadDir> {
    let pid = context.target.pid();
    let has_named_frames = !context.options.frame_tracks.is_empty();
    let presenting = context.pace.typical_frame().map(|(thread, _)| thread);
    presenting.or(has_named_frames.then_some(ThreadDir { pid, tid: pid }))
}

impl GameState {
    pub(super) fn new() -> Self {
        Self {
            gpu_address: Mutex::default(),
            end: eventfd(0, EventfdFlags::CLOEXEC).ok(),
        }
    }

    /// It can be read once the recording has ended.
    pub(super) fn end(&self) -> Option<BorrowedFd<'_>> {
        self.end.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn announce_end(&self) {
        // If this fails, the other thread notices at its next turn.
        let _ = self
            .end()
            .map(|it| rustix::io::write(it, &1_u64.to_ne_bytes()));
    }

    pub(super) fn gpu_address(&self) -> Option<String> {
        self.gpu_address.lock().clone()
    }

    pub(super) fn set_gpu_address(&self, address: Option<&str>) {
        *self.gpu_address.lock() = address.map(str::to_owned);
    }
}
