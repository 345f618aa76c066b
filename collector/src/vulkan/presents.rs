//! Presents, on a track for each window.

use std::collections::VecDeque;

use orbit_capture::{FrameSource, Present, Time, TrackId, Writer};
use orbit_shared_mem::MalformedRecord;
use orbit_shared_mem::vulkan as records;
use rustc_hash::FxHashMap;

use super::game::LayerProcess;
use crate::display::DisplayDecoder;

/// More than the frames that a GPU can fall behind.
const RECENT: usize = 256;
const MAX_WINDOWS: usize = 4096;

struct PresentedWindow {
    track: TrackId,
    last: records::PresentRecord,
}

#[derive(Default)]
pub(crate) struct Presents {
    source: FrameSource,
    windows: FxHashMap<u64, PresentedWindow>,
    /// Presents and their threads. Any thread may present, so each waits a round in case an earlier
    /// one is still in another thread's lane.
    waiting: Vec<(records::PresentRecord, u32)>,
    settled_until: Time,
    last_loss: Time,
    recent: VecDeque<Time>,
    pub(crate) displays: DisplayDecoder,
}

impl Presents {
    pub(crate) fn new(source: FrameSource) -> Self {
        Self {
            source,
            ..Self::default()
        }
    }

    pub(crate) fn add(
        &mut self,
        present: records::PresentRecord,
        tid: u32,
        game: &mut LayerProcess,
    ) -> Result<(), MalformedRecord> {
        game.check(present.start_ns, present.end_ns)?;
        self.waiting.push((present, tid));
        Ok(())
    }

    pub(crate) fn note_loss(&mut self, now: Time) {
        self.last_loss = now;
    }

    /// The first recent present after `time`.
    pub(super) fn next_after(&self, time: Time) -> Option<Time> {
        self.recent
            .iter()
            .copied()
            .filter(|&present| present > time)
            .min()
    }

    pub(crate) fn settle(&mut self, game: &LayerProcess, writer: &mut Writer) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|it| it.0.start_ns);
        let settled = waiting.partition_point(|it| it.0.start_ns <= self.settled_until);
        self.settled_until = waiting.last().map_or(0, |it| it.0.start_ns);
        for (present, tid) in waiting.drain(..settled) {
            self.write(present, tid, game, writer);
        }
        self.waiting = waiting;
        self.displays.settle(writer);
    }

    fn write(
        &mut self,
        present: records::PresentRecord,
        tid: u32,
        game: &LayerProcess,
        writer: &mut Writer,
    ) {
        let (track, after_gap) = match self.windows.get_mut(&present.window) {
            Some(PresentedWindow { track, last }) => {
                let last = std::mem::replace(last, present);
                if shape(&last) != shape(&present) {
                    describe(&present, writer);
                }
                // A present is missing if the numbers skip. They start again from 0 with each
                // swapchain, so there a gap shows only by a loss since the last present.
                let follows = present.number == last.number.wrapping_add(1)
                    || present.number == 0 && self.last_loss < last.start_ns;
                (*track, !follows)
            }
            None => (self.open(present, game, writer), false),
        };
        let time = present.start_ns;
        self.displays
            .presented(present.window, present.number, time);
        let blocked = Some(present.end_ns - time);
        writer.push(
            track,
            Present {
                time,
                blocked,
                tid,
                after_gap,
            },
        );
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(time);
    }

    fn open(
        &mut self,
        present: records::PresentRecord,
        game: &LayerProcess,
        writer: &mut Writer,
    ) -> TrackId {
        if self.windows.len() == MAX_WINDOWS {
            // The writer counts what is pushed there as lost.
            return TrackId::NONE;
        }
        let mut name = writer.process_name(game.pid).unwrap_or("Frames").to_owned();
        if !self.windows.is_empty() {
            name = format!("{name} #{}", self.windows.len() + 1);
        }
        // A process that runs another program gets a new ring, and its windows are new ones.
        let id = game.link(self.windows.len() as u64 + 1);
        let track = writer.frame_track(self.source, game.pid, id, &name);
        self.displays
            .name_window(present.window, (game.pid, id), name);
        self.windows.insert(
            present.window,
            PresentedWindow {
                track,
                last: present,
            },
        );
        describe(&present, writer);
        track
    }
}

fn shape(present: &records::PresentRecord) -> (u32, u32, i32) {
    (present.width, present.height, present.mode)
}

fn describe(present: &records::PresentRecord, writer: &mut Writer) {
    // An OpenGL window has no swapchain.
    if present.width == 0 {
        return;
    }
    let mode = match present.mode {
        0 => "immediate",
        1 => "mailbox",
        2 => "FIFO",
        3 => "relaxed FIFO",
        _ => "another present mode",
    };
    writer.fact(
        "swapchain",
        &format!("{}x{}, {mode}", present.width, present.height),
    );
}
