//! The user on whose behalf root acts. Under `sudo`, the game and the files are theirs.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, mem, ptr};

use rustix::process::{Gid, Uid, geteuid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
    /// `None` for a user who is not in the user database.
    pub(crate) name_and_home: Option<(String, PathBuf)>,
}

impl User {
    /// Who ran `sudo` or `pkexec`, if that is how this process became root.
    pub(crate) fn caller() -> Option<&'static Self> {
        static CALLER: LazyLock<Option<User>> = LazyLock::new(|| {
            let number = |name| env::var(name).ok()?.parse::<u32>().ok();
            let uid = number("SUDO_UID").or_else(|| number("PKEXEC_UID"))?;
            (geteuid().is_root() && uid != 0 && uid != u32::MAX).then(|| {
                User::by_id(uid).unwrap_or_else(|| {
                    let gid = number("SUDO_GID")
                        .filter(|gid| *gid != u32::MAX)
                        .unwrap_or(uid);
                    User {
                        uid,
                        gid,
                        groups: vec![gid],
                        name_and_home: None,
                    }
                })
            })
        });
        CALLER.as_ref()
    }

    /// The owner of the files that this process makes, and of the programs that it launches.
    pub(crate) fn acting_uid() -> u32 {
        Self::caller().map_or(geteuid().as_raw(), |user| user.uid)
    }

    pub(crate) fn by_id(uid: u32) -> Option<Self> {
        // SAFETY: all zeros is a valid `passwd`: null pointers and integers.
        let mut entry: libc::passwd = unsafe { mem::zeroed() };
        let mut strings = vec![0; 16 << 10];
        let mut found = ptr::null_mut();
        // SAFETY: each pointer is to a live local, and the length is that of `strings`.
        unsafe {
            libc::getpwuid_r(
                uid,
                &mut entry,
                strings.as_mut_ptr(),
                strings.len(),
                &mut found,
            )
        };
        if found.is_null() {
            return None;
        }
        // SAFETY: on success these point at terminated strings within `strings`.
        let [name, home] =
            [entry.pw_name, entry.pw_dir].map(|text| unsafe { CStr::from_ptr(text) });
        let mut groups = vec![entry.pw_gid; 1024];
        let mut count = groups.len() as libc::c_int;
        // SAFETY: `count` is the room in `groups`, and `name` is terminated.
        unsafe { libc::getgrouplist(name.as_ptr(), entry.pw_gid, groups.as_mut_ptr(), &mut count) };
        groups.truncate(count.max(1) as usize);
        let home = OsStr::from_bytes(home.to_bytes()).into();
        Some(Self {
            uid,
            gid: entry.pw_gid,
            groups,
            name_and_home: Some((name.to_string_lossy().into_owned(), home)),
        })
    }

    /// Gives the calling thread this user's rights, for good. It allocates nothing and takes no
    /// lock, so a forked child may call it.
    pub(crate) fn become_on_this_thread(&self, groups: &[Gid]) -> std::io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        rustix::thread::set_thread_groups(groups)?;
        rustix::thread::set_thread_res_gid(gid, gid, gid)?;
        Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
    }

    pub(crate) fn group_ids(&self) -> Vec<Gid> {
        self.groups.iter().map(|gid| Gid::from_raw(*gid)).collect()
    }
}

/// Does file work with the rights of whoever called `sudo`, or else with our own.
pub(crate) fn as_caller<T: Send>(
    work: impl FnOnce() -> std::io::Result<T> + Send,
) -> std::io::Result<T> {
    let Some(user) = User::caller() else {
        return work();
    };
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            user.become_on_this_thread(&user.group_ids())?;
            work()
        });
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
