//! The driver's extensions, as the fault layer fakes them, with the validation layer in between.

use orbit_tests::{
    Driver, FAULT_LAYER, LAYER_ONLY, Sandbox, VALIDATION_LAYER, require, validation_messages,
};
use serde_json::Value;

use crate::{displayed, presenter, printed};

/// More than the layer's queue of results holds.
const PRESENTS: usize = 300;
/// The fault layer's clock is converted by reading it between two readings of ours.
const CONVERSION_NS: u64 = 1_000_000;

struct Recorded {
    /// The report's frame track.
    track: Value,
    /// How many frames have a result. Each is checked against what the fault layer did.
    known: usize,
    /// The ids of the results that the program read for itself.
    games_results: Vec<i64>,
    /// How many presents found the queue of results full.
    refused: usize,
}

fn record(driver: Driver, faults: &str, mode: &str) -> Recorded {
    let sandbox = Sandbox::new().unprivileged().graphical(driver);
    let mut game = presenter(&sandbox, &[&PRESENTS.to_string(), mode]);
    sandbox.offer_layers(&mut game, faults);
    // Debian's validation layer is older than `VK_EXT_present_timing`, and the newer one takes a
    // refused present for one that was made.
    let is_too_old = driver == Driver::Debian && faults.contains("present-timing");
    match is_too_old || faults.contains("timing-queue-size") {
        true => game.env("VK_INSTANCE_LAYERS", FAULT_LAYER),
        false => game.env(
            "VK_INSTANCE_LAYERS",
            [VALIDATION_LAYER, FAULT_LAYER].join(":"),
        ),
    };
    let capture = sandbox.record(&LAYER_ONLY, &game);
    let outcome = capture.outcome();
    assert!(validation_messages(outcome).is_empty(), "{outcome}");

    let (truth, frames) = (
        printed(outcome, "displayed"),
        displayed(&capture.table("frames")),
    );
    assert_eq!((truth.len(), frames.len()), (PRESENTS, PRESENTS - 1));
    let known = Vec::from_iter(
        frames
            .iter()
            .zip(&truth[1..])
            .filter_map(|(a, b)| Some(((*a)?, *b))),
    );
    assert!(
        known
            .iter()
            .all(|(time, truth)| time.abs_diff(*truth) < CONVERSION_NS),
        "{known:?}"
    );
    Recorded {
        track: capture.report()["frame_tracks"][0].take(),
        known: known.len(),
        refused: printed(outcome, "refused").len(),
        games_results: printed(outcome, "result"),
    }
}

fn drivers() -> impl Iterator<Item = Driver> {
    [Driver::Debian, Driver::New]
        .into_iter()
        .filter(|it| it.can_validate())
}

#[test]
fn either_extension_gives_times_drops_and_the_budget() {
    require!(Driver::New.can_validate(), "no newer lavapipe");
    for driver in drivers() {
        for source in ["present-timing", "google-display-timing"] {
            let Recorded { track, known, .. } = record(driver, source, "");
            let display = &track["display"];
            assert_eq!(display["source"], source, "{driver:?}");
            // The results of the last two presents never come.
            assert_eq!(
                (known, &display["dropped"]),
                (PRESENTS - 3, &(PRESENTS / 5 - 1).into()),
                "{source}"
            );
            assert_eq!(track["budget_ns"], 6_944_444);
            assert_eq!(display["variable_refresh"], false);
        }
    }
}

#[test]
fn variable_refresh_is_recognised() {
    require!(Driver::New.can_validate(), "no newer lavapipe");
    let recorded = record(Driver::New, "present-timing,variable-refresh", "");
    assert_eq!(recorded.track["display"]["variable_refresh"], true);
}

#[test]
fn a_full_queue_of_results_fails_none_of_the_games_presents() {
    require!(Driver::New.can_validate(), "no newer lavapipe");
    let recorded = record(Driver::New, "present-timing,stuck-timing-results", "");
    assert_eq!((recorded.known, recorded.refused), (0, 0));
    // A driver whose queue is smaller than it agreed to refuses one, and the game never learns of it.
    let recorded = record(Driver::New, "present-timing,timing-queue-size=1", "");
    assert_eq!((recorded.known, recorded.refused), (0, 1));
}

#[test]
fn a_game_that_asks_for_itself_gets_every_result_and_so_does_orbit() {
    require!(Driver::New.can_validate(), "no newer lavapipe");
    let all = 1..=PRESENTS as i64 - 2;
    let recorded = record(Driver::New, "present-timing", "present-timing");
    assert_eq!(recorded.games_results, Vec::from_iter(all.clone()));
    assert_eq!(recorded.known, PRESENTS - 3);

    let recorded = record(Driver::New, "google-display-timing", "google");
    assert_eq!(
        recorded.games_results,
        Vec::from_iter(all.filter(|id| id % 5 != 0))
    );
    assert_eq!(recorded.known, recorded.games_results.len() - 1);
}
