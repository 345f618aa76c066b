//! Verdicts on made-up captures, where the truth is exact, and where a real GPU and 16 cores can be
//! had. Every capture has a dozen busy threads that do not matter. `tests/` has real programs.

mod display;
mod episodes;
mod graphics;
mod names;
mod outside;
mod setup;
mod story;
mod thinned;
mod waits;
mod without_root;

use self::story::*;
use super::{Cause, CauseKind, Confidence, Explanation};

const BOTH_RECORDERS: [RecordedBy; 2] = [RecordedBy::Root, RecordedBy::User];

/// The causes of the one hitch, which must add up to its excess.
#[track_caller]
fn causes(explanation: &Explanation) -> &[Cause] {
    let [hitch] = &explanation.hitches[..] else {
        panic!("one hitch was expected: {explanation:#?}");
    };
    let total: u64 = hitch.causes.iter().map(|cause| cause.excess_ns).sum();
    assert_eq!(total, hitch.excess());
    assert!(hitch.causes.iter().all(|it| !it.remedy.is_empty()));
    &hitch.causes
}

/// Asserts that one cause accounts for nearly all of the one hitch, and returns it.
#[track_caller]
fn assert_verdict<'a>(explanation: &'a Explanation, kind: CauseKind, culprit: &str) -> &'a Cause {
    let (causes, excess) = (causes(explanation), explanation.hitches[0].excess());
    let first = &causes[0];
    assert_eq!(
        (first.kind, first.culprit.as_deref().unwrap_or("")),
        (kind, culprit),
        "{causes:#?}"
    );
    assert!(first.excess_ns * 10 >= excess * 8, "{causes:#?}");
    first
}

/// The kind, the milliseconds and the culprit of each cause of at least a millisecond.
fn in_brief(causes: &[Cause]) -> Vec<(CauseKind, u64, &str)> {
    let brief = causes.iter().map(|it| {
        (
            it.kind,
            (it.excess_ns + MS / 2) / MS,
            it.culprit.as_deref().unwrap_or(""),
        )
    });
    brief.filter(|(_, ms, _)| *ms > 0).collect()
}

#[test]
fn work_of_every_frame_is_never_blamed_and_two_causes_are_told_apart() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.run(MAIN, 30, "physics < update < main");
        if special {
            story.run(MAIN, 14, "libc.so.6!memcpy < find_path < update < main");
            let read = "sys_read < libc.so.6!read < load < update < main";
            story.wait(MAIN, 9 * MS, read, orbit_capture::Wakeup::Interrupt, None);
        }
        story.present(MAIN);
    });
    let explanation = story.explained();
    let expected = [
        (CauseKind::Cpu, 14, "memcpy < find_path < update"),
        (CauseKind::Io, 9, "load < update"),
    ];
    assert_eq!(in_brief(causes(&explanation)), expected);
    let [cpu, io, ..] = causes(&explanation) else {
        panic!()
    };
    assert_eq!(
        (cpu.confidence, cpu.location.as_deref()),
        (Confidence::Measured, Some("find_path.cc:7"))
    );
    assert_eq!(io.operation.as_deref(), Some("read"));
    assert!(cpu.remedy.contains("find_path") && io.remedy.contains("load"));
    let best = explanation.best_remedy.as_ref().unwrap();
    assert_eq!((&best.remedy, best.lost_ns), (&cpu.remedy, cpu.excess_ns));
}

#[test]
fn a_sleep_that_replaces_the_limiters_is_found() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.run(MAIN, 2, "update < main");
        let (ms, caller) = if special {
            (22, "autosave < main")
        } else {
            (14, "limit < main")
        };
        story.sleep(MAIN, ms * MS, caller);
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Sleep, "autosave");
}

#[test]
fn work_that_misses_a_refresh_is_the_cause_and_not_the_wait_for_the_next() {
    for (recorder, waits_first) in [
        (RecordedBy::Root, false),
        (RecordedBy::Root, true),
        (RecordedBy::User, false),
    ] {
        let story = Story::of_frames(recorder, |story, special| {
            if waits_first {
                story.sleep_to_refresh(MAIN, "limit < main");
            }
            story.run(MAIN, 13, "update < main");
            if special {
                story.run(MAIN, 4, "find_path < main");
            }
            if !waits_first {
                story.sleep_to_refresh(MAIN, "limit < main");
            }
            story.present(MAIN);
        });
        assert_verdict(&story.explained(), CauseKind::Cpu, "find_path");
    }
}

#[test]
fn a_scope_tells_apart_what_one_function_does() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        let interpret = |ms| move |story: &mut Story| story.run(MAIN, ms, "interpret < main");
        story.inside(MAIN, "Animate", interpret(10));
        if special {
            story.inside(MAIN, "SpawnWave", interpret(20));
        }
        story.present(MAIN);
    });
    assert_verdict(&story.explained(), CauseKind::Cpu, "interpret < SpawnWave");
}

#[test]
fn whoever_had_the_core_is_named() {
    let preempted_by = |holder| {
        let story = Story::of_frames(RecordedBy::Root, |story, special| {
            story.run(MAIN, 10, "update < main");
            if special {
                story.wait_for(WORKER, MAIN, "next_job");
                story.run(WORKER, 30, "compress_save < worker");
                story.lose_core(MAIN, 30, holder);
                story.run_briefly(MAIN);
            }
            story.present(MAIN);
        });
        story.explained()
    };
    assert_verdict(&preempted_by(OUTSIDER), CauseKind::Preempted, "backup");
    assert_verdict(
        &preempted_by(WORKER),
        CauseKind::Preempted,
        "compress_save < worker",
    );
}

#[test]
fn without_evidence_the_cause_is_unknown() {
    let story = Story::of_frames(RecordedBy::Root, |story, special| {
        story.skip(MAIN, if special { 50 } else { 8 });
        story.present(MAIN);
    });
    let explanation = story.explained();
    assert_verdict(&explanation, CauseKind::Unknown, "");
    assert_eq!(explanation.bound, super::Bound::Unknown);
}

#[test]
fn a_frame_that_is_asked_for_is_broken_down_whole() {
    let story = Story::of_frames(RecordedBy::Root, |story, _| {
        story.run(MAIN, 6, "physics < main");
        story.run(MAIN, 3, "draw < main");
        story.sleep(MAIN, 7 * MS, "limit < main");
        story.present(MAIN);
    });
    let capture = story.into_capture();
    let track = &crate::frames::frame_tracks(&capture)[0];
    let frame = super::Explainer::new(&capture, track, None).explain_frame(5);
    let parts = frame
        .breakdown
        .iter()
        .map(|it| (it.duration_ns / MS, it.culprit.as_deref().unwrap_or("")));
    let parts = Vec::from_iter(parts.filter(|(ms, _)| *ms > 0));
    assert_eq!(parts, [(7, "limit"), (6, "physics"), (3, "draw")]);
    assert_eq!(
        frame.breakdown.iter().map(|it| it.duration_ns).sum::<u64>(),
        frame.duration_ns
    );
}
