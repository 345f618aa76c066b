//! Opening paths that a game controls. The collector may be root, and the game must not borrow its rights.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orbit_process::{PinnedProcessDir, Status, machine, own_descriptor_path};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use crate::{MapEntry, SymbolError};

/// Gives a handle to a path without opening the file, so a FIFO cannot block us and a device cannot react.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Whose view of the file system, and whose rights, a path is opened with.
#[derive(Clone)]
pub struct Access(Option<Arc<ProcessAccess>>);

struct ProcessAccess {
    directory: PinnedProcessDir,
    /// A process can change its root and its user at any time, so they are read again for each file.
    /// Once it has exited, the last ones that were seen are used.
    view: Mutex<Arc<RootAndUser>>,
    memory: Mutex<Option<File>>,
}

struct RootAndUser {
    root: OwnedFd,
    user: Credentials,
}

struct Credentials {
    uid: u32,
    gid: u32,
    groups: Vec<Gid>,
}

/// What is needed to tell a process's own files in `/tmp` from those that an earlier process with the
/// same id left there.
pub(crate) struct FileOwnership {
    /// Its id inside its own PID namespace, which is the one that it puts in file names.
    pub(crate) own_pid: u32,
    pub(crate) uid: u32,
    /// Seconds since 1970, give or take one.
    pub(crate) started: i64,
}

impl Access {
    /// Our own root and rights, for paths that the user gave.
    pub fn own() -> Self {
        Self(None)
    }

    /// The root and the user of a running process. It stays usable after the process has exited.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        let directory = PinnedProcessDir::new(pid)?;
        let view = Mutex::new(Arc::new(RootAndUser::of(&directory)?));
        Ok(Self(Some(Arc::new(ProcessAccess {
            directory,
            view,
            memory: Mutex::default(),
        }))))
    }

    /// Opens a regular file for reading. Symbolic links and `..` cannot leave the process's root.
    pub fn open(&self, path: &Path) -> Result<File, SymbolError> {
        let Some(process) = &self.0 else {
            return reopen(&rustix::fs::open(path, HANDLE, Mode::empty())?);
        };
        let view = process.view();
        view.user.run(|| reopen(&view.resolve(path)?))
    }

    /// A handle to a folder on which the process's user has `rights`. It can be listed through
    /// [`own_descriptor_path`], but the files in it must be opened with [`Self::open`].
    pub fn open_folder(
        &self,
        path: &Path,
        rights: rustix::fs::Access,
    ) -> Result<File, SymbolError> {
        let view = self.0.as_ref().ok_or(SymbolError::NotFound)?.view();
        view.user.run(|| {
            let handle = view.resolve(path)?;
            rustix::fs::accessat(&handle, ".", rights, rustix::fs::AtFlags::EACCESS)?;
            Ok(handle.into())
        })
    }

    /// Opens what a link under `/proc/PID` leads to, such as `exe`. That works for deleted files too.
    pub(crate) fn open_link(&self, link: &str) -> Result<File, SymbolError> {
        let process = self.0.as_ref().ok_or(SymbolError::NotFound)?;
        let handle = process.directory.link_target(link)?;
        process.view().user.run(|| reopen(&handle))
    }

    /// The process's open files: each one's descriptor and its path.
    pub(crate) fn descriptors(&self) -> Vec<(u32, PathBuf)> {
        let listed = self
            .0
            .as_ref()
            .and_then(|it| it.directory.descriptors().ok());
        listed.unwrap_or_default()
    }

    /// Deletes a file in the process's root, with its user's rights.
    pub(crate) fn remove(&self, path: &Path) -> Result<(), SymbolError> {
        let view = self.0.as_ref().ok_or(SymbolError::NotFound)?.view();
        let (folder, name) = (path.parent().zip(path.file_name())).ok_or(SymbolError::NotFound)?;
        (view.user).run(|| {
            Ok(rustix::fs::unlinkat(
                view.resolve(folder)?,
                name,
                AtFlags::empty(),
            )?)
        })
    }

    /// Connects to a socket in the process's root, with its user's rights.
    pub fn connect(&self, path: &Path) -> Result<UnixStream, SymbolError> {
        use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
        let connect = |path: &Path| {
            // A listener that never accepts must not keep us waiting.
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket =
                rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
            let stream = UnixStream::from(socket);
            stream.set_nonblocking(false)?;
            Ok(stream)
        };
        let Some(process) = &self.0 else {
            return connect(path);
        };
        let view = process.view();
        view.user.run(|| {
            let handle = view.resolve(path)?;
            connect(own_descriptor_path(&handle).as_ref())
        })
    }

    /// Copies the process's memory into `buffer`, and returns how much of it could be read.
    pub fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(process) = &self.0 else {
            return File::open(machine::own_path("mem"))
                .map_or(0, |file| read_some(&file, address, buffer));
        };
        let mut memory = process.memory.lock();
        // The file belongs to one address space, and reads as empty after an `exec`.
        if let Some(count @ 1..) = memory.as_ref().map(|file| read_some(file, address, buffer)) {
            return count;
        }
        *memory = process.directory.open("mem").ok();
        memory
            .as_ref()
            .map_or(0, |file| read_some(file, address, buffer))
    }

    /// The process's mappings, as they are now.
    pub fn maps(&self) -> io::Result<Vec<MapEntry>> {
        let text = match &self.0 {
            Some(process) => process.directory.read("maps")?,
            None => std::fs::read(machine::own_path("maps"))?,
        };
        Ok(text
            .split(|&byte| byte == b'\n')
            .filter_map(MapEntry::parse)
            .collect())
    }

    /// `None` once the process has gone.
    pub(crate) fn identity(&self) -> Option<FileOwnership> {
        let process = self.0.as_ref()?;
        let status = process.directory.status().ok()?;
        let ticks = process.directory.stat().ok()?.starttime;
        let [wall, since_boot] =
            [ClockId::Realtime, ClockId::Boottime].map(|clock| clock_gettime(clock).tv_sec);
        let started = wall - since_boot + (ticks / rustix::param::clock_ticks_per_second()) as i64;
        Some(FileOwnership {
            own_pid: *status.nstgid.as_ref()?.last()? as u32,
            uid: Credentials::of(&status).uid,
            started,
        })
    }

    /// Whether one is a clone of the other, and so stands for the same process.
    pub fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Whether the process no longer lets us see its root, so that paths may be resolved in one that it has left.
    pub(crate) fn is_shut(&self) -> bool {
        let view = self
            .0
            .as_ref()
            .map(|process| RootAndUser::of(&process.directory));
        matches!(view, Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied)
    }

    pub(crate) fn is_own(&self) -> bool {
        self.0.is_none()
    }
}

