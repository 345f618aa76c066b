//! The viewer in a real window, asking the questions of `ssh` and `sudo`.

use std::thread::sleep;
use std::time::Duration;

use orbit_tests::{Driver, Host, has_program, is_root, require, wait_until};

use super::*;

#[test]
fn the_viewer_asks_for_the_passwords_and_ends_the_service_with_itself() {
    require!(is_root(), "the test's sshd needs root");
    require!(
        has_program("ssh") && has_program("xdotool"),
        "ssh or xdotool is not installed"
    );
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let host = Host::start(&sandbox, &[]);
    let mut viewer = sandbox.orbit();
    let viewer = host
        .reach_with(&mut viewer)
        .args(["--ssh", "target-by-password", "--sudo"])
        .start();

    // Nothing tells when a dialog is up, and without one these keys do nothing.
    let service = format!("{}/.cache/orbit/service/", host.home().display());
    let type_password = format!(
        "xdotool windowfocus $(xdotool search --name '^Orbit$') key ctrl+a type '{}' && xdotool key Return",
        Host::PASSWORD
    );
    let is_roots = || {
        running(&service)
            .iter()
            .filter(|(uid, line)| *uid == 0 && line.starts_with(&service))
            .count()
            == 1
    };
    wait_until("root's service to start", || {
        sandbox.command("sh").args(["-c", &type_password]).run();
        sleep(Duration::from_millis(500));
        is_roots()
    });
    assert_eq!(host.logins(), 1);
    drop(viewer);
    wait_until("the service to end", || running(&service).is_empty());
}
