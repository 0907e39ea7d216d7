//! The formats of a report: their names, their files' endings and their writers.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use stackbraid_export::{callgrind, collapsed, firefox, flamegraph, json, pprof, speedscope};
use stackbraid_profile::aggregate::{Detail, Profile, Weight};
use stackbraid_report::{html, lines, summary};

type Writer = fn(&Profile, Weight, &mut dyn Write) -> io::Result<()>;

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
    /// What it needs of a profile, and the function that writes it.
    pub fn writer(self) -> (Detail, Writer) {
        match self {
            Self::Html => (html::DETAIL, html::write),
            Self::Summary => (summary::DETAIL, summary::write),
            Self::Lines => (lines::DETAIL, lines::write),
            Self::Json => (json::DETAIL, json::write),
            Self::Collapsed => (collapsed::DETAIL, collapsed::write),
            Self::Flamegraph => (flamegraph::DETAIL, flamegraph::write),
            Self::Firefox => (firefox::DETAIL, firefox::write),
            Self::Speedscope => (speedscope::DETAIL, speedscope::write),
            Self::Pprof => (pprof::DETAIL, pprof::write),
            Self::Callgrind => (callgrind::DETAIL, callgrind::write),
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
