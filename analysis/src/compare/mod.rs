//! What changed between two sets of runs, whether it is more than noise, and whether it may pass.

mod causes;
mod changes;
mod figures;
mod gate;
mod interval;
mod load;
mod run;
#[cfg(test)]
mod tests;

pub use self::causes::CauseChange;
pub use self::changes::{Comparison, ItemChange, compare};
pub use self::figures::Statistic;
pub use self::gate::{CannotJudge, Check, FixedLimit, Gate, GateVerdict};
pub use self::interval::TimeChange;
pub use self::run::ComparedRun;
