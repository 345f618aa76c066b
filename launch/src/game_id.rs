//! Tells one game from another, so that what the user chose for one is never applied to the next.
//!
//! The executable is not enough. Every Java game is `java`, every Python game is `python3`, and a
//! Windows game is started through `wine`. Nor is a file name: many games are `game` or `Game.exe`.

use std::path::{Path, PathBuf};

use orbit_capture::Capture;
use orbit_capture::secrets::mask;
use orbit_process::ProcessDir;
use serde::{Deserialize, Serialize};

use crate::command::Launch;
use crate::wrappers::{file_name, steam_folder, without_launchers};

/// Commands that change how a program runs. The program is their first argument that is not an
/// option, a number or a setting.
#[rustfmt::skip]
const PREFIX_COMMANDS: [&str; 19] = [
    "chrt", "firejail", "ionice", "nice", "nohup", "numactl", "obs-gamecapture", "obs-vkcapture",
    "optirun", "primusrun", "pvkrun", "setsid", "stdbuf", "strangle", "systemd-run", "taskset",
    "time", "timeout", "xvfb-run",
];

/// The command that is left when launchers and [`PREFIX_COMMANDS`] are taken off its front.
fn innermost_command<'a>(mut words: &'a [&'a str]) -> &'a [&'a str] {
    loop {
        words = without_launchers(words);
        let is_prefix = |program: &&str| PREFIX_COMMANDS.contains(&file_name(program));
        let is_own = |word: &&str| {
            let is_number = word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains('/');
            word.starts_with('-') || word.contains('=') || is_number
        };
        let inner = (1..words.len()).find(|&index| !is_own(&words[index]));
        match inner.filter(|_| is_prefix(&words[0])) {
            Some(start) => words = &words[start..],
            None => return words,
        }
    }
}

/// A program that runs a game which is named among its arguments.
struct Runtime {
    /// File names, without a version or `.exe`.
    names: &'static [&'static str],
    /// Options whose value is the game.
    game_options: &'static [&'static str],
    /// Options whose value is the game's source text.
    code_options: &'static [&'static str],
    /// The other options that take a value. The first argument that is neither an option nor a value
    /// is the game. `None` where the game's own options may come first: such an argument could then
    /// be a password.
    value_options: Option<&'static [&'static str]>,
}

#[rustfmt::skip]
const RUNTIMES: [Runtime; 7] = [
    Runtime {
        names: &["java", "javaw"],
        game_options: &["-jar", "-m", "--module"],
        code_options: &[],
        value_options: Some(&[
            "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path",
            "--add-modules", "--add-exports", "--add-opens", "--add-reads", "--limit-modules",
            "--patch-module", "--enable-native-access", "--source",
        ]),
    },
    Runtime {
        names: &["python", "pythonw", "pypy"],
        game_options: &["-m"],
        code_options: &["-c"],
        value_options: Some(&["-W", "-X"]),
    },
    Runtime {
        names: &["sh", "bash", "dash", "zsh"],
        game_options: &[],
        code_options: &["-c", "-ec", "-lc"],
        value_options: Some(&["-o"]),
    },
    Runtime {
        names: &["mono", "mono-sgen", "dotnet"],
        game_options: &["--project"],
        code_options: &[],
        value_options: Some(&["--config", "--runtimeconfig", "--depsfile"]),
    },
    Runtime {
        names: &["node", "lua", "luajit", "love", "ruby", "perl"],
        game_options: &[],
        code_options: &["-e"],
        value_options: Some(&["-r", "--require", "-l", "-I"]),
    },
    Runtime {
        names: &["godot"],
        game_options: &["--path", "--main-pack"],
        code_options: &[],
        value_options: None,
    },
    Runtime {
        names: &["steam"],
        game_options: &["-applaunch"],
        code_options: &[],
        value_options: None,
    },
];

