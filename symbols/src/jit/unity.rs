//! The `pmip_*.txt` files in which Unity's Mono for Windows names its methods: a line with the
//! format's version, then `START;END;[ASSEMBLY] NAME` for each method.

use super::growing_file::{GrowingFile, whole_lines};
use super::history::{JitHistory, TimeBounds};
use crate::Access;

/// Unity begins a file for each domain of code that it loads.
const MOST_FILES: usize = 64;
/// A process may have thousands of open files, so they are searched less and less often.
const FIRST_REST_NS: u64 = 100_000_000;
const LONGEST_REST_NS: u64 = 5_000_000_000;
/// Under esync it may have tens of thousands. This rest keeps the searches to 0.3% of a core.
const REST_A_DESCRIPTOR_NS: u64 = 750_000;

#[derive(Default)]
pub(super) struct UnityMaps {
    files: Vec<GrowingFile>,
    next_search: u64,
    rest: u64,
}

impl UnityMaps {
    /// Returns the warnings.
    pub(super) fn read(
        &mut self,
        access: &Access,
        period: TimeBounds,
        history: &mut JitHistory,
    ) -> Vec<String> {
        if period.latest >= self.next_search {
            self.rest = (2 * self.rest).clamp(FIRST_REST_NS, LONGEST_REST_NS);
            let descriptors = self.search(access) as u64;
            let rest = self.rest.max(descriptors * REST_A_DESCRIPTOR_NS);
            self.next_search = period.latest.saturating_add(rest);
        }
        let mut add_lines = |bytes: &[u8]| {
            let (text, used) = whole_lines(bytes);
            for (start, end, name) in text.lines().filter_map(parse) {
                history.add(name, start..end, Vec::new(), period);
            }
            Ok(used)
        };
        let files = self.files.iter_mut();
        (files.filter_map(|file| file.read(|it| it.open(access), &mut add_lines))).collect()
    }

    /// A file's name has Windows's id of the process, which we do not know. But the process keeps
    /// the file open, since it is deleted on closing. Returns how many files it has open.
    fn search(&mut self, access: &Access) -> usize {
        let descriptors = access.descriptors();
        let count = descriptors.len();
        for (descriptor, path) in descriptors {
            if crate::object_file::file_name(&path).starts_with("pmip_")
                && self.files.len() < MOST_FILES
                && self.files.iter().all(|it| it.path != path)
                && let Ok(file) = access.open_link(&format!("fd/{descriptor}"))
            {
                self.files.push(GrowingFile::opened(path, file));
            }
        }
        count
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    // Version 2 marks some lines with dashes, and may add a source file as a fourth field.
    let mut fields = line.trim_start_matches('-').split(';').map(str::trim);
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (start, end) = (number()?, number()?);
    let name = fields.next().filter(|name| !name.is_empty())?;
    let method = name.strip_prefix('[').and_then(|it| it.split_once("] "));
    Some((start, end, method.map_or(name, |(_, method)| method)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_both_versions_are_read() {
        let method = Some((0x1_3fc9_bac0, 0x1_3fc9_c004, "World:Update ()"));
        for line in [
            "000000013FC9BAC0;000000013FC9C004;[Assembly-CSharp.dll] World:Update ()",
            "---000000013FC9BAC0;000000013FC9C004;[Game.dll] World:Update ();C:\\World.cs",
            "000000013FC9BAC0;000000013FC9C004;World:Update ()\r",
        ] {
            assert_eq!(parse(line), method);
        }
        for line in ["UnityMixedCallstacks:2.0", "10;20;", "10;x;name", ""] {
            assert_eq!(parse(line), None);
        }
    }
}
