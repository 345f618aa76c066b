//! Starts a program with the layer on, held until the collector is ready for it.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, thread};

use crossbeam_channel::Receiver;
use orbit_user::{Dirs, Error, Result, User, cause};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags};

use crate::inheritance::{Descriptors, Inheritance};
use crate::install::{MANIFEST_PATH, UnpackedLibraries};
use crate::program::{ExitReport, LaunchedProgram, handle_of};

pub const ENABLE: &str = "ENABLE_ORBIT_VULKAN_LAYER";
pub const DISABLE: &str = "DISABLE_ORBIT_VULKAN_LAYER";

/// A program to start. It inherits the environment and all three streams.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub environment: Vec<(OsString, OsString)>,
    /// Whether `environment` is all that it gets, instead of being added to ours.
    pub whole_environment: bool,
    /// Set for a program that is started on somebody else's behalf, as a service does. Without it, the
    /// program inherits what this process was started with, descriptors included.
    pub inheritance: Option<Inheritance>,
}

impl Launch {
    /// The game's name: that of the program, or of the one that it is a launcher for.
    pub fn name(&self) -> String {
        let words = std::iter::once(&self.program).chain(&self.arguments);
        crate::wrappers::game_name(words.map(OsString::as_os_str))
    }

    /// The program and its arguments.
    pub fn words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let words = std::iter::once(&self.program).chain(&self.arguments);
        words.map(|word| word.to_string_lossy())
    }

    pub fn variable(&self, name: &str) -> Option<OsString> {
        let own = self.environment.iter().rfind(|(key, _)| key == name);
        let value = own
            .map(|(_, value)| value.clone())
            .or_else(|| env::var_os(name).filter(|_| !self.whole_environment));
        value.filter(|value| !value.is_empty())
    }

    /// The command, with the unpacked layer switched on and ahead of any installed one.
    pub fn command(&self, layer: &UnpackedLibraries, dirs: &Dirs) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        // They are removed one by one, because the code that later adds LD_PRELOAD inspects the
        // command, and cannot see an `env_clear`.
        for (name, _) in env::vars_os().filter(|_| self.whole_environment) {
            command.env_remove(name);
        }
        if let Some((name, home)) = User::caller().and_then(|user| user.name_and_home.as_ref()) {
            command
                .env("HOME", home)
                .env("USER", name)
                .env("LOGNAME", name);
        }
        command.envs(self.environment.iter().cloned());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        let before =
            |first: &Path, rest: OsString| [first.as_os_str(), &rest].join(OsStr::new(":"));
        let config = self
            .variable("XDG_CONFIG_DIRS")
            .unwrap_or("/etc/xdg".into());
        command.env("XDG_CONFIG_DIRS", before(&layer.folder, config));
        // If the layer is installed too, there are two manifests with one name. Old loaders keep
        // the last, so ours must also come last; they skip a path that they have seen, hence the
        // `/.`. New loaders warn the game of the duplicate, so this is done only if there is an
        // installed one.
        let data = self
            .variable("XDG_DATA_DIRS")
            .unwrap_or("/usr/local/share:/usr/share".into());
        let mut searched = env::split_paths(&data).chain([dirs.data.clone()]);
        if searched.any(|folder| folder.join(MANIFEST_PATH).exists()) {
            command.env(
                "XDG_DATA_DIRS",
                before(data.as_ref(), layer.folder.join(".").into()),
            );
        }
        // If VK_IMPLICIT_LAYER_PATH is set, newer loaders look nowhere else.
        if let Some(only) = self.variable("VK_IMPLICIT_LAYER_PATH") {
            let manifests = layer.folder.join("vulkan/implicit_layer.d");
            command.env("VK_IMPLICIT_LAYER_PATH", before(&manifests, only));
        }
        // Steam's container makes the layer visible by itself. With a private home it hides
        // libOrbitInstrument.so, so the folder is shared explicitly.
        const SHARED: &str = "PRESSURE_VESSEL_FILESYSTEMS_RO";
        let shared = self.variable(SHARED).map(|it| before(&layer.folder, it));
        command.env(SHARED, shared.unwrap_or(layer.folder.clone().into()));
        command.env(ENABLE, "1").env_remove(DISABLE);
        command
    }

    fn failure(&self, error: &io::Error) -> Error {
        let program = self.program.to_string_lossy();
        let in_this_folder = !program.contains('/') && Path::new(&self.program).is_file();
        let remedy = match (error.kind(), &self.directory) {
            (_, Some(folder)) if !folder.is_dir() => {
                format!("the folder {} does not exist", folder.display())
            }
            (ErrorKind::NotFound, _) if in_this_folder => {
                format!("write ./{program} for the one in this folder")
            }
            (ErrorKind::NotFound, _) if Path::new(&self.program).is_file() => {
                "it exists, so its interpreter or dynamic loader is missing".to_owned()
            }
            (ErrorKind::NotFound, _) => "check its name, or give its full path".to_owned(),
            (ErrorKind::PermissionDenied, _) => {
                "check that it is a program, and run `chmod +x` on it".to_owned()
            }
            _ => "check that it runs on its own".to_owned(),
        };
        Error::new(format!(
            "cannot start `{program}`: {}; {remedy}",
            cause(error)
        ))
    }
}

