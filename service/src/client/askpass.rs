//! Brings the questions of `ssh` to a window. It runs our own binary to ask each, which passes the
//! question to a socket and prints the answer.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};

use orbit_user::{Error, Result};

use super::deploy::own_binary;
use super::prompter::Prompter;

const SOCKET_VARIABLE: &str = "ORBIT_ASKPASS_SOCKET";
const MOST_BYTES: u64 = 8 << 10;

/// Returns an exit status if this process was started to ask such a question.
pub fn relay_if_run_by_ssh() -> Option<ExitCode> {
    let socket = std::env::var_os(SOCKET_VARIABLE)?;
    let relay = || {
        let mut window = UnixStream::connect(socket)?;
        // A notice, such as to touch a key, is shown until ssh ends this process.
        let is_notice = std::env::var_os("SSH_ASKPASS_PROMPT").is_some_and(|it| it == "none");
        window.write_all(if is_notice { b"!" } else { b"?" })?;
        window.write_all(
            std::env::args_os()
                .nth(1)
                .unwrap_or_default()
                .as_encoded_bytes(),
        )?;
        window.shutdown(Shutdown::Write)?;
        io::copy(&mut window, &mut io::stdout())
    };
    Some(match relay() {
        Ok(1..) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

pub(super) struct Askpass {
    listener: UnixListener,
    last_question: String,
}

impl Askpass {
    /// Makes `ssh` ask through a socket in `folder`, which only we may enter.
    pub(super) fn offer(ssh: &mut Command, folder: &Path) -> Result<Self> {
        let path = folder.join("ask");
        let listener =
            UnixListener::bind(&path).and_then(|it| it.set_nonblocking(true).map(|()| it));
        let listener = listener.map_err(|error| Error::writing(&path, &error))?;
        ssh.env("SSH_ASKPASS", own_binary()?)
            .env("SSH_ASKPASS_REQUIRE", "force");
        ssh.env(SOCKET_VARIABLE, path);
        Ok(Self {
            listener,
            last_question: String::new(),
        })
    }

    /// Puts a waiting question to the user, if there is one. False if they decline to answer.
    pub(super) fn answer(&mut self, prompter: &dyn Prompter) -> bool {
        let Ok((mut asker, _)) = self.listener.accept() else {
            return true;
        };
        let mut bytes = Vec::new();
        let _ = (&asker).take(MOST_BYTES).read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let Some(question) = text.strip_prefix('?') else {
            prompter.progress(text.trim_start_matches('!').trim());
            return true;
        };
        let is_secret = !question.contains("(yes/no") && !question.contains("'yes'");
        let is_repeated = std::mem::replace(&mut self.last_question, question.into()) == question;
        let preface = if is_repeated {
            "That was not accepted.\n"
        } else {
            ""
        };
        let answer = prompter.ask(&format!("{preface}{}", question.trim()), is_secret);
        answer
            .inspect(|answer| _ = writeln!(asker, "{answer}"))
            .is_some()
    }
}
