//! A private X server and a software Vulkan driver.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::process::poll;
use crate::{Run, Running, artifacts};

/// Which build of lavapipe, Mesa's software driver, a program gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// The distribution's, from `mesa-vulkan-drivers`.
    Debian,
    /// conda-forge's `mesa-lavapipe`, with its `libvulkan-loader` and `vulkan-validation-layers`,
    /// in the prefix that `ORBIT_TEST_NEW_LAVAPIPE` names. Any user must be able to read it.
    New,
    /// The distribution's i386 packages, unpacked into the folder that `ORBIT_TEST_I386_LAVAPIPE`
    /// names. With this driver, a sandbox's samples and fault layer are 32-bit too.
    I386,
}

impl Driver {
    /// Whether this machine has the driver, and the validation layer that goes with it.
    pub fn can_validate(self) -> bool {
        let manifest = |folder: PathBuf| folder.join("VkLayer_khronos_validation.json");
        self.is_installed()
            && self
                .explicit_layers()
                .map(manifest)
                .is_some_and(|it| it.is_file())
    }

    pub(crate) fn explicit_layers(self) -> Option<PathBuf> {
        Some(self.prefix()?.join("share/vulkan/explicit_layer.d"))
    }

    /// Whether this machine has the driver.
    pub fn is_installed(self) -> bool {
        self.manifest().is_some() && (self != Self::I386 || artifacts::i686_flags().is_some())
    }

    fn prefix(self) -> Option<PathBuf> {
        match self {
            Self::Debian => Some("/usr".into()),
            Self::New => env::var_os("ORBIT_TEST_NEW_LAVAPIPE").map(PathBuf::from),
            Self::I386 => Some(Path::new(&env::var_os("ORBIT_TEST_I386_LAVAPIPE")?).join("usr")),
        }
    }

    fn manifest(self) -> Option<PathBuf> {
        let folder = self.prefix()?.join("share/vulkan/icd.d");
        let names = ["lvp_icd.x86_64.json", "lvp_icd.i686.json", "lvp_icd.json"];
        let mut paths = names.into_iter().map(|name| folder.join(name));
        paths.find(|path| Path::is_file(path))
    }

    pub(crate) fn select(self, command: &mut Command) {
        let Some(manifest) = self.manifest() else {
            panic!("the {self:?} lavapipe is not installed; ask `Driver::is_installed` first");
        };
        command.env("VK_ICD_FILENAMES", manifest);
        if let (Self::New, Some(prefix)) = (self, self.prefix()) {
            // It needs a newer libxcb than the one that a program such as mpv has loaded by then.
            command.env("LD_LIBRARY_PATH", prefix.join("lib"));
        }
        if let (Self::I386, Some(prefix)) = (self, self.prefix()) {
            let folders = ["lib", "../lib"].map(|lib| prefix.join(lib).join("i386-linux-gnu"));
            let path = env::join_paths(folders).expect("paths without a colon");
            command.env("LD_LIBRARY_PATH", path);
        }
    }
}

/// An Xvfb on a display number of its own choosing.
pub(crate) struct Display {
    server: Running,
    pub(crate) name: String,
}

impl Display {
    pub(crate) fn start() -> Self {
        let mut server = Command::new("Xvfb")
            .args(["-displayfd", "1", "-screen", "0", "1280x720x24"])
            // A reset, after the last client has left, would turn the next one away.
            .args(["-nolisten", "tcp", "-noreset"])
            .start();
        let name = format!(":{}", server.wait_for_stdout("\n").trim());
        Self { server, name }
    }
}

impl Drop for Display {
    /// Lets the server remove its socket before the guard kills it.
    fn drop(&mut self) {
        if self.server.is_running() {
            self.server.signal(libc::SIGTERM);
            poll(Duration::from_secs(5), || !self.server.is_running());
        }
    }
}
