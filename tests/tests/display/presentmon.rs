//! A recording, written as a PresentMon log and read again.

use orbit_tests::{Driver, LAYER_ONLY, Run, Sandbox, require};

use crate::presenter;

#[test]
fn an_exported_log_has_the_recordings_figures_and_compares_with_it() {
    require!(Driver::Debian.is_installed(), "no lavapipe");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let capture = sandbox.record(&LAYER_ONLY, &presenter(&sandbox, &["40", "pixmaps"]));
    let recorded = capture.table("frames");
    for format in ["presentmon", "presentmon1"] {
        let log = sandbox.capture(format!("{format}.csv"));
        // The second export replaces the first.
        for _ in 0..2 {
            let mut export = capture.orbit("export");
            export
                .args(["--format", format, "-o"])
                .arg(log.path())
                .succeeds();
        }
        let imported = log.table("frames");
        for column in ["duration_ns", "dropped", "on_screen_ns", "gpu_busy_ns"] {
            assert_eq!(
                imported.texts(column),
                recorded.texts(column),
                "{format} {column}"
            );
        }
        // Version 1 does not say when the first frame began.
        for column in ["display_latency_ns", "animation_error_ns"] {
            assert_eq!(
                imported.texts(column)[4..],
                recorded.texts(column)[4..],
                "{format} {column}"
            );
        }
        let mut compare = log.orbit("compare");
        let comparison = compare.arg(capture.path()).arg("--json").succeeds().json();
        assert_eq!(comparison["frames"], serde_json::json!([39, 39]));
    }
}
