//! The command line.

#[cfg(target_env = "musl")]
mod allocator;
mod arguments;
mod diff;
mod doctor;
mod files;
mod gc;
mod heap;
mod launch;
mod manual;
mod messages;
mod progress;
mod ready;
mod record;
mod report;
mod session;
mod signals;
mod snapshot;
mod sudo;
mod top;
mod trim;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::filter::LevelFilter;

use crate::arguments::{Arguments, Command};

fn main() -> ExitCode {
    start_log();
    let result = match Arguments::parse().command {
        Command::Record(arguments) => record::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Gc(arguments) => gc::run(&arguments),
        Command::Heap(arguments) => heap::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Snapshot(arguments) => snapshot::run(&arguments),
        Command::Top(arguments) => top::run(&arguments),
        Command::Completions(arguments) => manual::write_completions(&arguments),
        Command::Manual(arguments) => manual::write_pages(&arguments),
    };
    result.unwrap_or_else(|error| messages::fail(&error))
}

/// The log is for maintainers. What a user must know is a warning or an error.
fn start_log() {
    let Ok(level) = std::env::var("STACKBRAID_LOG") else { return };
    match level.parse::<LevelFilter>() {
        Ok(level) => {
            tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).init()
        }
        Err(_) => {
            messages::warn(format_args!("STACKBRAID_LOG={level} names no level; try `debug`"))
        }
    }
}
