//! The arguments that reach a service, and the questions that come up on the way.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use orbit_control::Machine;
use orbit_service::client::{Prompter, ServiceLocation};
use orbit_user::Dirs;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::text::say;

pub(crate) const HEADING: &str = "Another machine, or root";

#[derive(clap::Args)]
#[group(id = "connection")]
pub(crate) struct ConnectionArgs {
    /// Collect on another machine, through ssh: USER@HOST, or a name from ~/.ssh/config
    #[arg(long, value_name = "DESTINATION", allow_hyphen_values = true, help_heading = HEADING)]
    ssh: Option<String>,
    /// Collect as root, there or here, while this program and the game stay yours
    #[arg(long, help_heading = HEADING)]
    sudo: bool,
    /// Collect through an `orbit serve` that is running
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["ssh", "sudo"], help_heading = HEADING)]
    connect: Option<String>,
    /// The token that it wrote [default: where it writes one on this machine]
    #[arg(long, value_name = "FILE", requires = "connect", help_heading = HEADING)]
    token_file: Option<PathBuf>,
}

impl ConnectionArgs {
    pub(crate) fn place(&self) -> Option<ServiceLocation> {
        let (sudo, token_file) = (self.sudo, self.token_file.clone());
        match (self.ssh.clone(), self.connect.clone()) {
            (Some(destination), _) => Some(ServiceLocation::Ssh { destination, sudo }),
            (None, Some(address)) => Some(ServiceLocation::Service {
                address,
                token_file,
            }),
            (None, None) => sudo.then_some(ServiceLocation::Root),
        }
    }

    pub(crate) fn machine(&self, dirs: &Dirs) -> orbit_user::Result<Machine> {
        let connect = |place| Machine::connect(place, dirs, &TerminalPrompter);
        self.place().map_or(Ok(Machine::default()), connect)
    }
}

struct TerminalPrompter;

impl Prompter for TerminalPrompter {
    fn progress(&self, step: &str) {
        say(step);
    }

    fn ask(&self, question: &str, is_secret: bool) -> Option<String> {
        const CTRL_C: u8 = 3;
        let terminal = File::options().read(true).write(true).open("/dev/tty");
        let Ok(mut terminal) = terminal else {
            say(
                "sudo wants a password, and there is no terminal to ask on; allow it without one (NOPASSWD)",
            );
            return None;
        };
        let usual = tcgetattr(&terminal).ok()?;
        let mut quiet = usual.clone();
        // Ctrl-C ends the line instead of the process, which would leave the echo off.
        quiet.local_modes.remove(LocalModes::ISIG);
        quiet.local_modes.set(LocalModes::ECHO, !is_secret);
        quiet.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
        tcsetattr(&terminal, OptionalActions::Flush, &quiet).ok()?;
        let _ = write!(terminal, "{question} ");
        let line = BufReader::new(&terminal).fill_buf().map(<[u8]>::to_vec);
        let _ = tcsetattr(&terminal, OptionalActions::Now, &usual);
        let _ = writeln!(terminal);
        Some(String::from_utf8_lossy(line.ok()?.strip_suffix(b"\n")?).into_owned())
    }

    fn is_terminal(&self) -> bool {
        true
    }
}
