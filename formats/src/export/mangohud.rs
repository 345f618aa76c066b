//! Writes frame times as a MangoHud log, which benchmark sites and plotting scripts read.

use std::io::{self, Write};

use orbit_analysis::Selection;
use orbit_analysis::frames::choose_track;
use orbit_capture::Capture;

use crate::spreadsheet::plain;

/// One frame track. What MangoHud reads from sensors is left out rather than written as 0.
pub(super) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let keys = [
        "os",
        "cpu",
        "gpu",
        "ram",
        "kernel",
        "driver",
        "cpuscheduler",
    ];
    let values = keys.map(|key| plain(capture.facts().get(key).map_or("", String::as_str)));
    writeln!(
        out,
        "{}\n{}\nfps,frametime,elapsed",
        keys.join(","),
        values.join(",")
    )?;
    let track = choose_track(capture, selection)
        .map_err(io::Error::other)?
        .track;
    let frames = track.frames_in(&selection.range);
    for frame in frames.iter().filter(|frame| frame.duration() > 0) {
        let ns = frame.duration() as f64;
        writeln!(
            out,
            "{:.4},{:.6},{}",
            1e9 / ns,
            ns / 1e6,
            frame.end - frames[0].start
        )?;
    }
    Ok(())
}
