//! A recording's progress on standard error: one line that updates in place, on a terminal.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use orbit_analysis::units;
use orbit_control::RecordingStatus;

use crate::text::{self, say};

pub(super) struct StatusLine {
    is_terminal: bool,
    is_showing: bool,
    notices_told: usize,
    /// Times and counts of presents over the last second or so.
    history: VecDeque<(Duration, u64)>,
}

impl StatusLine {
    pub(super) fn new() -> Self {
        Self {
            is_terminal: io::stderr().is_terminal()
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
            is_showing: false,
            notices_told: 0,
            history: VecDeque::new(),
        }
    }

    pub(super) fn tell_notices(&mut self, status: &RecordingStatus) {
        for notice in status.notices.iter().skip(self.notices_told) {
            self.clear();
            say(text::notice(notice));
        }
        self.notices_told = status.notices.len();
    }

    pub(super) fn update(&mut self, status: &RecordingStatus) {
        self.tell_notices(status);
        let now = (status.elapsed, status.presents);
        if !self.is_terminal || self.history.back() == Some(&now) {
            return;
        }
        self.history.push_back(now);
        if self.history.len() > 4 {
            self.history.pop_front();
        }
        let (then, presents_then) = self.history[0];
        let mut parts = vec![format!("recording {} s", status.elapsed.as_secs())];
        if status.presents > 0 && status.elapsed > then {
            let rate =
                (status.presents - presents_then) as f64 / (status.elapsed - then).as_secs_f64();
            parts.push(format!(
                "{} at {rate:.0} FPS",
                units::counted(status.presents - 1, "frame")
            ));
        } else {
            parts.push("no frames yet".to_owned());
        }
        parts.push(units::bytes(status.bytes));
        parts.push(format!(
            "{} lost",
            units::counted(status.lost_events, "event")
        ));
        // Wrapping is off meanwhile, or a narrow terminal would scroll.
        let line = format!("\r\x1b[K\x1b[?7l{}\x1b[?7h\r", parts.join(" · "));
        self.is_showing = io::stderr().write_all(line.as_bytes()).is_ok();
    }

    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.is_showing) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}
