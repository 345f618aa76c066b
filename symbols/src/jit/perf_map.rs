//! `/tmp/perf-PID.map`: a line of `START SIZE NAME` for each function, the numbers in hexadecimal.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::growing_file::{GrowingFile, whole_lines};
use super::stdio::StdioStream;
use crate::access::FileOwnership;
use crate::{Access, SymbolError};

/// Follows the perf map of one process.
pub struct PerfMap {
    file: Option<(GrowingFile, FileOwnership)>,
    /// It is looked for once the file exists.
    stream: OnceCell<Option<StdioStream>>,
    has_warned: bool,
}

pub struct PerfMapEntry<'a> {
    pub code: Range<u64>,
    text: &'a str,
}

impl PerfMap {
    /// Make it while the process runs.
    pub fn new(access: &Access) -> Self {
        let file = |process: FileOwnership| {
            (
                GrowingFile::new(format!("/tmp/perf-{}.map", process.own_pid).into()),
                process,
            )
        };
        Self {
            file: access.identity().map(file),
            stream: OnceCell::new(),
            has_warned: false,
        }
    }

    pub fn exists(&self, access: &Access) -> bool {
        let file = self.file.as_ref();
        file.is_some_and(|(tail, process)| open_own(access, &tail.path, process).is_ok())
    }

    /// Passes on the entries that were added since the last time. Returns a warning, once.
    pub fn read(
        &mut self,
        access: &Access,
        mut visit: impl FnMut(PerfMapEntry<'_>),
    ) -> Option<String> {
        let (tail, process) = self.file.as_mut()?;
        let mut garbled = 0;
        let mut add_lines = |bytes: &[u8]| {
            let (text, used) = whole_lines(bytes);
            for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
                match PerfMapEntry::parse(line) {
                    Some(entry) => visit(entry),
                    None => garbled += 1,
                }
            }
            Ok(used)
        };
        let failure = tail.read(|it| open_own(access, &it.path, process), &mut add_lines);
        if tail.is_open()
            && let Some(stream) = self
                .stream
                .get_or_init(|| StdioStream::find(access, &tail.path))
        {
            tail.read_ahead(|| stream.buffered(access), add_lines);
        }
        failure.or_else(|| {
            let is_first = garbled > 0 && !std::mem::replace(&mut self.has_warned, true);
            is_first.then(|| {
                format!(
                    "{} has lines that are not `START SIZE NAME`; they were skipped",
                    tail.path.display()
                )
            })
        })
    }

    /// Gives up on the file, and returns the warning that says why.
    pub(super) fn abandon(&mut self, problem: &str) -> Option<String> {
        Some(self.file.take()?.0.fail(problem))
    }

    /// Deletes the map, and the files that .NET before version 8 writes along with it.
    pub fn remove(self, access: &Access) {
        if let Some((_, process)) = &self.file {
            let is_its_own = |path: &Path| open_own(access, path, process).is_ok();
            remove_files(access, process.own_pid, is_its_own);
        }
    }

    /// The same for a process that has exited already. `access` is that of a relative.
    pub fn remove_left_by(pid: u32, access: &Access) {
        remove_files(access, pid, |_| true);
    }
}

fn remove_files(access: &Access, pid: u32, may_go: impl Fn(&Path) -> bool) {
    for (stem, ending) in [("perf", "map"), ("perfinfo", "map"), ("jit", "dump")] {
        let path = format!("/tmp/{stem}-{pid}.{ending}");
        if may_go(path.as_ref()) {
            // It is only litter in /tmp if this fails.
            let _ = access.remove(path.as_ref());
        }
    }
}

fn open_own(access: &Access, path: &Path, process: &FileOwnership) -> Result<File, SymbolError> {
    let file = access.open(path)?;
    let metadata = file.metadata()?;
    // These files are seldom cleaned up, and process ids come round again.
    let is_its_own = metadata.uid() == process.uid && metadata.mtime() + 1 >= process.started;
    is_its_own.then_some(file).ok_or(SymbolError::NotFound)
}

impl<'a> PerfMapEntry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let number = |text: &str| {
            u64::from_str_radix(text.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
        };
        let (start, rest) = line.split_once(char::is_whitespace)?;
        let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
        let start = number(start)?;
        Some(Self {
            code: start..start.checked_add(number(size)?)?,
            text: name.trim_start(),
        })
    }

    /// The function's name. .NET writes `void [Game] World::Update(int32)[Tier]`, and compiles a
    /// method for several tiers, which must all count as one function.
    pub fn name(&self) -> &'a str {
        self.dotnet_parts().map_or(self.text, |(name, _)| name)
    }

    /// Whether .NET compiled a busy method anew, which it does on a thread of its own.
    pub fn is_optimised_later(&self) -> bool {
        let is_later = |tier: &str| tier.ends_with("Tier1]") || tier.contains("Instrumented");
        self.dotnet_parts().is_some_and(|(_, tier)| is_later(tier))
    }

    fn dotnet_parts(&self) -> Option<(&'a str, &'a str)> {
        let (up_to_type, _) = self.text.split_once("::")?;
        let method = &self.text[up_to_type.rfind("] ")? + 2..];
        Some(method.split_at(method.rfind(')')? + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tiers_of_a_dotnet_method_have_one_name() {
        let update = "Game.World::Update(int32[])";
        for (text, name, is_later) in [
            (
                "instance void [Game] Game.World::Update(int32[])[QuickJitted]",
                update,
                false,
            ),
            (
                "int32[] [Game] Game.World::Update(int32[])[OptimizedTier1]",
                update,
                true,
            ),
            (
                "Game.World:Update (int[])",
                "Game.World:Update (int[])",
                false,
            ),
            ("llvm::Pass::run(int)", "llvm::Pass::run(int)", false),
        ] {
            let entry = PerfMapEntry { code: 0..1, text };
            assert_eq!((entry.name(), entry.is_optimised_later()), (name, is_later));
        }
    }
}
