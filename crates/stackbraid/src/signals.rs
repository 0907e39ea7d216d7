//! Sleeping until a time or a signal.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use stackbraid_recorder::now_ns;

/// Takes INT and TERM, even where the shell that started us has set them to be ignored, and HUP
/// unless `nohup` has.
pub struct Signals(SignalFd);

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

impl Signals {
    /// Call it before any thread is started.
    pub fn take_over() -> nix::Result<Self> {
        Self::take_over_with(&[])
    }

    /// Takes these too.
    pub fn take_over_with(more: &[Signal]) -> nix::Result<Self> {
        let mut taken = Signal::SIGINT | Signal::SIGTERM | Signal::SIGCHLD;
        taken.extend(more.iter().copied());
        if !is_ignored(Signal::SIGHUP) {
            taken.add(Signal::SIGHUP);
        }
        // Past `ulimit -f`, a write should fail rather than kill us.
        (taken | Signal::SIGXFSZ).thread_block()?;
        SignalFd::with_flags(&taken, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC).map(Self)
    }

    /// Sleeps until a time on the monotonic clock, or until any of the signals comes. Returns that
    /// signal; a child's change of state only ends the sleep.
    pub fn sleep_until(&self, time_ns: u64) -> Option<Signal> {
        self.wait_for(None, time_ns)
    }

    /// The same, but it also ends when this file can be read.
    pub fn wait_for(&self, file: Option<BorrowedFd<'_>>, time_ns: u64) -> Option<Signal> {
        let timeout = Duration::from_nanos(time_ns.saturating_sub(now_ns()));
        let files = [self.0.as_fd()].into_iter().chain(file);
        let mut files: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
        ppoll(&mut files, Some(timeout.into()), None).ok()?;
        let signal = files[0].any()?.then(|| self.0.read_signal())?.ok()??.ssi_signo;
        Signal::try_from(signal as i32).ok().filter(|&signal| signal != Signal::SIGCHLD)
    }
}
