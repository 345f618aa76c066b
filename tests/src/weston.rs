//! A private Wayland compositor that logs its own timeline.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{Run, Running, Sandbox, wait_until};

const SOCKET: &str = "wayland-test";
const LOG: &str = "weston.log";

/// Weston without a display, as the sandbox's user.
pub struct Weston<'a> {
    sandbox: &'a Sandbox,
    server: Running,
}

impl<'a> Weston<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let server = sandbox
            .command("weston")
            .args(["--backend=headless-backend.so", "--shell=desktop-shell.so"])
            .args([
                "--width=800",
                "--height=600",
                "--no-config",
                "--idle-time=0",
            ])
            .args(["--logger-scopes=timeline", &format!("--log={LOG}")])
            .arg(format!("--socket={SOCKET}"))
            .start();
        wait_until("Weston's socket", || {
            sandbox.path("run").join(SOCKET).exists()
        });
        Self { sandbox, server }
    }

    /// A command of the sandbox that has this compositor.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.sandbox.command(program);
        command.env("WAYLAND_DISPLAY", SOCKET);
        command
    }

    /// Ends the compositor. Gives the time of each commit of a picture, with the time at which
    /// that picture was shown, unless another replaced it first or the log ends too early.
    pub fn into_timeline(mut self) -> Vec<(i64, Option<i64>)> {
        self.server.signal(libc::SIGTERM);
        self.server.wait();
        let log = fs::read_to_string(self.sandbox.path(LOG)).expect("read Weston's log");
        let ns = |time: &Value| Some(time[0].as_i64()? * 1_000_000_000 + time[1].as_i64()?);
        let mut commits = Vec::new();
        let (mut committed, mut repainted) = (None, None);
        // The desktop has surfaces too.
        let mut windows = Vec::new();
        for point in log
            .lines()
            .filter_map(|it| serde_json::from_str::<Value>(it).ok())
        {
            if point["desc"]
                .as_str()
                .is_some_and(|it| it.starts_with("top-level window"))
            {
                windows.push(point["id"].clone());
            }
            match point["N"].as_str() {
                Some("core_commit_damage") if windows.contains(&point["ws"]) => {
                    committed = Some(commits.len());
                    commits.push((ns(&point["T"]).expect("a time"), None));
                }
                Some("core_repaint_begin") => repainted = committed.take(),
                Some("core_repaint_finished") => {
                    if let Some(index) = repainted.take() {
                        commits[index].1 = ns(&point["vblank_monotonic"]);
                    }
                }
                _ => {}
            }
        }
        commits
    }
}
