//! `orbit install`, `uninstall` and `doctor`, against the real Vulkan loader.

use std::fs;
use std::os::unix::fs::MetadataExt;

use orbit_tests::{Driver, Run, Sandbox, is_root, require, wait_until};
use serde_json::Value;

const LIBRARY: &str = ".local/share/orbit/libOrbitVulkanLayer.so";

fn check(sandbox: &Sandbox, name: &str) -> (i32, Value) {
    let outcome = sandbox.orbit().args(["doctor", "--json"]).run();
    let report = outcome.json();
    let mut checks = report["checks"].as_array().unwrap().iter();
    (
        outcome.code(),
        checks.find(|check| check["name"] == name).unwrap().clone(),
    )
}

fn files_in(sandbox: &Sandbox, folder: &str) -> String {
    sandbox
        .command("find")
        .args([folder, "-type", "f"])
        .succeeds()
        .stdout
}

#[test]
fn doctor_follows_an_installation_through_its_life() {
    let sandbox = Sandbox::new().unprivileged().headless(Driver::Debian);
    assert_eq!(check(&sandbox, "layer").1["status"], "ok");

    sandbox.orbit().arg("install").succeeds();
    let (code, installed) = check(&sandbox, "layer-installed");
    assert_eq!((code, &installed["status"]), (0, &"ok".into()));
    assert!(installed["detail"].as_str().unwrap().contains(LIBRARY));

    fs::write(sandbox.home().join(LIBRARY), "not a library").unwrap();
    let (code, broken) = check(&sandbox, "layer-installed");
    assert_eq!(
        (code, &broken["remedy"]),
        (1, &"run `orbit install`".into())
    );
    assert_eq!(
        check(&sandbox, "layer").1["status"],
        "ok",
        "an installed copy shadows our own"
    );

    sandbox.orbit().arg("uninstall").succeeds();
    assert_eq!(files_in(&sandbox, "home/.local"), "");
}

#[test]
fn an_installed_copy_does_not_shadow_the_one_that_record_brings() {
    for driver in [Driver::Debian, Driver::New] {
        require!(driver.is_installed(), "the newer loader is not installed");
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        sandbox.orbit().arg("install").succeeds();
        fs::write(sandbox.home().join(LIBRARY), "not a library").unwrap();
        let mut game = sandbox.sample();
        game.args(["--size", "32x32", "--frames", "3"]);
        assert_eq!(
            sandbox
                .record(&["--frequency", "0"], &game)
                .table("frames")
                .len(),
            2
        );
    }
}

#[test]
fn doctor_fails_without_a_driver() {
    let sandbox = Sandbox::new();
    let outcome = sandbox
        .orbit()
        .arg("doctor")
        .env("VK_ICD_FILENAMES", "/none")
        .run();
    assert_eq!(outcome.code(), 1);
    assert!(
        outcome.stdout.contains("mesa-vulkan-drivers"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn nothing_is_loaded_unless_the_variable_is_set() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let loads = |variables: &[(&str, &str)]| {
        let mut game = sandbox.sample();
        game.args(["--size", "64x36", "--frames", "2"])
            .env("LD_DEBUG", "files")
            .envs(variables.iter().copied());
        game.succeeds().stderr.contains("libOrbit")
    };
    let (on, off) = (
        ("ENABLE_ORBIT_VULKAN_LAYER", "1"),
        ("DISABLE_ORBIT_VULKAN_LAYER", "1"),
    );
    assert_eq!(
        [loads(&[]), loads(&[on]), loads(&[on, off])],
        [false, true, false]
    );
}

#[test]
fn replacing_the_library_leaves_a_running_game_its_own() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    let library = sandbox.home().join(LIBRARY);
    let older_build = [fs::read(&library).unwrap(), b"older".to_vec()].concat();
    fs::write(&library, older_build).unwrap();
    let old_inode = fs::metadata(&library).unwrap().ino();

    let mut game = sandbox.sample();
    let mut game = game
        .args(["--size", "64x36", "--frames", "120"])
        .env("ENABLE_ORBIT_VULKAN_LAYER", "1")
        .start();
    let maps = format!("/proc/{}/maps", game.pid());
    wait_until("the layer to load", || {
        fs::read_to_string(&maps).unwrap().contains("libOrbit")
    });
    sandbox.orbit().arg("install").succeeds();
    assert_ne!(fs::metadata(&library).unwrap().ino(), old_inode);
    assert_eq!(game.wait().code(), 0);
}

#[test]
fn a_staged_manifest_names_the_final_path() {
    let sandbox = Sandbox::new().unprivileged();
    let staged = ["--system", "--prefix", "/usr", "--destdir", "stage"];
    sandbox.orbit().arg("install").args(staged).succeeds();
    let manifest = fs::read(
        sandbox.path("stage/usr/share/vulkan/implicit_layer.d/VkLayer_Orbit_implicit.json"),
    );
    let manifest: Value = serde_json::from_slice(&manifest.unwrap()).unwrap();
    assert_eq!(
        manifest["layer"]["library_path"],
        "/usr/lib/orbit/libOrbitVulkanLayer.so"
    );
    sandbox.orbit().arg("uninstall").args(staged).succeeds();
    assert_eq!(files_in(&sandbox, "stage"), "");

    let refused = sandbox
        .orbit()
        .args(["install", "--system", "--prefix", "/proc/orbit"])
        .run();
    assert!(
        refused.code() == 2 && refused.stderr.contains("sudo"),
        "{}",
        refused.stderr
    );
}

#[test]
fn after_a_system_installation_another_user_can_attach() {
    require!(is_root(), "a private mount namespace needs root");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let script = format!(
        r#"set -e
        mount -t tmpfs none /usr/local
        mkdir -m 777 other
        (umask 077; {orbit} install --system >&2)
        cd other
        HOME=$PWD setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec '
            ENABLE_ORBIT_VULKAN_LAYER=1 vkcube --width 64 --height 64 >&2 &
            trap "kill $!" EXIT
            until {orbit} report --json cube 2>/dev/null | grep -q "\"p50_ns\": [0-9]"; do
                {orbit} record --frequency 0 --pid $! --duration 1s -o cube
            done'
        {orbit} uninstall --system >&2
        find /usr/local -type f"#,
        orbit = sandbox.built("orbit", "orbit").display()
    );
    let mut namespace = sandbox.command("unshare");
    let outcome = namespace
        .env("PATH", "/usr/bin:/bin")
        .args(["--mount", "sh", "-c", &script])
        .succeeds();
    assert_eq!(outcome.stdout, "");
    assert!(
        !sandbox
            .capture(sandbox.path("other/cube"))
            .table("gpu")
            .is_empty()
    );
}
