//! Compares what `orbit explain` says about a recording with what the program logged.

use std::fmt;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Row, Run, Sandbox, Table, percentile};

/// With frames in flight, the late frame can come this many frames after the stall has ended.
const FRAMES_IN_FLIGHT: usize = 2;
/// A stall is compared with this many frames on each side. The programs leave more between stalls.
const NEIGHBOURING_FRAMES: usize = 25;
/// A stall that delayed no frame by this much was absorbed by slack, and nobody need report it.
const LEAST_DELAY_NS: i64 = 10_000_000;
/// In a steady run, a frame that exceeds the median by less than this is an ordinary one.
const ORDINARY_SPREAD_NS: i64 = 4_000_000;
/// So many frames in a row show the rate at which a program runs when nothing disturbs it.
const CALM_FRAMES: usize = 11;

const CAPTURE: &str = "orbitcap";
const STALL_LOG: &str = "stalls.csv";
const FRAME_LOG: &str = "frames.csv";
const ENDINGS: [&str; 3] = [CAPTURE, STALL_LOG, FRAME_LOG];

/// A capture, `STEM.orbitcap`, with the program's logs, `STEM.stalls.csv` and `STEM.frames.csv`.
pub struct StallRecording {
    stem: PathBuf,
}

impl StallRecording {
    pub fn at(stem: PathBuf) -> Self {
        Self { stem }
    }

    pub fn capture(&self) -> PathBuf {
        self.file(CAPTURE)
    }

    /// Whether the capture and both logs are there.
    pub fn exists(&self) -> bool {
        ENDINGS.iter().all(|ending| self.file(ending).exists())
    }

    /// The planted stalls: `name`, `start_ns`, `duration_ns`, `planned_ms`, `kinds`, `culprits` and
    /// `file`.
    pub fn stalls(&self) -> Table {
        self.log(STALL_LOG)
    }

    /// Copies its files over those of `other`.
    pub fn copy_to(&self, other: &Self) {
        for ending in ENDINGS {
            fs::copy(self.file(ending), other.file(ending)).expect("copy a recording");
        }
    }

    /// Runs `explain` of the workspace's `orbit`, and grades it.
    #[track_caller]
    pub fn score(&self) -> StallScore {
        self.score_with(&Sandbox::new().built("orbit", "orbit"))
    }

    /// Runs `explain` of the given binary, and grades it.
    #[track_caller]
    pub fn score_with(&self, orbit: &Path) -> StallScore {
        let sandbox = Sandbox::new();
        let run = |subcommand: &str, options: &[&str]| {
            let mut orbit = sandbox.command(orbit);
            orbit.arg(subcommand).arg(self.capture());
            orbit.args(options).succeeds()
        };
        let explained = run("explain", &["--json"]).json();
        let stalls = self.stalls();
        let (mut verdicts, mut steady_hitches) = (Vec::new(), Vec::new());
        if stalls.is_empty() {
            steady_hitches = check_steady_run(&self.log(FRAME_LOG), &explained);
        } else {
            let frames = run("export", &["--format", "csv", "--table", "frames"]);
            let frames = Table::parse(&frames.stdout);
            verdicts.extend(stalls.into_iter().map(|it| judge(it, &frames, &explained)));
        }
        StallScore {
            verdicts,
            steady_hitches,
            explained,
        }
    }

    fn file(&self, ending: &str) -> PathBuf {
        format!("{}.{ending}", self.stem.display()).into()
    }

    fn log(&self, ending: &str) -> Table {
        Table::parse(&fs::read_to_string(self.file(ending)).expect("read the program's log"))
    }
}

/// How `explain` did on one recording.
#[derive(Debug)]
pub struct StallScore {
    /// One for each planted stall, in time order.
    pub verdicts: Vec<StallVerdict>,
    /// The hitches and episodes that it reported, if the run had no stalls.
    pub steady_hitches: Vec<SteadyHitch>,
    /// All of `explain --json`.
    pub explained: Value,
}

/// How good the first cause of a stall's hitch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    /// It has a logged kind, and its culprit contains a logged one.
    Right,
    WrongAsMeasured,
    WrongAsInferred,
    Unknown,
    /// The late frame was not reported as a hitch.
    Missed,
    /// Frame times alone show that there is no fair answer: either no frame was late, or one was so
    /// late that something else must have cost it more than the stall did.
    NotScored,
}

/// One planted stall, and what `explain` made of it.
#[derive(Debug)]
pub struct StallVerdict {
    /// Its row of [`StallRecording::stalls`].
    pub truth: Row,
    /// The frame that it delayed, as a row of the capture's `frames` table.
    pub frame: Row,
    /// By how much that frame exceeded the median of its neighbours.
    pub delay_ns: i64,
    /// The hitch that `explain` reports for that frame, or null.
    pub hitch: Value,
    pub grade: Grade,
}

