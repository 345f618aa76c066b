//! A running `orbit serve`.

use std::path::PathBuf;
use std::process::Command;

use crate::{Run, Running, Sandbox};

pub struct TestService {
    pub process: Running,
    pub port: u16,
    pub token_file: PathBuf,
}

impl TestService {
    /// The sandbox's user serves itself.
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::run(sandbox.orbit().arg("serve"), sandbox)
    }

    /// The test's own user, which is root, serves `nobody`.
    pub fn start_as_root(sandbox: &Sandbox) -> Self {
        let mut orbit = Command::new(sandbox.orbit().get_program());
        orbit.env("XDG_CACHE_HOME", sandbox.home().join(".cache"));
        Self::run(orbit.args(["serve", "--for", "nobody"]), sandbox)
    }

    /// `serve` is `orbit serve`, or a command that ends in it.
    pub fn run(serve: &mut Command, sandbox: &Sandbox) -> Self {
        let token_file = sandbox.path("token");
        let mut process = serve
            .args(["--port", "0", "--token-file"])
            .arg(&token_file)
            .start();
        let said = process.wait_for_stderr("the token is in");
        let port = said
            .split("127.0.0.1:")
            .nth(1)
            .and_then(|rest| rest.split(',').next()?.parse().ok());
        Self {
            process,
            port: port.expect("a port"),
            token_file,
        }
    }

    /// The options that make `orbit` connect to it.
    pub fn options(&self) -> [String; 4] {
        self.options_through(self.port)
    }

    /// The same, by way of a proxy's port.
    pub fn options_through(&self, port: u16) -> [String; 4] {
        let token_file = self.token_file.display().to_string();
        [
            "--connect".into(),
            format!("127.0.0.1:{port}"),
            "--token-file".into(),
            token_file,
        ]
    }
}
