//! The flags of `heap`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::Target;

#[derive(Args)]
pub struct Heap {
    #[command(flatten)]
    pub target: Target,
    /// The kind of report [default: by --output's ending, else text]
    #[arg(long, short)]
    pub format: Option<HeapFormat>,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Show Hash keys that are data, and samples of contents, which may hold secrets
    #[arg(long)]
    pub values: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum HeapFormat {
    /// Where the memory is, who holds it, and the classes
    Text,
    /// All of it, for tools and for `stackbraid diff`
    Json,
    /// A page with a tree map
    Html,
}

impl HeapFormat {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }
}
