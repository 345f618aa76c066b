//! What the viewer remembers between runs.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use orbit_collector::Options;
use orbit_user::output::{make_folder_for, write_file};
use orbit_user::{Dirs, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const MOST_BYTES: u64 = 16 << 20;

/// One JSON object. Missing fields take their defaults and unknown sections are kept, so the file
/// needs no version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub capture: Options,
    #[serde(flatten)]
    sections: Map<String, Value>,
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
        let json = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        if json.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(json).map_err(|error| {
            let path = path.display();
            Error::new(format!(
                "cannot understand {path}: {error}; correct it or delete it (it must be JSON, in UTF-8)"
            ))
        })
    }

    /// A file that could not be understood is kept beside the new one, as `settings.json.bad`.
    pub fn save(&self, dirs: &Dirs) -> Result<()> {
        let path = Self::path(dirs);
        make_folder_for(&path)?;
        if Self::load(dirs).is_err() {
            let kept = path.with_extension("json.bad");
            fs::rename(&path, &kept).map_err(|error| Error::writing(&kept, &error))?;
        }
        write_file(&path, |out| {
            serde_json::to_writer_pretty(&mut *out, self)?;
            writeln!(out)
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn home_with(settings: &str) -> (tempfile::TempDir, Dirs) {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        make_folder_for(&Settings::path(&dirs)).unwrap();
        fs::write(Settings::path(&dirs), settings).unwrap();
        (home, dirs)
    }

    #[test]
    fn a_file_from_another_editor_or_release_keeps_its_meaning() {
        let (_home, dirs) =
            home_with("\u{feff}{\"capture\": {\"frequency\": 250},\r\n\r\n\"later\": [1]}\r\n");
        Settings::load(&dirs).unwrap().save(&dirs).unwrap();
        let settings = Settings::load(&dirs).unwrap();
        assert_eq!(
            (settings.capture.frequency, settings.capture.wait_stacks),
            (250, true)
        );
        assert_eq!(settings.section::<Vec<u8>>("later"), [1]);
    }

    #[test]
    fn a_broken_file_is_named_and_never_overwritten() {
        let (_home, dirs) = home_with("{\"capture\": ");
        assert!(
            Settings::load(&dirs)
                .unwrap_err()
                .to_string()
                .contains("line 1")
        );
        Settings::default().save(&dirs).unwrap();
        let kept = fs::read_to_string(Settings::path(&dirs).with_extension("json.bad"));
        assert_eq!(kept.unwrap(), "{\"capture\": ");
    }
}
