//! The user's captures: what new ones are called, and which were recent.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use orbit_user::output::{make_folder_for, rename_without_replacing};
use orbit_user::{Dirs, Error, Result, as_caller};

use crate::path_list;

const EXTENSION: &str = "orbitcap";
const MOST_RECENT: usize = 30;

/// The local time, as `2026-01-31_18-05-09`.
pub fn local_time() -> String {
    let [year, month, day, hour, minute, second] = local_calendar(SystemTime::now());
    format!("{year}-{month:02}-{day:02}_{hour:02}-{minute:02}-{second:02}")
}

/// A moment in local time, as `2026-01-31 18:05`.
pub fn local_date(time: SystemTime) -> String {
    let [year, month, day, hour, minute, _] = local_calendar(time);
    format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}")
}

/// From the year to the second.
fn local_calendar(time: SystemTime) -> [i32; 6] {
    let since_1970 = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let now = since_1970.as_secs() as libc::time_t;
    // SAFETY: all zeros is a valid `tm`.
    let mut parts: libc::tm = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals.
    unsafe { libc::localtime_r(&now, &mut parts) };
    let (year, month) = (parts.tm_year.saturating_add(1900), parts.tm_mon + 1);
    [
        year,
        month,
        parts.tm_mday,
        parts.tm_hour,
        parts.tm_min,
        parts.tm_sec,
    ]
}

/// A path in `folder`, made of a game's name and the time. A recording adds a number if it is taken.
pub fn capture_name(folder: &Path, game: &str) -> PathBuf {
    let tame = |c: char| {
        if c.is_alphanumeric() || "-._".contains(c) {
            c
        } else {
            '_'
        }
    };
    let game: String = game
        .trim_start_matches(['-', '.'])
        .chars()
        .take(48)
        .map(tame)
        .collect();
    folder.join(format!("{game}_{}.{EXTENSION}", local_time()))
}

/// A capture that was recorded or opened lately.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecentCapture {
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: SystemTime,
}

/// A path for a new capture in [`Dirs::captures`], which is made if need be.
pub fn new_capture(dirs: &Dirs, game: &str) -> Result<PathBuf> {
    let path = capture_name(&dirs.captures(), game);
    make_folder_for(&path).map(|()| path)
}

fn recent_list(dirs: &Dirs) -> PathBuf {
    dirs.data.join("orbit/recent-captures")
}

fn remembered(dirs: &Dirs) -> Vec<PathBuf> {
    path_list::read(&recent_list(dirs))
}

/// Gives a capture another name in its folder, and returns its new path. It replaces no file.
pub fn rename(dirs: &Dirs, path: &Path, name: &str) -> Result<PathBuf> {
    let mut name = name.trim().to_owned();
    if name.contains(['/', '\0', '\n']) || name.trim_matches('.').is_empty() {
        return Err(Error::new(
            "a capture's name cannot be empty, or hold a slash",
        ));
    }
    let ending = path
        .extension()
        .map(|it| format!(".{}", it.display()))
        .unwrap_or_default();
    if !name.to_lowercase().ends_with(&ending.to_lowercase()) {
        name += &ending;
    }
    let new = path.with_file_name(&name);
    if new == path {
        return Ok(new);
    }
    let renamed = as_caller(|| rename_without_replacing(path, &new));
    renamed.map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::new(format!("{name} exists already; choose another name"))
        }
        _ => Error::failed(&format!("rename {}", path.display()), &error),
    })?;
    remember(dirs, &new);
    Ok(new)
}

/// Puts a file first among the recent ones.
pub fn remember(dirs: &Dirs, path: &Path) {
    let Ok(path) = fs::canonicalize(path) else {
        return;
    };
    let mut paths = remembered(dirs);
    paths.retain(|known| *known != path);
    paths.insert(0, path);
    paths.truncate(MOST_RECENT);
    path_list::write(&recent_list(dirs), &paths);
}

/// The remembered files that still exist, then the newest others in [`Dirs::captures`].
pub fn recent(dirs: &Dirs) -> Vec<RecentCapture> {
    let describe = |path: PathBuf| {
        let metadata = fs::metadata(&path).ok()?;
        let (bytes, modified) = (metadata.len(), metadata.modified().ok()?);
        Some(RecentCapture {
            path,
            bytes,
            modified,
        })
    };
    let remembered = remembered(dirs);
    let entries = fs::read_dir(dirs.captures())
        .into_iter()
        .flatten()
        .flatten();
    let mut others: Vec<RecentCapture> = (entries
        .filter_map(|entry| fs::canonicalize(entry.path()).ok()))
    .filter(|path| path.extension() == Some(EXTENSION.as_ref()) && !remembered.contains(path))
    .filter_map(describe)
    .collect();
    others.sort_by_key(|recent| std::cmp::Reverse(recent.modified));
    let all = remembered.into_iter().filter_map(describe).chain(others);
    all.take(MOST_RECENT).collect()
}

/// The runs that a path stands for: a file, or those in a folder. The summaries that MangoHud leaves
/// beside its logs, and the reports that Orbit leaves beside captures, are no runs.
pub fn runs_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .map_err(|error| Error::reading(path, &error))?;
    let is_run = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_summary = ["_summary.csv", ".html", ".md"]
            .iter()
            .any(|it| name.ends_with(it));
        file.is_file() && !name.starts_with('.') && !is_summary
    };
    let mut files = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_run));
    if files.is_empty() {
        let path = path.display();
        return Err(Error::new(format!(
            "{path} has no files; put a capture of each run in it"
        )));
    }
    files.sort();
    Ok(files)
}
