//! Chooses what `orbit record` records.

use std::thread::sleep;
use std::time::Duration;

use anyhow::bail;
use orbit_analysis::units::printable;
use orbit_control::Machine;
use orbit_launch::Launch;
use orbit_recorder::RecordingSubject;
use orbit_recorder::processes::ProcessEntry;

use super::args::RecordArgs;
use super::signals::CaughtSignals;
use crate::text::say;

const POLL: Duration = Duration::from_millis(100);

pub(super) fn choose(
    args: &RecordArgs,
    machine: &Machine,
    signals: &CaughtSignals,
) -> anyhow::Result<RecordingSubject> {
    if let [program, arguments @ ..] = &args.command[..] {
        return Ok(RecordingSubject::Launch(Launch {
            program: program.clone(),
            arguments: arguments.to_vec(),
            directory: args.directory.clone(),
            environment: args.env.clone(),
            ..Launch::default()
        }));
    }
    let candidates = match (args.pid, &args.name) {
        (Some(pid), _) => return Ok(RecordingSubject::Attach(pid)),
        (None, Some(name)) => wait_for(name, machine, signals)?,
        (None, None) => Vec::from_iter(
            machine
                .processes(None)?
                .processes
                .into_iter()
                .filter(|it| it.has_layer),
        ),
    };
    match &candidates[..] {
        [only] => Ok(RecordingSubject::Attach(only.pid)),
        [] => bail!(
            "no running game has the layer on; start one with `orbit record -- COMMAND`, or run \
             `orbit install` once and start it with ENABLE_ORBIT_VULKAN_LAYER=1"
        ),
        _ => {
            let line = |it: &ProcessEntry| {
                format!(
                    "\n  orbit record --pid {:<8} # {}",
                    it.pid,
                    printable(&it.name)
                )
            };
            bail!(
                "there are several; choose one:{}",
                String::from_iter(candidates.iter().map(line))
            )
        }
    }
}

fn wait_for(
    name: &str,
    machine: &Machine,
    signals: &CaughtSignals,
) -> anyhow::Result<Vec<ProcessEntry>> {
    let mut found = machine.processes(Some(name))?.processes;
    if found.is_empty() {
        say(format_args!(
            "waiting for a process called {name}; Ctrl-C gives up"
        ));
    }
    while found.is_empty() {
        if signals.take().is_some() {
            bail!("no process called {name} appeared; `ps -e` lists the names");
        }
        sleep(POLL);
        found = machine.processes(Some(name))?.processes;
    }
    Ok(found)
}
