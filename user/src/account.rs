//! The user on whose behalf root acts. Under `sudo`, the game and the files are theirs.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, mem, ptr};

use rustix::process::{Gid, Uid, geteuid};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// `None` for a user who is not in the user database.
    pub name_and_home: Option<(String, PathBuf)>,
}

static CALLER: OnceLock<Option<User>> = OnceLock::new();

impl User {
    /// The user for whom root is acting: whoever ran `sudo` or `pkexec`, or the one given to
    /// [`Self::act_for`].
    pub fn caller() -> Option<&'static Self> {
        let from_environment = || {
            let number = |name| env::var(name).ok()?.parse::<u32>().ok();
            let uid = number("SUDO_UID").or_else(|| number("PKEXEC_UID"))?;
            let gid = number("SUDO_GID").filter(|gid| *gid != u32::MAX);
            (geteuid().is_root() && uid != 0 && uid != u32::MAX).then(|| {
                Self::by_id(uid).unwrap_or_else(|| Self::unlisted(uid, gid.unwrap_or(uid)))
            })
        };
        CALLER.get_or_init(from_environment).as_ref()
    }

    /// Acts for the user with this name or id, as if they had called `sudo`. It must come before
    /// the first call of [`Self::caller`].
    pub fn act_for(name: &str) -> Result<()> {
        let by_number = || {
            let uid = name.parse().ok().filter(|uid| *uid != u32::MAX)?;
            Some(Self::by_id(uid).unwrap_or_else(|| Self::unlisted(uid, uid)))
        };
        let user = Self::by_name(name).or_else(by_number).ok_or_else(|| {
            Error::new(format!(
                "there is no user `{name}`; `getent passwd` lists them"
            ))
        })?;
        let is_self = user.uid == geteuid().as_raw();
        if !is_self && !geteuid().is_root() {
            return Err(Error::new(format!(
                "only root can serve another user; run it with sudo, or as {name}"
            )));
        }
        let is_new = CALLER.set((!is_self).then_some(user)).is_ok();
        is_new
            .then_some(())
            .ok_or(Error::new("the user to act for is already chosen"))
    }

    fn unlisted(uid: u32, gid: u32) -> Self {
        Self {
            uid,
            gid,
            groups: vec![gid],
            name_and_home: None,
        }
    }

    /// The home folder of [`Self::acting_uid`].
    pub fn acting_home() -> Option<PathBuf> {
        let home_of = |user: &Self| Some(user.name_and_home.as_ref()?.1.clone());
        (Self::caller().and_then(home_of))
            .or_else(|| {
                env::var_os("HOME")
                    .map(PathBuf::from)
                    .filter(|home| home.is_absolute())
            })
            .or_else(|| home_of(&Self::by_id(Self::acting_uid())?))
    }

    /// The name of [`Self::acting_uid`], or else its number.
    pub fn acting_name() -> String {
        let uid = Self::acting_uid();
        let listed = Self::by_id(uid).and_then(|user| user.name_and_home);
        listed.map_or(uid.to_string(), |(name, _)| name)
    }

    /// The owner of the files that this process makes, and of the programs that it launches.
    pub fn acting_uid() -> u32 {
        Self::caller().map_or(geteuid().as_raw(), |user| user.uid)
    }

    pub fn by_id(uid: u32) -> Option<Self> {
        // SAFETY: each pointer comes from a live reference, and the length is that of `strings`.
        Self::look_up(|entry, strings, found| unsafe {
            libc::getpwuid_r(uid, entry, strings.as_mut_ptr(), strings.len(), found)
        })
    }

    fn by_name(name: &str) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: as above, and `name` is terminated.
        Self::look_up(|entry, strings, found| unsafe {
            libc::getpwnam_r(
                name.as_ptr(),
                entry,
                strings.as_mut_ptr(),
                strings.len(),
                found,
            )
        })
    }

    fn look_up(
        get: impl FnOnce(&mut libc::passwd, &mut [libc::c_char], &mut *mut libc::passwd) -> libc::c_int,
    ) -> Option<Self> {
        // SAFETY: all zeros is a valid `passwd`: null pointers and integers.
        let mut entry: libc::passwd = unsafe { mem::zeroed() };
        let mut strings = vec![0; 16 << 10];
        let mut found = ptr::null_mut();
        get(&mut entry, &mut strings, &mut found);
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
            uid: entry.pw_uid,
            gid: entry.pw_gid,
            groups,
            name_and_home: Some((name.to_string_lossy().into_owned(), home)),
        })
    }

    /// Gives the calling thread this user's rights, for good. It allocates nothing and takes no
    /// lock, so a forked child may call it.
    pub fn become_on_this_thread(&self, groups: &[Gid]) -> std::io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        rustix::thread::set_thread_groups(groups)?;
        rustix::thread::set_thread_res_gid(gid, gid, gid)?;
        Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
    }

    pub fn group_ids(&self) -> Vec<Gid> {
        self.groups.iter().map(|gid| Gid::from_raw(*gid)).collect()
    }
}

/// Whether this process has root's rights.
pub fn is_root() -> bool {
    geteuid().is_root()
}

/// Does file work with the rights of whoever called `sudo`, or else with our own. Linux keeps ids
/// for each thread, so the work runs on a thread that gives up root for good.
pub fn as_caller<T: Send>(work: impl FnOnce() -> std::io::Result<T> + Send) -> std::io::Result<T> {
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
