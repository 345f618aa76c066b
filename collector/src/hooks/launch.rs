//! What hooks need of a program that we start: our library in it, and its modules known beforehand.

use std::env;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use orbit_process::ProcessDir;
use orbit_shared_mem::hooks::GATE_VARIABLE;
use orbit_symbols::{Access, Image, Search};

use super::HookError;
use super::module::{HookableModule, HookableModules, ModuleInProcess};
use crate::hook_options::{HookLaunch, HookOptions};

impl HookLaunch {
    fn of(command: &Command) -> Self {
        let folders = |name| env::split_paths(&variable(command, name)).collect();
        Self {
            program: command.get_program().into(),
            path: folders("PATH"),
            library_path: folders("LD_LIBRARY_PATH"),
            has_preloads: !variable(command, "LD_PRELOAD").is_empty(),
            gate: new_gate_name(),
        }
    }
}

fn variable(command: &Command, name: &str) -> OsString {
    let own = command.get_envs().find(|(key, _)| *key == name);
    own.map_or_else(|| env::var_os(name), |(_, value)| value.map(Into::into))
        .unwrap_or_default()
}

/// Makes the program of `command`, and its children, load `library` and wait there for their hooks.
/// Without hooks it does nothing.
pub fn prepare_launch(
    options: &mut HookOptions,
    command: &mut Command,
    library: &Path,
) -> Result<(), HookError> {
    if !options.functions.is_empty() {
        let launch = options.launch.insert(HookLaunch::of(command));
        command.env(OsStr::from_bytes(GATE_VARIABLE.to_bytes()), &launch.gate);
        preload(command, library)?;
    }
    Ok(())
}

/// Makes the program of `command` load `library` as it starts. Doing so twice changes nothing.
pub(crate) fn preload(command: &mut Command, library: &Path) -> Result<(), HookError> {
    if library
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b" :".contains(byte))
    {
        return Err(HookError::Unsupported(format!(
            "cannot preload {}, because LD_PRELOAD allows no space or colon in a path: set \
             XDG_CACHE_HOME to a folder without them",
            library.display()
        )));
    }
    append(command, "LD_PRELOAD", library.as_os_str());
    // AddressSanitizer stops a program that has any library ahead of its own.
    append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(())
}

/// As [`preload`], ahead of the libraries that the user preloads.
pub(crate) fn preload_first(command: &mut Command, library: &Path) -> Result<(), HookError> {
    let others = variable(command, "LD_PRELOAD");
    command.env("LD_PRELOAD", "");
    let preloaded = preload(command, library);
    if !others.is_empty() {
        append(command, "LD_PRELOAD", &others);
    }
    preloaded
}

/// A program and the libraries that it links.
pub(crate) fn linked_images(command: &Command) -> Vec<Arc<Image>> {
    let found = forecast(
        std::process::id(),
        &HookLaunch::of(command),
        &mut HookableModules::new(Search::default()),
    );
    found
        .iter()
        .flat_map(|found| &found.modules)
        .map(|loaded| loaded.module.image.clone())
        .collect()
}

pub(super) fn new_gate_name() -> String {
    format!("orbit-hooks-{:016x}", RandomState::new().hash_one(0))
}

fn append(command: &mut Command, name: &str, item: &OsStr) {
    let list = variable(command, name);
    if list.is_empty() {
        command.env(name, item);
    } else if !env::split_paths(&list).any(|other| other == item) {
        command.env(name, [&list, item].join(OsStr::new(":")));
    }
}

/// The modules that a program will start with, as far as its files tell.
pub(super) struct ExpectedModules {
    /// The executable comes first. There is none for a script.
    pub modules: Vec<ModuleInProcess>,
    /// No other code can come to run.
    pub is_complete: bool,
}

const LIBRARY_FOLDERS: [&str; 7] = [
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
    "/lib",
];

/// Follows the libraries that the held process's program links. Asking `ldd` would run its code.
pub(super) fn forecast(
    pid: u32,
    launch: &HookLaunch,
    modules: &mut HookableModules,
) -> Result<ExpectedModules, HookError> {
    const MOST_LIBRARIES: usize = 2000;
    let access = Access::of_process(pid).map_err(HookError::io("look at the process"))?;
    let directory = ProcessDir::new(pid)
        .working_directory()
        .or_else(|_| env::current_dir());
    let directory = directory.map_err(HookError::io("find the working directory"))?;
    let mut open = |name: &Path, folders: Vec<PathBuf>, is_program| {
        let has_folder = name.components().nth(1).is_some();
        let folders = if has_folder {
            vec![PathBuf::new()]
        } else {
            folders
        };
        folders.iter().find_map(|folder| {
            let path = directory.join(folder).join(name).canonicalize().ok()?;
            modules.open(&path, &access, is_program)
        })
    };

    let mut found = Vec::from_iter(open(&launch.program, launch.path.clone(), true));
    let mut is_complete = !found.is_empty() && !launch.has_preloads;
    let mut asked = std::collections::HashSet::new();
    let mut next = 0;
    while let Some(module) = found.get(next).cloned() {
        next += 1;
        is_complete &= !brings_in_code(&module) && next < MOST_LIBRARIES;
        for name in module
            .linkage
            .needed
            .iter()
            .filter(|&name| next < MOST_LIBRARIES && asked.insert(name.clone()))
        {
            let folders = [
                launch.library_path.clone(),
                run_path(&module),
                run_path(&found[0]),
                LIBRARY_FOLDERS.map(PathBuf::from).into(),
            ];
            match open(name.as_ref(), folders.concat(), false) {
                Some(library) => found.push(library),
                None => is_complete = false,
            }
        }
    }
    let modules = found
        .into_iter()
        .map(|module| ModuleInProcess { module, bias: 0 })
        .collect();
    Ok(ExpectedModules {
        modules,
        is_complete,
    })
}

fn run_path(module: &HookableModule) -> Vec<PathBuf> {
    let origin = module
        .image
        .path()
        .parent()
        .unwrap_or(Path::new("/"))
        .to_string_lossy();
    let list = module
        .linkage
        .run_path
        .replace("${ORIGIN}", &origin)
        .replace("$ORIGIN", &origin);
    list.split(':')
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .collect()
}

fn brings_in_code(module: &HookableModule) -> bool {
    let starts_programs = |name: &String| {
        ["execv", "execl", "fexecve", "posix_spawn"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    module.loads_libraries()
        || module.linkage.is_go
        || module.imports_any(&["system", "popen"])
        || module.linkage.imports.keys().any(starts_programs)
}
