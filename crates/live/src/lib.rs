//! What consumes a running recorder.

#![forbid(unsafe_code)]

pub mod flight;
pub mod push;
pub mod segment;
pub mod top;

/// Whether we may draw on this terminal: it is ours, and we are not a job in its background.
pub fn is_in_foreground(terminal: impl std::os::fd::AsFd) -> bool {
    rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp())
}
