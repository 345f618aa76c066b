//! Names the code that a process generates, as it was at the time of each sample.

use std::sync::Arc;

use orbit_capture::{LocationId, ModuleId, SharedWriter, SourceFrame, Time, Writer};
use orbit_shared_mem::now_ns;
use orbit_symbols::hotspot::{self, HotSpot};
use orbit_symbols::jit::{Jit, JitFunction};
use orbit_symbols::{Access, Image, MapEntry};
use orbit_unwind::{AddressSpace, StackFrame, StackSample, UnwindEnd, UnwindMode};
use rustc_hash::FxHashMap;

use super::SOURCE;
use super::symbolizer::write_frames;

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

/// Tells the functions apart that one address has held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum JitIdentity {
    Unknown,
    Listed(u32),
    Java(u32),
}

/// A JVM is opened when its code is first seen to run, since its library is mapped long before.
enum Jvm {
    Absent,
    Mapped {
        library: Arc<Image>,
        bias: u64,
        attempts: u32,
    },
    Open(Box<HotSpot>),
}

/// One process's generated code.
pub(super) struct GeneratedCode {
    jit: Jit,
    jvm: Jvm,
    access: Access,
    writer: SharedWriter,
    refreshed: Time,
    /// By address and function.
    places: FxHashMap<(u64, JitIdentity), JitLocation>,
}

impl Jvm {
    fn opened(&self) -> Option<&HotSpot> {
        match self {
            Self::Open(jvm) => Some(jvm),
            Self::Absent | Self::Mapped { .. } => None,
        }
    }
}

impl GeneratedCode {
    pub(super) fn new(access: Access, writer: SharedWriter) -> Self {
        Self {
            jit: Jit::new(access.clone()),
            jvm: Jvm::Absent,
            access,
            writer,
            refreshed: 0,
            places: FxHashMap::default(),
        }
    }

    /// True if the mapping only announces a jitdump file.
    pub(super) fn notice(&mut self, mapping: &MapEntry, image: Option<&Arc<Image>>) -> bool {
        if let Some(library) = image.filter(|it| it.name() == hotspot::LIBRARY)
            && let (Jvm::Absent, Some(bias)) = (&self.jvm, library.load_bias(mapping))
        {
            self.jvm = Jvm::Mapped {
                library: library.clone(),
                bias,
                attempts: 0,
            };
        }
        self.jit.notice(mapping, image)
    }

    /// Unwinds a stack, with what the process's JVM knows about its frames.
    pub(super) fn unwind(
        &self,
        space: &mut AddressSpace,
        mode: UnwindMode,
        sample: StackSample<'_>,
        frames: &mut Vec<StackFrame>,
    ) -> UnwindEnd {
        let jvm = self.jvm.opened();
        space.unwind(mode, &StackSample { jvm, ..sample }, frames)
    }

    /// Returns whether Java frames can be unwound from now on.
    fn catch_up_with_jvm(&mut self) -> bool {
        const MOST_ATTEMPTS: u32 = 8;
        match &mut self.jvm {
            Jvm::Absent => {}
            Jvm::Open(jvm) => jvm.begin_round(),
            Jvm::Mapped {
                library,
                bias,
                attempts,
            } => {
                if let Some(jvm) = HotSpot::open(&self.access, library, *bias) {
                    self.jvm = Jvm::Open(Box::new(jvm));
                    return true;
                }
                *attempts += 1;
                if *attempts == MOST_ATTEMPTS {
                    self.jvm = Jvm::Absent;
                    let message = "Java methods have no names, because the JVM's memory cannot be \
                                   read, or it is no 64-bit HotSpot; start the game with \
                                   `orbit record`, or collect as root (--sudo)";
                    self.writer.lock().warn(SOURCE, message);
                }
            }
        }
        false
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
        self.catch_up_with_jvm() || has_changed
    }

    pub(super) fn location(
        &mut self,
        writer: &mut Writer,
        reuses: &mut AddressReuseCounts,
        module: ModuleId,
        address: u64,
        time: Time,
    ) -> LocationId {
        let jvm = self.jvm.opened();
        let function = self.jit.function(address, time);
        let identity = match (jvm.and_then(|jvm| jvm.identity(address)), function) {
            (Some(id), _) => JitIdentity::Java(id),
            (None, Some(function)) => JitIdentity::Listed(function.id),
            (None, None) => JitIdentity::Unknown,
        };
        let place = self.places.entry((address, identity)).or_insert_with(|| {
            let count = reuses.entry(address).or_default();
            *count = count.saturating_add(1);
            // Once an address has been reused 65,535 times, all later functions there share one
            // location, which therefore gets no function's name.
            let has_own = *count < u16::MAX;
            let location = writer.location(module, address ^ u64::from(*count - 1) << 48);
            match jvm.filter(|_| has_own).and_then(|it| it.resolve(address)) {
                Some(frames) => write_frames(writer, location, module, &frames),
                None => name(
                    writer,
                    location,
                    module,
                    address,
                    function.filter(|_| has_own),
                ),
            }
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
        for (&(address, identity), place) in &self.places {
            let [first, last] =
                [place.first_seen, place.last_seen].map(|time| self.jit.function(address, time));
            if identity == JitIdentity::Unknown
                && first.is_some()
                && first == last
                && place.first_seen != 0
            {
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
