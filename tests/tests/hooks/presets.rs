//! `orbit record --preset`.

use orbit_tests::{Program, skip};

use super::*;

const OURS: &str = r#"{"format": "orbit-preset", "version": 1, "functions": [
    {"module": "names", "name": "world::step_physics(int)", "frame_track": true},
    {"module": "names", "name": "removed_since"}]}"#;
const GOOGLES: &str = r#"# ORBIT preset file
modules { key: "/elsewhere/names" value { function_names: "update_all" } }"#;

#[test]
fn several_presets_apply_what_they_can_before_and_after_a_rebuild() {
    let sandbox = sandbox_for("user-space");
    std::fs::write(sandbox.path("ours"), OURS).unwrap();
    std::fs::write(sandbox.path("googles"), GOOGLES).unwrap();
    for flags in ["-O2", "-DREBUILT"] {
        let game = sandbox.command(
            Program::new("hooks/names.cpp")
                .args([flags])
                .build(&sandbox),
        );
        let capture = sandbox.record(&["--preset", "ours", "--preset", "googles"], &game);
        let expected = [
            (("update_all".into(), 0), 6),
            (("world::step_physics(int)".into(), 0), 3),
        ];
        assert_eq!(counts(&capture), CallCounts::from(expected));
        assert_eq!(
            capture.table("frames").texts("track"),
            ["world::step_physics(int)"; 2]
        );
        assert_says(&capture.outcome().stderr, "`names!removed_since`");
    }
}

#[test]
fn a_malformed_preset_starts_nothing() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("cut.opr"), &GOOGLES[..40]).unwrap();
    let outcome = sandbox
        .orbit()
        .args(["record", "--preset", "cut.opr", "--", "echo", "started"])
        .run();
    assert_eq!((outcome.code(), outcome.stdout.as_str()), (2, ""));
    assert_says(
        &outcome.stderr,
        "cut.opr: line 2: a string has no closing quote",
    );
}

#[test]
fn googles_own_presets_apply_fully_partly_or_not_at_all() {
    let Some(data) = orbit_tests::test_data() else {
        skip!("ORBIT_TEST_DATA is not set")
    };
    let sandbox = Sandbox::new();
    let game = sandbox.command(
        Program::new("hooks/names.cpp")
            .name("hello_ggp_standalone")
            .build(&sandbox),
    );
    for (file, frames, missing) in [
        ("draw_frame_in_hello_ggp_1_68.opr", 7, None),
        (
            "not_loadable.opr",
            0,
            Some("`hello_ggp_standalone_other_name!DrawFrame`"),
        ),
        (
            "partially_loadable.opr",
            0,
            Some("`hello_ggp_standalone_other_name!DrawFrame`"),
        ),
        (
            "stadia-default-frame-track.opr",
            0,
            Some("QueuePresentKHR(VkQueue_T*, VkPresentInfoKHR const*)`"),
        ),
    ] {
        let preset = data.join("google-orbit").join(file);
        let capture = sandbox.record(&["--preset", preset.to_str().unwrap()], &game);
        assert_eq!(
            hooked_calls(&capture).with("name", "DrawFrame").len(),
            frames,
            "{file}"
        );
        match missing {
            Some(name) => assert_says(&capture.outcome().stderr, name),
            None => assert!(!capture.outcome().stderr.contains("found")),
        }
    }
}
