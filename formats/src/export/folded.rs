//! Folded stacks, as flame graph tools read them: `main;update;physics 42`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use orbit_analysis::Selection;
use orbit_analysis::samples::{Measure, Profile, StackLabel};
use orbit_analysis::units::printable;
use orbit_capture::Capture;

/// A line for each distinct stack of the CPU samples, in alphabetical order. An incomplete stack
/// begins with a frame that says so.
pub(super) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    for stack in Profile::new(capture, selection, Measure::Cpu).stacks_of(StackLabel::All) {
        // The format has no escape for its separator, which a name such as `[u8; 4]` holds.
        let name = |label: &StackLabel| printable(&label.name(capture)).replace(';', ",");
        let names: Vec<_> = stack.frames.iter().rev().map(name).collect();
        *lines.entry(names.join(";")).or_default() += stack.cost.samples;
    }
    (lines.iter()).try_for_each(|(stack, samples)| writeln!(out, "{stack} {samples}"))
}

#[cfg(test)]
mod tests {
    use orbit_capture::*;

    use super::Selection;

    #[test]
    fn names_cannot_break_a_line_or_a_frame() {
        let mut writer = Writer::new();
        let frames = [(1, "hash<[u8; 4]>\n"), (2, "main")].map(|(address, name)| {
            let location = writer.location(ModuleId::NONE, address);
            let frame = SourceFrame {
                function: writer.function(ModuleId::NONE, name),
                ..SourceFrame::default()
            };
            writer.symbolize(location, &[frame]);
            location
        });
        let stack = writer.stack(&frames);
        let statuses = [StackStatus::Complete, StackStatus::DwarfError];
        for (tid, status) in (1..4).zip(statuses.into_iter().cycle()) {
            let track = writer.thread_track(TrackKind::Samples, 1, tid);
            let sample = Sample {
                stack,
                status,
                ..Sample::default()
            };
            writer.push(track, sample);
        }
        let mut text = Vec::new();
        super::write(&writer.into_capture(), &Selection::all(), &mut text).unwrap();
        let expected = "[incomplete: DWARF error];main;hash<[u8, 4]>\\n 1\n\
                        main;hash<[u8, 4]>\\n 2\n";
        assert_eq!(String::from_utf8_lossy(&text), expected);
    }
}
