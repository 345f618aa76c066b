//! Lists processes, threads and CPUs.

use std::fs;
use std::os::unix::fs::DirEntryExt;

use rustc_hash::{FxHashMap, FxHashSet};

/// `root` and its descendants, parents first, without our own process.
pub(crate) fn process_tree(root: u32) -> Vec<u32> {
    ProcessTree::new(root).list()
}

/// Gives [`process_tree`] again and again. A process that is outside the tree stays outside, so its
/// parent is read only once.
pub(crate) struct ProcessTree {
    root: u32,
    /// With the inodes of their folders, since a process that gets one of their ids has another.
    strangers: FxHashSet<(u32, u64)>,
}

impl ProcessTree {
    pub(crate) fn new(root: u32) -> Self {
        let strangers = FxHashSet::default();
        Self { root, strangers }
    }

    pub(crate) fn list(&mut self) -> Vec<u32> {
        let (all, own) = (numbered_entries("/proc"), std::process::id());
        let mut children = FxHashMap::<u32, Vec<u32>>::default();
        for &(pid, inode) in all
            .iter()
            .filter(|(pid, _)| ![own, self.root].contains(pid))
        {
            let parent = match self.strangers.contains(&(pid, inode)) {
                true => Some(0),
                false => parent_of(pid),
            };
            if let Some(parent) = parent {
                children.entry(parent).or_default().push(pid);
            }
        }
        let mut descendants = |root| {
            let (mut tree, mut next) = (vec![root], 0);
            while let Some(pid) = tree.get(next) {
                tree.extend(children.remove(pid).unwrap_or_default());
                next += 1;
            }
            tree
        };
        // One whose parent has just exited is in neither tree, and is looked at again.
        let (tree, outside) = (descendants(self.root), FxHashSet::from_iter(descendants(0)));
        self.strangers = (all.into_iter().filter(|(pid, _)| outside.contains(pid))).collect();
        tree
    }
}

pub(crate) fn threads_of(pid: u32) -> impl Iterator<Item = u32> {
    let threads = numbered_entries(&format!("/proc/{pid}/task"));
    threads.into_iter().map(|(tid, _)| tid)
}

/// Each number with its inode.
fn numbered_entries(folder: &str) -> Vec<(u32, u64)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
        .collect()
}

pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name, in parentheses, may hold any byte.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(1)?.parse().ok()
}

pub(crate) fn online_cpus() -> Vec<u32> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    parse_cpu_list(&list).unwrap_or_else(|| {
        // SAFETY: `sysconf` has no preconditions.
        let count = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        (0..count.max(1) as u32).collect()
    })
}

fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_is_born_later_is_found() {
        use std::io::{BufRead, BufReader, Write};
        use std::process::{Command, Stdio};

        let mut shell = Command::new("sh");
        shell.args(["-c", "read go; sh -c 'echo $$; read stop'; true"]);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut shell = shell.unwrap();
        let mut tree = ProcessTree::new(shell.id());
        assert_eq!(tree.list(), [shell.id()]);
        assert!(tree.strangers.iter().any(|(pid, _)| *pid == 1));

        writeln!(shell.stdin.as_ref().unwrap()).unwrap();
        let said = BufReader::new(shell.stdout.take().unwrap()).lines().next();
        assert_eq!(
            tree.list(),
            [shell.id(), said.unwrap().unwrap().parse().unwrap()]
        );
        shell.wait().unwrap();
    }

    #[test]
    fn cpu_lists_may_have_holes() {
        assert_eq!(parse_cpu_list("0-2,5,7-8\n"), Some(vec![0, 1, 2, 5, 7, 8]));
        assert_eq!(parse_cpu_list(""), None);
    }
}
