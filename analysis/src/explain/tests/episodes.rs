//! Every way of being slow that is not a lone hitch.

use super::super::{Episode, EpisodeKind};
use super::*;

/// Each frame runs 5 ms of `update`, and what `extra` adds for its number.
fn play(frames: usize, extra: impl Fn(&mut Story, usize)) -> Story {
    let mut story = Story::new(RecordedBy::Root);
    story.present(MAIN);
    for number in 0..frames {
        story.run(MAIN, 5, "update < main");
        extra(&mut story, number);
        story.present(MAIN);
    }
    story
}

#[track_caller]
fn only_episode(explanation: &Explanation) -> &Episode {
    let [episode] = &explanation.episodes[..] else {
        panic!("one episode was expected: {explanation:#?}");
    };
    assert_eq!(
        episode.causes.iter().map(|it| it.excess_ns).sum::<u64>(),
        episode.lost_ns
    );
    episode
}

#[test]
fn a_lasting_step_is_found_though_it_fills_most_of_the_capture() {
    let story = play(300, |story, number| {
        story.run(
            MAIN,
            if number >= 100 { 22 } else { 0 },
            "scan_history < main",
        )
    });
    let explanation = story.explained();
    let episode = only_episode(&explanation);
    assert_eq!(
        (episode.kind, episode.first_frame, episode.last_frame),
        (EpisodeKind::LastingSlowdown, 100, 299)
    );
    assert_eq!(
        in_brief(&episode.causes),
        [(CauseKind::Cpu, 4400, "scan_history")]
    );
    assert_eq!(explanation.lost_ns, 4400 * MS);
}

#[test]
fn a_gradual_decline_is_found() {
    let story = play(600, |story, number| {
        story.run(MAIN, number as u64 / 30, "leaked_timers < main")
    });
    let explanation = story.explained();
    let episode = only_episode(&explanation);
    assert_eq!(
        (episode.kind, episode.last_frame),
        (EpisodeKind::GradualDecline, 599)
    );
    assert_eq!(episode.causes[0].culprit.as_deref(), Some("leaked_timers"));
}

#[test]
fn a_slow_stretch_has_all_its_causes_and_keeps_its_hitches() {
    let story = play(250, |story, number| {
        for (frames, ms, function) in [
            (100..125, 20, "heavy_scene"),
            (106..107, 200, "autosave"),
            (118..119, 150, "find_path"),
        ] {
            story.run(
                MAIN,
                if frames.contains(&number) { ms } else { 0 },
                &format!("{function} < main"),
            );
        }
    });
    let explanation = story.explained();
    let expected = [(500, "heavy_scene"), (200, "autosave"), (150, "find_path")];
    assert_eq!(
        in_brief(&only_episode(&explanation).causes),
        expected.map(|(ms, it)| (CauseKind::Cpu, ms, it))
    );
    assert_eq!(
        Vec::from_iter(explanation.hitches.iter().map(|it| it.frame)),
        [106, 118]
    );
    assert_eq!(explanation.lost_ns, 850 * MS);
}

#[test]
fn play_after_a_fast_loading_screen_is_no_slowdown() {
    let mut story = Story::new(RecordedBy::Root);
    for (frames, ms, function) in [(1000, 2, "draw_spinner < main"), (200, 25, "update < main")] {
        for _ in 0..frames {
            story.run(MAIN, ms, function);
            story.present(MAIN);
        }
    }
    let explanation = story.explained();
    assert_eq!(
        (explanation.hitches, explanation.episodes),
        (vec![], vec![])
    );
}

#[test]
fn a_freeze_that_never_ends_is_found_but_a_slow_exit_is_not() {
    let mut story = play(100, |_, _| {});
    story.run(MAIN, 2500, "find_path < main");
    let explanation = story.explained();
    let episode = only_episode(&explanation);
    assert_eq!(
        (episode.kind, episode.duration_ns),
        (EpisodeKind::Freeze, 2500 * MS)
    );
    assert_eq!(episode.causes[0].culprit.as_deref(), Some("find_path"));

    let mut story = play(100, |_, _| {});
    story.inside(MAIN, "vkDestroySwapchainKHR", |story| {
        story.run_briefly(MAIN)
    });
    story.run(MAIN, 2500, "save_game < main");
    assert_eq!(story.explained().episodes, []);
}
