//! What a program that the service launches finds around it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

use orbit_launch::Launch;
use orbit_recorder::processes;
use orbit_user::{Error, Result, User, as_caller};

/// All that a user's program gets of the variables of root's service.
const NOT_PRIVATE: [&str; 7] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];
const DISPLAYS: [&str; 2] = ["DISPLAY", "WAYLAND_DISPLAY"];
const OF_A_DESKTOP: [&str; 6] = [
    "PATH",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// Gives a launch what a login to the desktop would have: a working folder and a display.
pub(super) fn complete(launch: &mut Launch) -> Result<()> {
    let home = User::acting_home().filter(|home| home.is_dir());
    let folder = launch
        .directory
        .get_or_insert_with(|| home.clone().unwrap_or("/".into()));
    if let Some(home) = home {
        *folder = home.join(folder.strip_prefix("~").unwrap_or(folder));
    }
    // The child enters it while it is still root.
    as_caller(|| fs::metadata(folder.join("."))).map_err(|error| {
        Error::failed(&format!("start a program in {}", folder.display()), &error)
    })?;
    if !launch.whole_environment && DISPLAYS.iter().all(|name| launch.variable(name).is_none()) {
        launch
            .environment
            .splice(0..0, desktop().unwrap_or_default());
    }
    if User::caller().is_some() && !std::mem::replace(&mut launch.whole_environment, true) {
        let ours = NOT_PRIVATE
            .iter()
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        launch.environment.splice(0..0, ours);
    }
    Ok(())
}

/// The variables of the user's oldest process that has a display on this machine.
fn desktop() -> Option<Vec<(OsString, OsString)>> {
    processes::of_user_by_age(User::acting_uid())
        .into_iter()
        .find_map(|pid| {
            let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
            let variable = |name: &str| {
                let mut entries = environment.split(|byte| *byte == 0);
                entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            };
            let is_local = variable("DISPLAY").is_some_and(|display| display.starts_with(b":"));
            (is_local || variable("WAYLAND_DISPLAY").is_some()).then(|| {
                let pair =
                    |name: &&str| Some((name.into(), OsString::from_vec(variable(name)?.to_vec())));
                OF_A_DESKTOP.iter().filter_map(pair).collect()
            })
        })
}
