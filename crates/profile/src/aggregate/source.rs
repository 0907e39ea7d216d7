//! The source text around the sampled lines. The target chose the paths, so the caller opens them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::rc::Rc;

use serde::Serialize;

use super::origin::Origin;
use crate::text::printable;
use crate::{Checksum, Frame, Kind, SourceFile, changed_unix_ns, read_source};

/// This many lines are kept on each side of a sampled one.
const CONTEXT: u32 = 4;
const MAX_READ_BYTES: usize = 64 << 20;
const MAX_KEPT_BYTES: usize = 8 << 20;
const MAX_LINE_CHARACTERS: usize = 240;
const NO_PLACE: &str = "the recording does not say which file of this name ran";
const BY_DATE: &str =
    "The recording has no checksum of this file, which is older than the recording.";

/// What a report may quote of one file.
#[derive(Debug, Default, Serialize)]
pub struct SourceText {
    /// Printable, by number.
    pub lines: BTreeMap<u32, String>,
    /// Why there are none, or how they are known to be right if not by a checksum.
    pub note: Option<String>,
}

/// What the recordings say of the files that ran.
#[derive(Debug, Default)]
pub struct Versions {
    /// Two at most for each path, which is enough to tell that they differ.
    files: BTreeMap<String, Vec<SourceFile>>,
    /// When the earliest recording began.
    start_unix_ns: Option<u64>,
    /// A recording is from before there were checksums.
    pub has_unchecked: bool,
}

impl Versions {
    pub fn add(&mut self, file: SourceFile) {
        let known = self.files.entry(file.path.clone()).or_default();
        if known.len() < 2 && known.iter().all(|other| other.checksum != file.checksum) {
            known.push(file);
        }
    }

    pub fn add_start(&mut self, unix_ns: u64) {
        self.start_unix_ns = Some(self.start_unix_ns.unwrap_or(u64::MAX).min(unix_ns));
    }
}

fn refuse<T>(cause: &str) -> io::Result<T> {
    Err(io::Error::other(cause))
}

struct Reading<'a> {
    open: &'a mut dyn FnMut(&Path) -> io::Result<File>,
    versions: &'a Versions,
    read_bytes: usize,
    kept_bytes: usize,
}

impl Reading<'_> {
    fn read_at(&mut self, place: &str, path: &str) -> io::Result<(File, Vec<u8>)> {
        let file = (self.open)(Path::new(place))?;
        let bytes = read_source(Path::new(path), &file)?;
        self.read_bytes += bytes.len();
        Ok((file, bytes))
    }

    /// Any copy will do, such as the one in a checkout on another machine.
    fn read_by_checksum(&mut self, ran: &SourceFile) -> io::Result<Vec<u8>> {
        let checksum = ran.checksum.clone().map_err(io::Error::other)?;
        let mut read = |place: &str| match self.read_at(place, &ran.path)? {
            (_, bytes) if Checksum::of(&bytes) == checksum => Ok(bytes),
            _ => refuse("it has changed since it ran"),
        };
        match &ran.real_path {
            Some(real_path) => read(real_path).or_else(|error| read(&ran.path).or(Err(error))),
            None => read(&ran.path),
        }
    }

    fn read_by_date(&mut self, path: &str) -> io::Result<Vec<u8>> {
        let start_unix_ns = match self.versions.start_unix_ns {
            Some(unix_ns) if path.starts_with('/') => unix_ns,
            _ => return refuse(NO_PLACE),
        };
        let (file, bytes) = self.read_at(path, path)?;
        if changed_unix_ns(&file)? > start_unix_ns {
            return refuse("it has changed since the recording began");
        }
        Ok(bytes)
    }

    fn read(&mut self, path: &str, kind: Kind, sampled: &BTreeSet<u32>) -> io::Result<SourceText> {
        if self.read_bytes >= MAX_READ_BYTES || self.kept_bytes >= MAX_KEPT_BYTES {
            return refuse("the report holds as much source as it may");
        }
        let (bytes, note) = match self.versions.files.get(path).map(Vec::as_slice) {
            Some([ran]) => (self.read_by_checksum(ran)?, None),
            Some(_) => return refuse("several files of this name, or versions of it, ran"),
            // Debug information that is found only now names files that the recorder never saw.
            None if kind == Kind::Native || self.versions.has_unchecked => {
                (self.read_by_date(path)?, Some(BY_DATE.into()))
            }
            None if path.starts_with('/') => {
                return refuse("it is not known which version of it ran");
            }
            None => return refuse(NO_PLACE),
        };
        let text = String::from_utf8_lossy(&bytes);
        let is_near = |number: u32| {
            sampled.range(number.saturating_sub(CONTEXT)..=number + CONTEXT).next().is_some()
        };
        let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let lines = numbered.filter(|&(number, _)| is_near(number)).map(|(number, line)| {
            let line: String = line.trim_end().chars().take(MAX_LINE_CHARACTERS).collect();
            (number, printable(&line.replace('\t', "    ")).into_owned())
        });
        let lines: BTreeMap<_, _> = lines.collect();
        self.kept_bytes += lines.values().map(String::len).sum::<usize>();
        Ok(SourceText { lines, note })
    }
}

pub fn read(
    frames: &[Frame],
    versions: &Versions,
    open: &mut dyn FnMut(&Path) -> io::Result<File>,
) -> BTreeMap<Rc<str>, SourceText> {
    // The program's own files come first, since the limits may leave others out.
    let mut sampled = BTreeMap::<(bool, Rc<str>, Kind), BTreeSet<u32>>::new();
    for frame in frames {
        // A compiler's relative path starts at a directory that we don't know.
        let has_place = |file: &&Rc<str>| frame.kind == Kind::Ruby || file.starts_with('/');
        if let Some((file, line)) = frame.file.as_ref().filter(has_place).zip(frame.line) {
            let is_foreign = Origin::package(frame).is_none_or(Origin::is_framework);
            sampled.entry((is_foreign, Rc::clone(file), frame.kind)).or_default().insert(line);
        }
    }
    let mut reading = Reading { open, versions, read_bytes: 0, kept_bytes: 0 };
    let mut sources = BTreeMap::<_, SourceText>::new();
    for ((_, path, kind), lines) in sampled {
        let text = reading.read(&path, kind, &lines).unwrap_or_else(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "there is no such file here".into(),
                _ => error.to_string(),
            };
            let note = Some(format!("Its source is not shown: {}.", printable(&cause)));
            SourceText { note, ..SourceText::default() }
        });
        let known = sources.entry(path).or_default();
        known.lines.extend(text.lines);
        known.note = text.note;
    }
    sources
}
