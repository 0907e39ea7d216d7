//! The commands and their flags. A flag means the same in every command.

mod diff;
mod format;
mod heap;
mod record;
mod report;
mod shared;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use stackbraid_inspect::Relatives;

pub use self::diff::*;
pub use self::format::*;
pub use self::heap::*;
pub use self::record::*;
pub use self::report::*;
pub use self::shared::*;

/// Shows what is really on a program's stack: Ruby and native frames in one exact order.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Sample a command or a running process, and write a recording and a report
    Record(Record),
    /// Turn recordings into a report
    Report(Report),
    /// Print every thread's stack, once
    Snapshot(Snapshot),
    /// Show the garbage collector's figures, rates or collections
    Gc(Gc),
    /// Say where a Ruby process's memory is, and who holds it
    Heap(Heap),
    /// Watch the hottest functions, the threads and the collector, live
    Top(Top),
    /// Compare two profiles, and tell real changes from noise; or compare two heaps
    Diff(Diff),
    /// Say which backends work here and why, and what can be read of a process
    Doctor(Doctor),
    /// Print a shell's completions for stackbraid
    Completions(Completions),
    /// Write the man pages into a directory
    Manual(Manual),
}

#[derive(Args)]
pub struct Completions {
    /// The shell that will load them
    pub shell: clap_complete::Shell,
}

#[derive(Args)]
pub struct Manual {
    /// Where to write stackbraid.1 and a page for each command; it is created if need be
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
}

#[derive(Args)]
pub struct Gc {
    #[command(flatten)]
    pub target: Target,
    /// Text for people, JSON under Ruby's own keys, or metrics
    #[arg(long, short, value_enum, default_value_t)]
    pub format: GcFormat,
    /// Print a row of rates after each such interval, such as 1s
    #[arg(long, value_name = "INTERVAL", value_parser = parse_duration, conflicts_with_all = ["core", "events", "listen"])]
    pub watch: Option<Duration>,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, short, value_parser = parse_duration, conflicts_with = "core")]
    pub duration: Option<Duration>,
    /// Print a line for each collection
    #[arg(long, conflicts_with_all = ["core", "listen"])]
    pub events: bool,
    /// Serve metrics of the process and its workers at HOST:PORT, or at PORT on loopback
    #[arg(long, value_name = "ADDRESS", conflicts_with = "core")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub subprocesses: Subprocesses,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum GcFormat {
    #[default]
    Text,
    Json,
    Prometheus,
}

#[derive(Args)]
pub struct Doctor {
    /// Examine this process too
    #[arg(long, short)]
    pub pid: Option<u32>,
}

#[derive(Args)]
pub struct Snapshot {
    #[command(flatten)]
    pub target: Target,
    /// Text for people, or a line of JSON for each process
    #[arg(long, short, value_enum, default_value_t)]
    pub format: TextOrJson,
    #[command(flatten)]
    pub frames: Frames,
    #[command(flatten)]
    pub debug: Debug,
    /// Print the native, the Ruby and the braided stack in three columns
    #[arg(long)]
    pub side_by_side: bool,
    /// List suspended fibers too
    #[arg(long)]
    pub fibers: bool,
    /// Show each Ruby frame's variables and self, and the request's path. They may hold secrets
    #[arg(long, conflicts_with = "side_by_side")]
    pub locals: bool,
    #[command(flatten)]
    pub subprocesses: Subprocesses,
    /// Show each process's whole command line, which may hold secrets
    #[arg(long)]
    pub values: bool,
}

#[derive(Args)]
#[group(multiple = false, conflicts_with = "core")]
pub struct Subprocesses {
    /// Show all of the process's descendants, and not only a server's workers
    #[arg(long = "subprocesses")]
    all: bool,
    /// Leave out a server's workers
    #[arg(long = "no-subprocesses")]
    none: bool,
}

impl Subprocesses {
    pub fn or(&self, default: Relatives) -> Relatives {
        match (self.all, self.none) {
            (true, _) => Relatives::All,
            (_, true) => Relatives::None,
            _ => default,
        }
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    /// A running process
    #[arg(long, short)]
    pub pid: Option<u32>,
    /// A core file, from the kernel or from gcore
    #[arg(long, value_name = "FILE")]
    pub core: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}