impl Runtime {
    fn of(program: &str) -> Option<&'static Self> {
        let name = file_name(program).to_lowercase();
        let name = name.trim_end_matches(".exe");
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        RUNTIMES.iter().find(|it| it.names.contains(&name))
    }

    /// The script, archive, class or project that `arguments` make it run.
    fn game(&self, arguments: &[&str]) -> Option<String> {
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            if self.game_options.contains(argument) {
                return arguments.next().map(|game| (*game).to_owned());
            } else if self.code_options.contains(argument) {
                // A game's id is stored in its captures, and a checksum would give away a short password.
                let checksum = crc32fast::hash(mask(arguments.next()?).as_bytes());
                return Some(format!("script-{checksum:08x}"));
            }
            match self.value_options {
                Some(options) if options.contains(argument) => _ = arguments.next(),
                // `@file` holds more of Java's options, and `exec` and `run` are verbs of `dotnet`.
                _ if argument.starts_with(['-', '@']) || ["exec", "run"].contains(argument) => {}
                Some(_) => return Some((*argument).to_owned()),
                None => {}
            }
        }
        None
    }
}

/// Identifies a game: usually the path of its executable, script or archive. The same game has the
/// same id whether it is launched, attached to, or seen in a capture.
///
/// An id that starts with `*` is a placeholder for a game that is yet to be picked.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GameId(String);

impl GameId {
    /// The key of the fact that holds it in a capture.
    pub const FACT: &str = "game";

    /// The placeholder for whichever game is picked or launched next.
    pub fn next_picked() -> Self {
        Self("*".into())
    }

    /// The placeholder for the next game of this name, in whichever folder.
    pub fn next_named(name: &str) -> Self {
        Self(format!("*/{name}"))
    }

    /// The game that `launch` starts.
    pub fn of_launch(launch: &Launch) -> Self {
        let words = std::iter::once(&launch.program).chain(&launch.arguments);
        let words = Vec::from_iter(words.map(|word| word.to_string_lossy()));
        let folder = launch.directory.as_deref().unwrap_or(Path::new("."));
        let folder = std::path::absolute(folder).unwrap_or_default();
        Self::of_command(&words, &folder, None)
    }

    /// The game that runs as `pid` on this machine.
    pub fn of_process(pid: u32) -> Self {
        let process = ProcessDir::new(pid);
        let executable = process.executable().ok();
        let executable = executable.as_deref().map(Path::to_string_lossy);
        Self::of_command(
            &process.arguments(),
            &process.working_directory().unwrap_or_default(),
            // A game that is rebuilt while it runs is still the same game.
            (executable.as_deref()).map(|path| path.trim_end_matches(" (deleted)")),
        )
    }

    /// For a process whose game is not known, as when a service of an earlier release lists it. Only
    /// the very same command line counts as the same game.
    pub fn of_unknown(name: &str, command: &str) -> Self {
        let checksum = crc32fast::hash(command.as_bytes());
        Self(format!("{checksum:08x}/{name}"))
    }

    /// The game of the capture that was read from `file`. If the capture does not say which game
    /// that is, it counts as a game of its own.
    pub fn of_capture(capture: &Capture, file: &Path) -> Self {
        let fact = |key| capture.facts().get(key);
        // Without that fact there is only the command line, whose words are joined by spaces. Its
        // first word is believed if a module of that name was loaded.
        let by_module = || {
            let program = fact("command")?.split(' ').next()?;
            let mut modules = capture.modules().map(|(_, module)| module);
            let module = modules.find(|module| module.name() == file_name(program))?;
            let is_game = Runtime::of(program).is_none() && !program.contains("wine");
            is_game.then(|| Self::of_command(&[program], Path::new("/"), Some(&module.path)))
        };
        let stated = fact(Self::FACT).filter(|id| !id.is_empty() && !id.starts_with('*'));
        (stated.cloned().map(Self).or_else(by_module)).unwrap_or_else(|| Self::of_path(file))
    }

    /// `folder` is the working folder. `executable` is the file that is known to be running, which
    /// helps when a game that was started as `./game` has changed its folder since.
    pub fn of_command(words: &[impl AsRef<str>], folder: &Path, executable: Option<&str>) -> Self {
        let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
        let Some((program, arguments)) = innermost_command(&words).split_first() else {
            return Self::default();
        };
        let game = match Runtime::of(program) {
            Some(runtime) => (runtime.game(arguments)).unwrap_or(file_name(program).into()),
            None if program.to_lowercase().ends_with(".exe") => (*program).into(),
            // It was found through PATH, so the working folder says nothing about it.
            None if !program.contains('/') => return Self((*program).into()),
            None => (executable.filter(|path| file_name(path) == file_name(program)))
                .unwrap_or(program)
                .into(),
        };
        let game = game.replace('\\', "/");
        match game.split_at_checked(2) {
            // Wine's drive Z: is the root folder.
            Some(("Z:" | "z:", path)) => Self::of_path(Path::new(path)),
            Some((drive, _)) if drive.ends_with(':') => Self::of_text(&game),
            _ => Self::of_path(&folder.join(game)),
        }
    }

