//! Views and export formats of a profile.

#![forbid(unsafe_code)]

mod collapsed;
pub mod diff;
mod flamegraph;
pub mod heap;
pub mod inspection;
mod json;
mod load;
mod profile;
mod summary;
mod text;
mod view;

use std::io::{self, Write};

pub use load::{DebugSource, LoadError, Loader, Selection};
pub use profile::{Profile, Weight};
pub use summary::write_brief;
pub use text::printable;
pub use view::{Lens, View};

/// A form that a profile can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Text for people.
    Summary,
    /// Every stack, with all that is known of it.
    Json,
    /// One line for each stack, for other tools.
    Collapsed,
    /// An SVG picture.
    Flamegraph,
}

impl Format {
    /// Whether it shows lines. A profile without them is far smaller.
    pub fn needs_lines(self) -> bool {
        self == Self::Json
    }

    /// Writes a profile.
    pub fn write(self, profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Summary => summary::write(profile, weight, out),
            Self::Json => json::write(profile, out),
            Self::Collapsed => collapsed::write(profile, weight, out),
            Self::Flamegraph => flamegraph::write(profile, weight, out),
        }
    }
}
