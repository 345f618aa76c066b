//! Finding and reading source files, which may have moved or changed since they were compiled.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use md5::{Digest, Md5};
use orbit_symbols::{Access, PathMapping};

use crate::annotation::SourceFile;

const LARGEST: u64 = 64 << 20;

/// What is known of the text that the compiler read, by which a file can be told from it.
#[derive(Clone, Copy, Default)]
pub(crate) struct CompiledText {
    /// Its MD5 sum, which clang and rustc record and gcc does not.
    pub(crate) checksum: Option<[u8; 16]>,
    /// It was compiled no later than this, in seconds since 1970.
    pub(crate) compiled_by: Option<i64>,
    /// It has at least this many lines, since code belongs to that one.
    pub(crate) last_line: u32,
}

impl CompiledText {
    /// Why the file at `place` is not this text, or may not be. A path `is_unanchored` if it is
    /// relative and no mapping says to what: `src/main.c` may well be found in another project.
    fn doubt(
        &self,
        place: &Path,
        bytes: &[u8],
        modified: i64,
        is_unanchored: bool,
    ) -> Option<String> {
        let (line_count, last_line) = (lines(bytes).len(), self.last_line);
        let doubt = match self.checksum {
            Some(checksum) if is_compiled_text(bytes, checksum) => return None,
            Some(_) => "is not the text that was compiled: its checksum differs".into(),
            None if line_count < last_line as usize => format!(
                "is not the text that was compiled: it ends at line {line_count}, and line {last_line} has code"
            ),
            None if self.compiled_by.is_some_and(|time| modified > time) => {
                "is newer than the binary".into()
            }
            None if is_unanchored => {
                "was read from the current folder, since the build did not record its own".into()
            }
            None => return None,
        };
        Some(format!("{} {doubt}, so lines may be off", place.display()))
    }
}

pub(crate) fn read(path: &str, mappings: &[PathMapping], compiled: CompiledText) -> SourceFile {
    let mapped = mappings
        .iter()
        .find_map(|mapping| mapping.apply(Path::new(path)));
    let is_unanchored = mapped.is_none() && Path::new(path).is_relative();
    let place = mapped.unwrap_or_else(|| path.into());
    let mut file = SourceFile {
        path: path.to_owned(),
        found: None,
        lines: [].into(),
        warning: None,
    };
    match contents(&place) {
        Ok((bytes, modified)) => {
            file.warning = compiled.doubt(&place, &bytes, modified, is_unanchored);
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

fn contents(path: &Path) -> Result<(Vec<u8>, i64), orbit_symbols::SymbolError> {
    let file = Access::own().open(path)?;
    let metadata = file.metadata()?;
    if metadata.len() > LARGEST {
        return Err(orbit_symbols::SymbolError::Unsupported(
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
    let text = encoding_rs::UTF_8.decode(bytes).0;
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
            CompiledText::default(),
        );
        assert_eq!(
            (&found.lines[..], found.warning),
            (&["right".to_owned()][..], None)
        );
        let missing = read(
            "/ci/game/a.c",
            &[mapping("/ci=/nowhere"), here],
            CompiledText::default(),
        );
        assert!(
            missing
                .warning
                .unwrap()
                .contains("/ci/game/a.c at /nowhere/game/a.c: not found")
        );
    }

    #[test]
    fn a_file_without_a_checksum_is_doubted_on_any_other_evidence() {
        let compiled = CompiledText {
            checksum: None,
            compiled_by: Some(100),
            last_line: 2,
        };
        let doubt = |text: &str, modified, is_unanchored| {
            compiled.doubt("a.c".as_ref(), text.as_bytes(), modified, is_unanchored)
        };
        assert_eq!(doubt("a\nb\n", 100, false), None);
        assert!(doubt("a\n", 50, false).unwrap().contains("ends at line 1"));
        assert!(doubt("a\nb\n", 101, false).unwrap().contains("newer"));
        assert!(
            doubt("a\nb\n", 50, true)
                .unwrap()
                .contains("current folder")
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
