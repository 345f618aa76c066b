//! Why a MangoHud log cannot be opened.

use thiserror::Error;

#[derive(Debug, Error, PartialEq)]
pub enum MangoHudError {
    #[error(
        "this is MangoHud's summary, which has no frames; open the log beside it, without `_summary` in its name"
    )]
    Summary,
    #[error("this MangoHud log has no header with `fps` and `frametime` in its first lines")]
    NoHeader,
    #[error(
        "this MangoHud log has no `frametime` column: it comes from an old MangoHud (2020 or earlier), or was cut short or edited; log again with a current MangoHud and `log_interval=0`"
    )]
    NoFrameTimes,
    #[error(
        "line {line} of this MangoHud log has {value:?} as its `{column}`, which is no valid number; correct or delete that line"
    )]
    BadValue {
        line: u64,
        column: String,
        value: String,
    },
    #[error("line {0} starts a second MangoHud log; save each in a file of its own")]
    SecondLog(u64),
    #[error(
        "line {line} of this MangoHud log has {found} values under a header of {expected}; if the numbers have decimal commas, separate them with semicolons"
    )]
    Misaligned {
        line: u64,
        found: usize,
        expected: usize,
    },
    #[error(
        "this MangoHud log mixes decimal points and decimal commas; save it again with one of them"
    )]
    MixedMarks,
    #[error(
        "`fps` and `frametime` in this MangoHud log agree in neither milliseconds nor microseconds; open the file as MangoHud wrote it"
    )]
    Unit,
}
