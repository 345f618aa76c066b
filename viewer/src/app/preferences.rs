//! What the viewer remembers between runs.

use std::collections::BTreeMap;

use orbit_analysis::frames::DEFAULT_BUDGET;
use orbit_files::Settings;
use orbit_launch::GameId;
use orbit_user::Dirs;
use serde::{Deserialize, Serialize};

use super::target::TypedLaunch;
use crate::panels::PanelSizes;
use crate::workspace::GameLayout;

const SECTION: &str = "viewer";

/// The viewer's own section of the settings. A field keeps its name and its meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Preferences {
    /// For the games that have no budget of their own.
    pub(super) budget_ns: u64,
    /// The size of everything, on top of the display's own scale.
    pub(super) zoom: f32,
    #[serde(flatten)]
    pub(super) launch: TypedLaunch,
    /// The name of the process that was last picked.
    pub(super) process: String,
    pub(super) route: Route,
    /// For SSH.
    pub(super) destination: String,
    pub(super) sudo: bool,
    /// For a running service.
    pub(super) address: String,
    pub(super) token_file: String,
    /// In points.
    pub(super) window: Option<[f32; 2]>,
    pub(super) panels: PanelSizes,
    pub(super) layouts: BTreeMap<GameId, GameLayout>,
    /// The commands of the hints on permissions that were dismissed.
    pub(super) dismissed_hints: Vec<String>,
}

/// How the machine that runs the game is reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Route {
    Ssh,
    Service,
    #[serde(other)]
    Here,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            budget_ns: DEFAULT_BUDGET,
            zoom: 1.0,
            launch: TypedLaunch::default(),
            process: String::new(),
            route: Route::Here,
            destination: String::new(),
            sudo: false,
            address: String::new(),
            token_file: String::new(),
            window: None,
            panels: PanelSizes::default(),
            layouts: BTreeMap::new(),
            dismissed_hints: Vec::new(),
        }
    }
}

/// The file may have been edited by hand, and a budget is divided by.
pub(super) fn sane_budget(nanoseconds: u64) -> u64 {
    nanoseconds.clamp(1_000, 1_000_000_000_000)
}

pub(super) struct StoredSettings {
    pub(super) settings: Settings,
    pub(super) viewer: Preferences,
    saved: (Settings, Preferences),
}

impl StoredSettings {
    /// Falls back to the defaults, and then says why.
    pub(super) fn load(dirs: &Dirs) -> (Self, Option<String>) {
        let loaded = Settings::load(dirs);
        let problem = loaded.as_ref().err().map(ToString::to_string);
        let settings = loaded.unwrap_or_default();
        let mut viewer: Preferences = settings.section(SECTION);
        viewer.zoom = viewer.zoom.clamp(0.5, 4.0);
        let remembered = Self {
            saved: (settings.clone(), viewer.clone()),
            settings,
            viewer,
        };
        (remembered, problem)
    }

    /// Writes the file if anything has changed. A failure is not retried until the next change.
    pub(super) fn save(&mut self, dirs: &Dirs) -> orbit_user::Result<()> {
        if self.settings == self.saved.0 && self.viewer == self.saved.1 {
            return Ok(());
        }
        let stored = Preferences {
            launch: self.viewer.launch.masked(),
            ..self.viewer.clone()
        };
        self.settings.set_section(SECTION, &stored);
        self.saved = (self.settings.clone(), self.viewer.clone());
        self.settings.save(dirs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_credential_is_used_but_not_stored() {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        let mut remembered = StoredSettings::load(&dirs).0;
        remembered.viewer.launch.command = "./game --password hunter2 -w".into();
        remembered.viewer.launch.environment = "A_TOKEN='a b' LEVEL=3".into();
        remembered.save(&dirs).unwrap();
        assert!(remembered.viewer.launch.command.contains("hunter2"));
        let stored = StoredSettings::load(&dirs).0.viewer.launch;
        assert_eq!(stored.command, "./game --password [masked] -w");
        assert_eq!(stored.environment, "A_TOKEN='[masked]' LEVEL=3");
    }

    #[test]
    fn the_settings_of_the_first_release_keep_their_meaning() {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        std::fs::create_dir_all(dirs.config.join("orbit")).unwrap();
        let stored = r#"{"viewer": {"budget_ns": 8333333, "zoom": 1.5, "command": "./game -w"}}"#;
        std::fs::write(dirs.config.join("orbit/settings.json"), stored).unwrap();
        let (StoredSettings { viewer, .. }, None) = StoredSettings::load(&dirs) else {
            panic!("the file was refused");
        };
        assert_eq!(
            (viewer.budget_ns, viewer.zoom, &*viewer.launch.command),
            (8_333_333, 1.5, "./game -w")
        );
    }
}
