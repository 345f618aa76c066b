//! Recognises the system's libraries among a process's mappings.

use std::ops::Range;

use orbit_symbols::MapEntry;

pub(super) fn file_name(entry: &MapEntry) -> String {
    let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(" (deleted)").to_owned()
}

/// Whether this is the file name of the given part of glibc, as `libc.so.6` or `libc-2.31.so` are
/// of `libc`.
pub(super) fn is_library(file_name: &str, stem: &str) -> bool {
    file_name.strip_prefix(stem).is_some_and(|rest| {
        [".so", "-2.", "-linux"]
            .iter()
            .any(|end| rest.starts_with(end))
    })
}

/// The base address and the code of each loaded library whose file name is `wanted`.
pub(super) fn libraries(
    maps: &[MapEntry],
    wanted: impl Fn(&str) -> bool,
) -> impl Iterator<Item = (u64, Range<u64>)> {
    maps.iter().enumerate().filter_map(move |(index, code)| {
        if !code.executable || !wanted(&file_name(code)) {
            return None;
        }
        let first = maps[..=index]
            .iter()
            .rfind(|entry| entry.offset == 0 && entry.inode == code.inode)?;
        Some((first.start, code.start..code.end))
    })
}
