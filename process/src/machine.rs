//! The machine, and our own place on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use procfs_core::CpuInfo;
use procfs_core::process::MountInfo;

use crate::files::{parse_lines, read_line};

/// A file about the whole machine, such as `meminfo` or `kallsyms`.
pub fn path(file: &str) -> PathBuf {
    Path::new("/proc").join(file)
}

/// A file about our own process, such as `exe` or `maps`. It is found even where `/proc` belongs
/// to another PID namespace than ours, and so knows us by another id.
pub fn own_path(file: &str) -> PathBuf {
    Path::new("/proc/self").join(file)
}

/// A setting of the kernel, by the name that `sysctl` has for it: `kernel.perf_event_paranoid`.
pub fn sysctl<T: FromStr>(name: &str) -> Option<T> {
    let text = read_line(path("sys").join(name.replace('.', "/")))?;
    text.parse().ok()
}

/// The number that identifies our namespace of a kind, such as `mnt` or `pid`.
pub fn own_namespace(kind: &str) -> Option<u64> {
    Some(fs::metadata(own_path("ns").join(kind)).ok()?.ino())
}

/// Whether we run in a container, whose thread ids differ from those that the kernel uses.
pub fn in_pid_namespace() -> bool {
    /// `PROC_PID_INIT_INO`, which the kernel has given the initial PID namespace since 3.8.
    const INITIAL_NAMESPACE: u64 = 0xefff_fffc;
    own_namespace("pid").is_some_and(|namespace| namespace != INITIAL_NAMESPACE)
}

/// The mounts that we see.
pub fn own_mounts() -> Vec<MountInfo> {
    let text = fs::read(own_path("mountinfo")).unwrap_or_default();
    (String::from_utf8_lossy(&text).lines())
        .filter_map(|line| MountInfo::from_line(line).ok())
        .collect()
}

pub fn cpu_model() -> Option<String> {
    let cpus: CpuInfo = parse_lines(&fs::read(path("cpuinfo")).ok()?)?;
    cpus.model_name(0).map(str::to_owned)
}

/// The numbers of the hardware threads that are in use, which may have holes.
pub fn online_cpus() -> Vec<u32> {
    let list = read_line("/sys/devices/system/cpu/online");
    list.and_then(|it| parse_cpu_list(&it)).unwrap_or_else(|| {
        // A sandbox may hide `/sys`.
        let stat = fs::read_to_string(path("stat")).unwrap_or_default();
        let number = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok();
        let cpus: Vec<_> = stat.lines().filter_map(number).collect();
        if cpus.is_empty() { vec![0] } else { cpus }
    })
}

fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// The id that was last given to a process or a thread. While it stays the same, none is born.
pub fn newest_id() -> Option<u32> {
    read_line(path("loadavg"))?.rsplit(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_may_have_holes() {
        assert_eq!(parse_cpu_list("0-2,5,7-8"), Some(vec![0, 1, 2, 5, 7, 8]));
        assert_eq!(parse_cpu_list(""), None);
    }
}
