//! A program that the service launches: its surroundings, its output and its end.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;

use rustix::fs::{FallocateFlags, OFlags};

use crate::link::{Kind, Outbox, Reply};
use crate::user::{User, as_caller};
use crate::{Error, Launch, Program, Result, processes};

const DISPLAYS: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
const OF_A_DESKTOP: [&str; 5] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];
/// Of each stream, each time that it is looked at.
const PIECE: u64 = 256 << 10;

/// Gives a launch what a login to the desktop would have: a working folder and a display.
pub(super) fn complete(launch: &mut Launch) -> Result<()> {
    let home = User::acting_home().filter(|home| home.is_dir());
    let folder = launch
        .directory
        .get_or_insert_with(|| home.clone().unwrap_or("/".into()));
    if let Some(home) = home {
        *folder = home.join(folder.strip_prefix("~").unwrap_or(folder));
    }
    // The child enters it while it is still root.
    as_caller(|| fs::metadata(folder.join("."))).map_err(|error| {
        Error::failed(&format!("start a program in {}", folder.display()), &error)
    })?;
    if DISPLAYS.iter().all(|name| launch.variable(name).is_none()) {
        launch
            .environment
            .splice(0..0, desktop().unwrap_or_default());
    }
    Ok(())
}

/// The variables of the user's oldest process that has a display on this machine.
fn desktop() -> Option<Vec<(OsString, OsString)>> {
    processes::of_user_by_age(User::acting_uid())
        .into_iter()
        .find_map(|pid| {
            let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
            let variable = |name: &str| {
                let mut entries = environment.split(|byte| *byte == 0);
                entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            };
            let is_local = variable("DISPLAY").is_some_and(|display| display.starts_with(b":"));
            (is_local || variable("WAYLAND_DISPLAY").is_some()).then(|| {
                let pair =
                    |name: &&str| Some((name.into(), OsString::from_vec(variable(name)?.to_vec())));
                OF_A_DESKTOP.iter().filter_map(pair).collect()
            })
        })
}

/// A program's output and errors. They go to files without names, since a pipe would stall the game on
/// a slow link, and kill it if the service died.
pub(super) struct Streams {
    /// Each with how much of it has been sent.
    files: [(Kind, File, u64); 2],
    /// How much each held when the program had exited.
    at_exit: Option<[u64; 2]>,
    has_reported_exit: bool,
}

impl Streams {
    /// Returns the program's ends of them too.
    pub(super) fn new() -> Result<(Self, [File; 2])> {
        let create = || {
            let file = tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile())?;
            rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
            io::Result::Ok((file.try_clone()?, file))
        };
        let ((output, its_output), (errors, its_errors)) = as_caller(|| Ok((create()?, create()?)))
            .map_err(|error| {
                Error::failed("make a temporary file for the game's output", &error)
            })?;
        let streams = Self {
            files: [(Kind::Stdout, output, 0), (Kind::Stderr, errors, 0)],
            at_exit: None,
            has_reported_exit: false,
        };
        Ok((streams, [its_output, its_errors]))
    }

    /// Sends some of what is new and, after the last of it, the program's end. True until that is sent.
    pub(super) fn forward(&mut self, program: &Program, outbox: &Outbox) -> bool {
        let has_exited = program.has_exited();
        let lengths =
            (self.files.each_ref()).map(|(_, file, _)| file.metadata().map_or(0, |it| it.len()));
        let mut is_done = has_exited;
        let wanted = if has_exited {
            *self.at_exit.get_or_insert(lengths)
        } else {
            lengths
        };
        for (index, (kind, file, sent)) in self.files.iter_mut().enumerate() {
            // `> /dev/stdout` in a script empties the file.
            *sent = Some(*sent)
                .filter(|sent| *sent <= lengths[index])
                .unwrap_or(0);
            let mut bytes = vec![0; PIECE.min(lengths[index] - *sent) as usize];
            let count = file.read_at(&mut bytes, *sent).unwrap_or(0);
            if count > 0 {
                outbox.send_bytes(*kind, &bytes[..count]);
                *sent += count as u64;
                // It only frees the disk.
                let _ = rustix::fs::fallocate(
                    &*file,
                    FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                    0,
                    *sent,
                );
                is_done &= *sent >= wanted[index];
            }
        }
        if is_done && !std::mem::replace(&mut self.has_reported_exit, true) {
            let status = program.status().map(ExitStatusExt::into_raw);
            outbox.send(&Reply::Exited { status });
        }
        !self.has_reported_exit
    }
}
