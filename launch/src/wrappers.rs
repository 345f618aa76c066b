//! Finds the game in a command line that starts it through launchers, as Steam's `%command%` does.

use std::ffi::OsStr;
use std::path::Path;

/// They end their own options with `--`, as do all of Steam's compatibility tools.
const SEPARATED: [&str; 8] = [
    "steam-launch-wrapper",
    "reaper",
    "_v2-entry-point",
    "scout-on-soldier-entry-point-v2",
    "run",
    "pressure-vessel-wrap",
    "bwrap",
    "gamescope",
];

/// The game is their first word that is no option, setting or verb.
const PLAIN: [&str; 9] = [
    "env",
    "flatpak",
    "gamemoderun",
    "mangohud",
    "prime-run",
    "proton",
    "umu-run",
    "wine",
    "wine64",
];
const VERBS: [&str; 4] = ["run", "waitforexitandrun", "start", "/unix"];

pub(crate) fn file_name(path: &str) -> &str {
    let mut parts = path.rsplit(['/', '\\']);
    parts.find(|part| !part.is_empty()).unwrap_or(path)
}

/// The command that the first word would run, if that is a launcher.
fn wrapped<'a>(words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let (program, arguments) = words.split_first()?;
    let start = if SEPARATED.contains(&file_name(program)) {
        arguments.iter().position(|word| *word == "--")? + 1
    } else if PLAIN.contains(&file_name(program)) {
        let is_own =
            |word: &&str| word.starts_with('-') || word.contains('=') || VERBS.contains(word);
        arguments.iter().position(|word| !is_own(word))?
    } else {
        return None;
    };
    Some(&arguments[start..]).filter(|rest| !rest.is_empty())
}

/// The command that is left when all launchers are taken off its front.
pub(crate) fn without_launchers<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    let innermost = std::iter::successors(Some(words), |words| wrapped(words)).last();
    innermost.unwrap_or(words)
}

/// The name of the game's folder, if `program` is in a Steam library.
pub(crate) fn steam_folder(program: &str) -> Option<&str> {
    let (_, within) = program.rsplit_once("/steamapps/common/")?;
    Path::new(within).parent()?.iter().next()?.to_str()
}

/// The file name of the program within all launchers. For a game in a Steam library, which may be
/// `start.sh` or `Launcher.exe`, it is the name of the game's folder.
pub(crate) fn game_name<'a>(command: impl Iterator<Item = &'a OsStr>) -> String {
    let words = Vec::from_iter(command.map(OsStr::to_string_lossy));
    let words = Vec::from_iter(words.iter().map(|word| &**word));
    let program = without_launchers(&words).first().copied().unwrap_or("");
    steam_folder(program)
        .unwrap_or(file_name(program))
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_seen_through() {
        let steam = "/s/steam-launch-wrapper|--|/s/reaper|SteamLaunch|AppId=7|--|\
                     /s/steamapps/common/SteamLinuxRuntime_sniper/_v2-entry-point|--verb=waitforexitandrun|--";
        let proton = "/s/steamapps/common/Proton 9.0/proton|waitforexitandrun";
        for (command, name) in [
            (
                format!("{steam}|/s/steamapps/common/Deep Rings/start.sh|--|x"),
                "Deep Rings",
            ),
            (
                format!(
                    "gamemoderun|{steam}|{proton}|/s/steamapps/common/Rings 2/bin/Launcher.exe"
                ),
                "Rings 2",
            ),
            (
                format!("{steam}|{proton}|/games/shortcut.exe|-windowed"),
                "shortcut.exe",
            ),
            (r"env|A=1|wine|C:\Games\rings.exe".into(), "rings.exe"),
            (
                "flatpak|run|--branch=stable|org.example.Rings".into(),
                "org.example.Rings",
            ),
            ("./game|--|level".into(), "game"),
            ("./run|level".into(), "run"),
            ("wine|--version".into(), "wine"),
            ("bwrap|--".into(), "bwrap"),
            (String::new(), ""),
        ] {
            assert_eq!(game_name(command.split('|').map(OsStr::new)), name);
        }
    }
}
