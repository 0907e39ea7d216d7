//! The flags of `diff`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::report::{Part, Weight};
use super::shared::Debug;

#[derive(Args)]
pub struct Diff {
    /// The earlier recording, file of collapsed stacks, or heap as JSON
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
    pub part: Part,
    #[command(flatten)]
    pub debug: Debug,
    /// What to compare [default: wall if both recordings have it, else cpu]
    #[arg(long)]
    pub weight: Option<Weight>,
    /// Exit with status 1 if significant changes slow the program, or an endpoint, by more than this,
    /// or if a heap's reachable objects grew by more
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    pub fail_above: Option<f64>,
}

/// `10%` or `10`, as a part of 1.
fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>();
    match number {
        Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent / 100.0),
        _ => Err("write it like 10%"),
    }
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
