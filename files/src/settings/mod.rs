//! What the viewer remembers between runs: some of it for every game, and some for each by itself.

mod game;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use orbit_collector::Options;
use orbit_launch::GameId;
use orbit_symbols::PathMapping;
use orbit_user::output::{EarlierFile, FileExcerpt, OutputKind, make_folder_for, write_file};
use orbit_user::{Dirs, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::game::GameSettings;

const MOST_BYTES: u64 = 16 << 20;
const VERSION: u32 = 2;

/// One JSON object. Missing fields take their defaults, and sections that this release does not
/// know are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(default = "version_if_unstated")]
    version: u32,
    /// The options for every game. [`Self::options_for`] adds a game's own.
    pub capture: Options,
    games: BTreeMap<GameId, GameSettings>,
    #[serde(flatten)]
    sections: Map<String, Value>,
}

fn version_if_unstated() -> u32 {
    1
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: VERSION,
            capture: Options::default(),
            games: BTreeMap::new(),
            sections: Map::new(),
        }
    }
}

struct SettingsKind {
    /// Whether the present file cannot be understood, so that saving would lose what it says.
    is_broken: bool,
}

impl OutputKind for SettingsKind {
    fn description(&self) -> String {
        "a settings file".into()
    }

    fn judge(&self, _: &FileExcerpt) -> EarlierFile {
        match self.is_broken {
            true => EarlierFile::Keep,
            false => EarlierFile::Replace,
        }
    }
}

impl Settings {
    fn path(dirs: &Dirs) -> PathBuf {
        dirs.config.join("orbit/settings.json")
    }

    /// The defaults if there is no file yet.
    pub fn load(dirs: &Dirs) -> Result<Self> {
        let path = Self::path(dirs);
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Error::reading(&path, &error));
            }
            _ => {}
        }
        if bytes.len() as u64 > MOST_BYTES {
            let (path, most) = (path.display(), MOST_BYTES >> 20);
            return Err(Error::new(format!(
                "cannot use {path}: it is larger than {most} MiB; delete it"
            )));
        }
        let json = encoding_rs::UTF_8.decode(&bytes).0;
        if json.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let mut settings: Self = serde_json::from_str(&json).map_err(|error| {
            let path = path.display();
            Error::new(format!(
                "cannot understand {path}: {error}; correct it or delete it (it must be JSON)"
            ))
        })?;
        if settings.version < VERSION {
            settings.migrate_from_version_1();
        }
        Ok(settings)
    }

    /// Version 1 had one list of hooks and frame tracks for all games. They were chosen for the last
    /// target, of which it kept only a process's name or a typed command, so they wait for a game of
    /// that name.
    fn migrate_from_version_1(&mut self) {
        let viewer: Value = self.section("viewer");
        let text = |key| viewer[key].as_str().filter(|text| !text.trim().is_empty());
        let launched = || {
            let words = shlex::split(text("command")?)?;
            let program = words.iter().position(|word| !word.contains('='))?;
            let game = GameId::of_command(&words[program..], Path::new("/"), None);
            Some(GameId::next_named(game.name()))
        };
        let last_target = text("process").map(GameId::next_named).or_else(launched);
        let choices = GameSettings::take_from(&mut self.capture);
        let owner = last_target.unwrap_or_else(GameId::next_picked);
        self.edit_game(&owner, |settings| settings.merge(choices));
        self.version = VERSION;
    }

    /// A file that could not be understood is kept beside the new one, as `settings.json.old`.
    pub fn save(&self, dirs: &Dirs) -> Result<()> {
        let path = Self::path(dirs);
        make_folder_for(&path)?;
        let kind = SettingsKind {
            is_broken: Self::load(dirs).is_err(),
        };
        let written = write_file(&path, &kind, |out| {
            serde_json::to_writer_pretty(&mut *out, self)?;
            writeln!(out)
        });
        written.map(drop)
    }

    /// The games for which something was chosen, placeholders included.
    pub fn games(&self) -> impl Iterator<Item = &GameId> {
        self.games.keys()
    }

    pub fn game(&self, game: &GameId) -> &GameSettings {
        static UNTOUCHED: LazyLock<GameSettings> = LazyLock::new(GameSettings::default);
        self.games.get(game).unwrap_or(&UNTOUCHED)
    }

    /// A game whose settings are all back at their defaults is forgotten.
    pub fn edit_game(&mut self, game: &GameId, edit: impl FnOnce(&mut GameSettings)) {
        let mut settings = self.games.remove(game).unwrap_or_default();
        edit(&mut settings);
        if settings != GameSettings::default() {
            self.games.insert(game.clone(), settings);
        }
    }

    /// Gives `game`, which has just been picked or launched, the choices that were waiting for it
    /// under a placeholder. `process` is the name of its process, if it is running already.
    pub fn assign_pending(&mut self, game: &GameId, process: Option<&str>) {
        let names = [game.name()].into_iter().chain(process);
        for placeholder in names.map(GameId::next_named).chain([GameId::next_picked()]) {
            if let Some(pending) = self.games.remove(&placeholder) {
                self.edit_game(game, |settings| settings.merge(pending));
            }
        }
    }

    /// The options of the next capture of `game`.
    pub fn options_for(&self, game: &GameId) -> Options {
        self.game(game).apply_to(self.capture.clone())
    }

    /// The mappings of `game`, and then those that the file lists for every game.
    pub fn source_mappings_for(&self, game: &GameId) -> Vec<PathMapping> {
        let general: Vec<PathMapping> = self.section("source_mappings");
        [&self.game(game).source_mappings[..], &general].concat()
    }

    /// The settings of one part of the program, such as `viewer`.
    pub fn section<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let stored = self.sections.get(name).map(T::deserialize);
        stored.and_then(Result::ok).unwrap_or_default()
    }

    pub fn set_section(&mut self, name: &str, section: &impl Serialize) {
        if let Ok(value) = serde_json::to_value(section) {
            self.sections.insert(name.to_owned(), value);
        }
    }
}