impl ProcessAccess {
    fn view(&self) -> Arc<RootAndUser> {
        let mut view = self.view.lock();
        if let Ok(current) = RootAndUser::of(&self.directory) {
            *view = Arc::new(current);
        }
        view.clone()
    }
}

impl RootAndUser {
    fn of(process: &PinnedProcessDir) -> io::Result<Self> {
        let user = Credentials::of(&process.status()?);
        let root = process.link_target("root")?;
        Ok(Self { root, user })
    }

    fn resolve(&self, path: &Path) -> Result<OwnedFd, SymbolError> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        // The kernel asks for another try when any rename or mount races with a `..`.
        let result = (0..16)
            .map(|_| rustix::fs::openat2(&self.root, path, HANDLE, Mode::empty(), confined))
            .find(|result| !matches!(result, Err(Errno::AGAIN)));
        match result.unwrap_or(Err(Errno::AGAIN)) {
            // Kernels before 5.6, and some containers' seccomp filters.
            Err(Errno::NOSYS | Errno::PERM) => self.resolve_without_links(path),
            result => Ok(result?),
        }
    }

    /// Mapped paths hold no links and no `..`, so refusing both confines a path and still finds every module.
    fn resolve_without_links(&self, path: &Path) -> Result<OwnedFd, SymbolError> {
        let mut at = self.root.try_clone()?;
        for name in path.iter().filter(|&name| name != "/") {
            if name == ".." {
                return Err(SymbolError::NotFound);
            }
            at = rustix::fs::openat(&at, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok(at)
    }
}

impl Credentials {
    fn of(status: &Status) -> Self {
        // Of the real, effective and saved ids, take one that is not root's. A user must not get root's
        // reach by having us record a set-user-id program.
        let least = |ids: [u32; 4]| ids.into_iter().find(|&id| id != 0).unwrap_or(0);
        Self {
            uid: least([status.ruid, status.euid, status.suid, status.fuid]),
            gid: least([status.rgid, status.egid, status.sgid, status.fgid]),
            groups: status.groups.iter().copied().map(Gid::from_raw).collect(),
        }
    }

    /// Runs `open` with this user's rights. Linux keeps credentials per thread, so a short-lived
    /// thread takes them on and the rest of Orbit keeps its own.
    fn run<T: Send>(
        &self,
        open: impl FnOnce() -> Result<T, SymbolError> + Send,
    ) -> Result<T, SymbolError> {
        if self.uid == 0 || !rustix::process::geteuid().is_root() {
            return open();
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                rustix::thread::set_thread_groups(&self.groups)?;
                // Only the effective ids change, so the user cannot send this thread a signal.
                rustix::thread::set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
                rustix::thread::set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
                open()
            })?;
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Turns a path handle into a readable file, if it is a regular one and the calling thread may read it.
fn reopen(handle: &OwnedFd) -> Result<File, SymbolError> {
    if FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode) != FileType::RegularFile {
        return Err(SymbolError::NotRegular);
    }
    // Without `NONBLOCK`, the holder of a lease on the file could keep us waiting.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(rustix::fs::open(own_descriptor_path(handle), flags, Mode::empty())?.into())
}

fn read_some(file: &File, offset: u64, buffer: &mut [u8]) -> usize {
    file.read_at(buffer, offset).unwrap_or(0)
}
