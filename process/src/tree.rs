//! Lists of processes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::files::numbered_entries;
use crate::process::ProcessDir;

/// Every process but our own, by rising id.
pub fn other_processes() -> impl Iterator<Item = ProcessDir> {
    let pids = numbered_entries("/proc").map(|(pid, _)| pid);
    (pids.filter(|&pid| pid != std::process::id())).map(ProcessDir::new)
}

/// A process and its descendants, which can be listed again and again at little cost.
pub struct ProcessTree {
    root: u32,
    /// The processes outside the tree. They stay outside, so their parents are read only once.
    /// Each comes with the inode of its folder, which differs for a later process with its id.
    outsiders: FxHashSet<(u32, u64)>,
}

impl ProcessTree {
    pub fn new(root: u32) -> Self {
        let outsiders = FxHashSet::default();
        Self { root, outsiders }
    }

    /// The root and its descendants, parents first, without our own process.
    pub fn list(&mut self) -> Vec<u32> {
        let (all, own) = (
            Vec::from_iter(numbered_entries("/proc")),
            std::process::id(),
        );
        let mut children = FxHashMap::<u32, Vec<u32>>::default();
        for &(pid, inode) in all
            .iter()
            .filter(|(pid, _)| ![own, self.root].contains(pid))
        {
            let parent = match self.outsiders.contains(&(pid, inode)) {
                true => Some(0),
                false => ProcessDir::new(pid).parent(),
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
        // A process whose parent has just exited is in neither tree, and is looked at again.
        let (tree, outside) = (descendants(self.root), FxHashSet::from_iter(descendants(0)));
        self.outsiders = (all.into_iter().filter(|(pid, _)| outside.contains(pid))).collect();
        tree
    }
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
        assert!(tree.outsiders.iter().any(|(pid, _)| *pid == 1));

        writeln!(shell.stdin.as_ref().unwrap()).unwrap();
        let said = BufReader::new(shell.stdout.take().unwrap()).lines().next();
        assert_eq!(
            tree.list(),
            [shell.id(), said.unwrap().unwrap().parse().unwrap()]
        );
        shell.wait().unwrap();
    }
}
