//! Where source files are now, if they have moved since the debug information was written.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Source files that were compiled under `from` are now under `to`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathMapping {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// A path from a Windows build, with the slashes that `Path` understands.
fn with_slashes(path: &Path) -> PathBuf {
    path.to_str()
        .map_or(path.to_owned(), |text| text.replace('\\', "/").into())
}

impl PathMapping {
    /// The mapping that leads from a missing file to where the user found it, and so to its neighbours too.
    pub fn infer(recorded: &Path, located: &Path) -> Self {
        let (mut from, mut to) = (with_slashes(recorded), located.to_owned());
        // A mapping of the whole root would send the system's headers there too.
        let can_shorten =
            |path: &Path| path.parent().is_some_and(|parent| parent != Path::new("/"));
        while from.file_name().is_some() && from.file_name() == to.file_name() && can_shorten(&from)
        {
            from.pop();
            to.pop();
        }
        Self { from, to }
    }

    /// Where the file that was compiled as `path` is now, if this mapping covers it.
    pub fn apply(&self, path: &Path) -> Option<PathBuf> {
        let path = with_slashes(path);
        let rest = path
            .strip_prefix(with_slashes(&self.from))
            .ok()
            .filter(|rest| rest.is_relative())?;
        Some(if rest.as_os_str().is_empty() {
            self.to.clone()
        } else {
            self.to.join(rest)
        })
    }
}

impl FromStr for PathMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text
            .split_once('=')
            .ok_or("write it as FROM=TO, such as /build/game=/home/me/game")?;
        Ok(Self {
            from: from.into(),
            to: to.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(text: &str) -> PathMapping {
        text.parse().unwrap()
    }

    #[test]
    fn a_located_file_gives_the_mapping_for_its_tree() {
        let infer = |recorded, located| PathMapping::infer(Path::new(recorded), Path::new(located));
        assert_eq!(
            infer("/ci/build/src/ai/path.cpp", "/home/me/game/src/ai/path.cpp"),
            mapping("/ci/build=/home/me/game")
        );
        assert_eq!(
            infer("/game/main.c", "/home/me/game/main.c"),
            mapping("/game=/home/me/game")
        );
        assert_eq!(
            infer("/ci/old.c", "/home/new.c"),
            mapping("/ci/old.c=/home/new.c")
        );
        assert_eq!(
            infer("C:\\work\\src\\a.c", "/mnt/src/a.c"),
            mapping("C:/work=/mnt")
        );
        assert_eq!(
            infer("src/a.c", "/mnt/src/a.c").apply(Path::new("src/b.c")),
            Some("/mnt/src/b.c".into())
        );
        assert_eq!(
            infer("src/a.c", "/mnt/src/a.c").apply(Path::new("/usr/include/b.h")),
            None
        );
    }
}
