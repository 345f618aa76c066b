//! What Orbit leaves out to stay cheap, and the flight recorder as a player uses it.

use orbit_tests::{Driver, Run, Sandbox, small_game, wait_until};

#[test]
fn a_flood_of_context_switches_is_thinned_and_no_figure_is_made_up() {
    for sandbox in [Sandbox::new(), Sandbox::new().unprivileged()] {
        let sandbox = sandbox.graphical(Driver::Debian);
        let mut game = small_game(&sandbox, "cost.c");
        let capture = sandbox.record(&["--overhead", "1"], game.args(["jobs", "4"]));
        let report = capture.report();
        let losses = report["losses"].as_array().unwrap();
        let thinned = losses
            .iter()
            .find(|it| it["source"] == "thinned scheduling");
        assert_eq!(thinned.expect("states were thinned")["omitted"], true);
        assert!(
            capture
                .text_report()
                .contains("--overhead 100 records them all")
        );

        let frames = capture.table("frames");
        let busy = frames.texts("cpu_busy_ns");
        assert!(busy.contains(&"") && busy.iter().any(|it| !it.is_empty()));
        assert!(!busy.contains(&"0"));
    }
}

#[test]
fn a_marked_capture_is_kept_and_the_oldest_automatic_one_is_not() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    // `mark` reaches the recordings of every program with its own name. This spares other tests'.
    let program = sandbox.path(format!("orbit-{}", std::process::id()));
    std::fs::hard_link(sandbox.built("orbit", "orbit"), &program).unwrap();
    let orbit = || sandbox.command(&program);
    let refused = orbit().arg("mark").start().wait();
    assert!(refused.code() == 2 && refused.stderr.contains("nothing is being recorded"));

    let game = small_game(&sandbox, "cost.c");
    let folder = sandbox.home().join(".local/share/orbit/captures");
    let captures = || {
        let paths = folder
            .read_dir()
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().path());
        Vec::from_iter(paths.filter(|it| it.extension() == Some("orbitcap".as_ref())))
    };
    let play = |seconds: &str| {
        let mut orbit = orbit();
        orbit.args(["record", "--flight-recorder=5s", "--folder-budget=1", "--"]);
        orbit.arg(game.get_program()).args(["steady", seconds]);
        orbit.env("SteamAppId", "1").start()
    };

    let mut marked = play("600");
    wait_until("the recording to start", || captures().len() == 1);
    let marked_path = captures().remove(0);
    orbit().arg("mark").succeeds();
    let marks = || {
        sandbox
            .capture(&marked_path)
            .table("instants")
            .with("name", "stutter")
            .len()
    };
    wait_until("the mark to be saved", || marks() == 1);
    marked.signal(libc::SIGTERM);
    marked.wait();

    play("0.1").wait();
    let oldest = captures()
        .into_iter()
        .find(|it| *it != marked_path)
        .unwrap();
    play("0.1").wait();
    assert!(marked_path.exists() && !oldest.exists());
    assert_eq!(captures().len(), 2);
}
