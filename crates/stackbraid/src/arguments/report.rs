//! The flags that say what to report, and in which format.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use stackbraid_profile::aggregate::Selection;

use super::format::Format;
use super::shared::{Debug, Frames, nanoseconds, parse_duration};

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
    /// The heading of the page or the flame graph [default: the first process's title]
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Show the whole command lines that a recording by stackbraid 0.1.0 holds
    #[arg(long)]
    pub values: bool,
    #[command(flatten)]
    pub part: Part,
    /// Only this process
    #[arg(long, value_name = "PID")]
    pub process: Option<u32>,
    /// Only the request or job with this id, as the summary lists it
    #[arg(long, value_name = "N")]
    pub request: Option<u64>,
    /// Show the time of idle threads, which the summary, the page and the flame graph leave out
    #[arg(long)]
    pub idle: bool,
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
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    fold: Vec<String>,
    /// Only the stacks that have such a function or file; may be given again
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    focus: Vec<String>,
    /// Only the threads with such a name, or this tid; may be given again
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    thread: Vec<String>,
    /// Only the requests and jobs of such an endpoint; may be given again
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    endpoint: Vec<String>,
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
        Ok(Selection {
            filter: self.frames.filter(),
            fold: self.fold.clone(),
            focus: self.focus.clone(),
            threads: self.thread.clone(),
            endpoints: self.endpoint.clone(),
            span,
            ..Selection::default()
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Weight {
    Cpu,
    Wall,
    Allocations,
    /// Memory that a stack touched first, from `record --memory`
    Memory,
}
