use super::*;

/// The hitches and the episodes among frames of about these durations.
fn found(
    milliseconds: &[&[u64]],
    budget: Option<u64>,
) -> (Vec<usize>, Vec<(EpisodeKind, Range<usize>)>) {
    let (mut rng, mut end) = (fastrand::Rng::with_seed(3), 0);
    let frame = |ms: u64| {
        let start = end;
        end += ms * 1_000_000 + rng.u64(..500_000);
        Frame { start, end, tid: 1 }
    };
    let frames = Vec::from_iter(milliseconds.concat().into_iter().map(frame));
    let found = SlowFrames::find(&frames, budget);
    let episodes = found.episodes.into_iter().map(|it| (it.kind, it.frames));
    (found.hitches, episodes.collect())
}

#[test]
fn lone_slow_frames_are_found_at_any_place_and_pace() {
    let frames: [&[u64]; 6] = [&[90], &[8; 50], &[18, 30], &[8; 50], &[3; 200], &[14]];
    assert_eq!(found(&frames, None).0, [0, 51, 52, 303]);
    assert_eq!(found(&frames, Some(20_000_000)), (vec![0, 52], vec![]));
}

#[test]
fn frames_far_inside_the_budget_are_no_hitches() {
    assert_eq!(
        found(&[&[1; 100], &[8], &[1; 100], &[7; 20], &[1; 100]], None),
        (vec![], vec![])
    );
}

#[test]
fn a_loading_screen_or_a_heavy_scene_is_one_finding() {
    for length in [6, 25, 150] {
        let (hitches, episodes) = found(&[&[8; 400], &vec![40; length], &[8; 400]], None);
        assert_eq!(episodes, [(EpisodeKind::SlowStretch, 400..400 + length)]);
        assert_eq!(hitches.len(), 1);
    }
}

#[test]
fn the_many_frames_of_a_fast_menu_do_not_make_play_slow() {
    assert_eq!(found(&[&[1; 3000], &[16; 600]], None), (vec![], vec![]));
}

#[test]
fn hitches_within_a_heavy_scene_or_a_rhythm_still_count() {
    let scene: [&[u64]; 7] = [
        &[8; 400],
        &[20; 60],
        &[70],
        &[20; 60],
        &[50],
        &[20; 60],
        &[8; 400],
    ];
    assert_eq!(found(&scene, None).0, [460, 521]);
    let beat = [8, 8, 20].repeat(40);
    let rhythm = found(&[&beat, &[90], &beat, &[70], &beat], None);
    assert_eq!(
        rhythm,
        (vec![120, 241], vec![(EpisodeKind::UnevenRhythm, 2..362)])
    );
}

#[test]
fn too_few_frames_give_no_finding() {
    assert_eq!(found(&[&[8, 8, 90, 8]], None), (vec![], vec![]));
    assert_eq!(found(&[], None), (vec![], vec![]));
}

#[test]
fn a_moment_of_fast_frames_does_not_make_minutes_of_play_a_slowdown() {
    let episodes = |fast_frames: usize| {
        let mut end = 0;
        let frames = Vec::from_iter((0..5000).map(|number| {
            let start = end;
            end += if number < fast_frames {
                13_000_000
            } else {
                33_000_000
            };
            Frame { start, end, tid: 1 }
        }));
        let found = SlowFrames::find_with_slowdowns(&frames, None, &|_, _| true);
        found.episodes.len()
    };
    assert_eq!((episodes(25), episodes(250)), (0, 1));
}
