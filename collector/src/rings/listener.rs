//! The listening sockets of the hand-over.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use orbit_process::own_descriptor_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const EXTENSION: &str = "socket";

fn new_socket() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

pub(super) struct Listener(OwnedFd);

impl Listener {
    pub(super) fn at(address: &SocketAddrUnix) -> io::Result<Self> {
        let socket = new_socket()?;
        net::bind(&socket, address)?;
        net::listen(&socket, 4096)?;
        Ok(Self(socket))
    }

    /// Those that have been made so far. It never waits.
    pub(super) fn connections(&self) -> impl Iterator<Item = OwnedFd> {
        // `accept` makes a socket and a file even if nobody has connected, and this runs in each frame.
        let mut listener = [PollFd::new(&self.0, PollFlags::IN)];
        let has_any = poll(&mut listener, Some(&Timespec::default())) != Ok(0);
        std::iter::from_fn(move || has_any.then(|| net::accept_with(&self.0, FLAGS).ok())?)
    }
}

/// A listener with a name in a folder. The file is removed when this is dropped.
pub(super) struct SocketFile {
    pub listener: Listener,
    pub name: PathBuf,
    /// It is named by this descriptor, since a socket's address holds only 108 bytes.
    folder: File,
}

impl SocketFile {
    pub(super) fn create(folder: &Path, stem: &str) -> io::Result<Self> {
        let folder = File::open(folder)?;
        remove_abandoned(&own_descriptor_path(&folder))?;
        let name = Path::new(stem).with_extension(EXTENSION);
        let address = SocketAddrUnix::new(own_descriptor_path(&folder).join(&name))?;
        Ok(Self {
            listener: Listener::at(&address)?,
            name,
            folder,
        })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // If this fails, the next recorder removes it.
        let _ = fs::remove_file(own_descriptor_path(&self.folder).join(&self.name));
    }
}

/// Removes the sockets of recorders that were killed.
fn remove_abandoned(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == EXTENSION)
            && net::connect(new_socket()?, &SocketAddrUnix::new(&path)?) == Err(Errno::CONNREFUSED)
        {
            // Another recorder may be removing it too.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sockets_of_living_recorders_stay() {
        let folder = tempfile::tempdir().unwrap();
        let names = || {
            let entries = fs::read_dir(folder.path()).unwrap();
            let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name()));
            names.sort();
            names
        };
        fs::write(folder.path().join("library.so"), "").unwrap();
        let abandoned = SocketAddrUnix::new(folder.path().join("killed.socket")).unwrap();
        net::bind(new_socket().unwrap(), &abandoned).unwrap();

        let first = SocketFile::create(folder.path(), "first").unwrap();
        let second = SocketFile::create(folder.path(), "second").unwrap();
        assert_eq!(names(), ["first.socket", "library.so", "second.socket"]);
        drop((first, second));
        assert_eq!(names(), ["library.so"]);
    }
}
