//! The times of collections, from the counters that the JVM keeps for `jstat`.

use std::ops::Range;

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::structs::VmStructs;
use crate::bytes::{array_at, c_string};
use crate::{Access, Image, elf};

/// A pause, as the JVM timed it.
pub struct JvmPause {
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub range: Range<u64>,
    /// Such as `G1 young collection pauses`.
    pub collector: String,
    /// Such as `System.gc()`.
    pub reason: String,
    /// How many pauses of the same collector came and went unseen before it.
    pub missed: u64,
}

/// The addresses of one collector's counters. They tell only of its latest pause.
struct CollectorCounters {
    name: String,
    invocations: u64,
    entry: u64,
    exit: u64,
    /// How many of its pauses are dealt with.
    seen: u64,
}

/// Follows the pauses of one JVM's collectors.
pub struct JvmPauses {
    vm: VmStructs,
    /// When the JVM's own clock began.
    origin: u64,
    collectors: Vec<CollectorCounters>,
    last_cause: Option<u64>,
}

impl JvmPauses {
    /// `None` until the JVM has started, and if it keeps no counters.
    pub fn open(access: &Access, library: &Image, bias: u64) -> Option<Self> {
        let vm = VmStructs::read(access, library, bias)?;
        let counters = counters(&vm)?;
        let address = |name: &str| counters.get(name).copied();
        let began_ms = vm.word(address("sun.rt.createVmBeginTime")?);
        let began_ms = began_ms.filter(|it| *it != 0)?;
        // The wall clock gives the origin only to a millisecond, and may have been set since.
        let origin = elf::variable(library, b"_ZL18initial_time_count")
            .and_then(|it| vm.word(it.wrapping_add(bias)))
            .or_else(|| monotonic_from_wall(began_ms))?;
        let collector = |number: u32| {
            let own = |name: &str| address(&format!("sun.gc.collector.{number}.{name}"));
            Some(CollectorCounters {
                // Shenandoah counts its concurrent cycles among its pauses.
                name: (vm.text(own("name")?)).filter(|it| !it.starts_with("Shenandoah"))?,
                invocations: own("invocations")?,
                entry: own("lastEntryTime")?,
                exit: own("lastExitTime")?,
                // The latest one is reported too.
                seen: vm.word(own("invocations")?)?.saturating_sub(1),
            })
        };
        Some(Self {
            origin,
            collectors: (0..4).filter_map(collector).collect(),
            last_cause: address("sun.gc.lastCause"),
            vm,
        })
    }

    /// The pauses that have ended since the last call.
    pub fn poll(&mut self) -> Vec<JvmPause> {
        let (vm, origin, last_cause) = (&self.vm, self.origin, self.last_cause);
        let latest = |collector: &mut CollectorCounters| {
            let count = (vm.word(collector.invocations)).filter(|it| *it > collector.seen)?;
            let (entry, exit) = (vm.word(collector.entry)?, vm.word(collector.exit)?);
            if exit <= entry || vm.word(collector.invocations)? != count {
                return None;
            }
            Some(JvmPause {
                missed: count - std::mem::replace(&mut collector.seen, count) - 1,
                range: origin.checked_add(entry)?..origin.checked_add(exit)?,
                collector: collector.name.clone(),
                reason: last_cause.and_then(|it| vm.text(it)).unwrap_or_default(),
            })
        };
        self.collectors.iter_mut().filter_map(latest).collect()
    }
}

/// The address of each counter's value, by its name.
fn counters(vm: &VmStructs) -> Option<FxHashMap<String, u64>> {
    const FIRST_ENTRY: usize = 24;
    let start = vm.pointer(0, "PerfMemory::_start")?;
    let used = vm.pointer(0, "PerfMemory::_top")?.checked_sub(start)?;
    let bytes = vm.bytes(start, used)?;
    let number = |at: usize| array_at(&bytes, at).map(|it| u32::from_le_bytes(it) as usize);
    // An entry begins with its length, and has the offsets of its name and its value.
    let next = |entry: &usize| Some(entry + number(*entry).filter(|len| *len > 0)?);
    let counter = |entry: usize| {
        let name = c_string(&bytes, entry + number(entry + 4)?)?;
        let value = start.checked_add((entry + number(entry + 16)?) as u64)?;
        Some((String::from_utf8_lossy(name).into_owned(), value))
    };
    let entries = std::iter::successors(number(FIRST_ENTRY), next);
    Some(entries.map_while(counter).collect())
}

fn monotonic_from_wall(wall_ms: u64) -> Option<u64> {
    let [wall, monotonic] = [ClockId::Realtime, ClockId::Monotonic].map(|clock| {
        let now = clock_gettime(clock);
        now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
    });
    monotonic.checked_sub(wall.checked_sub(wall_ms.checked_mul(1_000_000)?)?)
}