impl StallVerdict {
    /// The causes that `explain` gives, largest first.
    pub fn causes(&self) -> &[Value] {
        list(&self.hitch["causes"])
    }

    /// Whether any of the causes, and not only the first, is the logged one.
    pub fn is_among_the_causes(&self) -> bool {
        self.causes().iter().any(|it| agrees(&self.truth, it))
    }

    /// Whether the first cause names the logged file, for a stall that has one.
    pub fn names_the_file(&self) -> Option<bool> {
        let logged = Some(self.truth.text("file")).filter(|it| !it.is_empty())?;
        let named = self.hitch["causes"][0]["file"].as_str();
        Some(named.is_some_and(|it| it.ends_with(logged)))
    }
}

impl fmt::Display for StallVerdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [name, kinds, culprits, planned_ms] =
            ["name", "kinds", "culprits", "planned_ms"].map(|it| self.truth.text(it));
        write!(
            f,
            "{:?}: {name} ({kinds}, {culprits}) took {} ms for a planned {planned_ms}, and frame {} was {} ms late",
            self.grade,
            self.truth.int("duration_ns") / 1_000_000,
            self.frame.text("frame"),
            self.delay_ns / 1_000_000,
        )?;
        for cause in self.causes() {
            let [kind, culprit, summary] = ["kind", "culprit", "summary"].map(|it| &cause[it]);
            let milliseconds = cause["excess_ns"].as_i64().unwrap_or_default() / 1_000_000;
            write!(f, "\n    {milliseconds} ms {kind} {culprit}: {summary}")?;
        }
        Ok(())
    }
}

/// A hitch or an episode that was reported in a run with no stalls.
#[derive(Debug)]
pub struct SteadyHitch {
    pub reported: Value,
    /// The program's own log has only ordinary frames there. Otherwise the machine was busy.
    pub is_false: bool,
}

fn judge(truth: Row, frames: &Table, explained: &Value) -> StallVerdict {
    let overlapping = overlapping(frames, truth.int("start_ns")..truth.end_ns());
    let candidates = overlapping.start..frames.len().min(overlapping.end + FRAMES_IN_FLIGHT);
    let late = candidates.max_by_key(|&index| frames[index].int("duration_ns"));
    let late = late.unwrap_or_else(|| panic!("the capture has no frame for {truth:?}"));
    let neighbours = late.saturating_sub(NEIGHBOURING_FRAMES)..=late + NEIGHBOURING_FRAMES;
    let neighbours = neighbours.filter_map(|index| Some(frames.get(index)?.int("duration_ns")));
    let typical_ns = percentile(&neighbours.collect::<Vec<_>>(), 0.5);
    let frame = frames[late].clone();
    let delay_ns = frame.int("duration_ns") - typical_ns;

    // Beyond twice its planned length, the stall is no longer the larger part of the delay. Pacing
    // can add a frame to that.
    let longest_ns = 2 * truth.int("planned_ms") * 1_000_000 + typical_ns;
    let fair_delays = LEAST_DELAY_NS.max(typical_ns / 2)..longest_ns;
    let mut hitches = list(&explained["hitches"]).iter();
    let hitch = hitches.find(|it| it["start_ns"] == frame.int("start_ns"));
    let grade = match hitch {
        _ if !fair_delays.contains(&delay_ns) => Grade::NotScored,
        None => Grade::Missed,
        Some(hitch) => grade(&truth, &hitch["causes"][0]),
    };
    StallVerdict {
        truth,
        frame,
        delay_ns,
        hitch: hitch.cloned().unwrap_or_default(),
        grade,
    }
}

fn grade(truth: &Row, cause: &Value) -> Grade {
    if agrees(truth, cause) {
        Grade::Right
    } else if cause.is_null() || cause["kind"] == "unknown" {
        Grade::Unknown
    } else if cause["confidence"] == "inferred" {
        Grade::WrongAsInferred
    } else {
        Grade::WrongAsMeasured
    }
}

fn agrees(truth: &Row, cause: &Value) -> bool {
    let culprit = cause["culprit"].as_str().unwrap_or_default();
    let accepted = |column| truth.text(column).split('|');
    accepted("kinds").any(|kind| cause["kind"] == kind)
        && accepted("culprits").any(|name| culprit.contains(name))
}

/// The median frame or, if a busy machine slowed most of the run, that of its calmest stretch.
fn ordinary_frame_ns(frames: &Table) -> i64 {
    let durations = frames.ints("duration_ns");
    let median = percentile(&durations, 0.5);
    let stretches = durations.windows(CALM_FRAMES).map(|it| percentile(it, 0.5));
    let calmest = stretches
        .min()
        .filter(|it| it + ORDINARY_SPREAD_NS < median);
    calmest.unwrap_or(median)
}

