//! `orbit record -- %command%`, through imitations of Steam's reaper and container.

use std::fs;

use orbit_tests::{Driver, Program, Run, Sandbox, repository, require};

use crate::{containers, holding, shell};

const START: &str = "#!/bin/sh -e
./launcher --size=160x90 --frames=5
./scoped || true
./rings --size=160x90 --fps=0 --asteroids=50 --hitch-every=20 --frames=30
exit 7
";

#[test]
fn the_launch_option_finds_the_game_and_leaves_its_capture_for_the_viewer() {
    require!(
        containers::is_installed(),
        "bubblewrap or lavapipe is not installed"
    );
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.sample();
    Program::new("scopes/plain.c").build(&sandbox);
    fs::write(sandbox.path("start.sh"), START).unwrap();
    let install =
        "game='steamapps/common/Deep Rings'; mkdir -p \"$game\"; cp \"$0\"/reaper \"$0\"/_v2* .
        ln bin/orbit-sample \"$game/rings\"; ln bin/orbit-sample \"$game/launcher\"
        mv plain \"$game/scoped\"; install start.sh \"$game\"";
    shell(&sandbox, install, repository().join("tests/programs/games"));

    let folder = sandbox.path("steamapps/common/Deep Rings");
    let mut orbit = sandbox.orbit();
    orbit.current_dir(&folder).env("SteamAppId", "7");
    orbit.env("STEAM_COMPAT_INSTALL_PATH", &folder);
    orbit.args(["record", "--"]).arg(sandbox.path("reaper"));
    orbit
        .args(["SteamLaunch", "AppId=7", "--"])
        .arg(sandbox.path("_v2-entry-point"));
    orbit
        .args(["--verb=waitforexitandrun", "--"])
        .arg(folder.join("start.sh"));
    let outcome = orbit.run();
    assert_eq!(outcome.code(), 7, "{outcome}");

    let data = sandbox.home().join(".local/share/orbit");
    let listed = fs::read_to_string(data.join("recent-captures")).unwrap();
    let start = data.join("captures/Deep_Rings_");
    assert!(listed.starts_with(start.to_str().unwrap()), "{listed}");

    let report = fs::read_to_string(listed.replace(".orbitcap", ".html")).unwrap();
    assert!(report.contains("<h1>rings</h1>"));

    let capture = sandbox.capture(listed);
    let tracks = &capture.report()["frame_tracks"];
    let frames = |index: usize| format!("{} {}", tracks[index]["name"], tracks[index]["frames"]);
    assert_eq!([0, 1].map(frames), ["\"rings\" 29", "\"launcher\" 4"]);
    assert_eq!(capture.table("capture")[0].text("game"), "rings");
    assert_eq!(
        capture.orbit("explain").arg("--json").succeeds().json()["track"],
        "rings"
    );
    let slow = holding(&capture.table("samples"), "orbit_sample::hitch::plan_route");
    assert_eq!(
        tracks[0]["pid"],
        slow.with("status", "complete")[0].int("tid")
    );
    // The library behind `Orbit.h` is visible in the container too.
    assert!(!capture.table("calls").with("source", "scope").is_empty());
}
