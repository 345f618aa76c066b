//! Names the code that a process generates, as it was at the time of each sample.

use std::sync::Arc;

use orbit_capture::{LocationId, ModuleId, SharedWriter, SourceFrame, Time, Writer};
use orbit_shared_mem::now_ns;
use orbit_symbols::jit::{Jit, JitFunction};
use orbit_symbols::{Access, Image, MapEntry};
use orbit_unwind::AddressSpace;
use rustc_hash::FxHashMap;

use super::SOURCE;

/// The module of generated code, and the name of whatever in it has no other.
pub(super) const JIT: &str = "[jit]";

/// How many functions each address has held, in all processes. The count goes into the unused high bits of a
/// location's address, so that each of them has a location of its own.
pub(super) type AddressReuseCounts = FxHashMap<u64, u16>;

/// The capture's location for one address while it held one function.
struct JitLocation {
    location: LocationId,
    module: ModuleId,
    first_seen: Time,
    last_seen: Time,
}

/// One process's generated code.
pub(super) struct GeneratedCode {
    jit: Jit,
    writer: SharedWriter,
    refreshed: Time,
    /// By address and function.
    places: FxHashMap<(u64, Option<u32>), JitLocation>,
}

impl GeneratedCode {
    pub(super) fn new(access: Access, writer: SharedWriter) -> Self {
        Self {
            jit: Jit::new(access),
            writer,
            refreshed: 0,
            places: FxHashMap::default(),
        }
    }

    /// True if the mapping only announces a jitdump file.
    pub(super) fn notice(&mut self, mapping: &MapEntry, image: Option<&Arc<Image>>) -> bool {
        self.jit.notice(mapping, image)
    }

    /// Reads what the process has added to its perf map, jitdump file and GDB's list, unless that
    /// was last done after `time`. Returns whether its unwind tables changed.
    pub(super) fn catch_up(&mut self, time: Time, space: &mut AddressSpace) -> bool {
        if time < self.refreshed {
            return false;
        }
        self.refreshed = now_ns();
        let news = self.jit.refresh(self.refreshed);
        news.warnings
            .iter()
            .for_each(|warning| self.writer.lock().warn(SOURCE, warning));
        let has_changed = !news.retired.is_empty() || !news.objects.is_empty();
        space.update_jit(&news.retired, news.objects);
        has_changed
    }

    pub(super) fn location(
        &mut self,
        writer: &mut Writer,
        reuses: &mut AddressReuseCounts,
        module: ModuleId,
        address: u64,
        time: Time,
    ) -> LocationId {
        let function = self.jit.function(address, time);
        let place = self
            .places
            .entry((address, function.map(|function| function.id)))
            .or_insert_with(|| {
                let count = reuses.entry(address).or_default();
                *count = count.saturating_add(1);
                // Once an address has been reused 65,535 times, all later functions there share one
                // location, which therefore gets no function's name.
                let has_own = *count < u16::MAX;
                let location = writer.location(module, address ^ u64::from(*count - 1) << 48);
                name(
                    writer,
                    location,
                    module,
                    address,
                    function.filter(|_| has_own),
                );
                JitLocation {
                    location,
                    module,
                    first_seen: if has_own { time } else { 0 },
                    last_seen: time,
                }
            });
        place.last_seen = time;
        place.location
    }
}

/// Some JITs write their perf map late, or only as they exit.
impl Drop for GeneratedCode {
    fn drop(&mut self) {
        if self.places.is_empty() {
            return;
        }
        self.catch_up(Time::MAX, &mut AddressSpace::new());
        for (&(address, function), place) in &self.places {
            let [first, last] =
                [place.first_seen, place.last_seen].map(|time| self.jit.function(address, time));
            if function.is_none() && first.is_some() && first == last && place.first_seen != 0 {
                name(
                    &mut self.writer.lock(),
                    place.location,
                    place.module,
                    address,
                    first,
                );
            }
        }
    }
}

fn name(
    writer: &mut Writer,
    location: LocationId,
    module: ModuleId,
    address: u64,
    function: Option<&JitFunction>,
) {
    let (file, line) = function
        .and_then(|function| function.line(address))
        .unwrap_or_default();
    let function = writer.function(module, function.map_or(JIT, |function| &function.name));
    let frame = SourceFrame {
        function,
        file: writer.name(file),
        line,
        column: 0,
    };
    writer.symbolize(location, &[frame]);
}
