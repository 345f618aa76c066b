//! Looks at a machine's processes and at the recent captures, once a second.

use std::cmp::Reverse;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use orbit_control::Machine;
use orbit_files::library::RecentCapture;
use orbit_recorder::processes::{ProcessEntry, ProcessList};
use orbit_user::Dirs;

const PERIOD: Duration = Duration::from_secs(1);
/// How busy a process is can be told only from two listings, so the second is taken early.
const FIRST_PERIOD: Duration = Duration::from_millis(300);

#[derive(Clone, PartialEq)]
pub(super) struct ProcessRow {
    pub(super) process: ProcessEntry,
    /// Of one core. `None` until the process has been seen twice.
    pub(super) cpu_percent: Option<u64>,
}

#[derive(Clone, PartialEq)]
pub(super) struct MachineSnapshot {
    /// Games with the layer on come first, and then the busiest.
    pub(super) processes: Result<Vec<ProcessRow>, String>,
    pub(super) recent: Vec<RecentCapture>,
}

/// Its thread ends when it is dropped.
pub(super) struct MachineWatcher {
    sights: Receiver<MachineSnapshot>,
    hurry: Sender<()>,
}

fn rows(now: &ProcessList, before: &ProcessList) -> Vec<ProcessRow> {
    let elapsed = now.time_ns.saturating_sub(before.time_ns);
    let row = |process: &ProcessEntry| {
        let earlier = before
            .processes
            .binary_search_by_key(&process.pid, |it| it.pid)
            .ok();
        let ran = earlier.and_then(|at| process.cpu_ns.checked_sub(before.processes[at].cpu_ns));
        ProcessRow {
            cpu_percent: ran.and_then(|ran| ran.saturating_mul(100).checked_div(elapsed)),
            // So that rows which look the same are equal.
            process: ProcessEntry {
                cpu_ns: 0,
                ..process.clone()
            },
        }
    };
    let mut rows = Vec::from_iter(now.processes.iter().map(row));
    rows.sort_by_key(|row| {
        Reverse((
            row.process.has_layer,
            row.cpu_percent.unwrap_or(0),
            row.process.pid,
        ))
    });
    rows
}

impl MachineWatcher {
    pub(super) fn start(ctx: egui::Context, machine: Machine, dirs: Dirs) -> Self {
        let ((sender, sights), (hurry, hurried)) = (channel(), channel());
        std::thread::spawn(move || {
            let (mut last, mut before) = (None, ProcessList::default());
            loop {
                let processes = machine.processes(None).map_err(|error| error.to_string());
                let processes = processes.map(|now| {
                    let rows = rows(&now, &before);
                    before = now;
                    rows
                });
                let period = if last.is_none() { FIRST_PERIOD } else { PERIOD };
                let sight = MachineSnapshot {
                    processes,
                    recent: orbit_files::library::recent(&dirs),
                };
                if last.replace(sight.clone()).as_ref() != Some(&sight) {
                    let _ = sender.send(sight);
                    ctx.request_repaint();
                }
                if hurried.recv_timeout(period) == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
        });
        Self { sights, hurry }
    }

    pub(super) fn latest(&self) -> Option<MachineSnapshot> {
        self.sights.try_iter().last()
    }

    pub(super) fn hurry(&self) {
        let _ = self.hurry.send(());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn games_come_first_and_then_the_busiest() {
        let listing = |time_ns, all: &[(u32, u64)]| ProcessList {
            time_ns,
            processes: Vec::from_iter(all.iter().map(|&(pid, cpu_ns)| ProcessEntry {
                pid,
                cpu_ns,
                has_layer: pid == 2,
                ..ProcessEntry::default()
            })),
        };
        let before = listing(1000, &[(1, 9000), (2, 0), (3, 0)]);
        let now = listing(3000, &[(1, 9500), (2, 20), (3, 3000), (4, 70)]);
        let shown = Vec::from_iter(
            rows(&now, &before)
                .iter()
                .map(|row| (row.process.pid, row.cpu_percent)),
        );
        assert_eq!(
            shown,
            [(2, Some(1)), (3, Some(150)), (1, Some(25)), (4, None)]
        );
    }
}
