//! The flags and values that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use stackbraid_profile::view::{self, FrameFilter};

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
    pub fn filter(&self) -> FrameFilter {
        let view = match self.view {
            View::All => view::View::All,
            View::Mixed => view::View::Mixed,
            View::Ruby => view::View::Ruby,
            View::Native => view::View::Native,
        };
        FrameFilter { view, recovered: !self.no_recovered }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum View {
    /// Every frame
    All,
    /// Methods, and the native code that is not the interpreter's
    #[default]
    Mixed,
    /// The frames of Ruby's `caller`
    Ruby,
    /// The machine stack
    Native,
}

/// A bare number means seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .map_or_else(|| humantime::parse_duration(text), Ok)
        .map_err(|error| format!("{error}; write it like 500ms, 30s or 5m"))
}

/// A duration in nanoseconds, or for ever if it has too many.
pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
