//! Starts a service on another machine through the system's `ssh`, and tunnels to it.
//!
//! One login serves everything: the first `ssh` is a master, and the others borrow its connection.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use orbit_user::{Error, Result, cause};
use rustix::process::Signal;
use tempfile::TempDir;

use super::askpass::Askpass;
use super::deploy::{COPIED, FACTS, OwnBinary};
use super::helper_process::{HelperProcess, SERVE, SUDO_PROMPT};
use super::location::{Endpoint, ServiceAccess};
use super::prompter::Prompter;

/// Fields are dropped in this order: the service ends before the connection that it runs through.
struct SshLogin {
    service: Option<HelperProcess>,
    _master: HelperProcess,
    folder: TempDir,
    destination: String,
}

/// Wraps a script so that `sh` runs it, since the target's login shell may be fish or csh. The
/// script must hold no single quote.
fn in_sh(script: &str) -> String {
    format!("exec sh -c '{script}'")
}

fn not_started(error: io::Error) -> Error {
    Error::new(format!(
        "cannot run ssh: {}; install OpenSSH's client (openssh-client)",
        cause(&error)
    ))
}

/// Makes a folder for the sockets. A socket's path must be short, and ssh gives `%`, `:` and `$` in
/// it a meaning, so an XDG_RUNTIME_DIR that will not do gives way to /tmp.
fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("orbit-ssh-")
        .permissions(Permissions::from_mode(0o700));
    let runtime = std::env::var("XDG_RUNTIME_DIR").unwrap_or_default();
    let is_fit =
        runtime.starts_with('/') && runtime.len() < 50 && !runtime.contains(['%', ':', '$']);
    let made = is_fit.then(|| builder.tempdir_in(runtime).ok()).flatten();
    made.map_or_else(|| builder.tempdir_in("/tmp"), Ok)
}

fn check(destination: &str) -> Result<()> {
    let address = destination.strip_prefix("ssh://").unwrap_or(destination);
    let host = address.rsplit('@').next().unwrap_or_default();
    let is_plain = |c: char| c.is_alphanumeric() || "@.-_:[]%+".contains(c);
    let problem = if address.starts_with('-') || host.starts_with('-') {
        "it begins with `-`, which ssh would take for an option"
    } else if host.is_empty() || !address.trim_end_matches('/').chars().all(is_plain) {
        "it is not a host's name"
    } else if address == destination && host.split(':').count() == 2 {
        "a port needs `ssh://` in front"
    } else {
        return Ok(());
    };
    Err(Error::new(format!(
        "cannot use `{destination}`: {problem}; write USER@HOST, ssh://USER@HOST:PORT or a name from ~/.ssh/config"
    )))
}

pub(super) fn start(
    destination: &str,
    sudo: bool,
    prompter: &dyn Prompter,
) -> Result<ServiceAccess> {
    let destination = destination.trim();
    check(destination)?;
    prompter.progress(&format!("logging in to {destination}"));
    let binary = OwnBinary::own()?;
    let (mut login, facts) = SshLogin::new(destination, &binary.probe(), prompter)?;
    if !binary.is_there(&facts, destination)? {
        let size = orbit_analysis::units::bytes(binary.bytes.len() as u64);
        prompter.progress(&format!("copying Orbit ({size}) to {destination}"));
        login.copy(&binary, prompter)?;
    }
    prompter.progress(&format!("starting the service on {destination}"));
    let sudo = if sudo {
        format!("sudo -S -p {SUDO_PROMPT} --")
    } else {
        String::new()
    };
    let service = login.run(&format!(
        "exec {sudo} {} {}",
        binary.path(),
        SERVE.join(" ")
    ))?;
    let ready = login
        .service
        .insert(service)
        .wait_for_service(destination, prompter);
    let (port, token) = ready.map_err(|failure| {
        failure.explain(
            &format!("start the service on {destination}"),
            |printed| match printed.contains("sudo") {
                true => "check that sudo works there, or connect without it",
                false => "check that programs may run from ~/.cache there",
            },
        )
    })?;
    Ok(ServiceAccess {
        endpoint: login.forward(port)?,
        token,
        helpers: Some(Box::new(login)),
    })
}

