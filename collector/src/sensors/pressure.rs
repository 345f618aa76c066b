//! How short the machine is of cores, memory and disks, and how the game's cgroups limit it.

use std::path::{Path, PathBuf};

use orbit_capture::{Sensor, Writer, setup_facts};
use orbit_process::{MountInfo, ProcessCGroup, machine};

use super::polling::{NumberFile, Readings, SensorGroup, read_text};
use crate::cgroup::{CgroupPlace, CgroupVersion, UNLIMITED_FROM};
use crate::polled_file::{PolledFile, word};

const PRESSURE_FILES: [(Sensor, &str); 3] = [
    (Sensor::CpuPressure, "pressure/cpu"),
    (Sensor::MemoryPressure, "pressure/memory"),
    (Sensor::IoPressure, "pressure/io"),
];

/// The lines of `vmstat` that add up to each sensor.
const PAGING: [(Sensor, &str); 5] = [
    (Sensor::SwappedIn, "pswpin"),
    (Sensor::SwappedOut, "pswpout"),
    (Sensor::Reclaimed, "pgsteal_kswapd"),
    (Sensor::Reclaimed, "pgsteal_direct"),
    (Sensor::Refaulted, "workingset_refault_file"),
];

pub(super) struct PressureSensors {
    stalls: [(Sensor, Option<PolledFile>); 3],
    vmstat: Option<PolledFile>,
    pub(super) limits: CgroupLimits,
}

impl PressureSensors {
    pub(super) fn open() -> Self {
        Self {
            stalls: PRESSURE_FILES.map(|(it, file)| (it, PolledFile::open(machine::path(file)))),
            vmstat: PolledFile::open(machine::path("vmstat")),
            limits: CgroupLimits::default(),
        }
    }
}

impl SensorGroup for PressureSensors {
    fn read(&mut self, out: &mut Readings) {
        for (sensor, file) in &mut self.stalls {
            let stalled = file
                .as_mut()
                .and_then(|it| stalled_microseconds(it.read()?));
            out.total(*sensor, stalled.map(|it| it as f64 / 10_000.0));
        }
        if let Some(vmstat) = &mut self.vmstat {
            let values = vmstat.values(PAGING.map(|(_, key)| key));
            for sensor in [
                Sensor::SwappedIn,
                Sensor::SwappedOut,
                Sensor::Reclaimed,
                Sensor::Refaulted,
            ] {
                let parts = PAGING
                    .iter()
                    .zip(values)
                    .filter(|((it, _), _)| *it == sensor);
                out.total(sensor, parts.map(|(_, pages)| Some(pages? as f64)).sum());
            }
        }
        self.limits.read(out);
    }
}

/// From `some avg10=0.00 avg60=0.00 avg300=0.00 total=123`, which is the first line.
fn stalled_microseconds(text: &[u8]) -> Option<u64> {
    let at = memchr::memmem::find(text, b"total=")?;
    word(&text[at + b"total=".len()..], 0)
}

/// The tightest CPU quota and memory limit among a process's cgroups and their ancestors.
#[derive(Default)]
pub(super) struct CgroupLimits {
    quota: Option<CpuQuota>,
    memory: Option<MemoryLimit>,
}

struct CpuQuota {
    folder: PathBuf,
    cores: f64,
    stat: PolledFile,
}

struct MemoryLimit {
    folder: PathBuf,
    /// Version 2's `memory.events`, and version 1's counter.
    events: Option<PolledFile>,
    failures: NumberFile,
}

impl CgroupLimits {
    pub(super) fn find(groups: &[ProcessCGroup], mounts: &[MountInfo]) -> Self {
        let quota = tightest(CgroupPlace::of("cpu", groups, mounts), quota_in_cores);
        let memory = tightest(CgroupPlace::of("memory", groups, mounts), memory_limit);
        Self {
            quota: quota.and_then(|(folder, cores)| {
                let stat = PolledFile::open(folder.join("cpu.stat"))?;
                Some(CpuQuota {
                    folder,
                    cores,
                    stat,
                })
            }),
            memory: memory.map(|(folder, _)| MemoryLimit {
                events: PolledFile::open(folder.join("memory.events")),
                failures: NumberFile::open(folder.join("memory.failcnt")),
                folder,
            }),
        }
    }