    fn of_path(path: &Path) -> Self {
        // The path may be another machine's, or that of a Java class, which is no file.
        let path = (path.canonicalize()).unwrap_or_else(|_| PathBuf::from_iter(path.components()));
        Self::of_text(&path.to_string_lossy())
    }

    /// A Steam game is its whole folder, since Steam may start a launcher that starts the game.
    fn of_text(path: &str) -> Self {
        Self(steam_folder(path).map_or(path.into(), |game| format!("steamapps/common/{game}")))
    }

    /// What to call it: the last part of its path.
    pub fn name(&self) -> &str {
        file_name(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_placeholder(&self) -> bool {
        self.0.starts_with('*')
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Module, Writer};

    use super::*;

    fn id(command: &str) -> String {
        GameId::of_command(
            &Vec::from_iter(command.split('|')),
            "/no/cwd".as_ref(),
            None,
        )
        .0
    }

    #[test]
    fn games_that_share_an_executable_or_a_name_are_told_apart() {
        for (command, game) in [
            ("vkcube|--c|10", "vkcube"),
            ("./game|--level|2", "/no/cwd/game"),
            ("mangohud|/no/other/game", "/no/other/game"),
            ("timeout|60s|taskset|-c|0-3|mangohud|./game", "/no/cwd/game"),
            ("wine|Game.exe", "/no/cwd/Game.exe"),
            (r"Z:\no\cwd\Game.exe|-windowed", "/no/cwd/Game.exe"),
            (r"wine|C:\Rings\Game.exe", "C:/Rings/Game.exe"),
            ("/jre/bin/java|-Xmx2g|-jar|a.jar|x", "/no/cwd/a.jar"),
            ("java|-cp|a.jar:b.jar|org.b.Main", "/no/cwd/org.b.Main"),
            (r"C:\jre\javaw.exe|-jar|C:\a.jar", "C:/a.jar"),
            ("python3.12|-X|dev|-u|main.py", "/no/cwd/main.py"),
            ("env|A=1|python|-m|rings", "/no/cwd/rings"),
            ("dotnet|exec|/no/Rings.dll", "/no/Rings.dll"),
            ("godot4|--path|/no/rings", "/no/rings"),
            (
                "/s/reaper|--|/s/proton|run|/s/steamapps/common/Rings 2/Launcher.exe",
                "steamapps/common/Rings 2",
            ),
            (
                r"S:\steamapps\common\Rings 2\bin\Rings.exe",
                "steamapps/common/Rings 2",
            ),
        ] {
            assert_eq!(id(command), game);
        }
        assert_ne!(id("sh|-c|./a"), id("sh|-c|./b"));
        assert_eq!(id("sh|-c|a --password b"), id("sh|-c|a --password c"));
    }

    #[test]
    fn no_argument_of_the_game_gets_into_its_id() {
        for command in [
            "java|Main|--accessToken|hunter2",
            "godot|--password|hunter2",
            "steam|-login|me|hunter2|-applaunch|70",
            "sh|-c|./game --password hunter2",
        ] {
            assert!(!id(command).contains("hunter2"), "{}", id(command));
        }
    }

    #[test]
    fn a_capture_that_does_not_state_its_game_is_never_taken_for_another() {
        let game_of = |command: &str, module: &str| {
            let mut writer = Writer::new();
            writer.fact("command", command);
            writer.module(&Module {
                path: module.into(),
                ..Module::default()
            });
            GameId::of_capture(&writer.into_capture(), "/no/a.orbitcap".as_ref()).0
        };
        assert_eq!(game_of("./game -w", "/no/rings/game"), "/no/rings/game");
        assert_eq!(game_of("java -jar a.jar", "/no/java"), "/no/a.orbitcap");
        assert_eq!(
            game_of("/no/my games/a", "/no/my games/a"),
            "/no/a.orbitcap"
        );
    }
}
