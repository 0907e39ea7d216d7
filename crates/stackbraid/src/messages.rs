//! What we say on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use stackbraid_profile::text::printable;

use crate::progress;

pub fn fail(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` may stop when it has had enough.
    let is_closed_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    tell(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// Writes a line to standard error, which may be closed or full.
pub fn tell(message: impl Display) {
    let mut out = io::stderr().lock();
    progress::erase(&mut out);
    let _ = writeln!(out, "stackbraid: {}", printable(&message.to_string()));
}

pub fn warn(warning: impl Display) {
    tell(format_args!("warning: {warning}"));
}
