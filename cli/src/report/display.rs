//! The part of a frame track's statistics that says what the screen showed.

use orbit_analysis::frames::{DisplayStats, FrameTrack, why_no_display_times};
use orbit_analysis::units::{self, printable};
use orbit_capture::Capture;
use serde::Serialize;

use crate::text::{TextTable, duration_or_unknown};

#[derive(Serialize)]
pub(super) struct DisplaySummary {
    source: Option<&'static str>,
    /// Why there is no source, if the capture says.
    unknown_because: Option<String>,
    refresh_ns: Option<u64>,
    variable_refresh: Option<bool>,
    /// Whether the true latencies may be longer, by whole frames.
    latency_is_least: bool,
    #[serde(flatten)]
    stats: DisplayStats,
}

impl DisplaySummary {
    pub(super) fn of(capture: &Capture, track: &FrameTrack, numbers: &[usize]) -> Self {
        let display = &track.display;
        let is_missed = display.source.is_none() && track.source.is_window();
        let refresh = display.refresh;
        Self {
            source: display.source.map(|source| source.label()),
            unknown_because: (why_no_display_times(capture).filter(|_| is_missed)).map(Into::into),
            refresh_ns: refresh.period_ns,
            variable_refresh: (refresh != Default::default()).then_some(refresh.is_variable),
            latency_is_least: display.latency_is_least,
            stats: DisplayStats::of(numbers.iter().map(|&number| display.of_frame(number))),
        }
    }

    pub(super) fn add_rows(&self, table: &mut TextTable) {
        if let Some(reason) = &self.unknown_because {
            table.row(["displayed", &format!("unknown: {}", printable(reason))]);
        }
        let stats = &self.stats;
        let known = stats.displayed + stats.dropped;
        if known == 0 {
            return;
        }
        let rate = |ns: u64| format!("{:.1} Hz", 1e9 / ns as f64);
        let display = match (self.refresh_ns.map(rate), self.variable_refresh) {
            (Some(rate), Some(true)) => format!(", with variable refresh up to {rate}"),
            (None, Some(true)) => ", with variable refresh".into(),
            (Some(rate), _) => format!(", on a display of {rate}"),
            (None, _) => String::new(),
        };
        let fps = (stats.displayed_fps).map_or("unknown".into(), |fps| format!("{fps:.1} FPS"));
        table.row(["displayed", &format!("{fps}{display}")]);

        let share = 100.0 * stats.dropped as f64 / known as f64;
        let frames = units::counted(stats.dropped, "frame");
        let unknown = match stats.unknown {
            0 => String::new(),
            count => format!("; unknown for {}", units::count(count)),
        };
        let dropped = format!("{frames} ({share:.1}%) never reached the screen{unknown}");
        table.row(["dropped", &dropped]);

        let spread = |mean, p99| {
            let [mean, p99] = [mean, p99].map(duration_or_unknown);
            format!("{mean} mean, {p99} p99")
        };
        let latency = spread(stats.latency_mean_ns, stats.latency_p99_ns);
        let latency = match self.latency_is_least {
            true => format!("at least {latency} (record from the game's start to be sure)"),
            false => format!("{latency}, from a frame's start to the screen"),
        };
        table.row(["display latency", &latency]);
        let error = spread(stats.animation_error_mean_ns, stats.animation_error_p99_ns);
        table.row(["animation error", &error]);
    }
}
