//! Finds tracefs, or mounts it where no other process sees it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use orbit_tracepoints::{FormatError, TracepointFormat};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags};
use thiserror::Error;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

#[derive(Debug, Error)]
pub(crate) enum TracefsError {
    #[error("only root may read the kernel's tracepoints")]
    Denied,
    #[error("this kernel was built without tracefs")]
    Unsupported,
    #[error("tracefs is not mounted, and mounting it failed: {0}")]
    Mount(io::Error),
    #[error("this kernel has no tracepoint {0}")]
    NoSuchEvent(String),
    #[error("cannot read the format of {0}: {1}")]
    Unreadable(String, io::Error),
    #[error(transparent)]
    Format(#[from] FormatError),
}

impl TracefsError {
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Denied => "collect as root (--sudo)",
            Self::Unsupported | Self::NoSuchEvent(_) => "use a kernel with CONFIG_FTRACE=y",
            Self::Mount(_) | Self::Unreadable(..) => {
                "run `sudo mount -t tracefs nodev /sys/kernel/tracing`; in a container, bind that \
                 directory from the host"
            }
            Self::Format(_) => {
                "update orbit, and report the kernel's version if that does not help"
            }
        }
    }
}

/// The `events` directory of tracefs.
pub(crate) struct Tracefs {
    events: OwnedFd,
}

impl Tracefs {
    pub(crate) fn open() -> Result<Self, TracefsError> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mounted = MOUNT_POINTS
            .iter()
            .find_map(|root| rustix::fs::open(format!("{root}/events"), flags, Mode::empty()).ok());
        let events = match mounted {
            Some(events) => Ok(events),
            None => mount_detached()
                .and_then(|root| rustix::fs::openat(root, "events", flags, Mode::empty())),
        };
        events
            .map(|events| Self { events })
            .map_err(|errno| match errno {
                Errno::PERM | Errno::ACCESS if !rustix::process::geteuid().is_root() => {
                    TracefsError::Denied
                }
                Errno::NODEV => TracefsError::Unsupported,
                other => TracefsError::Mount(other.into()),
            })
    }

    /// The machine's list of uprobes, to read and add to. Truncating it would remove everyone's.
    pub(crate) fn uprobe_events(&self) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.events, "../uprobe_events", flags, Mode::empty())?.into())
    }

    pub(crate) fn format(
        &self,
        system: &str,
        event: &str,
    ) -> Result<TracepointFormat, TracefsError> {
        let path = format!("{system}/{event}/format");
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let mut text = Vec::new();
        rustix::fs::openat(&self.events, path, flags, Mode::empty())
            .map_err(io::Error::from)
            .and_then(|file| File::from(file).read_to_end(&mut text))
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => TracefsError::NoSuchEvent(format!("{system}:{event}")),
                io::ErrorKind::PermissionDenied => TracefsError::Denied,
                _ => TracefsError::Unreadable(format!("{system}:{event}"), error),
            })?;
        Ok(TracepointFormat::parse(&String::from_utf8_lossy(&text))?)
    }
}

/// A mount that is attached to no directory, and ends with the last descriptor into it.
fn mount_detached() -> Result<OwnedFd, Errno> {
    let context = rustix::mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::empty(),
    )
}
