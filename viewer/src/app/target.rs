//! What F5 records.

use orbit_control::processes::{self, Game};
use orbit_control::{Launch, Program, Subject};

use crate::widgets;

#[derive(Clone)]
pub(super) enum Target {
    Process {
        pid: u32,
        name: String,
    },
    Command {
        /// As it was typed.
        line: String,
        /// What it started the last time.
        program: Option<Program>,
    },
}

impl From<&Game> for Target {
    fn from(game: &Game) -> Self {
        Self::Process {
            pid: game.pid,
            name: game.name.clone(),
        }
    }
}

impl Target {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Process { pid, name } => format!("{} ({pid})", widgets::shortened(name, 40)),
            Self::Command { line, .. } => {
                widgets::shortened(&launch_of(line).unwrap_or_default().name(), 40)
            }
        }
    }

    /// The process, unless it has yet to be launched.
    pub(super) fn pid(&self) -> Option<u32> {
        match self {
            Self::Process { pid, .. } => Some(*pid),
            Self::Command { program, .. } => {
                let running = program.as_ref().filter(|program| !program.has_exited());
                running.map(Program::pid)
            }
        }
    }

    /// The same target or, for a game that has been restarted, the one game of its name.
    pub(super) fn refreshed(self) -> Self {
        if let Self::Process { pid, name } = &self
            && processes::name_of(*pid).is_none()
        {
            let mut games = processes::games();
            games.retain(|game| game.name == *name);
            if let [game] = games.as_slice() {
                return game.into();
            }
        }
        self
    }

    /// A command is launched again only once its program has exited.
    pub(super) fn subject(&self) -> Result<Subject, String> {
        match self {
            Self::Process { pid, .. } => Ok(Subject::Attach(*pid)),
            Self::Command { line, .. } => match self.pid() {
                Some(pid) => Ok(Subject::Attach(pid)),
                None => launch_of(line).map(Subject::Launch),
            },
        }
    }
}

/// Splits a command line as a shell would, with `NAME=value` words in front and `~/` for home.
fn launch_of(line: &str) -> Result<Launch, String> {
    let words = shlex::split(line).ok_or("The command line has a quote that is not closed.")?;
    let mut launch = Launch::default();
    for word in words {
        let variable = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let expanded = match word.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest).into(),
            None => word.as_str().into(),
        };
        match variable {
            _ if !launch.program.is_empty() => launch.arguments.push(expanded),
            Some((name, value)) => launch.environment.push((name.into(), value.into())),
            None => launch.program = expanded,
        }
    }
    match launch.program.is_empty() {
        true => Err("The command line names no program.".into()),
        false => Ok(launch),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_split_and_never_run_by_a_shell() {
        let launch = launch_of(r#" A=1 "./my game" --map=a\ b '$(x)' ; "#).unwrap();
        assert_eq!(launch.environment, [("A".into(), "1".into())]);
        assert_eq!(launch.program, "./my game");
        assert_eq!(launch.arguments, ["--map=a b", "$(x)", ";"]);
    }
}
