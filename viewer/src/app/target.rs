//! What F5 records.

use std::ffi::OsString;
use std::path::Path;

use orbit_capture::secrets;
use orbit_control::Machine;
use orbit_launch::{GameId, Launch, LaunchedProgram};
use orbit_recorder::RecordingSubject;
use orbit_recorder::processes::ProcessEntry;
use orbit_user::Error;
use serde::{Deserialize, Serialize};

use crate::widgets;

/// A program to launch, as it was typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TypedLaunch {
    pub(super) command: String,
    pub(super) directory: String,
    pub(super) environment: String,
}

#[derive(Clone)]
pub(super) enum CaptureTarget {
    Process {
        pid: u32,
        name: String,
        game: GameId,
    },
    Command {
        typed: TypedLaunch,
        game: GameId,
        /// What it started the last time.
        program: Option<LaunchedProgram>,
    },
}

impl From<&ProcessEntry> for CaptureTarget {
    fn from(process: &ProcessEntry) -> Self {
        Self::Process {
            pid: process.pid,
            name: process.name.clone(),
            game: game_of(process),
        }
    }
}

fn game_of(process: &ProcessEntry) -> GameId {
    match process.game.is_unknown() {
        true => GameId::of_unknown(&process.name, &process.command),
        false => process.game.clone(),
    }
}

impl CaptureTarget {
    /// The error says what is wrong with the typed text.
    pub(super) fn launching(typed: TypedLaunch, machine: &Machine) -> Result<Self, String> {
        let game = GameId::of_launch(&typed.parse(machine.home().as_deref())?);
        let program = None;
        Ok(Self::Command {
            typed,
            game,
            program,
        })
    }

    pub(super) fn game(&self) -> &GameId {
        let (Self::Process { game, .. } | Self::Command { game, .. }) = self;
        game
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Process { pid, name, .. } => format!("{} ({pid})", widgets::shortened(name, 40)),
            Self::Command { typed, .. } => {
                widgets::shortened(&typed.parse(None).unwrap_or_default().name(), 40)
            }
        }
    }

    /// The process, unless it has yet to be launched.
    pub(super) fn pid(&self) -> Option<u32> {
        match self {
            Self::Process { pid, .. } => Some(*pid),
            Self::Command { program, .. } => {
                let running = program.as_ref().filter(|program| !program.has_exited());
                running.map(LaunchedProgram::pid)
            }
        }
    }

    /// The same target or, for a game that has been restarted, its new process. It asks the machine,
    /// which can take a while.
    pub(super) fn refreshed(self, machine: &Machine) -> orbit_user::Result<Self> {
        let all = machine.processes(None)?.processes;
        let running = |pid: u32| all.iter().find(|process| process.pid == pid);
        match &self {
            // The id of a process that has exited may be another program's by now.
            Self::Process { pid, name, game }
                if running(*pid).is_none_or(|it| it.name != *name && game_of(it) != *game) =>
            {
                let is_same = |it: &&ProcessEntry| it.has_layer && game_of(it) == *game;
                match Vec::from_iter(all.iter().filter(is_same))[..] {
                    [game] => Ok(game.into()),
                    _ => Err(Error::new(format!(
                        "{} has exited. Start it again, or pick another under Targets.",
                        self.name()
                    ))),
                }
            }
            // An exit without a status means that we lost the service that launched it. The game may
            // well be running still, and must not be launched a second time.
            Self::Command {
                program: Some(program),
                ..
            } if program.has_exited() && program.status().is_none() => {
                let is_it = |process: &&ProcessEntry| {
                    process.has_layer || process.command.contains(&self.name())
                };
                let attached = |process: &ProcessEntry| Self::Process {
                    pid: process.pid,
                    name: process.name.clone(),
                    game: self.game().clone(),
                };
                Ok(running(program.pid())
                    .filter(is_it)
                    .map_or(self.clone(), attached))
            }
            _ => Ok(self),
        }
    }

    /// A command is launched again only once its program has exited.
    pub(super) fn subject(&self, machine: &Machine) -> Result<RecordingSubject, String> {
        match (self, self.pid()) {
            (Self::Command { typed, .. }, None) => typed
                .parse(machine.home().as_deref())
                .map(RecordingSubject::Launch),
            (_, pid) => Ok(RecordingSubject::Attach(pid.unwrap_or_default())),
        }
    }
}

impl TypedLaunch {
    /// As the settings store it: without credentials.
    pub(super) fn masked(&self) -> Self {
        Self {
            command: secrets::mask(&self.command).into(),
            directory: self.directory.clone(),
            environment: secrets::mask(&self.environment).into(),
        }
    }

    /// Splits the command line as a shell would, with `NAME=value` words in front and `~/` for `home`.
    fn parse(&self, home: Option<&Path>) -> Result<Launch, String> {
        let words = |text: &str, what: &str| {
            if text.contains(secrets::MASK) {
                let mask = secrets::MASK;
                return Err(format!(
                    "Credentials are not remembered. Type the {what}'s again, in the place of {mask}."
                ));
            }
            shlex::split(text).ok_or(format!("The {what} has a quote that is not closed."))
        };
        let expand = |word: &str| -> OsString {
            match word
                .strip_prefix("~/")
                .or((word == "~").then_some(""))
                .zip(home)
            {
                Some((rest, home)) => home.join(rest).into(),
                None => word.into(),
            }
        };
        let variable = |word: &str| {
            let (name, value) = word
                .split_once('=')
                .filter(|(name, _)| !name.is_empty() && !name.contains('/'))?;
            Some((name.into(), expand(value)))
        };
        let directory = self.directory.trim().trim_matches(['"', '\'']);
        let mut launch = Launch {
            directory: (!directory.is_empty()).then(|| expand(directory).into()),
            ..Launch::default()
        };
        for word in words(&self.environment, "environment")? {
            let problem = || {
                format!(
                    "`{word}` in the environment is not NAME=value; quote a value that has spaces."
                )
            };
            launch
                .environment
                .push(variable(&word).ok_or_else(problem)?);
        }
        for word in words(&self.command, "command line")? {
            match variable(&word) {
                _ if !launch.program.is_empty() => launch.arguments.push(expand(&word)),
                Some(variable) => launch.environment.push(variable),
                None => launch.program = expand(&word),
            }
        }
        match launch.program.is_empty() {
            true => Err("The command line names no program.".into()),
            false => Ok(launch),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_split_and_never_run_by_a_shell() {
        let typed = TypedLaunch {
            command: r#" A=1 "./my game" --map=a\ b '$(x)' ; ~/x"#.into(),
            directory: " ~/my games ".into(),
            environment: "B='2 3'".into(),
        };
        let launch = typed.parse(Some("/home/deck".as_ref())).unwrap();
        assert_eq!(
            launch.environment,
            [("B".into(), "2 3".into()), ("A".into(), "1".into())]
        );
        assert_eq!(launch.program, "./my game");
        assert_eq!(launch.arguments, ["--map=a b", "$(x)", ";", "/home/deck/x"]);
        assert_eq!(launch.directory, Some("/home/deck/my games".into()));
    }
}
