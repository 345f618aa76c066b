//! Copies the running binary to another machine, after checking that it can run there.

use std::fs;
use std::path::PathBuf;

use object::Endianness;
use object::elf::VER_FLG_WEAK;
use object::read::elf::ElfFile64;
use orbit_user::{Error, Result};

/// The folder for the copies, as an expression for the target's shell.
const FOLDER: &str = r#""${XDG_CACHE_HOME:-$HOME/.cache}/orbit/service""#;
pub(super) const FACTS: &str = "orbit-facts:";
pub(super) const COPIED: &str = "orbit-copied:";

pub(super) struct OwnBinary {
    pub(super) bytes: Vec<u8>,
    /// SHA-256, in hexadecimal.
    sum: String,
}

fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

impl OwnBinary {
    pub(super) fn own() -> Result<Self> {
        let bytes = fs::read(orbit_process::machine::own_path("exe"))
            .map_err(|error| Error::failed("read Orbit's own file", &error))?;
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let sum = digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Ok(Self { bytes, sum })
    }

    /// The oldest glibc that loads it.
    fn glibc(&self) -> Option<(u32, u32)> {
        let file = ElfFile64::<Endianness>::parse(&*self.bytes).ok()?;
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let (mut libraries, link) = sections.gnu_verneed(endian, &*self.bytes).ok()??;
        let strings = sections.strings(endian, &*self.bytes, link).ok()?;
        let mut newest = None;
        while let Ok(Some((_, mut needs))) = libraries.next() {
            while let Ok(Some(need)) = needs.next() {
                let name = str::from_utf8(need.name(endian, strings).ok()?).ok()?;
                let is_needed = !need.vna_flags.get(endian).contains(VER_FLG_WEAK);
                newest = newest.max(
                    name.strip_prefix("GLIBC_")
                        .and_then(version)
                        .filter(|_| is_needed),
                );
            }
        }
        newest
    }

    /// The copy's path, as an expression for the target's shell. Each build has its own name, so
    /// that two clients never replace each other's.
    pub(super) fn path(&self) -> String {
        format!("{FOLDER}/orbit-{}", &self.sum[..16])
    }

    /// A script that prints [`FACTS`], followed by the target's system, its glibc and the checksum
    /// of the copy there, for [`Self::is_there`].
    pub(super) fn probe(&self) -> String {
        let path = self.path();
        format!(
            r#"echo "{FACTS}$(uname -sm)|$(getconf GNU_LIBC_VERSION 2>/dev/null)|$(test -x {path} && sha256sum < {path})""#
        )
    }

    /// Whether the target has this very file. It is an error if the target could not run it.
    pub(super) fn is_there(&self, facts: &str, target: &str) -> Result<bool> {
        let mut facts = facts.split('|').map(str::trim);
        let [system, libc, sum] = [(); 3].map(|()| facts.next().unwrap_or_default());
        let ours = format!("Linux {}", std::env::consts::ARCH);
        if system != ours {
            return Err(Error::new(format!(
                "{target} is {system}, and Orbit runs only on {ours}"
            )));
        }
        match (libc.strip_prefix("glibc ").and_then(version), self.glibc()) {
            (None, Some(_)) => Err(Error::new(format!(
                "{target} has no glibc, which Orbit needs; run `orbit serve` in a container that has it"
            ))),
            (Some(has), Some(needs)) if has < needs => Err(Error::new(format!(
                "{target} has glibc {}.{}, and this build of Orbit needs {}.{}; use the package that \
                 scripts/package builds, which needs only 2.28",
                has.0, has.1, needs.0, needs.1
            ))),
            _ => Ok(sum.starts_with(&self.sum)),
        }
    }

    /// A script that takes the file on its input and prints [`COPIED`]. A copy that is cut short never
    /// gets the name. Builds that were copied over a week ago go.
    pub(super) fn receiver(&self) -> String {
        let (path, sum) = (self.path(), &self.sum);
        format!(
            r#"umask 077; new={path}.$$; mkdir -p {FOLDER} && cat > "$new" && test "$(sha256sum < "$new")" = "{sum}  -" && chmod 700 "$new" && mv -f "$new" {path} && echo {COPIED}; rm -f "$new"; find {FOLDER} -name "orbit-*" -mtime +7 -delete"#
        )
    }
}

/// The path of the running binary, which `sudo` runs as the service and `ssh` as its password prompt.
pub(super) fn own_binary() -> Result<PathBuf> {
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    path.ok_or_else(|| Error::new("Orbit's own file has been replaced or removed; start it again"))
}
