//! Which files `record` writes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::arguments::{Format, Record};
use crate::files::is_standard_output;

const EXTENSION: &str = "braid";

pub struct Destination {
    pub recording: PathBuf,
    pub report: Option<(PathBuf, Format)>,
}

/// A name that no recording has, even one begun in the same second.
fn default_recording() -> PathBuf {
    let stem = format!("stackbraid-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let first = PathBuf::from(format!("{stem}.{EXTENSION}"));
    if first.exists() { format!("{stem}-{}.{EXTENSION}", std::process::id()).into() } else { first }
}

/// `x.braid` for `x.svg`, and for `x.speedscope.json` too.
fn recording_beside(report: &Path) -> PathBuf {
    match Format::split(report) {
        Some((_, stem)) => stem.with_added_extension(EXTENSION),
        None => report.with_extension(EXTENSION),
    }
}

impl Destination {
    pub fn of(arguments: &Record) -> Result<Self> {
        let named = arguments.output.as_deref().and_then(Format::of);
        let format =
            arguments.format.map_or(Some(named.unwrap_or(Format::Html)), |format| format.0);
        let beside = |recording: PathBuf| {
            // A device has no place beside it, and can't be read back.
            let is_file = recording.metadata().map_or(true, |status| status.is_file());
            let report = match format {
                Some(format) if is_file => {
                    Some((recording.with_extension(format.extension()), format))
                }
                _ => None,
            };
            Self { recording, report }
        };
        let Some(output) = arguments.output.clone() else { return Ok(beside(default_recording())) };
        let is_recording = output.extension().is_some_and(|extension| extension == EXTENSION);
        let is_report = !is_recording
            && (named.is_some() || arguments.format.is_some() || is_standard_output(&output));
        ensure!(
            !output.is_dir(),
            "{} is a directory; give --output a file's name",
            output.display()
        );
        Ok(match format {
            Some(format) if is_report && is_standard_output(&output) => {
                Self { recording: default_recording(), report: Some((output, format)) }
            }
            Some(format) if is_report => {
                Self { recording: recording_beside(&output), report: Some((output, format)) }
            }
            _ => {
                ensure!(
                    !is_standard_output(&output),
                    "a recording can't go to standard output; give --output a file's name"
                );
                beside(output)
            }
        })
    }
}
