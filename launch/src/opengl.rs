//! Lays out the OpenGL library so that one entry in `LD_PRELOAD` suits both word sizes.
//!
//! Given a library of the wrong size, the dynamic loader prints an error in the game's terminal. It
//! replaces `$PLATFORM` in a path with a name for the processor, of which there are few. `$LIB` would
//! have a different value in each distribution.

use std::path::{Path, PathBuf};

const LIBRARY: &str = "libOrbitOpenGL.so";
/// The names that glibc has for a 64-bit processor. In a 32-bit program, each of them is `i686`.
pub(crate) const PLATFORMS_64: [&str; 3] = ["x86_64", "haswell", "xeon_phi"];
const PLATFORM_32: &str = "i686";

pub(crate) fn preload_entry(folder: &Path) -> PathBuf {
    folder.join("$PLATFORM").join(LIBRARY)
}

/// Each copy of the library in `folder`, with its bytes.
pub(crate) fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let narrow = orbit_embedded::OPENGL_32.map_or_else(empty_32_bit_library, Vec::from);
    let wide = PLATFORMS_64.map(|platform| (platform, orbit_embedded::OPENGL.to_vec()));
    let all = wide.into_iter().chain([(PLATFORM_32, narrow)]);
    all.map(|(platform, bytes)| (folder.join(platform).join(LIBRARY), bytes))
}

/// A library with no code and no symbols, for a build that had no compiler for 32 bits.
fn empty_32_bit_library() -> Vec<u8> {
    const HEADERS: u32 = 52;
    const DYNAMIC: u32 = HEADERS + 3 * 32;
    /// Zeros that serve as the table of symbols and as that of strings.
    const TABLES: u32 = DYNAMIC + 3 * 8;
    const END: u32 = TABLES + 16;
    const READ_WRITE: u32 = 6;
    let segment =
        |kind, start, size, align| [kind, start, start, start, size, size, READ_WRITE, align];
    let words: [&[u32]; 7] = [
        // The file's header: 32 bits, little-endian, version 1; then `ET_DYN` for `EM_386`.
        &[
            u32::from_le_bytes(*b"\x7fELF"),
            0x01_01_01,
            0,
            0,
            3 | 3 << 16,
            1,
        ],
        // No entry point and no sections, and three program headers of 32 bytes.
        &[0, HEADERS, 0, 0, HEADERS | 32 << 16, 3, 0],
        // `PT_LOAD`, `PT_DYNAMIC`, and `PT_GNU_STACK`, without which the game's stack becomes executable.
        &segment(1, 0, END, 4096),
        &segment(2, DYNAMIC, TABLES - DYNAMIC, 4),
        &segment(0x6474_e551, 0, 0, 16),
        // `DT_STRTAB`, `DT_SYMTAB` and `DT_NULL`.
        &[5, TABLES, 6, TABLES, 0, 0],
        &[0; 4],
    ];
    (words.concat().iter())
        .flat_map(|word| word.to_le_bytes())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn the_32_bit_loader_takes_the_empty_library_in_silence() {
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("empty.so");
        std::fs::write(&library, super::empty_32_bit_library()).unwrap();
        // glibc's 32-bit library is a program too.
        let libraries = ["/lib32/libc.so.6", "/lib/i386-linux-gnu/libc.so.6"];
        let Some(program) = libraries.iter().find(|it| std::fs::exists(it).unwrap()) else {
            return assert!(std::env::var_os("CI").is_none(), "there is no 32-bit glibc");
        };
        let output = Command::new(program)
            .env("LD_PRELOAD", library)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}
