//! The user who called `sudo`. Results belong to that user, and a command runs as that user.

use std::ffi::CString;
use std::io;
use std::process::Command;

use nix::unistd::{Gid, Uid, User, geteuid, initgroups, setgid, setgroups, setuid};

#[derive(Clone, Copy)]
pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
}

impl Caller {
    /// `None` unless `sudo` has made us root.
    pub fn find() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let uid = Uid::from_raw(id("SUDO_UID")?);
        let usual_group = || Some(User::from_uid(uid).ok()??.gid);
        let gid = id("SUDO_GID").map(Gid::from_raw).or_else(usual_group)?;
        (geteuid().is_root() && !uid.is_root()).then_some(Self { uid, gid })
    }

    /// Gives up root for good, and gives the command the caller's name and home.
    pub fn impersonate(self, command: &mut Command) -> io::Result<()> {
        match User::from_uid(self.uid)? {
            Some(user) => {
                initgroups(&CString::new(user.name.as_str())?, self.gid)?;
                command.env("HOME", user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
            }
            None => {
                setgroups(&[self.gid])?;
                command.env_remove("HOME").env_remove("USER").env_remove("LOGNAME");
            }
        }
        setgid(self.gid)?;
        Ok(setuid(self.uid)?)
    }
}