    fn folders(&self) -> [(&'static str, Option<&PathBuf>); 2] {
        [
            (
                setup_facts::CPU_QUOTA_CGROUP,
                self.quota.as_ref().map(|it| &it.folder),
            ),
            (
                setup_facts::MEMORY_LIMIT_CGROUP,
                self.memory.as_ref().map(|it| &it.folder),
            ),
        ]
    }

    /// Whether the totals of one carry on from those of the other.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.folders() == other.folders()
    }

    pub(super) fn state_facts(&self, out: &mut Writer) {
        for (key, folder) in self.folders() {
            if let Some(folder) = folder {
                out.fact(key, &folder.to_string_lossy());
            }
        }
    }

    fn read(&mut self, out: &mut Readings) {
        if let Some(quota) = &mut self.quota {
            let [ns, us] = quota.stat.values(["throttled_time", "throttled_usec"]);
            let ms = ns
                .map(|it| it as f64 / 1e6)
                .or(us.map(|it| it as f64 / 1e3));
            out.level(Sensor::CpuQuota, Some(quota.cores));
            out.total(Sensor::CpuQuotaThrottling, ms);
        }
        if let Some(memory) = &mut self.memory {
            let events = memory.events.as_mut().and_then(|file| {
                let [high, max] = file.values(["high", "max"]);
                Some(high? as f64 + max? as f64)
            });
            out.total(
                Sensor::MemoryLimitHits,
                events.or_else(|| memory.failures.read()),
            );
        }
    }
}

/// The folder with the least limit, and that limit.
fn tightest(
    place: Option<CgroupPlace>,
    limit_of: fn(CgroupVersion, &Path) -> Option<f64>,
) -> Option<(PathBuf, f64)> {
    let place = place?;
    let limits = (place.with_ancestors()).filter_map(|it| Some((it, limit_of(place.version, it)?)));
    let (folder, limit) = limits.min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((folder.to_owned(), limit))
}

/// Without a quota, version 1 has `-1` and version 2 has `max`, which are no numbers to `word`.
fn quota_in_cores(version: CgroupVersion, folder: &Path) -> Option<f64> {
    let number = |file, index| word(read_text(folder.join(file))?.as_bytes(), index);
    let (quota, period) = match version {
        CgroupVersion::One => (
            number("cpu.cfs_quota_us", 0)?,
            number("cpu.cfs_period_us", 0)?,
        ),
        CgroupVersion::Two => (number("cpu.max", 0)?, number("cpu.max", 1)?),
    };
    (period > 0).then(|| quota as f64 / period as f64)
}

fn memory_limit(version: CgroupVersion, folder: &Path) -> Option<f64> {
    let files: &[&str] = match version {
        CgroupVersion::One => &["memory.limit_in_bytes"],
        CgroupVersion::Two => &["memory.high", "memory.max"],
    };
    let limits = (files.iter()).filter_map(|it| NumberFile::open(folder.join(it)).read());
    limits
        .filter(|it| *it < UNLIMITED_FROM as f64)
        .reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::super::polling::Reading::*;
    use super::super::tests::tree;
    use super::*;

    #[test]
    fn the_tightest_limits_of_version_2_may_be_an_ancestors() {
        let mount = tree(&[
            ("app/cpu.max", "50000 100000"),
            ("app/cpu.stat", "nr_throttled 4\nthrottled_usec 7000"),
            ("app/memory.max", "max"),
            ("app/game/cpu.max", "max 100000"),
            ("app/game/cpu.stat", "throttled_usec 0"),
            ("app/game/memory.high", "4096"),
            ("app/game/memory.events", "low 0\nhigh 5\nmax 1\noom 0"),
        ]);
        let line = format!(
            "40 36 0:36 / {} rw - cgroup2 cgroup2 rw",
            mount.path().display()
        );
        let group = ProcessCGroup {
            hierarchy: 0,
            controllers: Vec::new(),
            pathname: "/app/game".to_owned(),
        };
        let mut readings = Readings::default();
        CgroupLimits::find(&[group], &[MountInfo::from_line(&line).unwrap()]).read(&mut readings);
        let expected = [
            (Sensor::CpuQuota, Level(0.5)),
            (Sensor::CpuQuotaThrottling, Total(7.0)),
            (Sensor::MemoryLimitHits, Total(6.0)),
        ];
        assert_eq!(readings.0, expected);
    }

    #[test]
    fn pressure_is_that_of_some_threads() {
        let text = b"some avg10=1.00 avg60=0 avg300=0 total=71\nfull avg10=0.00 total=14\n";
        assert_eq!(stalled_microseconds(text), Some(71));
        assert_eq!(stalled_microseconds(b""), None);
    }
}
