//! The forms that a profile can be written in, and what each needs.

use std::io::{self, Write};

use crate::*;

/// A form that a profile can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One page with every view, which opens offline.
    Html,
    /// Text for people.
    Summary,
    /// The hot lines beside their source.
    Lines,
    /// Every stack, with all that is known of it.
    Json,
    /// One line for each stack, for other tools.
    Collapsed,
    /// An SVG picture.
    Flamegraph,
    /// The Firefox Profiler's processed format.
    Firefox,
    /// speedscope's sampled profiles.
    Speedscope,
    /// A gzipped `profile.proto`, with every weight as a sample type.
    Pprof,
    /// Callgrind's format, with every weight as an event.
    Callgrind,
}

impl Format {
    /// A selection that keeps the details which this format shows. A profile without is far smaller.
    pub fn detailing(self, selection: Selection) -> Selection {
        Selection {
            lines: matches!(
                self,
                Self::Html | Self::Lines | Self::Json | Self::Pprof | Self::Callgrind
            ),
            heap_figures: self == Self::Json,
            timeline: matches!(self, Self::Html | Self::Firefox | Self::Speedscope),
            switchable: self == Self::Html,
            ..selection
        }
    }

    /// Writes a profile.
    pub fn write(self, profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Html => html::write(profile, weight, out),
            Self::Summary => summary::write(profile, weight, out),
            Self::Lines => lines::write(profile, weight, out),
            Self::Json => json::write(profile, out),
            Self::Collapsed => collapsed::write(profile, weight, out),
            Self::Flamegraph => flamegraph::write(profile, weight, out),
            Self::Firefox => firefox::write(profile, weight, out),
            Self::Speedscope => speedscope::write(profile, weight, out),
            Self::Pprof => pprof::write(profile, weight, out),
            Self::Callgrind => callgrind::write(profile, weight, out),
        }
    }
}
