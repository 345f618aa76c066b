//! Finding and reading source files, which may have moved or changed since they were compiled.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use md5::{Digest, Md5};
use orbit_symbols::Access;
use serde::{Deserialize, Serialize};

use crate::SourceFile;

const LARGEST: u64 = 64 << 20;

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

    fn apply(&self, path: &Path) -> Option<PathBuf> {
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

/// `checksum` is the one that the compiler recorded, and `built` the time of the binary.
pub(crate) fn read(
    path: &str,
    mappings: &[PathMapping],
    checksum: Option<[u8; 16]>,
    built: Option<i64>,
) -> SourceFile {
    let mapped = mappings
        .iter()
        .find_map(|mapping| mapping.apply(Path::new(path)));
    let place = mapped.unwrap_or_else(|| path.into());
    let mut file = SourceFile {
        path: path.to_owned(),
        found: None,
        lines: [].into(),
        warning: None,
    };
    match contents(&place) {
        Ok((bytes, modified)) => {
            let shown = place.display();
            file.warning = match checksum {
                Some(checksum) if is_compiled_text(&bytes, checksum) => None,
                Some(_) => Some(format!(
                    "{shown} is not the text that was compiled: its checksum differs, so lines may be off"
                )),
                None => built
                    .filter(|&built| modified > built)
                    .map(|_| format!("{shown} is newer than the binary, so lines may be off")),
            };
            file.lines = lines(&bytes).into();
            file.found = Some(place);
        }
        Err(cause) => {
            let looked = if place == Path::new(path) {
                String::new()
            } else {
                format!(" at {}", place.display())
            };
            file.warning = Some(format!(
                "cannot read the source {path}{looked}: {cause}; map its folder with --source-map FROM=TO"
            ));
        }
    }
    file
}

fn contents(path: &Path) -> Result<(Vec<u8>, i64), orbit_symbols::Error> {
    let file = Access::own().open(path)?;
    let metadata = file.metadata()?;
    if metadata.len() > LARGEST {
        return Err(orbit_symbols::Error::Unsupported(
            "a source file of more than 64 MiB".into(),
        ));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes)?;
    Ok((bytes, metadata.mtime()))
}

/// A checkout that differs only in its line ends, or by a byte-order mark, has the same lines.
fn is_compiled_text(bytes: &[u8], checksum: [u8; 16]) -> bool {
    let matches = |text: &[u8]| Md5::digest(text)[..] == checksum;
    matches(bytes)
        || ["\n", "\r\n"]
            .iter()
            .any(|end| matches((lines(bytes).join(end) + end).as_bytes()))
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let text = orbit_formats::text::decode_lossy(bytes);
    text.replace("\r\n", "\n")
        .split_terminator(['\n', '\r'])
        .map(str::to_owned)
        .collect()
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

    #[test]
    fn the_first_mapping_that_matches_whole_folders_wins() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.c"), "right").unwrap();
        let here = PathMapping {
            from: "/ci/game".into(),
            to: folder.path().into(),
        };
        let found = read(
            "/ci/game/a.c",
            &[
                mapping("/ci/ga=/nowhere"),
                here.clone(),
                mapping("/ci=/nowhere"),
            ],
            None,
            None,
        );
        assert_eq!(
            (&found.lines[..], found.warning),
            (&["right".to_owned()][..], None)
        );
        let missing = read("/ci/game/a.c", &[mapping("/ci=/nowhere"), here], None, None);
        assert!(
            missing
                .warning
                .unwrap()
                .contains("/ci/game/a.c at /nowhere/game/a.c: not found")
        );
    }

    #[test]
    fn line_ends_and_encodings_change_nothing() {
        let checksum = Md5::digest("a\n\nb\n").into();
        let variants: [&[u8]; 5] = [
            b"a\n\nb\n",
            b"a\r\n\r\nb\r\n",
            b"a\r\rb",
            b"\xef\xbb\xbfa\n\nb\n",
            b"\xff\xfea\0\n\0\n\0b\0",
        ];
        for bytes in variants {
            assert_eq!(lines(bytes), ["a", "", "b"]);
            assert!(is_compiled_text(bytes, checksum));
        }
        assert!(!is_compiled_text(b"a\nb\n", checksum));
    }
}
