//! The memory controller of a process's cgroup, version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

use orbit_process::{MountInfo, ProcessCGroup, ProcessDir, machine};
use orbit_tracepoints::CgroupMemorySample;

use crate::cgroup::{CgroupPlace, CgroupVersion, UNLIMITED_FROM};
use crate::polled_file::{PolledFile, faults, word};

pub(super) struct Cgroup {
    folder: PathBuf,
    version: CgroupVersion,
    stat: PolledFile,
    /// For version 2, the least `memory.max` of it and its ancestors.
    limit: Option<u64>,
}

impl Cgroup {
    pub(super) fn of(pid: u32) -> Option<Self> {
        Self::find(&ProcessDir::new(pid).cgroups(), &machine::own_mounts())
    }

    fn find(groups: &[ProcessCGroup], mounts: &[MountInfo]) -> Option<Self> {
        let place = CgroupPlace::of("memory", groups, mounts)?;
        let (version, chain) = (place.version, || place.with_ancestors());
        // In version 2, a cgroup without the controller is charged to the nearest that has it.
        let (folder, stat) = chain().find_map(|folder| {
            Some((
                folder.to_owned(),
                PolledFile::open(folder.join("memory.stat"))?,
            ))
        })?;
        let limit =
            chain().filter_map(|folder| word(&fs::read(folder.join("memory.max")).ok()?, 0));
        Some(Self {
            folder,
            version,
            stat,
            limit: limit.min(),
        })
    }

    pub(super) fn read(&mut self) -> Option<CgroupMemorySample> {
        let [limit, anonymous, mapped_files, all, major] = match self.version {
            CgroupVersion::One => self.stat.values([
                "hierarchical_memory_limit",
                "total_rss",
                "total_mapped_file",
                "total_pgfault",
                "total_pgmajfault",
            ]),
            CgroupVersion::Two => {
                let keys = ["anon", "file_mapped", "pgfault", "pgmajfault"];
                let [anonymous, mapped_files, all, major] = self.stat.values(keys);
                [self.limit, anonymous, mapped_files, all, major]
            }
        };
        Some(CgroupMemorySample {
            limit: limit.filter(|&limit| limit < UNLIMITED_FROM),
            anonymous: anonymous?,
            mapped_files: mapped_files?,
            faults: faults([all, major])?,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }
}

#[cfg(test)]
mod tests {
    use orbit_tracepoints::PageFaultCounts;

    use super::*;

    /// A machine's memory controller has one version only, so these hierarchies are plain folders.
    fn read(
        files: &[(&str, &str)],
        groups: &[(&[&str], &str)],
        root: &str,
        filesystem: &str,
    ) -> Option<CgroupMemorySample> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mountinfo = format!(
            "40 36 0:36 {root} {} rw shared:1 - {filesystem}",
            mount.path().display()
        );
        let group = |&(controllers, path): &(&[&str], &str)| ProcessCGroup {
            hierarchy: 0,
            controllers: controllers.iter().map(|name| name.to_string()).collect(),
            pathname: path.to_owned(),
        };
        let groups = Vec::from_iter(groups.iter().map(group));
        Cgroup::find(&groups, &[MountInfo::from_line(&mountinfo).unwrap()])?.read()
    }

    const EXPECTED: CgroupMemorySample = CgroupMemorySample {
        limit: Some(5000),
        anonymous: 300,
        mapped_files: 40,
        faults: PageFaultCounts {
            minor: 88,
            major: 2,
        },
    };

    #[test]
    fn version_2_takes_the_nearest_controller_and_the_least_limit() {
        let files = [
            ("user/memory.max", "5000\n"),
            ("user/app/memory.max", "max\n"),
            (
                "user/app/memory.stat",
                "anon_thp 1\nanon 300\nfile 9\nfile_mapped 40\npgfault 90\npgmajfault 2\n",
            ),
            ("user/app/game/cgroup.procs", ""),
        ];
        let read = |group| read(&files, &[(&[], group)], "/", "cgroup2 cgroup2 rw");
        assert_eq!(read("/user/app/game"), Some(EXPECTED));
        assert_eq!(read("/../user/app"), None);
    }

    #[test]
    fn version_1_counts_descendants_and_may_be_mounted_from_below_its_root() {
        let stat = "rss 1\nhierarchical_memory_limit 5000\ntotal_rss 300\ntotal_rss_huge 0\n\
                    total_mapped_file 40\ntotal_pgfault 90\ntotal_pgmajfault 2\n";
        let read = |stat: &str| {
            let groups = &[
                (&["cpu"][..], "/"),
                (&["blkio", "memory"], "/box/game"),
                (&[], "/"),
            ];
            read(
                &[("game/memory.stat", stat)],
                groups,
                "/box",
                "cgroup cgroup rw,blkio,memory",
            )
        };
        assert_eq!(read(stat), Some(EXPECTED));
        let unlimited = stat.replace("5000", "9223372036854771712");
        assert_eq!(
            read(&unlimited),
            Some(CgroupMemorySample {
                limit: None,
                ..EXPECTED
            })
        );
    }
}
