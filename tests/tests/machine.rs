//! The machine's state in a capture, and the findings about a real set-up.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use orbit_tests::{Driver, LAYER_ONLY, Run, Sandbox, TestCapture, VALIDATION_LAYER};

/// The sample game runs for at least three seconds, by which time the set-up has been read.
fn record<'a>(
    sandbox: &'a Sandbox,
    options: &[&str],
    variables: &[(&str, &str)],
) -> TestCapture<'a> {
    let mut game = sandbox.sample();
    game.args(["--size", "64x36", "--frames", "180"])
        .envs(variables.iter().copied());
    sandbox.record(&[&LAYER_ONLY[..], options].concat(), &game)
}

/// The kinds of the findings that a test can bring about, whatever machine it runs on.
fn findings(capture: &TestCapture<'_>) -> Vec<String> {
    let explained = capture.orbit("explain").arg("--json").succeeds().json();
    let found = explained["findings"].as_array().unwrap().iter();
    let kinds = found.map(|it| it["kind"].as_str().unwrap().to_owned());
    kinds
        .filter(|it| !["software-rendering", "power-saving"].contains(&&**it))
        .collect()
}

#[test]
fn a_healthy_set_up_has_counters_and_no_finding() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let capture = record(&sandbox, &[], &[]);
    assert_eq!(findings(&capture), [""; 0]);
    let counters = capture.table("counters");
    assert!(
        !counters
            .with("name", "paging (pages a second)/swapped in")
            .is_empty()
    );
    assert!(counters.with("name", "GPU clock (MHz)").is_empty());
    assert_eq!(capture.report()["facts"]["gpu-kind"], "software");
}

#[test]
fn a_validation_layer_and_a_cache_that_cannot_be_written_are_found() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let cache = sandbox.path("cache");
    fs::create_dir(&cache).unwrap();
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o555)).unwrap();
    let variables = [
        ("VK_INSTANCE_LAYERS", VALIDATION_LAYER),
        ("MESA_SHADER_CACHE_DIR", cache.to_str().unwrap()),
    ];
    let capture = record(&sandbox, &[], &variables);
    assert_eq!(
        findings(&capture),
        ["validation-layer", "shader-cache-unwritable"]
    );

    let capture = record(&sandbox, &["--no-sensors"], &variables);
    assert_eq!(findings(&capture), [""; 0]);
    assert!(capture.table("process-usage").is_empty());
}
