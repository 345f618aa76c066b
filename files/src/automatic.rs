//! The captures that a flight recorder made without being asked, as when it stays in Steam's launch
//! options. They are the only files that Orbit ever deletes.
//!
//! A capture is automatic while its path is on a list. It leaves the list when the user marks a
//! stutter in it, and one that they rename or move is no longer at that path.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use orbit_user::{Dirs, as_caller};

use crate::path_list;

fn list_file(dirs: &Dirs) -> PathBuf {
    dirs.data.join("orbit/automatic-captures")
}

/// Puts a new capture on the list, and deletes the oldest others until they take `most_bytes` at most.
/// Returns those that it deleted.
pub fn add(dirs: &Dirs, path: &Path, most_bytes: u64) -> Vec<PathBuf> {
    let mut paths = path_list::read(&list_file(dirs));
    paths.retain(|known| known != path && known.parent() == Some(&dirs.captures()));
    let mut bytes = 0;
    let is_deleted = |known: &mut PathBuf| {
        bytes += fs::metadata(&known).map_or(0, |file| file.len());
        bytes > most_bytes && as_caller(|| delete(known)).is_ok()
    };
    let deleted = paths.extract_if(.., is_deleted).collect();
    paths.insert(0, path.to_owned());
    path_list::write(&list_file(dirs), &paths);
    deleted
}

/// Takes a capture off the list for good.
pub fn keep(dirs: &Dirs, path: &Path) {
    let mut paths = path_list::read(&list_file(dirs));
    paths.retain(|known| known != path);
    path_list::write(&list_file(dirs), &paths);
}

fn delete(capture: &Path) -> std::io::Result<()> {
    // A capture that is still being recorded is locked.
    let file = File::open(capture)?;
    file.try_lock()?;
    fs::remove_file(capture)?;
    // The report that `record` left beside it, if there is one.
    let _ = fs::remove_file(capture.with_extension("html"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_first_but_never_one_that_is_named_kept_or_being_recorded() {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        fs::create_dir_all(dirs.captures()).unwrap();
        let path = |name: &str| dirs.captures().join(name);
        fs::write(path("by hand"), [0; 100]).unwrap();
        for name in ["oldest", "renamed", "marked", "recording", "older", "newer"] {
            fs::write(path(name), [0; 100]).unwrap();
            assert!(add(&dirs, &path(name), 1000).is_empty());
        }
        fs::rename(path("renamed"), path("boss fight")).unwrap();
        keep(&dirs, &path("marked"));
        let recording = File::open(path("recording")).unwrap();
        recording.lock().unwrap();

        assert_eq!(
            add(&dirs, &path("newest"), 150),
            [path("older"), path("oldest")]
        );
        for name in ["by hand", "boss fight", "marked", "recording", "newer"] {
            assert!(path(name).exists(), "{name}");
        }
    }
}
