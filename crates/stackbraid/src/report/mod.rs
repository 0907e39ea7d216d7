//! `stackbraid report`

mod progress;
mod sources;

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use stackbraid_profile::aggregate::{Loader, Profile, Selection, Weight};
use stackbraid_profile::text::printable;
use stackbraid_profile::view::DebugSource;
use stackbraid_recorder::DebugInfo;

use self::progress::Progress;
pub use self::sources::Sources;
use crate::arguments::{self, Format, Report};
use crate::files;
use crate::messages::warn;

/// A recording is read twice, so one that comes through a pipe is put in a file first.
fn rewindable(mut file: &File) -> io::Result<File> {
    if file.rewind().is_ok() {
        return file.try_clone();
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind().map(|()| copy)
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Adds up recordings, or files of collapsed stacks.
pub fn load(
    paths: &[PathBuf],
    selection: Selection,
    debug: DebugSource<'_>,
) -> Result<(Profile, Sources)> {
    let (mut loader, mut progress) = (Loader::new(selection), Progress::new());
    let mut sources = Sources::here();
    for path in paths {
        let mut add = || -> Result<_> {
            let is_standard_input = path.as_os_str() == "-";
            let file = File::open(if is_standard_input { Path::new("/dev/stdin") } else { path })?;
            sources.limit_to_owner(&file)?;
            let file = rewindable(&file)?;
            let work = 2 * file.metadata()?.len();
            Ok(loader.add(BufReader::new(progress.reading(shown(path), file, work)), debug)?)
        };
        if let Some(defect) = add().with_context(|| format!("can't read {}", path.display()))? {
            progress.aside(|| warn(format_args!("{}: {defect}", path.display())));
        }
    }
    Ok((loader.finish()?, sources))
}

/// A word as a shell must be given it.
fn quoted(path: &Path) -> String {
    let (word, is_plain) = (shown(path), |c: char| c.is_alphanumeric() || "+-./_".contains(c));
    if word.chars().all(is_plain) { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The command that writes a page with source text beside the first of these recordings.
fn source_command(recordings: &[PathBuf]) -> String {
    let names: Vec<_> = recordings.iter().map(|path| quoted(path)).collect();
    let page = quoted(&recordings[0].with_extension(Format::Html.extension()));
    format!("stackbraid report {} --source --output {page}", names.join(" "))
}

/// The format `lines` is itself a request for source text.
fn wants_source(format: Format, has_flag: bool) -> bool {
    format == Format::Lines || format == Format::Html && has_flag
}

fn write(profile: &Profile, format: Format, weight: Weight, path: Option<&Path>) -> Result<()> {
    if profile.total(weight) == 0 && format != Format::Summary {
        warn("there are no samples, so the report is empty");
    }
    if profile.count_decimals > 0
        && !matches!(
            format,
            Format::Summary | Format::Html | Format::Collapsed | Format::Json | Format::Firefox
        )
    {
        let factor = 10u64.pow(profile.count_decimals);
        warn(format_args!("this format has whole counts, so each is multiplied by {factor}"));
    }
    let is_shown = path.is_none_or(files::is_standard_output) && io::stdout().is_terminal();
    ensure!(
        !(is_shown && format == Format::Pprof),
        "pprof is not text; give --output a file's name, or redirect it"
    );
    let (_, write) = format.writer();
    files::write_result(path, |out| match path.filter(|path| !files::is_standard_output(path)) {
        Some(path) => {
            let mut progress = Progress::new();
            write(profile, weight, &mut progress.writing(shown(path), out))
        }
        None => write(profile, weight, out),
    })
}

/// Prints the brief summary of a recording that has just been made, and writes its report.
/// `attached` is for a process that we did not start; a command ran as the recording's owner.
pub fn conclude(
    recording: &Path,
    report: Option<&(PathBuf, Format)>,
    attached: Option<&Sources>,
    source: bool,
) -> Result<()> {
    if !recording.is_file() {
        return Ok(());
    }
    let recordings = [recording.to_owned()];
    let read = |selection| load(&recordings, selection, &mut |_| None);
    let mut summary = vec![b'\n'];
    let detail = stackbraid_report::summary::DETAIL;
    let (brief, _) = read(Selection { detail, ..Selection::default() })?;
    stackbraid_report::summary::write_brief(&brief, &mut summary)?;
    drop(brief);
    writeln!(summary, "\nRecording: {}  (`stackbraid report` tells more)", shown(recording))?;
    let _ = io::stderr().write_all(&summary);
    if let Some((path, format)) = report {
        let (detail, _) = format.writer();
        let (mut profile, owned) = read(Selection { detail, ..Selection::default() })?;
        if wants_source(*format, source) {
            profile.read_sources(&mut |path| attached.unwrap_or(&owned).open(path));
        } else {
            profile.source_command = Some(source_command(&recordings));
        }
        write(&profile, *format, profile.default_weight(), Some(path))?;
        let _ = writeln!(io::stderr(), "Report:    {}", shown(path));
    }
    Ok(())
}

fn choose_weight(profile: &Profile, wanted: Option<arguments::Weight>) -> Result<Weight> {
    Ok(match wanted {
        None => profile.default_weight(),
        Some(arguments::Weight::Allocations) => {
            ensure!(
                profile.has_allocations(),
                "the recording has no allocations; make one with `stackbraid record --allocations`"
            );
            Weight::Allocations
        }
        Some(arguments::Weight::Memory) => {
            ensure!(
                profile.start.memory,
                "the recording has no memory weights; make one with `stackbraid record --memory`"
            );
            Weight::Memory
        }
        Some(_) if !profile.is_timed() => {
            warn("collapsed stacks have only their counts, so --weight changes nothing");
            Weight::Samples
        }
        Some(arguments::Weight::Cpu) => Weight::Cpu,
        Some(arguments::Weight::Wall) => {
            if profile.default_weight() == Weight::Cpu {
                warn("the recording was made with --clock cpu, so it has no time off the CPU");
            }
            Weight::Wall
        }
    })
}

pub fn run(arguments: &Report) -> Result<ExitCode> {
    let output = arguments.output.as_deref();
    for input in &arguments.files {
        let is_input = output.is_some_and(|output| files::is_same_file(output, input));
        ensure!(!is_input, "{} is the recording itself; choose another --output", input.display());
    }
    let format = arguments.format.or(output.and_then(Format::of)).unwrap_or(Format::Summary);
    let (detail, _) = format.writer();
    let selection = Selection {
        detail,
        process: arguments.process,
        request: arguments.request,
        idle: arguments.idle,
        values: arguments.values,
        ..arguments.part.selection()?
    };
    let mut debug = DebugInfo::new(arguments.debug.directories.clone());
    let (mut profile, sources) = load(&arguments.files, selection, &mut |at| {
        debug.source(&at.module, at.offset, at.spot, || None)
    })?;
    profile.warnings.iter().chain(&debug.take_warnings()).for_each(warn);
    profile.heading.clone_from(&arguments.title);
    let weight = choose_weight(&profile, arguments.weight)?;
    if wants_source(format, arguments.source) {
        profile.read_sources(&mut |path| sources.open(path));
    } else {
        profile.source_command = Some(source_command(&arguments.files));
    }
    write(&profile, format, weight, output)?;
    Ok(ExitCode::SUCCESS)
}
