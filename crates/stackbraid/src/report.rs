//! `stackbraid report`

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use stackbraid_recorder::DebugInfo;
use stackbraid_report::{DebugSource, Loader, Profile, Selection, Weight, printable};

use crate::arguments::{self, Format, Report, nanoseconds};
use crate::{files, warn};

/// A recording is read twice, so one that comes through a pipe is put in a file first.
fn open(path: &Path) -> std::io::Result<File> {
    let mut file = File::open(path)?;
    if file.rewind().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    std::io::copy(&mut file, &mut copy)?;
    copy.rewind().map(|()| copy)
}

pub fn load(paths: &[PathBuf], selection: Selection, debug: DebugSource<'_>) -> Result<Profile> {
    let mut loader = Loader::new(selection);
    for path in paths {
        let added =
            open(path).map_err(Into::into).and_then(|file| loader.add(BufReader::new(file), debug));
        if let Some(defect) = added.with_context(|| format!("can't read {}", path.display()))? {
            warn(format_args!("{}: {defect}", path.display()));
        }
    }
    Ok(loader.finish()?)
}

pub fn write(profile: &Profile, format: Format, weight: Weight, path: Option<&Path>) -> Result<()> {
    if profile.total(weight) == 0 && format != Format::Summary {
        warn("there are no samples, so the report is empty");
    }
    files::write_result(path, |out| format.writer().write(profile, weight, out))
}

/// Prints the brief summary of a recording that has just been made, and writes its report.
pub fn conclude(recording: &Path, report: Option<&(PathBuf, Format)>) -> Result<()> {
    if !recording.is_file() {
        return Ok(());
    }
    let lines = report.is_some_and(|(_, format)| format.writer().needs_lines());
    let selection = Selection { lines, ..Selection::default() };
    let profile = load(&[recording.to_owned()], selection, &mut |_| None)?;
    let mut summary = vec![b'\n'];
    stackbraid_report::write_brief(&profile, &mut summary)?;
    let shown = printable(&recording.to_string_lossy()).into_owned();
    writeln!(summary, "\nRecording: {shown}  (`stackbraid report` tells more)")?;
    let _ = io::stderr().write_all(&summary);
    if let Some((path, format)) = report {
        write(&profile, *format, profile.default_weight(), Some(path))?;
        let _ = writeln!(io::stderr(), "Report:    {}", printable(&path.to_string_lossy()));
    }
    Ok(())
}

pub fn run(arguments: &Report) -> Result<ExitCode> {
    let output = arguments.output.as_deref();
    for input in &arguments.files {
        let is_input = output.is_some_and(|output| files::is_same_file(output, input));
        ensure!(!is_input, "{} is the recording itself; choose another --output", input.display());
    }
    let span = arguments.from.map_or(0, nanoseconds)..arguments.to.map_or(u64::MAX, nanoseconds);
    ensure!(!span.is_empty(), "--to must be later than --from");
    let format = arguments.format.or(output.and_then(Format::of)).unwrap_or(Format::Summary);
    let (lens, lines) = (arguments.frames.lens(), format.writer().needs_lines());
    let mut debug = DebugInfo::new(arguments.debug.directories.clone());
    let profile = load(
        &arguments.files,
        Selection {
            lens,
            lines,
            process: arguments.process,
            thread: arguments.thread.clone(),
            span,
        },
        &mut |at| debug.source(&at.module, at.offset, at.spot, || None),
    )?;
    profile.warnings.iter().chain(&debug.take_warnings()).for_each(warn);

    let weight = match arguments.weight {
        None => profile.default_weight(),
        Some(arguments::Weight::Cpu) => Weight::Cpu,
        Some(arguments::Weight::Wall) => Weight::Wall,
        Some(arguments::Weight::Allocations) => Weight::Allocations,
    };
    ensure!(
        weight != Weight::Allocations || profile.has_allocations(),
        "the recording has no allocations; make one with `stackbraid record --allocations`"
    );
    if weight == Weight::Wall && profile.default_weight() == Weight::Cpu {
        warn("the recording was made with --clock cpu, so it has no time off the CPU");
    }
    write(&profile, format, weight, output)?;
    Ok(ExitCode::SUCCESS)
}
