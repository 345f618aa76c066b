//! Brings another machine's modules into the symbol cache, for source and disassembly later.

use std::path::PathBuf;

use orbit_annotate::symbols;
use orbit_capture::Capture;
use orbit_control::Machine;

use super::signals::{CaughtSignals, POLL};
use crate::text::say;

/// Those that the capture's stacks run through, the most used first, until a signal comes.
pub(super) fn modules(
    capture: Capture,
    machine: &Machine,
    locations: Vec<PathBuf>,
    signals: &CaughtSignals,
) {
    let mut used = symbols::coverage(&capture);
    used.retain(|module| module.path.starts_with('/'));
    if used.is_empty() {
        return;
    }
    say(
        "fetching the modules that this machine lacks, for source and disassembly; Ctrl-C skips that",
    );
    let machine = machine.clone();
    let fetching = std::thread::spawn(move || {
        used.retain(|module| !machine.fetch(&capture, module.id, locations.clone()));
        if !used.is_empty() {
            let names = Vec::from_iter(used.iter().map(|module| module.name.as_str()));
            say(format_args!("note: could not fetch {}", names.join(", ")));
        }
    });
    while !fetching.is_finished() && signals.take().is_none() {
        std::thread::sleep(POLL);
    }
}
