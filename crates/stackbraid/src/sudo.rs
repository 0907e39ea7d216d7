//! The user who called `sudo`. Results belong to that user, and a command runs as that user.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};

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

    /// Its account. A static program can't load NSS modules, so the system's own programs are asked
    /// first: they know the users and groups of LDAP and the like too.
    pub fn account(self) -> Account {
        let uid = self.uid.to_string();
        let from_system = || {
            let entry = output_of("/usr/bin/getent", &["passwd", &uid])?;
            let [name, _, _, _, _, home, ..] = entry.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let groups = output_of("/usr/bin/id", &["-G", "--", name])?;
            let groups = groups.split_whitespace().map(|id| id.parse().ok().map(Gid::from_raw));
            Some((Some((name.to_owned(), home.into())), groups.collect::<Option<_>>()?))
        };
        let from_libc = || {
            let user = User::from_uid(self.uid).ok()??;
            let groups = getgrouplist(&CString::new(user.name.as_str()).ok()?, self.gid).ok()?;
            Some((Some((user.name, user.dir)), groups))
        };
        let (login, groups) = from_system().or_else(from_libc).unwrap_or((None, vec![self.gid]));
        Account { caller: self, login, groups }
    }
}

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}

pub struct Account {
    caller: Caller,
    /// The name and the home, if the user has them.
    login: Option<(String, PathBuf)>,
    groups: Vec<Gid>,
}

impl Account {
    /// Gives up root for good, and gives the command the caller's name and home.
    pub fn impersonate(self, command: &mut Command) -> io::Result<()> {
        match &self.login {
            Some((name, home)) => command.env("HOME", home).env("USER", name).env("LOGNAME", name),
            None => command.env_remove("HOME").env_remove("USER").env_remove("LOGNAME"),
        };
        setgroups(&self.groups)?;
        setgid(self.caller.gid)?;
        Ok(setuid(self.caller.uid)?)
    }
}
