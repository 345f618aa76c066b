//! Connects each executable or library that uses `Orbit.h` to its back end,
//! `libOrbitInstrument.so`. A *link* is the structure in the module through which the header's
//! inline functions reach the back end.
//!
//! In a program that we launch, modules connect themselves through the environment. Any other
//! module is found among the process's mappings, and connected by a call that we make inside it.

use std::ffi::CStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use orbit_capture::Level;
use orbit_process::ProcessDir;
use orbit_shared_mem::scopes::{GOOGLE_TABLES_VARIABLE, LIBRARY_VARIABLE, google_table_prefix};
use orbit_symbols::{Access, MapEntry};
use rustc_hash::{FxHashMap, FxHashSet};

use super::marks::InstrumentationMarks;
use crate::hooks::{self, inject};
use crate::{Context, Target};

/// What a link's first word holds once its module's constructor has run.
const STARTED: u64 = u64::from_le_bytes(*b"OrbitLnk");
/// The section holds an unused link for each further source file of the module.
const MAX_LINK_SECTION_BYTES: u64 = 16 << 20;
/// A process's mappings are read when the size of its code changes. Reloading a library can leave
/// that size as it was, so they are also read this often.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// Gives a program what it needs in order to be recorded from its first scope. `library` is the file
/// of the back end.
pub fn prepare_launch(command: &mut Command, library: &Path) {
    command.env(LIBRARY_VARIABLE, library);
    let entries = hooks::linked_images(command)
        .into_iter()
        .filter_map(|image| {
            let file = image.file()?;
            Some(google_entry(
                &google_table_prefix(&file.metadata().ok()?),
                InstrumentationMarks::read(file)?.google?,
            ))
        });
    let entries: Vec<_> = entries.collect();
    // Google's header has no constructor. Where preloading is impossible, it is connected later.
    if !entries.is_empty() && hooks::preload(command, library).is_ok() {
        command.env(GOOGLE_TABLES_VARIABLE, entries.join(","));
    }
}

fn google_entry(prefix: &str, address: u64) -> String {
    format!("{prefix}{address}")
}

/// Watches the recorded processes for modules that are not connected.
#[derive(Default)]
pub(crate) struct ModuleConnector {
    processes: FxHashMap<u32, ConnectedProcess>,
    files: InstrumentedFiles,
    has_looked: bool,
}

#[derive(Default)]
struct InstrumentedFiles {
    /// By inode and path: those that use neither header.
    plain: FxHashSet<(u64, PathBuf)>,
    /// By [`google_table_prefix`], which tells a file from its next build.
    marked: FxHashMap<String, InstrumentationMarks>,
}

#[derive(Default)]
struct ConnectedProcess {
    code_size: Option<(u64, u64)>,
    look_again: Option<Instant>,
    /// Google's functions, by address and file, and whether they have been dealt with.
    google: FxHashMap<(u64, String), bool>,
    has_failed: bool,
}

impl ModuleConnector {
    pub(crate) fn update(&mut self, context: &Context, pids: &[u32]) {
        let is_attaching = !self.has_looked && matches!(context.target, Target::Running(_));
        self.has_looked = true;
        self.processes.retain(|pid, _| pids.contains(pid));
        for &pid in pids {
            let watched = self.processes.entry(pid).or_default();
            if watched.has_failed || !watched.is_due(pid) {
                continue;
            }
            let calls = watched.needed_calls(pid, &mut self.files, is_attaching);
            match calls.and_then(|calls| make_calls(pid, &calls, context.instrument)) {
                Ok(()) | Err(hooks::HookError::Gone) => {}
                Err(error) => {
                    watched.has_failed = true;
                    let message = format!(
                        "process {pid} uses Orbit.h, but its scopes cannot be recorded: {error}; \
                         a game that is started with {LIBRARY_VARIABLE} set to the path of \
                         libOrbitInstrument.so needs no such step"
                    );
                    context.notice(Level::Warning, "instrumentation", &message);
                }
            }
        }
    }
}

fn make_calls(pid: u32, calls: &[(&CStr, u64)], library: &[u8]) -> Result<(), hooks::HookError> {
    if calls.is_empty() {
        return Ok(());
    }
    let library = inject::load_library(pid, library)?;
    calls
        .iter()
        .try_for_each(|(function, address)| library.call(function, &[*address]).map(drop))
}

impl ConnectedProcess {
    /// Reading a process's mappings can hold up its threads, and reading its status cannot.
    fn is_due(&mut self, pid: u32) -> bool {
        let status = ProcessDir::new(pid).status();
        let size = status.and_then(|status| status.vmexe.zip(status.vmlib));
        let before = std::mem::replace(&mut self.code_size, size);
        before != self.code_size || self.look_again.is_some_and(|time| time <= Instant::now())
    }

