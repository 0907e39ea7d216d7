//! The flags that say what to sample, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use stackbraid_live::push::Label;

use super::format::Format;
use super::shared::{Debug, Frames, parse_duration};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["pid", "command"])))]
pub struct Sampling {
    /// The running process to sample
    #[arg(long, short)]
    pub pid: Option<u32>,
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
    /// Keep each process's whole command line, which may hold secrets
    #[arg(long)]
    pub values: bool,
    #[command(flatten)]
    pub debug: Debug,
    /// The command to run and sample
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    pub sampling: Sampling,
    #[command(flatten)]
    pub frames: Frames,
}

#[derive(Args)]
pub struct Record {
    #[command(flatten)]
    pub sampling: Sampling,
    /// The recording (FILE.braid), or the report with the recording beside it
    /// [default: stackbraid-DATE-TIME.braid]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The report to write beside the recording [default: by --output's ending, else html]
    #[arg(long, short)]
    pub format: Option<RecordFormat>,
    /// Put the source text around the sampled lines in the page
    #[arg(long)]
    pub source: bool,
    /// Also estimate which stacks allocate objects; needs eBPF
    #[arg(long)]
    pub allocations: bool,
    /// Also find which stacks make the process grow; needs eBPF
    #[arg(long)]
    pub memory: bool,
    /// Also show the kernel's frames, leafward of a system call or page fault; needs eBPF
    #[arg(long)]
    pub kernel: bool,
    /// Keep only this much, such as 60s, in memory; write it on SIGUSR1 and at the end
    #[arg(long, value_name = "TIME", value_parser = parse_a_second_or_more)]
    keep_last: Option<Duration>,
    /// With --keep-last, also write it when a request or job has run for longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "keep_last")]
    pub when_slower_than: Option<Duration>,
    /// Write it for a slow request at most this often
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_a_second_or_more, requires = "when_slower_than")]
    pub at_most_every: Duration,
    /// Send profiles to this Pyroscope server, such as http://localhost:4040
    ///
    /// Credentials come from PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD, or
    /// PYROSCOPE_AUTH_TOKEN, and a tenant from PYROSCOPE_TENANT_ID. Without --output or --duration,
    /// this implies --keep-last 60s.
    #[arg(long, value_name = "URL")]
    pub push: Option<String>,
    /// A label of the pushed profiles; `service` names the application. May be given again
    #[arg(long = "label", value_name = "KEY=VALUE", requires = "push")]
    pub labels: Vec<Label>,
    /// How much time each pushed profile holds
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_a_second_or_more, requires = "push")]
    pub push_every: Duration,
    /// Write a newline to this inherited descriptor, and close it, once sampling has begun
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(3..))]
    pub ready_fd: Option<i32>,
}

impl Record {
    /// Pushing with no end would otherwise fill the disk with a file that nobody asked for.
    pub fn keep_last(&self) -> Option<Duration> {
        let is_endless =
            self.push.is_some() && self.output.is_none() && self.sampling.duration.is_none();
        self.keep_last.or(is_endless.then_some(Duration::from_secs(60)))
    }
}

fn parse_a_second_or_more(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text)?;
    (duration.as_secs() >= 1).then_some(duration).ok_or("it must be 1s or longer".into())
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
    /// Never stops the target; needs root, or the capabilities that `doctor` names
    Ebpf,
    /// Stops each running thread for a moment; needs no privilege for a command
    Ptrace,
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
