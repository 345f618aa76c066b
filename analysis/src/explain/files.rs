//! The file that a thread was waiting for, and what it was doing to it.

use std::collections::BTreeSet;

use orbit_capture::{Capture, FileAccess, TrackKind};

use super::activity::heaviest;
use super::blame::Finding;
use super::classify::ActivityClass;
use super::thresholds::{BLOCKED_IO_SHARE, NOTICE_DELAY};
use super::timeline::{is_fault, thread_events};
use crate::system_calls::KernelReason;

pub(super) struct FileUse {
    /// Such as `read`, `fsync`, `mapped file` or `swap`.
    pub(super) operation: String,
    pub(super) path: Option<String>,
}

/// The file and the operation in which most of a finding's time was spent.
pub(super) fn of(capture: &Capture, finding: &Finding) -> Option<FileUse> {
    // Faults that never block touch new memory, whatever else the thread did meanwhile.
    if finding.share(|it| !it.is_sample()) < BLOCKED_IO_SHARE {
        return None;
    }
    let threads = BTreeSet::from_iter(finding.activities.iter().map(|it| it.tid));
    let range = finding.range();
    // A fault is reported when it is over, which is just after its wait.
    let range = range.start..range.end.saturating_add(NOTICE_DELAY);
    let accesses = threads.iter().flat_map(|tid| {
        thread_events::<FileAccess>(capture, TrackKind::FileAccesses, *tid, &range)
    });
    let fitting = accesses
        .filter(|it| is_fault(capture, it) == (finding.excess.class == ActivityClass::PageFault));
    let Some((operation, path)) = heaviest(fitting.map(|it| ((it.operation, it.path), 1.0))) else {
        let operation = system_call(capture, finding)?;
        return Some(FileUse {
            operation,
            path: None,
        });
    };
    Some(FileUse {
        operation: capture.text(operation).to_owned(),
        path: Some(capture.text(path).to_owned()).filter(|path| !path.is_empty()),
    })
}

/// The name of the system call that most of a finding's stacks are in.
fn system_call(capture: &Capture, finding: &Finding) -> Option<String> {
    let calls = finding.activities.iter().filter_map(|activity| {
        let stack = activity
            .stack
            .as_ref()
            .filter(|it| it.kernel.is_some_and(|it| it != KernelReason::PageFault))?;
        let name = capture
            .location_names(capture.stack(stack.id).next()?)
            .next()?;
        // A call that the recorder had no name for goes by its number, which tells nobody anything.
        let name = name.strip_prefix("sys_")?;
        (name.starts_with(char::is_alphabetic)).then(|| (name.to_owned(), activity.ns))
    });
    heaviest(calls)
}
