//! The flags of `diff`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::{Debug, Frames, Weight, parse_duration};

#[derive(Args)]
pub struct Diff {
    /// The earlier recording, or file of collapsed stacks
    pub before: PathBuf,
    /// The later one
    pub after: PathBuf,
    /// The kind of comparison [default: by --output's ending, else summary]
    #[arg(long, short)]
    pub format: Option<DiffFormat>,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub frames: Frames,
    #[command(flatten)]
    pub debug: Debug,
    /// What to compare [default: wall if both recordings have it, else cpu]
    #[arg(long)]
    pub weight: Option<Weight>,
    /// Hide the frames of a gem, library or path, and give their time to the caller; may be given again
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub fold: Vec<String>,
    /// Only the threads with this name
    #[arg(long, value_name = "NAME")]
    pub thread: Option<String>,
    /// Only from this long after the start of each
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub from: Option<Duration>,
    /// Only up to this long after the start of each
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub to: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DiffFormat {
    /// A table of the changes, as text
    Summary,
    /// A differential flame graph, as SVG
    Flamegraph,
    /// A page with both
    Html,
    /// Every function, with its shares and its verdict
    Json,
}

impl DiffFormat {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "svg" => Some(Self::Flamegraph),
            "html" => Some(Self::Html),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}