/// Gives a program these pipes for its output and its errors, no input, and a session of its own, so
/// that neither our terminal nor our end can touch it.
pub fn detach(command: &mut Command, [output, errors]: [PipeWriter; 2]) {
    command.stdin(Stdio::null()).stdout(output).stderr(errors);
    // SAFETY: between fork and exec the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// A forked child that has not run its program yet. If this is dropped, it never does.
pub struct HeldChild {
    pub program: LaunchedProgram,
    gate: PipeWriter,
    started: Receiver<io::Result<()>>,
    _turn: MutexGuard<'static, ()>,
}

impl HeldChild {
    /// `marks` are variables that only this launch has, by which the program's children are recognised.
    pub fn fork(
        launch: &Launch,
        command: Command,
        marks: Vec<(OsString, OsString)>,
    ) -> Result<Self> {
        Self::try_fork(launch, command, marks).map_err(|error| launch.failure(&error))
    }

    fn try_fork(
        launch: &Launch,
        mut command: Command,
        marks: Vec<(OsString, OsString)>,
    ) -> io::Result<Self> {
        // Only one child is held at a time. A second would inherit the write end of the first one's
        // gate, so that neither would see its gate close.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let (mut pid_reader, mut pid_writer) = io::pipe()?;
        let (mut gate_reader, gate) = io::pipe()?;
        let our_end = gate.as_raw_fd();
        let user = User::caller().map(|user| (user, user.group_ids()));
        let (inheritance, descriptors) = match &launch.inheritance {
            Some(given) => (given.clone(), Descriptors::OnlyStandardStreams),
            None => (Inheritance::ours().clone(), Descriptors::Ours),
        };
        if Inheritance::ours().ignores(libc::SIGCHLD) {
            // SAFETY: it installs no handler. While SIGCHLD is ignored, the kernel discards the statuses
            // of our children.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        }
        let hold = move || {
            // SAFETY: the child's copy of the descriptor has no other user. While it is open, the
            // read below would outlast a recorder that died.
            unsafe { libc::close(our_end) };
            // Before root's rights are given up, since raising a hard limit takes them.
            inheritance.apply();
            descriptors.apply();
            if let Some((user, groups)) = &user {
                user.become_on_this_thread(groups)?;
            }
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            gate_reader
                .read_exact(&mut [0])
                .map_err(|_| io::Error::from_raw_os_error(libc::ECANCELED))
        };
        // SAFETY: between fork and exec the closure only makes system calls; it allocates nothing.
        unsafe { command.pre_exec(hold) };

        let status = ExitReport::default();
        let (report, started) = crossbeam_channel::bounded(1);
        let exit = status.clone();
        // This thread lives as long as the program, because a parent-death signal, which bubblewrap
        // asks for, comes when the thread that forked ends.
        thread::Builder::new()
            .name("orbit launch".into())
            .spawn(move || {
                let child = command.spawn();
                drop(command);
                match child {
                    Ok(mut child) => {
                        _ = report.send(Ok(()));
                        // `wait` would also return for the stops that hooking causes through ptrace.
                        if let Some(handle) = handle_of(child.id()) {
                            let mut exited = [PollFd::new(&handle, PollFlags::IN)];
                            _ = rustix::io::retry_on_intr(|| {
                                rustix::event::poll(&mut exited, None)
                            });
                        }
                        exit.report(child.wait().ok().map(ExitStatus::into_raw));
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            })?;

        let mut pid = [0; 4];
        if let Err(error) = pid_reader.read_exact(&mut pid) {
            return Err(started.recv().ok().and_then(Result::err).unwrap_or(error));
        }
        let pid = u32::from_ne_bytes(pid);
        Ok(Self {
            program: LaunchedProgram::here(pid, status, marks),
            gate,
            started,
            _turn,
        })
    }

    /// Lets the child run its program, and returns once it does.
    pub fn release(mut self, launch: &Launch) -> Result<LaunchedProgram> {
        let opened = self.gate.write_all(&[1]);
        let started = self.started.recv().unwrap_or(opened);
        started
            .map(|()| self.program)
            .map_err(|error| launch.failure(&error))
    }
}
