//! Starts a service as root on this machine.

use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use orbit_user::{Error, Result, User};

use super::deploy::own_binary;
use super::helper_process::{HelperFailure, HelperProcess, SERVE, SUDO_PROMPT};
use super::location::{Endpoint, ServiceAccess};
use super::prompter::Prompter;

/// What `pkexec` exits with when its dialog is dismissed.
const DISMISSED: i32 = 126;

pub(super) fn start(prompter: &dyn Prompter) -> Result<ServiceAccess> {
    const SUDO: &[&str] = &["sudo", "-S", "-p", SUDO_PROMPT, "--"];
    // Without the desktop's agent, pkexec would ask on a terminal that nobody may be watching.
    const PKEXEC: &[&str] = &["pkexec", "--disable-internal-agent"];
    let ways: &[&[&str]] = match prompter.is_terminal() {
        _ if orbit_user::is_root() => &[&["env"]],
        true => &[SUDO, PKEXEC],
        false => &[&["sudo", "-n", "--"], PKEXEC, SUDO],
    };
    prompter.progress("starting a service as root");
    let mut failure = None;
    for way in ways {
        let mut command = Command::new(way[0]);
        // In a group of its own, a Ctrl-C does not reach it before the capture is whole.
        command
            .args(&way[1..])
            .arg(own_binary()?)
            .args(SERVE)
            .process_group(0);
        let Ok(mut service) = HelperProcess::start(command) else {
            continue;
        };
        match service.wait_for_service(&User::acting_name(), prompter) {
            Ok((port, token)) => {
                return Ok(ServiceAccess {
                    endpoint: Endpoint::Tcp(vec![(Ipv4Addr::LOCALHOST, port).into()]),
                    token,
                    helpers: Some(Box::new(service)),
                });
            }
            Err(HelperFailure::Exited(Some(status), _))
                if *way == PKEXEC && status.code() == Some(DISMISSED) =>
            {
                failure = Some(HelperFailure::Cancelled);
            }
            Err(this) => failure = Some(this),
        }
        if *way == SUDO || matches!(failure, Some(HelperFailure::Cancelled)) {
            break;
        }
    }
    const REMEDY: &str = "root can also run `orbit serve --for YOU`, to which you connect";
    Err(match failure {
        Some(failure) => failure.explain("become root", |_| REMEDY),
        None => Error::new(format!(
            "cannot become root: there is no sudo or pkexec; {REMEDY}"
        )),
    })
}
