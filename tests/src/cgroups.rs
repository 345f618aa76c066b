//! Cgroups of a test's own, in which a game can be given a CPU quota and a limit on memory.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};

/// For each controller: its files in version 1 and in version 2, each with the name of the link to
/// it that `host.h` expects, and with a limit that is never reached.
type ControlFile = ([&'static str; 2], &'static str, Option<&'static str>);
const CONTROLLERS: [(&str, &[ControlFile]); 2] = [
    (
        "cpu",
        &[(["cpu.cfs_quota_us", "cpu.max"], "cpu-quota", Some("400000"))],
    ),
    (
        "memory",
        &[
            (
                ["memory.limit_in_bytes", "memory.max"],
                "memory-limit",
                Some("1073741824"),
            ),
            (
                ["memory.usage_in_bytes", "memory.current"],
                "memory-usage",
                None,
            ),
        ],
    ),
];

/// They lie below the test's own cgroups, whose limits still apply and whose settings stay as they
/// are. Dropping this removes them, once their processes are gone.
pub(crate) struct TestCgroups(Vec<PathBuf>);

impl TestCgroups {
    /// Makes them for `user`, with links to them in `sandbox`. `None` where the machine refuses.
    pub(crate) fn create(sandbox: &Path, user: Option<u32>) -> Option<Self> {
        let (mut made, mut links) = (Self(Vec::new()), Vec::new());
        for (controller, files) in CONTROLLERS {
            let folder = own_cgroup(controller)?.join(sandbox.file_name()?);
            // Version 2 has one folder for both.
            if !made.0.contains(&folder) {
                fs::create_dir(&folder).ok()?;
                made.0.push(folder.clone());
            }
            chown(folder.join("cgroup.procs"), user, None).ok()?;
            for (names, link, limit) in files {
                let file = names
                    .iter()
                    .map(|it| folder.join(it))
                    .find(|it| it.exists())?;
                if let Some(limit) = limit {
                    fs::write(&file, limit).ok()?;
                    chown(&file, user, None).ok()?;
                }
                links.push((file, link.to_string()));
            }
            links.push((folder, format!("{controller}-cgroup")));
        }
        for (target, link) in links {
            symlink(target, sandbox.join(link)).expect("link to a cgroup");
        }
        Some(made)
    }
}

impl Drop for TestCgroups {
    fn drop(&mut self) {
        for folder in &self.0 {
            // A process that was killed a moment ago may still count.
            let mut tries = (0..100).map(|_| {
                let removed = fs::remove_dir(folder);
                removed.inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(20)))
            });
            if !tries.any(|it| it.is_ok()) {
                eprintln!("could not remove the cgroup {}", folder.display());
            }
        }
    }
}

fn own_cgroup(controller: &str) -> Option<PathBuf> {
    let text = fs::read_to_string("/proc/self/cgroup").ok()?;
    let groups = text
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let with = |wanted: &str| {
        groups
            .clone()
            .find(|(names, _)| names.split(',').any(|it| it == wanted))
    };
    let (hierarchy, path) = with(controller).or_else(|| with(""))?;
    Some(Path::new("/sys/fs/cgroup").join(hierarchy).join(path))
}
