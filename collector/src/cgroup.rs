//! Where a process's cgroup lies in the file system, in version 1 or 2.

use std::path::{Component, Path, PathBuf};

use orbit_process::{MountInfo, ProcessCGroup};

/// Version 1 has no word for "no limit" on memory, and gives the largest number of pages instead.
pub(crate) const UNLIMITED_FROM: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CgroupVersion {
    One,
    Two,
}

/// A process's folder in the hierarchy that has some controller.
pub(crate) struct CgroupPlace {
    pub(crate) version: CgroupVersion,
    mount_point: PathBuf,
    folder: PathBuf,
}

impl CgroupPlace {
    pub(crate) fn of(
        controller: &str,
        groups: &[ProcessCGroup],
        mounts: &[MountInfo],
    ) -> Option<Self> {
        // A controller belongs to one hierarchy, and version 1 names the ones that it has.
        [CgroupVersion::One, CgroupVersion::Two]
            .into_iter()
            .find_map(|version| Self::in_version(version, controller, groups, mounts))
    }

    fn in_version(
        version: CgroupVersion,
        controller: &str,
        groups: &[ProcessCGroup],
        mounts: &[MountInfo],
    ) -> Option<Self> {
        let group = groups.iter().find(|group| match version {
            CgroupVersion::One => group.controllers.iter().any(|name| name == controller),
            CgroupVersion::Two => group.controllers.is_empty(),
        })?;
        mounts.iter().find_map(|mount| {
            let is_hierarchy = match version {
                CgroupVersion::One => {
                    mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
                }
                CgroupVersion::Two => mount.fs_type == "cgroup2",
            };
            // A cgroup outside our cgroup namespace starts with `..`, and is not under this mount.
            let below = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
            let is_below = below
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            (is_hierarchy && is_below).then(|| Self {
                version,
                mount_point: mount.mount_point.clone(),
                folder: mount.mount_point.join(below),
            })
        })
    }

    /// Its folder, and then those of the cgroups above it, whose limits apply too.
    pub(crate) fn with_ancestors(&self) -> impl Iterator<Item = &Path> {
        (self.folder.ancestors()).take_while(|folder| folder.starts_with(&self.mount_point))
    }
}
