//! The memory controller of a process's cgroup, version 1 or 2.

use std::fs;
use std::path::{Component, Path, PathBuf};

use orbit_tracepoints::CgroupMemory;

use super::file::{StatFile, faults, word};

/// Version 1 has no word for "no limit", and gives the largest number of pages instead.
const UNLIMITED_FROM: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    One,
    Two,
}

pub(super) struct Cgroup {
    folder: PathBuf,
    version: Version,
    stat: StatFile,
    /// For version 2, the least `memory.max` of it and its ancestors.
    limit: Option<u64>,
}

impl Cgroup {
    pub(super) fn of(pid: u32) -> Option<Self> {
        let read =
            |path: &str| fs::read(path).map(|text| String::from_utf8_lossy(&text).into_owned());
        let texts = read(&format!("/proc/{pid}/cgroup"))
            .ok()
            .zip(read("/proc/self/mountinfo").ok());
        texts.and_then(|(groups, mounts)| Self::find(&groups, &mounts))
    }

    fn find(groups: &str, mountinfo: &str) -> Option<Self> {
        // A controller belongs to one hierarchy, and version 1 names the ones that it has.
        let (version, (mount, folder)) = [Version::One, Version::Two]
            .into_iter()
            .find_map(|version| Some((version, locate(version, groups, mountinfo)?)))?;
        // In version 2, a cgroup without the controller is charged to the nearest that has it.
        let chain = || {
            folder
                .ancestors()
                .take_while(|folder| folder.starts_with(&mount))
        };
        let (folder, stat) = chain().find_map(|folder| {
            Some((
                folder.to_owned(),
                StatFile::open(folder.join("memory.stat"))?,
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

    pub(super) fn read(&mut self) -> Option<CgroupMemory> {
        let [limit, anonymous, mapped_files, all, major] = match self.version {
            Version::One => self.stat.values([
                "hierarchical_memory_limit",
                "total_rss",
                "total_mapped_file",
                "total_pgfault",
                "total_pgmajfault",
            ]),
            Version::Two => {
                let keys = ["anon", "file_mapped", "pgfault", "pgmajfault"];
                let [anonymous, mapped_files, all, major] = self.stat.values(keys);
                [self.limit, anonymous, mapped_files, all, major]
            }
        };
        Some(CgroupMemory {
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

/// The mount point of a hierarchy, and the process's folder in it.
fn locate(version: Version, groups: &str, mountinfo: &str) -> Option<(PathBuf, PathBuf)> {
    let has_memory = |list: &str| list.split(',').any(|controller| controller == "memory");
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        match version {
            Version::One => has_memory(controllers).then_some(group),
            Version::Two => controllers.is_empty().then_some(group),
        }
    })?;
    mountinfo.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
        let is_hierarchy = match (version, filesystem.next()?) {
            (Version::One, "cgroup") => has_memory(filesystem.nth(1)?),
            (Version::Two, "cgroup2") => true,
            _ => false,
        };
        let (root, point) = (mount.nth(3)?, Path::new(mount.next()?));
        // A cgroup outside our cgroup namespace starts with `..`, and is not under this mount.
        let below = Path::new(group).strip_prefix(root).ok()?;
        let is_below = below
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        (is_hierarchy && is_below).then(|| (point.to_owned(), point.join(below)))
    })
}

#[cfg(test)]
mod tests {
    use orbit_tracepoints::Faults;

    use super::*;

    /// A machine's memory controller has one version only, so these hierarchies are plain folders.
    fn read(
        files: &[(&str, &str)],
        groups: &str,
        root: &str,
        filesystem: &str,
    ) -> Option<CgroupMemory> {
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
        Cgroup::find(groups, &mountinfo)?.read()
    }

    const EXPECTED: CgroupMemory = CgroupMemory {
        limit: Some(5000),
        anonymous: 300,
        mapped_files: 40,
        faults: Faults {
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
        let read = |groups| read(&files, groups, "/", "cgroup2 cgroup2 rw");
        assert_eq!(read("0::/user/app/game\n"), Some(EXPECTED));
        assert_eq!(read("0::/../user/app\n"), None);
    }

    #[test]
    fn version_1_counts_descendants_and_may_be_mounted_from_below_its_root() {
        let stat = "rss 1\nhierarchical_memory_limit 5000\ntotal_rss 300\ntotal_rss_huge 0\n\
                    total_mapped_file 40\ntotal_pgfault 90\ntotal_pgmajfault 2\n";
        let read = |stat: &str| {
            let groups = "5:cpu:/\n4:blkio,memory:/box/game\n0::/\n";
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
            Some(CgroupMemory {
                limit: None,
                ..EXPECTED
            })
        );
    }
}
