//! The flags that say what to report, and in which format.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::{Debug, Frames, parse_duration};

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

#[derive(Clone, Copy, ValueEnum)]
pub enum Weight {
    Cpu,
    Wall,
    Allocations,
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
