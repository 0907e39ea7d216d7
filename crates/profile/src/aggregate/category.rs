//! What a thread's time goes to.

use super::profile::Profile;
use super::row::Row;
use crate::{Frame, Kind, Role, State};

const RUBY_LOCKS: [&str; 7] = [
    "Thread::Mutex#lock",
    "Thread::Mutex#synchronize",
    "Monitor#enter",
    "Monitor#mon_enter",
    "Monitor#synchronize",
    "Monitor#mon_synchronize",
    "Monitor#monitor_enter",
];
const DOTNET_LOCK_STARTS: [&str; 4] = [
    "System.Threading.Monitor.Enter",
    "System.Threading.Monitor.TryEnter",
    "System.Threading.Lock.Enter",
    "System.Threading.Lock.TryEnter",
];
/// How many of the runtime's methods may lie between a lock's and the wait.
const DOTNET_LOCK_DEPTH: usize = 6;

/// What a row's time goes to. The page's `categories.js` has the same order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Category {
    /// Running Ruby or .NET code.
    Managed,
    /// Running any other code of the process.
    Native,
    /// Running in the kernel, where its frames were recorded.
    Kernel,
    /// Collecting garbage.
    Gc,
    /// Preempted or throttled.
    WaitingForCpu,
    /// Ready, while another thread has the GVL.
    WaitingForGvl,
    /// Blocked, and so stopping the other Ruby threads.
    BlockedWithGvl,
    /// Blocked on a Mutex, Monitor or Lock.
    WaitingForLock,
    /// Blocked on anything else.
    Blocked,
}

/// Whether a row's stack ends in taking a lock.
pub fn waits_for_lock(profile: &Profile, row: &Row) -> bool {
    let methods = profile.leaf_first(row.stack).map(|id| profile.frame(id));
    let methods = methods.filter(|frame| frame.kind.is_method()).take(DOTNET_LOCK_DEPTH);
    methods.enumerate().any(|(depth, Frame { name, .. })| {
        depth == 0 && RUBY_LOCKS.contains(&&**name)
            || DOTNET_LOCK_STARTS.iter().any(|start| name.starts_with(start))
    })
}

/// The interpreter's work counts as Ruby, in its own C methods too.
fn runs_managed_code(profile: &Profile, row: &Row) -> bool {
    let mut is_in_libc = false;
    for frame in profile.leaf_first(row.stack).map(|id| profile.frame(id)) {
        match (frame.kind, frame.native_code().map(|at| &at.module)) {
            (Kind::Ruby | Kind::Cfunc, _) => return true,
            (Kind::Dotnet, _) => return !is_in_libc,
            (Kind::Jit | Kind::Gap, _) => {}
            (_, Some(module)) if module.is_interpreter() => {}
            (_, Some(module)) if module.supports_interpreter() => is_in_libc = true,
            // The stand-in for a library is rootward of its unnamed frames, and decides for them.
            _ if frame.role == Role::Plumbing => {}
            (_, None) if frame.recovered.is_some() => {}
            _ => return false,
        }
    }
    false
}

impl Category {
    /// The category of a row.
    pub fn of(profile: &Profile, row: &Row) -> Self {
        let leaf = profile.leaf_first(row.stack).next().map(|id| profile.frame(id).kind);
        match row.activity.state {
            State::Running | State::RunningWithoutGvl if row.activity.gc.is_some() => Self::Gc,
            State::Running | State::RunningWithoutGvl if leaf == Some(Kind::Kernel) => Self::Kernel,
            State::Running if runs_managed_code(profile, row) => Self::Managed,
            State::Running | State::RunningWithoutGvl => Self::Native,
            State::Runnable => Self::WaitingForCpu,
            State::WaitingForGvl => Self::WaitingForGvl,
            State::Blocked if row.activity.holds_gvl == Some(true) => Self::BlockedWithGvl,
            State::Blocked if waits_for_lock(profile, row) => Self::WaitingForLock,
            State::Blocked => Self::Blocked,
        }
    }
}
