//! Verdicts that name what people know: collections, first calls, stripped code and pipelines.

use super::*;

/// Eight milliseconds of routine, and then what `stall` tells in the special frame.
fn with_stall(recorder: RecordedBy, routine: &str, stall: impl Fn(&mut Story)) -> Story {
    Story::of_frames(recorder, |story, special| {
        story.run(MAIN, 8, routine);
        if special {
            stall(story);
        }
        story.present(MAIN);
    })
}

#[test]
fn a_summary_has_short_names_and_the_json_whole_ones() {
    let stack = "libc.so.6!memcpy < Grid<Cell, 4>::fill(int) const < spawn(Wave&) < update < main";
    let explanation = with_stall(RecordedBy::Root, "update < main", |it| {
        it.run(MAIN, 30, stack)
    })
    .explained();
    let culprit = "memcpy < Grid<Cell, 4>::fill(int) const < spawn(Wave&)";
    let summary = &assert_verdict(&explanation, CauseKind::Cpu, culprit).summary;
    assert!(summary.starts_with("ran Grid::fill ("), "{summary}");
    assert!(
        summary.ends_with(".cc:7), calling memcpy, called from spawn"),
        "{summary}"
    );
}

#[test]
fn a_collection_is_known_by_a_name_or_by_a_text() {
    for collector in [
        "libgc.so.1!GC_try_to_collect_inner",
        "game+0x80 < game+0x40",
    ] {
        let mut story = with_stall(RecordedBy::User, "update < main", |story| {
            story.run(MAIN, 40, &format!("{collector} < spawn < update < main"));
        });
        story.clues("game+0x40", &["--> Marking for collection #%lu"]);
        let explanation = story.explained();
        let cause = assert_verdict(&explanation, CauseKind::Gc, "spawn < update");
        assert_eq!(cause.pause_ns, Some(40 * MS));
        let summary = "garbage collection paused the game for about 40.0 ms, triggered by spawn \
                       (spawn.cc:7), called from update";
        assert_eq!(cause.summary, summary);
    }
}

#[test]
fn a_wait_that_ends_with_a_pause_is_the_collection_that_another_thread_triggered() {
    for recorder in BOTH_RECORDERS {
        let story = with_stall(recorder, "update < main", |story| {
            story.wait_for(WORKER, MAIN, "next_job < worker");
            story.paused(WORKER, |it| {
                it.run(WORKER, 40, "mono-sgen!mono_gc_collect < trim < worker")
            });
            story.wait_for(MAIN, WORKER, "mono-sgen!mono-sgen+0x10 < update < main");
        });
        let explanation = story.explained();
        let cause = assert_verdict(&explanation, CauseKind::Gc, "trim < worker");
        assert_eq!(cause.confidence, Confidence::Measured);
        assert!(
            cause
                .summary
                .contains("triggered on thread \"worker\" by trim"),
            "{cause:?}"
        );
    }
}

#[test]
fn a_sleep_beside_a_pause_is_still_a_sleep() {
    let story = with_stall(RecordedBy::Root, "update < main", |story| {
        story.wait_for(WORKER, MAIN, "next_job < worker");
        story.paused(WORKER, |it| {
            it.run(WORKER, 40, "mono-sgen!mono_gc_collect < trim < worker")
        });
        story.sleep(MAIN, 40 * MS, "autosave < main");
    });
    assert_verdict(&story.explained(), CauseKind::Sleep, "autosave");
}

#[test]
fn a_first_call_is_blamed_on_its_caller() {
    let stack = "libclrjit.so!libclrjit.so+0x10 < enter_dungeon < update < main";
    let story = with_stall(RecordedBy::User, "update < main", |it| {
        it.run(MAIN, 30, stack)
    });
    assert_verdict(&story.explained(), CauseKind::Jit, "enter_dungeon < update");
}

#[test]
fn unnamed_code_is_described_and_the_user_is_told_once_how_to_name_it() {
    let mut story = with_stall(RecordedBy::Root, "game+0x20 < game+0x10", |story| {
        story.run(
            MAIN,
            30,
            "libz.so.1!libz.so.1+0x10 < libz.so.1!inflate < game+0x30 < game+0x10",
        );
    });
    story.clues("game+0x10", &["mainLoop"]);
    story.clues(
        "game+0x30",
        &[
            "size > 0",
            "basic_string::append",
            "void loadTexture(const char*)",
        ],
    );
    let explanation = story.explained();
    let summary = &causes(&explanation)[0].summary;
    assert!(summary.starts_with("ran game+0x30 (calls "), "{summary}");
    assert!(
        summary.contains("inflate, mentions \"loadTexture\" and \"size > 0\""),
        "{summary}"
    );
    let advice = (explanation.notes.iter()).filter(|it| it.starts_with("game has no symbols"));
    assert_eq!(advice.count(), 1);
}

#[test]
fn an_unnamed_function_that_is_most_of_every_frame_is_never_blamed() {
    let story = with_stall(RecordedBy::Root, "game+0x20 < game+0x10", |story| {
        (3..9).for_each(|it| story.run(MAIN, 5, &format!("game+0x{it}0 < game+0x10")));
    });
    let explanation = story.explained();
    let cause = assert_verdict(&explanation, CauseKind::Cpu, "");
    assert!(!cause.summary.contains("+0x10"), "{cause:?}");
}

#[test]
fn a_compile_names_its_pipeline_and_only_that_one_was_waited_for() {
    let compile = "libvulkan_radeon.so!compile < libOrbitVulkanLayer.so!create < load < main";
    let story = with_stall(RecordedBy::Root, "update < main", |story| {
        story.wait_for(WORKER, MAIN, "next_job < worker");
        story.creating_pipeline(WORKER, "fog", |it| it.run(WORKER, 30, compile));
        story.creating_pipeline(MAIN, "bloom", |it| it.run(MAIN, 30, compile));
    });
    let capture = story.into_capture();
    let track = &crate::frames::frame_tracks(&capture)[0];
    let explainer = super::super::Explainer::new(&capture, track, None);
    let explanation = explainer.explain(0..track.frames.len());
    let cause = assert_verdict(
        &explanation,
        CauseKind::Pipeline,
        "bloom < vkCreateGraphicsPipelines",
    );
    let summary = "compiled the pipeline \"bloom\" (cache miss) in vkCreateGraphicsPipelines under load (load.cc:7)";
    assert_eq!(cause.summary, summary);

    let (awaited, end) = (explainer.awaited_compiles(), track.frames[SPECIAL].end);
    let waiting = [MAIN, WORKER].map(|tid| awaited.waiting_frame(tid, &(end - 30 * MS..end)));
    assert_eq!(waiting, [Some(SPECIAL), None]);
}
