//! Telling the user why debug information is not used, once for each file or server.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use rustc_hash::FxHashSet;

use super::unpack::BUDGET;

#[derive(Default)]
pub struct Warnings {
    subjects: FxHashSet<String>,
    untold: Vec<String>,
}

impl Warnings {
    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.untold)
    }

    pub fn add(&mut self, subject: impl Display, warning: impl Display) {
        if self.subjects.insert(subject.to_string()) {
            self.untold.push(format!("{subject} {warning}"));
        }
    }

    /// The right file was found, but not all of it could be read.
    pub fn unreadable(&mut self, path: impl Display, error: &io::Error) {
        let fault = match error.kind() {
            _ if error.raw_os_error().is_some() => return self.failed(error),
            ErrorKind::FileTooLarge | ErrorKind::OutOfMemory => format!(
                "has too much debug information (a file may unpack to 32 times its size, and \
                 to at most {} GiB)",
                BUDGET >> 30
            ),
            _ => format!("has damaged debug information ({error})"),
        };
        self.add(path, format_args!("{fault}, so some lines and inlined frames are missing"));
    }

    /// The fault is the system's and not a file's, as when we have no descriptor left.
    pub fn failed(&mut self, error: &io::Error) {
        self.add(
            format_args!("some debug information can't be read: {error};"),
            "names, lines and inlined frames may be missing",
        );
    }
}