impl SshLogin {
    /// Logs in, and returns what `probe` printed.
    fn new(destination: &str, probe: &str, prompter: &dyn Prompter) -> Result<(Self, String)> {
        let folder =
            private_folder().map_err(|error| Error::failed("make a folder in /tmp", &error))?;
        let mut ssh = Command::new("ssh");
        ssh.args(["-T", "-x", "-a", "-S"])
            .arg(folder.path().join("control"));
        for option in [
            "ControlMaster=yes",
            "ControlPersist=no",
            "RemoteCommand=none",
            "ServerAliveInterval=5",
            "ServerAliveCountMax=4",
            "ConnectTimeout=20",
        ] {
            ssh.args(["-o", option]);
        }
        ssh.args([
            "--",
            destination,
            &in_sh(&format!("{probe}; exec cat > /dev/null")),
        ]);
        let mut askpass = (!prompter.is_terminal())
            .then(|| Askpass::offer(&mut ssh, folder.path()))
            .transpose()?;
        let outlast_signals = || {
            // ssh needs our terminal for its questions, and so is in our process group. A Ctrl-C
            // reaches that whole group, and must leave the link up until the capture has arrived.
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                // SAFETY: ignoring a signal installs no handler.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            // If we die, ssh must end too. Unlike SIGKILL, SIGALRM lets it turn the terminal's echo
            // back on.
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::ALARM,
            ))?)
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { ssh.pre_exec(outlast_signals) };
        let mut master = HelperProcess::start(ssh).map_err(not_started)?;
        let facts = master.wait_for(FACTS, |_| {
            askpass.as_mut().is_none_or(|it| it.answer(prompter)) && !prompter.has_cancelled()
        });
        let facts = facts.map_err(|failure| {
            failure.explain(
                &format!("log in to {destination}"),
                |_| "check that `ssh` alone can log in there",
            )
        })?;
        let login = Self {
            service: None,
            _master: master,
            folder,
            destination: destination.to_owned(),
        };
        Ok((login, facts))
    }

    /// An `ssh` that uses the master's connection, or fails: it never makes one of its own.
    fn through_master(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "/dev/null", "-T", "-o", "ProxyCommand=false", "-S"]);
        ssh.arg(self.folder.path().join("control")).process_group(0);
        ssh
    }

    fn run(&self, script: &str) -> Result<HelperProcess> {
        let mut ssh = self.through_master();
        ssh.args(["--", &self.destination, &in_sh(script)]);
        HelperProcess::start(ssh).map_err(not_started)
    }

    fn copy(&self, binary: &OwnBinary, prompter: &dyn Prompter) -> Result<()> {
        let mut receiver = self.run(&binary.receiver())?;
        if let Some(mut input) = receiver.input.take() {
            let mut pieces = binary
                .bytes
                .chunks(64 << 10)
                .take_while(|_| !prompter.has_cancelled());
            // If it has exited, its output says why.
            let _ = pieces.try_for_each(|piece| input.write_all(piece));
        }
        let copied = receiver.wait_for(COPIED, |_| !prompter.has_cancelled());
        copied.map(drop).map_err(|failure| {
            failure.explain(
                &format!("copy Orbit to {}", self.destination),
                |_| "check that ~/.cache there can be written, and has room",
            )
        })
    }

    /// Opens a tunnel to the service's port. Our end is a Unix socket in a private folder, which
    /// other users cannot reach as they could a local port.
    fn forward(&self, port: u16) -> Result<Endpoint> {
        let socket = self.folder.path().join("service");
        let mut ssh = self.through_master();
        ssh.args([
            "-O",
            "forward",
            "-L",
            &format!("{}:127.0.0.1:{port}", socket.display()),
        ]);
        let output = ssh
            .args(["--", &self.destination])
            .output()
            .map_err(not_started)?;
        let printed = String::from_utf8_lossy(&output.stderr);
        let failure = || {
            Error::new(format!(
                "cannot open a tunnel to {}: {}",
                self.destination,
                printed.trim()
            ))
        };
        output
            .status
            .success()
            .then_some(Endpoint::Tunnel(socket))
            .ok_or_else(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_never_an_option_or_a_command() {
        for good in [
            "deck",
            "deck@steamdeck.local",
            "ssh://me@[::1]:2222",
            "me@fe80::1%eth0",
            "a@b@c",
        ] {
            assert_eq!(check(good), Ok(()));
        }
        for bad in [
            "",
            "-oProxyCommand=x",
            "me@-x",
            "ssh://-x",
            "a b",
            "a;b",
            "$(x)",
            "a\nb",
            "me@",
            "host:22",
        ] {
            assert!(check(bad).is_err(), "{bad}");
        }
    }
}
