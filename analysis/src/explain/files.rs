//! The file that a thread was waiting for, and what it was doing to it.

use orbit_capture::Capture;

use super::activity::heaviest;
use super::blame::Finding;
use crate::system_calls::KernelReason;

pub(super) struct FileUse {
    /// Such as `read`, `fsync`, `mapped file` or `swap`.
    pub(super) operation: String,
    pub(super) path: Option<String>,
}

/// The operation in which most of a finding's time was spent.
pub(super) fn of(capture: &Capture, finding: &Finding) -> Option<FileUse> {
    let calls = finding.activities.iter().filter_map(|activity| {
        let stack = activity
            .stack
            .as_ref()
            .filter(|it| it.kernel.is_some_and(|it| it != KernelReason::PageFault))?;
        let name = capture
            .location_names(capture.stack(stack.id).next()?)
            .next()?;
        Some((name.strip_prefix("sys_")?.to_owned(), activity.ns))
    });
    Some(FileUse {
        operation: heaviest(calls)?,
        path: None,
    })
}
