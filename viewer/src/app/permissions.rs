//! What more a permission would have shown, and the command that grants it.

use orbit_capture::Capture;

/// The commands are ours. A capture's notices only choose among them, since a file that somebody sent
/// must not be able to put a command of its own on the clipboard.
pub(super) struct PermissionHint {
    /// What a notice says when the permission was missing.
    mark: &'static str,
    pub(super) gain: &'static str,
    pub(super) command: &'static str,
}

const AS_ROOT: &str = "(--sudo)";

/// The one that gains most comes first.
const HINTS: [PermissionHint; 5] = [
    PermissionHint {
        mark: "perf_event_paranoid=2",
        gain: "With perf events allowed, every frame would have CPU samples and exact thread states:",
        command: "sudo sysctl kernel.perf_event_paranoid=2",
    },
    PermissionHint {
        mark: "mount -t tracefs",
        gain: "With tracefs mounted, it would show who woke each thread, and the GPU driver's jobs:",
        command: "sudo mount -t tracefs nodev /sys/kernel/tracing",
    },
    PermissionHint {
        mark: "ptrace_scope=0",
        gain: "With the right to trace a running game, its waits would have stacks:",
        command: "sudo sysctl kernel.yama.ptrace_scope=0",
    },
    PermissionHint {
        mark: AS_ROOT,
        gain: "As root, it would show who woke each thread, every wait's stack and time in system calls:",
        command: "orbit view --sudo",
    },
    PermissionHint {
        mark: "perf_event_mlock_kb",
        gain: "With more locked memory, deep stacks would be whole:",
        command: "sudo sysctl kernel.perf_event_mlock_kb=8196",
    },
];

impl PermissionHint {
    /// The first hint that applies, and whose command is not among the `dismissed`.
    pub(super) fn of(capture: &Capture, dismissed: &[String]) -> Option<&'static Self> {
        let is_by_root = capture
            .facts()
            .get("sampling-covers")
            .is_some_and(|it| it.contains("kernel"));
        HINTS.iter().find(|hint| {
            let is_granted = hint.is_about_root() && is_by_root;
            !is_granted
                && !dismissed.iter().any(|it| it == hint.command)
                && capture
                    .notices()
                    .iter()
                    .any(|it| it.message.contains(hint.mark))
        })
    }

    pub(super) fn is_about_root(&self) -> bool {
        self.mark == AS_ROOT
    }
}
