//! The flags that say what to report, and in which format.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use stackbraid_report::Selection;

use super::{Debug, Frames, nanoseconds, parse_duration};

#[derive(Args)]
pub struct Report {
    /// Recordings, or files of collapsed stacks; several are added up
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The kind of report [default: by --output's ending, else summary]
    #[arg(long, short)]
    pub format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Put the source text around the sampled lines in the page
    #[arg(long)]
    pub source: bool,
    /// Show the whole command lines that a recording by stackbraid 0.1.0 holds
    #[arg(long)]
    pub values: bool,
    #[command(flatten)]
    pub part: Part,
    /// Only this process
    #[arg(long, value_name = "PID")]
    pub process: Option<u32>,
    #[command(flatten)]
    pub debug: Debug,
    /// What sizes stand for [default: the recording's clock]
    #[arg(long)]
    pub weight: Option<Weight>,
}

// Which part of a recording is read. A doc comment would become the command's help.
#[derive(Args)]
pub struct Part {
    #[command(flatten)]
    frames: Frames,
    /// Hide the frames of a gem, library or path, and give their time to the caller; may be given again
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    fold: Vec<String>,
    /// Only the threads with this name or tid
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Only from this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// Only up to this long after the start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
}

impl Part {
    pub fn selection(&self) -> Result<Selection> {
        let span = self.from.map_or(0, nanoseconds)..self.to.map_or(u64::MAX, nanoseconds);
        ensure!(!span.is_empty(), "--to must be later than --from");
        let (lens, fold, thread) = (self.frames.lens(), self.fold.clone(), self.thread.clone());
        Ok(Selection { lens, fold, thread, span, ..Selection::default() })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Weight {
    Cpu,
    Wall,
    Allocations,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One page with every view, which opens offline
    Html,
    /// The top functions and the hottest paths, as text
    Summary,
    /// The hot lines beside their source, as text
    Lines,
    /// Every stack, with all that is known of it
    Json,
    /// A line for each stack, for other flame graph tools
    Collapsed,
    /// An SVG picture
    Flamegraph,
    /// For the Firefox Profiler
    Firefox,
    /// For speedscope
    Speedscope,
    /// For `go tool pprof` and continuous profilers
    Pprof,
    /// For KCachegrind and `callgrind_annotate`
    Callgrind,
}

impl Format {
    pub fn writer(self) -> stackbraid_report::Format {
        match self {
            Self::Html => stackbraid_report::Format::Html,
            Self::Summary => stackbraid_report::Format::Summary,
            Self::Lines => stackbraid_report::Format::Lines,
            Self::Json => stackbraid_report::Format::Json,
            Self::Collapsed => stackbraid_report::Format::Collapsed,
            Self::Flamegraph => stackbraid_report::Format::Flamegraph,
            Self::Firefox => stackbraid_report::Format::Firefox,
            Self::Speedscope => stackbraid_report::Format::Speedscope,
            Self::Pprof => stackbraid_report::Format::Pprof,
            Self::Callgrind => stackbraid_report::Format::Callgrind,
        }
    }

    /// How its files' names end, the usual way first.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Html => &["html", "htm"],
            Self::Summary => &["txt"],
            Self::Lines => &["lines.txt", "lines"],
            Self::Json => &["json"],
            Self::Collapsed => &["collapsed", "folded"],
            Self::Flamegraph => &["svg"],
            Self::Firefox => &["firefox.json"],
            Self::Speedscope => &["speedscope.json", "speedscope"],
            Self::Pprof => &["pprof", "pb.gz", "pprof.gz"],
            Self::Callgrind => &["callgrind"],
        }
    }

    pub fn extension(self) -> &'static str {
        self.endings()[0]
    }

    /// The format that a file's name asks for, and the name without that ending.
    pub fn split(path: &Path) -> Option<(Self, PathBuf)> {
        let name = path.file_name()?.as_bytes();
        let formats = Self::value_variants().iter().copied();
        let endings = formats.flat_map(|one| one.endings().iter().map(move |ending| (one, ending)));
        let stems = endings.filter_map(|(format, ending)| {
            let (stem, rest) = name.split_at_checked(name.len().checked_sub(ending.len() + 1)?)?;
            let fits = rest[0] == b'.' && rest[1..].eq_ignore_ascii_case(ending.as_bytes());
            (fits && !stem.is_empty()).then_some((format, stem))
        });
        let (format, stem) = stems.min_by_key(|(_, stem)| stem.len())?;
        Some((format, path.with_file_name(OsStr::from_bytes(stem))))
    }

    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        let is_callgrinds = path.file_name()?.as_bytes().starts_with(b"callgrind.out");
        Self::split(path).map(|(format, _)| format).or(is_callgrinds.then_some(Self::Callgrind))
    }
}
