use std::fs;

use orbit_collector::Unwind;
use orbit_collector::hooks::{Hook, Method};

use super::*;

const VERSION_1: &str = include_str!("fixtures/version-1.json");
const VERSION_2: &str = include_str!("fixtures/version-2.json");

fn home_with(settings: &str) -> (tempfile::TempDir, Dirs) {
    let home = tempfile::tempdir().unwrap();
    let dirs = Dirs::under(home.path());
    make_folder_for(&Settings::path(&dirs)).unwrap();
    fs::write(Settings::path(&dirs), settings).unwrap();
    (home, dirs)
}

/// What `stored` means, also after it has been saved in today's form.
fn reloaded(stored: &str) -> Settings {
    let (_home, dirs) = home_with(stored);
    let settings = Settings::load(&dirs).unwrap();
    settings.save(&dirs).unwrap();
    assert_eq!(Settings::load(&dirs).unwrap(), settings);
    settings
}

fn game(command: &str) -> GameId {
    GameId::of_command(&Vec::from_iter(command.split(' ')), "/".as_ref(), None)
}

#[test]
fn a_file_from_another_editor_or_release_keeps_its_meaning() {
    let settings =
        reloaded("\u{feff}{\"capture\": {\"frequency\": 250},\r\n\r\n\"later\": [1]}\r\n");
    assert_eq!(
        (settings.capture.frequency, settings.capture.wait_stacks),
        (250, true)
    );
    assert_eq!(settings.section::<Vec<u8>>("later"), [1]);
}

#[test]
fn a_broken_file_is_named_and_never_overwritten() {
    let (_home, dirs) = home_with("{\"capture\": ");
    let error = Settings::load(&dirs).unwrap_err().to_string();
    assert!(error.contains("line 1"));
    Settings::default().save(&dirs).unwrap();
    let kept = fs::read_to_string(Settings::path(&dirs).with_extension("json.old"));
    assert_eq!(kept.unwrap(), "{\"capture\": ");
}

#[test]
fn version_1_records_its_last_game_as_before_and_no_other_with_its_hooks() {
    let stored: Value = serde_json::from_str(VERSION_1).unwrap();
    let mut as_before = Options::deserialize(&stored["capture"]).unwrap();
    as_before.hooks.add_frame_track("simulate_step");
    let (ticker, other) = (game("/games/ticker"), game("/games/other"));

    let mut settings = reloaded(VERSION_1);
    settings.assign_pending(&other, Some("other"));
    settings.assign_pending(&ticker, Some("ticker"));
    assert_eq!(settings.options_for(&ticker), as_before);
    assert_eq!(settings.game(&other), &GameSettings::default());
    let options = settings.options_for(&other);
    assert_eq!((options.frequency, options.hooks.functions.len()), (250, 0));
    assert_eq!(settings.section::<Value>("viewer"), stored["viewer"]);
    assert_eq!(
        settings.source_mappings_for(&other),
        ["/ci/build=/home/me/game".parse().unwrap()]
    );

    let namesake = game("/elsewhere/ticker");
    settings.assign_pending(&namesake, Some("ticker"));
    assert_eq!(settings.game(&namesake), &GameSettings::default());
}

#[test]
fn version_1_gives_its_hooks_to_the_launched_game_if_no_process_was_picked() {
    let launched = VERSION_1
        .replace(r#""process": "ticker""#, r#""process": """#)
        .replace(
            r#""command": """#,
            r#""command": "A=1 java -jar 'my game.jar'""#,
        );
    let mut settings = reloaded(&launched);
    let other = game("java -jar other.jar");
    let same = GameId::of_command(&["java", "-jar", "my game.jar"], "/".as_ref(), None);
    for game in [&other, &same] {
        settings.assign_pending(game, Some("java"));
    }
    assert_eq!(settings.game(&other).hooks, []);
    assert_eq!(settings.game(&same).frame_tracks, ["simulate_step"]);
}

#[test]
fn version_2_is_read_whole() {
    let expected = GameSettings {
        hooks: vec![Hook::exact("librings.so", "draw_step")],
        hook_method: Some(Method::UserSpace),
        frame_tracks: vec!["simulate_step".into()],
        viewer_frame_tracks: vec!["Shadow pass".into()],
        unwind: Unwind::FramePointers,
        stack_size: Some(32768),
        marker_depth: Some(3),
        budget_ns: Some(8_333_333),
        source_mappings: vec!["/ci/build=/home/me/rings".parse().unwrap()],
    };
    let (settings, rings) = (reloaded(VERSION_2), game("java -jar games/rings/rings.jar"));
    assert_eq!(settings.game(&rings), &expected);
    assert_eq!(settings.options_for(&rings).frame_tracks, ["simulate_step"]);
    assert_eq!(settings.source_mappings_for(&game("java -jar a.jar")), []);
}

#[test]
fn choices_made_before_a_game_is_picked_go_to_the_first_one_only() {
    let mut settings = Settings::default();
    settings.edit_game(&GameId::next_picked(), |it| it.marker_depth = Some(2));
    for name in ["first", "second"] {
        settings.assign_pending(&game(name), None);
    }
    assert_eq!(Vec::from_iter(settings.games()), [&game("first")]);
}
