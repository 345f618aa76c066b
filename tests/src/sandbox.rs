//! A folder, a user and an environment of a test's own.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::cgroups::TestCgroups;
use crate::display::Display;
use crate::process::{StrayKiller, normalize_test_process};
use crate::{Driver, Program, Run, artifacts, is_root};

/// The user and the group `nobody`.
const ORDINARY_ID: u32 = 65534;

const FOLDERS: [&str; 3] = ["home", "run", "bin"];

/// Variables that begin like this would let the developer's desktop change a test's result.
const FOREIGN_VARIABLES: [&str; 13] = [
    "DEBUGINFOD_",
    "DISABLE_ORBIT_",
    "DISPLAY",
    "ENABLE_ORBIT_",
    "LD_LIBRARY_PATH",
    "MANGOHUD",
    "MESA_",
    "ORBIT_OVERHEAD",
    "SUDO_",
    "VK_",
    "WAYLAND_",
    "XAUTHORITY",
    "XDG_",
];

/// A temporary folder that is the working directory and holds the home of every command made here.
/// Dropping it kills every process that still has its home there.
pub struct Sandbox {
    display: Option<Display>,
    pub(crate) driver: Option<Driver>,
    user: Option<u32>,
    /// The program through which `orbit` is started, so that it is refused perf events.
    refuser: Option<PathBuf>,
    has_unoptimised_orbit: bool,
    /// It comes before the folder, so that the processes are gone when that is removed.
    _strays: StrayKiller,
    cgroups: OnceLock<Option<TestCgroups>>,
    folder: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// A sandbox for the current user, with no display.
    pub fn new() -> Self {
        normalize_test_process();
        let folder = tempfile::Builder::new()
            .prefix("orbit-test-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .expect("create the sandbox");
        for name in FOLDERS {
            fs::create_dir(folder.path().join(name)).expect("create a folder in the sandbox");
        }
        let private = Permissions::from_mode(0o700);
        fs::set_permissions(folder.path().join("run"), private).expect("protect XDG_RUNTIME_DIR");
        Self {
            display: None,
            driver: None,
            user: None,
            refuser: None,
            has_unoptimised_orbit: cfg!(debug_assertions),
            _strays: StrayKiller::start(folder.path()),
            cgroups: OnceLock::new(),
            folder,
        }
    }

    /// Runs commands as an ordinary user: `nobody` if the test is root, otherwise its own.
    pub fn unprivileged(mut self) -> Self {
        if is_root() {
            self.user = Some(ORDINARY_ID);
            for name in FOLDERS.into_iter().chain(["."]) {
                chown(self.path(name), self.user, self.user).expect("hand the sandbox over");
            }
        }
        self
    }

    /// Refuses perf events to `orbit`, as Debian and Ubuntu do to an ordinary user.
    pub fn without_perf_events(mut self) -> Self {
        self.refuser = Some(Program::new("sampling/refuse.c").build(&self));
        self
    }

    /// Gives commands a Vulkan driver but no display.
    pub fn headless(mut self, driver: Driver) -> Self {
        self.driver = Some(driver);
        self
    }

    /// Gives commands a Vulkan driver and a private X server of 1280 by 720 pixels.
    pub fn graphical(mut self, driver: Driver) -> Self {
        self.display = Some(Display::start());
        self.headless(driver)
    }

    /// Makes `orbit` a copy of this binary, in place of the workspace's.
    pub fn with_orbit(mut self, binary: &Path) -> Self {
        self.has_unoptimised_orbit = false;
        let placed = self.path("bin/orbit");
        Command::new("cp").arg(binary).arg(placed).succeeds();
        self
    }

    /// Makes cgroups that last as long as the sandbox, and says whether the machine allows that.
    pub fn make_cgroups(&self) -> bool {
        let create = || TestCgroups::create(self.folder.path(), self.user);
        self.cgroups.get_or_init(create).is_some()
    }

    /// The name of its X server, if it has one.
    pub fn display(&self) -> Option<&str> {
        Some(&self.display.as_ref()?.name)
    }

    /// A path inside the sandbox.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The home directory of the sandbox's commands. The XDG folders have their default places.
    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// A command that runs in the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if FOREIGN_VARIABLES.iter().any(|head| text.starts_with(head)) {
                command.env_remove(&name);
            }
        }
        command
            .current_dir(self.folder.path())
            .env("HOME", self.home())
            .env("XDG_RUNTIME_DIR", self.path("run"));
        // An unoptimised recorder costs ten times as much, and would thin what a real one keeps.
        if self.has_unoptimised_orbit {
            command.env("ORBIT_OVERHEAD", "100");
        }
        if let Some(display) = &self.display {
            command.env("DISPLAY", &display.name);
        }
        if let Some(driver) = self.driver {
            driver.select(&mut command);
        }
        if let Some(id) = self.user {
            command.uid(id).gid(id);
            // A search through root's own folders would end in "permission denied".
            command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command
    }

    /// The `orbit` command.
    pub fn orbit(&self) -> Command {
        let orbit = self.built("orbit", "orbit");
        let Some(refuser) = &self.refuser else {
            return self.command(orbit);
        };
        let mut command = self.command(refuser);
        command.arg(libc::EACCES.to_string()).arg(orbit);
        command
    }

    /// The sample game.
    pub fn sample(&self) -> Command {
        self.command(self.built("orbit-samples", "orbit-sample"))
    }

    /// A binary or shared library of a workspace package, in the running test's profile.
    ///
    /// It is placed in the sandbox, because another user may be unable to reach the checkout.
    pub fn built(&self, package: &str, file: &str) -> PathBuf {
        let placed = self.path("bin").join(file);
        if !placed.exists() {
            let artifact = match self.driver {
                Some(Driver::I386) if artifacts::I686_PACKAGES.contains(&package) => {
                    artifacts::find_i686(package, file)
                }
                _ => artifacts::find(package, file),
            };
            if fs::hard_link(&artifact, &placed).is_err() {
                // If this process wrote the copy, a child forked meanwhile by another test would
                // hold it open, and running it would fail with "text file busy".
                Command::new("cp").arg(&artifact).arg(&placed).succeeds();
            }
            // The umask of the build may have made it private.
            fs::set_permissions(&placed, Permissions::from_mode(0o755)).expect("share a binary");
        }
        placed
    }
}
