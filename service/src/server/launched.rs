//! Completes a client's request to launch a program, so that it starts as it would from the user's
//! desktop.

use std::ffi::OsString;
use std::fs;

use orbit_launch::{Inheritance, Launch};
use orbit_process::ProcessDir;
use orbit_recorder::processes;
use orbit_user::{Error, Result, User, as_caller};

/// The only variables of root's service that a user's program gets. The others may be root's
/// secrets.
const PASSED_FROM_ROOT: [&str; 7] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];
const DISPLAYS: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
const DESKTOP_VARIABLES: [&str; 6] = [
    "PATH",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// Gives a launch what a login to the desktop would have: a working folder, a display, a umask and
/// limits. Nothing that the client has set is changed.
pub(super) fn complete(launch: &mut Launch) -> Result<()> {
    let home = User::acting_home().filter(|home| home.is_dir());
    let folder = launch
        .directory
        .get_or_insert_with(|| home.clone().unwrap_or("/".into()));
    if let Some(home) = home {
        *folder = home.join(folder.strip_prefix("~").unwrap_or(folder));
    }
    // The child changes to this folder while it is still root, so check here that the user may
    // enter it.
    as_caller(|| fs::metadata(folder.join("."))).map_err(|error| {
        Error::failed(&format!("start a program in {}", folder.display()), &error)
    })?;
    if !launch.whole_environment && DISPLAYS.iter().all(|name| launch.variable(name).is_none()) {
        let variables = desktop().map(|(_, variables)| variables);
        launch
            .environment
            .splice(0..0, variables.unwrap_or_default());
    }
    launch.inheritance.get_or_insert_with(|| match desktop() {
        Some((process, _)) => Inheritance::like_process(process),
        None => Inheritance::default(),
    });
    if User::caller().is_some() && !std::mem::replace(&mut launch.whole_environment, true) {
        let ours = PASSED_FROM_ROOT
            .iter()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        launch.environment.splice(0..0, ours);
    }
    Ok(())
}

/// The user's oldest process that has a display on this machine, and the variables that lead there.
fn desktop() -> Option<(ProcessDir, Vec<(OsString, OsString)>)> {
    let is_local_display = |(name, value): &(OsString, OsString)| {
        name == "WAYLAND_DISPLAY" || name == "DISPLAY" && value.as_encoded_bytes().starts_with(b":")
    };
    let mut oldest_first = processes::of_user_by_age(User::acting_uid()).into_iter();
    oldest_first.find_map(|process| {
        let mut variables = process.environment().ok()?;
        variables.retain(|(name, _)| DESKTOP_VARIABLES.iter().any(|wanted| name == wanted));
        variables
            .iter()
            .any(is_local_display)
            .then_some((process, variables))
    })
}
