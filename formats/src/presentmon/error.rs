//! Why a PresentMon log cannot be opened.

use thiserror::Error;

#[derive(Debug, Error, PartialEq)]
pub(crate) enum PresentMonError {
    #[error("this PresentMon log has no header with frame times in its first lines")]
    NoHeader,
    #[error(
        "line {line} of this PresentMon log has {value:?} as its `{column}`, which is no valid number; correct or delete that line"
    )]
    BadValue {
        line: u64,
        column: String,
        value: String,
    },
    #[error("line {0} starts a second PresentMon log; save each in a file of its own")]
    SecondLog(u64),
    #[error(
        "line {0} of this PresentMon log names no swapchain, so it is no frame; if it holds totals or averages, delete it"
    )]
    NoFrame(u64),
    #[error(
        "line {line} of this PresentMon log has {found} values under a header of {expected}; if the numbers have decimal commas, separate them with semicolons"
    )]
    Misaligned {
        line: u64,
        found: usize,
        expected: usize,
    },
    #[error(
        "this PresentMon log mixes decimal points and decimal commas; save it again with one of them"
    )]
    MixedMarks,
}
