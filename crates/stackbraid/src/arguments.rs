//! The commands and their flags. A flag means the same in every command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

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
    /// Say which backends work here and why, and what can be read of a process
    Doctor(Doctor),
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
#[command(group(ArgGroup::new("target").required(true).args(["pid", "command"])))]
pub struct Record {
    /// The running process to sample
    #[arg(long, short)]
    pub pid: Option<u32>,
    /// The recording (FILE.braid), or the report with the recording beside it
    /// [default: stackbraid-DATE-TIME.braid]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The report to write beside the recording [default: by --output's ending, else flamegraph]
    #[arg(long, short)]
    pub format: Option<RecordFormat>,
    /// Samples for each second that a thread runs [default: 249 on eBPF, 99 on ptrace]
    #[arg(long, short, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rate: Option<u32>,
    /// Stop after this long, such as 30s or 5m
    #[arg(long, short, value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Which time to record
    #[arg(long, value_enum, default_value_t)]
    pub clock: Clock,
    /// How to take samples
    #[arg(long, value_enum, default_value_t)]
    pub backend: Backend,
    /// Leave out the processes that the target starts
    #[arg(long)]
    pub no_subprocesses: bool,
    /// Also estimate which stacks allocate objects; needs eBPF
    #[arg(long)]
    pub allocations: bool,
    #[command(flatten)]
    pub debug: Debug,
    /// The command to run and sample
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Report {
    /// Recordings; several are added up
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The kind of report [default: by --output's ending, else summary]
    #[arg(long, short)]
    pub format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub frames: Frames,
    #[command(flatten)]
    pub debug: Debug,
    /// What sizes stand for [default: the recording's clock]
    #[arg(long)]
    pub weight: Option<Weight>,
    /// Only this process
    #[arg(long, value_name = "PID")]
    pub process: Option<u32>,
    /// Only the threads with this name or tid
    #[arg(long, value_name = "NAME")]
    pub thread: Option<String>,
    /// Only from this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub from: Option<Duration>,
    /// Only up to this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub to: Option<Duration>,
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
    /// Show the process's descendants too
    #[arg(long, conflicts_with = "core")]
    pub subprocesses: bool,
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

#[derive(Args)]
pub struct Debug {
    /// A directory of debug files, or of unstripped copies; may be given again
    #[arg(long = "debug-dir", value_name = "DIR", value_parser = parse_directory)]
    pub directories: Vec<PathBuf>,
}

fn parse_directory(text: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(text).map(|_| text.into())
}

#[derive(Args, Default)]
pub struct Frames {
    /// Which frames to show
    #[arg(long = "frames", value_name = "VIEW", value_enum, default_value_t)]
    view: View,
    /// Leave out the frames that inlining and tail calls hid
    #[arg(long)]
    no_recovered: bool,
}

impl Frames {
    pub fn lens(&self) -> stackbraid_report::Lens {
        let view = match self.view {
            View::All => stackbraid_report::View::All,
            View::Mixed => stackbraid_report::View::Mixed,
            View::Ruby => stackbraid_report::View::Ruby,
            View::Native => stackbraid_report::View::Native,
        };
        stackbraid_report::Lens { view, recovered: !self.no_recovered }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum View {
    /// Every frame
    All,
    /// All but the interpreter's plumbing
    #[default]
    Mixed,
    /// The frames of Ruby's `caller`
    Ruby,
    /// The machine stack
    Native,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Clock {
    /// Time on and off the CPU
    #[default]
    Wall,
    /// Time on the CPU only
    Cpu,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Backend {
    /// eBPF where it works, else ptrace
    #[default]
    Auto,
    /// Never stops the target; needs root, or CAP_BPF and CAP_PERFMON
    Ebpf,
    /// Stops each running thread for a moment; needs no privilege for a command
    Ptrace,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Weight {
    Cpu,
    Wall,
    Allocations,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// The top functions and the hottest paths, as text
    Summary,
    /// Every stack, with all that is known of it
    Json,
    /// A line for each stack, for other flame graph tools
    Collapsed,
    /// An SVG picture
    Flamegraph,
}

impl Format {
    pub fn writer(self) -> stackbraid_report::Format {
        match self {
            Self::Summary => stackbraid_report::Format::Summary,
            Self::Json => stackbraid_report::Format::Json,
            Self::Collapsed => stackbraid_report::Format::Collapsed,
            Self::Flamegraph => stackbraid_report::Format::Flamegraph,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Summary => "txt",
            Self::Json => "json",
            Self::Collapsed => "collapsed",
            Self::Flamegraph => "svg",
        }
    }

    /// The format that a file's name asks for.
    pub fn of(path: &std::path::Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::value_variants()
            .iter()
            .copied()
            .find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }
}

/// A format, or none.
#[derive(Clone, Copy)]
pub struct RecordFormat(pub Option<Format>);

impl ValueEnum for RecordFormat {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: std::sync::LazyLock<Vec<RecordFormat>> = std::sync::LazyLock::new(|| {
            Format::value_variants()
                .iter()
                .copied()
                .map(Some)
                .chain([None])
                .map(RecordFormat)
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        let none = || Some(clap::builder::PossibleValue::new("none").help("Only the recording"));
        self.0.map_or_else(none, |format| format.to_possible_value())
    }
}

/// A bare number means seconds.
fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .map_or_else(|| humantime::parse_duration(text), Ok)
        .map_err(|error| format!("{error}; write it like 500ms, 30s or 5m"))
}

/// A duration in nanoseconds, or for ever if it has too many.
pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
