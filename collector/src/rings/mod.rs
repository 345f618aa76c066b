//! Finds the rings of the recorded processes and drains them.
//!
//! A ring arrives by hand-over from a launched program, or is found in `/proc` by a scanning
//! thread. One thread drains them all, and gives each ring's records to the decoder for its kind.

mod drain;
mod find;
mod games;
mod gpu_timing_cost;
mod handover;
mod kinds;
mod listener;
mod source;
mod threads;

use std::io::ErrorKind;

use orbit_capture::Level;
use orbit_process::ProcessDir;

use crate::{Context, StartError, Target, Worker};
use drain::RingDrain;
pub use games::{RunningGame, games};
pub use handover::Handover;
pub(crate) use kinds::decoder;

/// Attaches to the rings that exist, and starts to drain them and to look for more.
pub(crate) fn start(
    context: &Context,
    handover: Option<Handover>,
) -> Result<Option<Worker>, StartError> {
    let mut drain = RingDrain::new(context, handover);
    let mut scanner = find::RingScanner::new(context);
    if let Target::Running(pid) = context.target {
        check_access(pid)?;
        // Another recorder's game is refused before anything is loaded into it.
        for scan in [find::RingScanner::scan, find::RingScanner::connect_and_scan] {
            for found in scan(&mut scanner, context) {
                drain.attach(found).map_err(StartError)?;
            }
        }
        if !drain.has_seen_game() {
            context.notice(Level::Warning, "layer", &games::why_no_frames(pid));
        }
    }
    let (found, arrivals) = crossbeam_channel::bounded(64);
    let scanner = Worker::spawn(context, "finder", move |context, stop| {
        scanner.run(context, stop, &found)
    })?;
    let worker = Worker::spawn(context, "rings", move |_, stop| {
        drain.run(stop, arrivals, scanner)
    })?;
    Ok(Some(worker))
}

fn check_access(pid: u32) -> Result<(), StartError> {
    let Err(error) = ProcessDir::new(pid).descriptors() else {
        return Ok(());
    };
    Err(StartError(match error.kind() {
        ErrorKind::NotFound => {
            format!("there is no process {pid}; `orbit record` alone lists the running games")
        }
        ErrorKind::PermissionDenied => format!(
            "no permission to record process {pid}, which is another user's or is protected; \
             run orbit as the user that runs it, or collect as root (--sudo)"
        ),
        _ => format!("cannot look into process {pid}: {error}"),
    }))
}
