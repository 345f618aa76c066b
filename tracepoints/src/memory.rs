//! The kernel's memory statistics as counter tracks, for a live recording or an imported one.

use orbit_capture::{Counter, TrackId, TrackKind, Value, Writer};

/// Totals since boot, or since the start of a process or cgroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PageFaultCounts {
    pub minor: u64,
    pub major: u64,
}

impl PageFaultCounts {
    /// From `pgfault`, which counts both kinds, and `pgmajfault`.
    pub fn from_all_and_major(all: u64, major: u64) -> Self {
        Self {
            minor: all.saturating_sub(major),
            major,
        }
    }
}

/// Sizes are in bytes, here and below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemMemorySample {
    pub total: u64,
    pub free: u64,
    pub buffers_and_cached: u64,
    pub faults: Option<PageFaultCounts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProcessMemorySample {
    pub anonymous: u64,
    pub faults: PageFaultCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CgroupMemorySample {
    /// `None` if it has none.
    pub limit: Option<u64>,
    pub anonymous: u64,
    pub mapped_files: u64,
    pub faults: PageFaultCounts,
}

/// One reading of each source that could be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemorySample {
    pub system: Option<SystemMemorySample>,
    pub process: Option<ProcessMemorySample>,
    pub cgroup: Option<CgroupMemorySample>,
}

/// Writes samples. Page faults are counted from the first one.
#[derive(Default)]
pub struct MemoryTracks {
    tracks: Vec<(&'static str, TrackId)>,
    /// Of the system, the process and the cgroup: the last reading, and the count so far.
    faults: [(Option<PageFaultCounts>, PageFaultCounts); 3],
}

impl MemoryTracks {
    /// The next sample is of another cgroup, whose totals have nothing to do with the last one's.
    pub fn cgroup_changed(&mut self) {
        self.faults[2].0 = None;
    }

    pub fn write(&mut self, time: u64, sample: &MemorySample, out: &mut Writer) {
        let MemorySample {
            system,
            process,
            cgroup,
        } = *sample;
        let mut push = |kind, name: &'static str, value| {
            let known = self
                .tracks
                .iter()
                .find(|track| track.0 == name)
                .map(|track| track.1);
            let track = known.unwrap_or_else(|| {
                let track = out.track(kind, 0, 0, name);
                self.tracks.push((name, track));
                track
            });
            out.push(
                track,
                Counter {
                    time,
                    value: Value::Unsigned(value),
                },
            );
        };

        let mut bytes = |name, value| push(TrackKind::ByteCounter, name, value);
        if let Some(SystemMemorySample {
            total,
            free,
            buffers_and_cached,
            ..
        }) = system
        {
            bytes(
                "system memory/used",
                total
                    .saturating_sub(free)
                    .saturating_sub(buffers_and_cached),
            );
            bytes("system memory/buffers and cached", buffers_and_cached);
            bytes("system memory/unused", free);
            bytes("system memory/total", total);
        }
        let own = process.map(|process| process.anonymous);
        match (cgroup, own) {
            (Some(cgroup), Some(own)) => {
                bytes("cgroup memory/process anonymous", own);
                bytes(
                    "cgroup memory/other anonymous",
                    cgroup.anonymous.saturating_sub(own),
                );
                bytes("cgroup memory/mapped files", cgroup.mapped_files);
                // A cgroup without a limit of its own still has the machine's.
                let limits = [cgroup.limit, system.map(|system| system.total)];
                if let Some(limit) = limits.into_iter().flatten().min() {
                    let used = cgroup
                        .anonymous
                        .max(own)
                        .saturating_add(cgroup.mapped_files);
                    bytes("cgroup memory/unused", limit.saturating_sub(used));
                    bytes("cgroup memory/limit", limit);
                }
            }
            (None, Some(own)) => bytes("process memory/anonymous", own),
            (_, None) => {}
        }

        let faults = [
            (
                "minor page faults/system",
                "major page faults/system",
                system.and_then(|it| it.faults),
            ),
            (
                "minor page faults/process",
                "major page faults/process",
                process.map(|it| it.faults),
            ),
            (
                "minor page faults/cgroup",
                "major page faults/cgroup",
                cgroup.map(|it| it.faults),
            ),
        ];
        for ((minor, major, now), (last, sum)) in faults.into_iter().zip(&mut self.faults) {
            if let Some(now) = now {
                let last = last.replace(now).unwrap_or(now);
                sum.minor = sum
                    .minor
                    .saturating_add(now.minor.saturating_sub(last.minor));
                sum.major = sum
                    .major
                    .saturating_add(now.major.saturating_sub(last.major));
                push(TrackKind::Counter, minor, sum.minor);
                push(TrackKind::Counter, major, sum.major);
            }
        }
    }
}