fn check_steady_run(frames: &Table, explained: &Value) -> Vec<SteadyHitch> {
    let longest_ordinary_ns = ordinary_frame_ns(frames) + ORDINARY_SPREAD_NS;
    let reported = ["hitches", "episodes"].map(|field| list(&explained[field]));
    let checked = reported.into_iter().flatten().map(|reported| {
        let [start_ns, duration_ns] =
            ["start_ns", "duration_ns"].map(|field| reported[field].as_i64().expect("a time"));
        let logged = &frames[overlapping(frames, start_ns..start_ns + duration_ns)];
        let is_ordinary = |frame: &Row| frame.int("duration_ns") < longest_ordinary_ns;
        SteadyHitch {
            reported: reported.clone(),
            is_false: !logged.is_empty() && logged.iter().all(is_ordinary),
        }
    });
    checked.collect()
}

/// The indices of the frames that overlap a stretch of time.
fn overlapping(frames: &[Row], time_ns: Range<i64>) -> Range<usize> {
    let first = frames.partition_point(|frame| frame.end_ns() <= time_ns.start);
    first..frames.partition_point(|frame| frame.int("start_ns") < time_ns.end)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MS: i64 = 1_000_000;
    const LATE_START_NS: i64 = 300 * MS;

    /// Sixty frames of 10 ms, except for frame 30.
    fn frames(late_ms: i64) -> Table {
        frames_of(|frame| if frame == 30 { late_ms } else { 10 })
    }

    fn frames_of(duration_ms: impl Fn(usize) -> i64) -> Table {
        let (mut text, mut start_ns) = ("frame,start_ns,duration_ns\n".to_owned(), 0);
        for frame in 0..60 {
            let duration_ns = duration_ms(frame) * MS;
            text += &format!("{frame},{start_ns},{duration_ns}\n");
            start_ns += duration_ns;
        }
        Table::parse(&text)
    }

    /// The grade of a stall of 30 ms that ends a frame before frame 30 begins.
    fn grade_of(late_ms: i64, start_ns: i64, causes: Value) -> Grade {
        let log = "start_ns,duration_ns,planned_ms,kinds,culprits\n\
                   255000000,30000000,30,cpu|lock,plan_route";
        let explained = json!({ "hitches": [{ "start_ns": start_ns, "causes": causes }] });
        judge(Table::parse(log)[0].clone(), &frames(late_ms), &explained).grade
    }

    #[test]
    fn only_the_first_cause_with_kind_and_culprit_is_right() {
        let grade = |causes| grade_of(40, LATE_START_NS, causes);
        let right = json!({ "kind": "lock", "culprit": "ai::plan_route < update" });
        let other_kind = json!({ "kind": "io", "culprit": "plan_route" });
        let other_culprit = json!({ "kind": "cpu", "culprit": "mix", "confidence": "inferred" });
        assert_eq!(grade(json!([right])), Grade::Right);
        assert_eq!(grade(json!([other_kind, right])), Grade::WrongAsMeasured);
        assert_eq!(grade(json!([other_culprit])), Grade::WrongAsInferred);
        assert_eq!(grade(json!([{ "kind": "unknown" }])), Grade::Unknown);
        assert_eq!(grade_of(40, 290 * MS, json!([right])), Grade::Missed);
    }

    #[test]
    fn absorbed_and_swamped_stalls_are_not_scored() {
        for late_ms in [15, 200] {
            let grade = grade_of(late_ms, LATE_START_NS, json!([]));
            assert_eq!(grade, Grade::NotScored);
        }
    }

    #[test]
    fn a_hitch_is_false_only_where_the_log_has_ordinary_frames() {
        let explained = json!({ "hitches": [
            { "start_ns": 100 * MS, "duration_ns": 10 * MS },
            { "start_ns": LATE_START_NS, "duration_ns": 20 * MS },
        ]});
        let checked = check_steady_run(&frames(20), &explained);
        let are_false: Vec<_> = checked.iter().map(|it| it.is_false).collect();
        assert_eq!(are_false, [true, false]);
    }

    #[test]
    fn slow_frames_are_not_ordinary_even_if_they_are_most_of_a_run() {
        let mostly_slow = frames_of(|frame| if frame < 15 { 10 } else { 20 });
        assert_eq!(ordinary_frame_ns(&mostly_slow), 10 * MS);
        let uneven = frames_of(|frame| if frame < 15 { 8 } else { 10 });
        assert_eq!(ordinary_frame_ns(&uneven), 10 * MS);
    }
}