    /// The back end's functions to call, each with its argument.
    fn needed_calls(
        &mut self,
        pid: u32,
        files: &mut InstrumentedFiles,
        is_attaching: bool,
    ) -> Result<Vec<(&'static CStr, u64)>, hooks::HookError> {
        self.look_again = None;
        let access = Access::of_process(pid).map_err(|_| hooks::HookError::Gone)?;
        let maps = access.maps().map_err(|_| hooks::HookError::Gone)?;
        let (mut calls, mut google) = (Vec::new(), FxHashMap::default());
        for mapping in maps
            .iter()
            .filter(|mapping| mapping.executable && mapping.inode != 0)
        {
            let Some((marks, prefix, bias)) = files.marks_of(mapping, &access) else {
                continue;
            };
            let mut is_loading = false;
            if let Some(section) = marks.links {
                let links = started_links(&access, section, bias);
                is_loading |= links.as_ref().is_some_and(Vec::is_empty);
                // If we may not read the process's memory, we may not attach to it either. That is
                // no problem if it has loaded the back end by itself.
                if links.is_none() && is_attaching && !has_back_end(&maps) {
                    return Err(hooks::HookError::Denied(pid));
                }
                let unconnected = links
                    .into_iter()
                    .flatten()
                    .filter(|(_, is_connected)| !is_connected);
                calls.extend(unconnected.map(|(link, _)| (c"orbit_connect_v1", link)));
            }
            if let Some(function) = marks.google {
                let entry = google_entry(&prefix, function);
                let key = (function.wrapping_add(bias), prefix);
                // A module that has only just been mapped may not be ready to run.
                let is_done = match self
                    .google
                    .get(&key)
                    .copied()
                    .or(is_attaching.then_some(false))
                {
                    Some(false) if !was_preloaded_for(pid, &entry, &maps) => {
                        calls.push((c"orbit_connect_google_v2", key.0));
                        true
                    }
                    seen => seen.is_some(),
                };
                is_loading |= !is_done;
                google.insert(key, is_done);
            }
            let time = Instant::now()
                + if is_loading {
                    Duration::ZERO
                } else {
                    LOOK_AGAIN_AFTER
                };
            self.look_again = Some(self.look_again.map_or(time, |other| other.min(time)));
        }
        self.google = google;
        calls.dedup();
        Ok(calls)
    }
}

/// The addresses of the links whose constructors have run, and whether each is connected. None if
/// the memory cannot be read.
fn started_links(access: &Access, section: Range<u64>, bias: u64) -> Option<Vec<(u64, bool)>> {
    let start = section.start.wrapping_add(bias);
    let mut bytes = vec![0; (section.end - section.start).min(MAX_LINK_SECTION_BYTES) as usize];
    if access.read_memory(start, &mut bytes) == 0 {
        return None;
    }
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_ne_bytes)
        .collect();
    let links = words
        .windows(3)
        .zip(0..)
        .filter(|(link, _)| link[0] == STARTED);
    Some(
        links
            .map(|(link, index)| (start.wrapping_add(index * 8), link[2] != 0))
            .collect(),
    )
}

fn was_preloaded_for(pid: u32, entry: &str, maps: &[MapEntry]) -> bool {
    let environment = ProcessDir::new(pid).read("environ").unwrap_or_default();
    String::from_utf8_lossy(&environment).contains(entry) && has_back_end(maps)
}

fn has_back_end(maps: &[MapEntry]) -> bool {
    maps.iter().any(|mapping| {
        mapping
            .path
            .to_string_lossy()
            .contains("libOrbitInstrument")
    })
}

impl InstrumentedFiles {
    /// Also returns the file's prefix and the module's load bias.
    fn marks_of(
        &mut self,
        mapping: &MapEntry,
        access: &Access,
    ) -> Option<(InstrumentationMarks, String, u64)> {
        let key = (mapping.inode, mapping.path.clone());
        if self.plain.contains(&key) {
            return None;
        }
        let image = access.open_mapped(mapping).ok()?;
        let file = image.file()?;
        let prefix = google_table_prefix(&file.metadata().ok()?);
        let Some(marks) = self
            .marked
            .get(&prefix)
            .cloned()
            .or_else(|| InstrumentationMarks::read(file))
        else {
            self.plain.insert(key);
            return None;
        };
        self.marked.insert(prefix.clone(), marks.clone());
        Some((marks, prefix, image.load_bias(mapping)?))
    }
}
