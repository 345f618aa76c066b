//! Names for code that a process generates, from perf maps, jitdump files, Unity's maps and GDB's JIT interface.
//!
//! A JIT reuses its memory, so a name belongs to an address only for a time. Times are `CLOCK_MONOTONIC` nanoseconds.

mod dump;
mod gdb;
mod growing_file;
mod history;
mod perf_map;
mod stdio;
mod unity;

use std::path::PathBuf;
use std::sync::Arc;

pub use gdb::{JitChanges, Object};
pub use history::JitFunction;
pub use perf_map::{PerfMap, PerfMapEntry};

use self::growing_file::GrowingFile;
use self::history::{JitHistory, TimeBounds};
use crate::{Access, Image, MapEntry};

/// Follows what one process says about the code that it generates.
pub struct Jit {
    access: Access,
    perf_map: PerfMap,
    /// Only for a Windows program.
    unity: Option<unity::UnityMaps>,
    dumps: Vec<dump::JitDump>,
    /// Modules that have not been searched for GDB's descriptor yet, with their bias.
    modules: Vec<(Arc<Image>, u64)>,
    registries: Vec<gdb::GdbRegistry>,
    /// From the source that says most to the one that says least.
    dumped: JitHistory,
    registered: JitHistory,
    mapped: JitHistory,
    last_refresh: u64,
}

impl Jit {
    /// Make it while the process runs. Nothing is read until the first refresh.
    pub fn new(access: Access) -> Self {
        Self {
            perf_map: PerfMap::new(&access),
            unity: None,
            access,
            dumps: Vec::new(),
            modules: Vec::new(),
            registries: Vec::new(),
            dumped: JitHistory::new(0, false),
            registered: JitHistory::new(1, false),
            mapped: JitHistory::new(2, true),
            last_refresh: 0,
        }
    }

    /// Takes note of an executable mapping. True if it only announces a jitdump file, and holds no code.
    pub fn notice(&mut self, mapping: &MapEntry, image: Option<&Arc<Image>>) -> bool {
        const MOST_DUMPS: usize = 16;
        if let Some((image, bias)) =
            image.and_then(|image| Some((image, image.load_bias(mapping)?)))
        {
            self.modules
                .retain(|(known, _)| known.path() != image.path());
            self.modules.push((image.clone(), bias));
            if image.is_windows() {
                self.unity.get_or_insert_default();
            }
        }
        let path = PathBuf::from(mapping.plain_path());
        let name = crate::object_file::file_name(&path);
        let is_dump = name.starts_with("jit-") && name.ends_with(".dump");
        if is_dump
            && self.dumps.len() < MOST_DUMPS
            && !self.dumps.iter().any(|dump| dump.tail.path == path)
        {
            self.dumps.push(dump::JitDump::new(GrowingFile::new(path)));
        }
        is_dump
    }

    /// Reads what has been added since the last time. `now` must be read from the clock just before.
    pub fn refresh(&mut self, now: u64) -> JitChanges {
        let mut news = JitChanges::default();
        // An entry without a timestamp was added at some time between the last refresh and this one.
        let period = TimeBounds {
            earliest: std::mem::replace(&mut self.last_refresh, now),
            latest: now,
        };
        news.warnings.extend(self.perf_map.read(&self.access, |it| {
            (self.mapped).add(it.name(), it.code, Vec::new(), period);
        }));
        if self.mapped.is_full() {
            (news.warnings).extend(self.perf_map.abandon("it names too many functions"));
        }
        if let Some(unity) = &mut self.unity {
            (news.warnings).extend(unity.read(&self.access, period, &mut self.mapped));
        }
        for dump in &mut self.dumps {
            news.warnings
                .extend(dump.read(&self.access, period, &mut self.dumped));
        }
        self.registries.extend(
            self.modules
                .drain(..)
                .filter_map(|(image, bias)| gdb::GdbRegistry::of(&image, bias)),
        );
        for registry in &mut self.registries {
            registry.read(&self.access, now, &mut self.registered, &mut news);
        }
        news
    }

    /// The function that was at `address` at `time`. `None` if there was none, or if it was being replaced just then.
    pub fn function(&self, address: u64, time: u64) -> Option<&JitFunction> {
        [&self.dumped, &self.registered, &self.mapped]
            .into_iter()
            .find_map(|history| history.at(address, time))
    }
}
