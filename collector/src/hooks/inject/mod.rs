//! Loads the instrumentation library into a running process, and calls functions there.

mod borrow;
mod process;
mod ptrace;
mod sleep;
mod timeouts;

use std::ffi::CStr;

use std::io::Write;

pub(super) use borrow::{InjectedWork, borrow_thread};
pub(super) use process::RemoteProcess;
pub(super) use ptrace::{StoppedThread, as_tracer, stop_all};

use super::HookError;
use super::libraries::{is_library, libraries};
use borrow::BorrowedThread;

const LIBRARY: &str = "libOrbitInstrument.so";

/// The instrumentation library in another process.
pub(crate) struct InjectedLibrary {
    process: RemoteProcess,
    base: u64,
}

impl InjectedLibrary {
    /// Runs one of its exported functions on a thread that holds none of libc's locks.
    pub(crate) fn call(&self, name: &CStr, arguments: &[u64]) -> Result<u64, HookError> {
        self.call_as(InjectedWork::Anything, name, arguments)
    }

    pub(super) fn call_as(
        &self,
        work: InjectedWork,
        name: &CStr,
        arguments: &[u64],
    ) -> Result<u64, HookError> {
        let function = self.process.export(self.base, name);
        let function =
            function.ok_or_else(|| HookError::Load(format!("it exports no {name:?}")))?;
        borrow_thread(&self.process, work, |thread| {
            thread.call(function, arguments)
        })
    }
}

/// Has the process load the library whose file is `image`, unless it has already.
pub(crate) fn load_library(pid: u32, image: &[u8]) -> Result<InjectedLibrary, HookError> {
    let process = RemoteProcess::open(pid)?;
    if find_loaded(&process, image)?.is_none() {
        let loader = LoaderFunctions::find(&process)?;
        borrow_thread(&process, InjectedWork::Anything, |thread| {
            // Another part of the collector may have had its turn first.
            if find_loaded(&process, image)?.is_some() {
                return Ok(());
            }
            let errno_at = thread.call(loader.errno_location, &[])?;
            let errno: [u8; 4] = process.read(errno_at)?;
            let loaded = loader.load(&process, thread, image);
            process.write(errno_at, &errno).and(loaded)
        })?;
    }
    let base = find_loaded(&process, image)?;
    let base = base.ok_or_else(|| HookError::Load("it is not among its mappings".into()))?;
    Ok(InjectedLibrary { process, base })
}

/// A library's first page holds its build id, which tells ours from another version's.
fn find_loaded(process: &RemoteProcess, image: &[u8]) -> Result<Option<u64>, HookError> {
    let head = &image[..image.len().min(1024)];
    let maps = process.maps()?;
    let mut bases = libraries(&maps, |name| name.contains(LIBRARY)).map(|(base, _)| base);
    Ok(bases.find(|&base| process.read_up_to(base, head.len()) == head))
}

/// Functions of the process's C library.
struct LoaderFunctions {
    dlopen: u64,
    dlerror: Option<u64>,
    errno_location: u64,
}

impl LoaderFunctions {
    fn find(process: &RemoteProcess) -> Result<Self, HookError> {
        let maps = process.maps()?;
        let export = |name: &CStr| {
            libraries(&maps, |file| {
                is_library(file, "libc") || is_library(file, "libdl")
            })
            .find_map(|(base, _)| process.export(base, name))
        };
        // Before glibc 2.34, a program that does not link libdl has only the internal name.
        let dlopen = export(c"dlopen").or_else(|| export(c"__libc_dlopen_mode"));
        let (dlopen, errno_location) = dlopen
            .zip(export(c"__errno_location"))
            .ok_or_else(borrow::needs_glibc)?;
        Ok(Self {
            dlopen,
            dlerror: export(c"dlerror"),
            errno_location,
        })
    }

    /// The file is a memfd of the process's own: it is reachable in any container, and no other
    /// user can write it. It stays open, so that no other library can get the same path.
    fn load(
        &self,
        process: &RemoteProcess,
        thread: &mut BorrowedThread,
        image: &[u8],
    ) -> Result<(), HookError> {
        let failed = |error| HookError::Io("hand the library to the process", error);
        let name = thread.put_text(LIBRARY)?;
        let flags = libc::MFD_CLOEXEC.into();
        let fd = thread
            .system_call(libc::SYS_memfd_create, [name, flags, 0, 0, 0, 0])?
            .map_err(failed)?;
        let file = process.open_memfd(fd, LIBRARY, true);
        file.and_then(|mut file| file.write_all(image))
            .map_err(failed)?;

        // A debugger that attaches later would take `/proc/self` to mean itself.
        // Once `main` has exited, the process's descriptors show only in its other threads' folders.
        let own_pid = thread
            .system_call(libc::SYS_getpid, [0; 6])?
            .map_err(failed)?;
        for directory in [&own_pid.to_string(), "self", "thread-self"] {
            let path = thread.put_text(&format!("/proc/{directory}/fd/{fd}"))?;
            if thread.call(self.dlopen, &[path, libc::RTLD_NOW as u64])? != 0 {
                return Ok(());
            }
        }
        let _ = thread.system_call(libc::SYS_close, [fd, 0, 0, 0, 0, 0])?;
        let reason = match self.dlerror {
            Some(dlerror) => process.read_text(thread.call(dlerror, &[])?),
            None => "dlopen failed".to_owned(),
        };
        Err(HookError::Load(reason))
    }
}
