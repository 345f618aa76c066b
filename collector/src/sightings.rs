//! Tells the sources of processes that belong to the recording, and that they may have missed.
//!
//! Perf events pass from a process to its children, which covers most games. They miss a game that
//! is started by a process outside our tree, as Flatpak's portal does, and one behind a program
//! with a file capability, such as gamescope: the kernel ends a process's events when it runs one.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::Time;
use orbit_shared_mem::now_ns;
use parking_lot::Mutex;

/// How a process is known to belong to the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SightedBy {
    /// Its ring has arrived, so it is a game.
    Ring,
    /// It was found in `/proc`, where it is found again at every scan.
    Scan,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting {
    pub pid: u32,
    pub sighted_by: SightedBy,
    time: Time,
}

/// Sends each sighting to every source that has subscribed.
#[derive(Default)]
pub(crate) struct SightingBroadcast {
    subscribers: Mutex<Vec<Sender<Sighting>>>,
}

impl SightingBroadcast {
    pub(crate) fn subscribe(&self) -> SightingInbox {
        let (sender, receiver) = crossbeam_channel::unbounded();
        self.subscribers.lock().push(sender);
        SightingInbox {
            receiver,
            early: VecDeque::new(),
        }
    }

    pub(crate) fn send(&self, pid: u32, sighted_by: SightedBy) {
        let sighting = Sighting {
            pid,
            sighted_by,
            time: now_ns(),
        };
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| subscriber.send(sighting).is_ok());
    }
}

/// One source's sightings.
pub(crate) struct SightingInbox {
    receiver: Receiver<Sighting>,
    early: VecDeque<Sighting>,
}

impl SightingInbox {
    /// The next sighting from before `read_until`. A source must first have read its perf records
    /// that far, or it would take a child whose fork it has yet to read for one that it missed.
    pub(crate) fn next(&mut self, read_until: Time) -> Option<Sighting> {
        self.early.extend(self.receiver.try_iter());
        self.early.pop_front_if(|it| it.time <= read_until)
    }
}
