//! What limits the meaning of a file. Every command that draws a conclusion from it says these.

use std::fmt;

use orbit_capture::{Capture, Level, Loss, LossSource, TimeRange};

use crate::units::{counted, printable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// The file is cut short or damaged.
    Incomplete,
    /// This many events were lost.
    Lost(u64),
    /// A flight recorder kept only the frame times of part of the range.
    OnlyWindows,
    /// An importer's warning about another tool's file, such as a log that skips frames.
    Imported(String),
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete => {
                out.write_str("the file is cut short or damaged, and only its whole part is used")
            }
            Self::Lost(count) => {
                let count = counted(*count, "event");
                write!(out, "{count} lost; `orbit report` says when and why")
            }
            Self::OnlyWindows => out.write_str(
                "between the flight recorder's windows there are frame times and nothing else",
            ),
            Self::Imported(warning) => out.write_str(&printable(warning)),
        }
    }
}

/// The caveats for a conclusion about `range`.
pub fn caveats(capture: &Capture, range: &TimeRange) -> Vec<Caveat> {
    let losses = || capture.losses().iter().filter(|loss| loss.touches(range));
    let lost = losses().filter(|loss| !loss.omitted);
    let lost = lost.fold(0, |sum: u64, loss| sum.saturating_add(loss.count));
    let is_unsaved = |loss: &Loss| loss.source == LossSource::FlightRecorder;
    let mut caveats = Vec::new();
    caveats.extend((!capture.is_complete()).then_some(Caveat::Incomplete));
    caveats.extend((lost > 0).then_some(Caveat::Lost(lost)));
    caveats.extend(losses().any(is_unsaved).then_some(Caveat::OnlyWindows));
    if capture.facts().contains_key("imported-from") {
        let warnings = capture
            .notices()
            .iter()
            .filter(|it| it.level == Level::Warning);
        caveats.extend(warnings.map(|it| Caveat::Imported(it.message.clone())));
    }
    caveats
}
