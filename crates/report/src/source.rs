//! The source text around the sampled lines. The target chose the paths, so the caller opens them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use stackbraid_profile::Kind;

use crate::Profile;
use crate::origin::Origin;
use crate::text::printable;

/// This many lines are kept on each side of a sampled one.
pub const CONTEXT: u32 = 4;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_KEPT_BYTES: usize = 8 << 20;
const MAX_LINE_CHARACTERS: usize = 240;
/// `eval` can give its code any path. A report is passed around, so it quotes only source files.
const ENDINGS: [&str; 27] = [
    "rb", "rbw", "ru", "rake", "gemspec", "thor", "erb", "haml", "slim", "builder", "jbuilder",
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "inc", "def", "y", "rs", "go", "zig", "cs", "fs",
    "vb",
];

#[derive(Debug, Default, Serialize)]
pub struct SourceText {
    /// Printable, by number.
    pub lines: BTreeMap<u32, String>,
    /// Why there are none, or why they may be wrong.
    pub note: Option<String>,
}

fn is_source(path: &Path, bytes: &[u8]) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
        || path.file_name().is_some_and(|name| name == "Rakefile" || name == "Gemfile")
        || bytes.starts_with(b"#!")
}

struct Reading<'a> {
    open: &'a mut dyn FnMut(&Path) -> io::Result<File>,
    recorded: Duration,
    read_bytes: u64,
    kept_bytes: usize,
}

impl Reading<'_> {
    fn read(&mut self, path: &Path, sampled: &BTreeSet<u32>) -> io::Result<SourceText> {
        if self.read_bytes >= MAX_READ_BYTES || self.kept_bytes >= MAX_KEPT_BYTES {
            return Err(io::Error::other("the report holds as much source as it may"));
        }
        let (file, mut bytes) = ((self.open)(path)?, Vec::new());
        let status = file.metadata()?;
        if status.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it is larger than 4 MiB"));
        }
        self.read_bytes += file.take(status.len()).read_to_end(&mut bytes)? as u64;
        if !is_source(path, &bytes) {
            return Err(io::Error::other("it does not look like source code"));
        }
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
        let is_newer = !self.recorded.is_zero() && status.modified()? > UNIX_EPOCH + self.recorded;
        let note = "The file has changed since the recording began, so its lines may have moved.";
        Ok(SourceText { lines, note: is_newer.then(|| note.into()) })
    }
}

impl Profile {
    /// Reads the text around each sampled line, from the files that `open` grants.
    pub fn read_sources(&mut self, open: &mut dyn FnMut(&Path) -> io::Result<File>) {
        // The program's own files come first, since the limits may leave others out.
        let mut sampled = BTreeMap::<(bool, Rc<str>), BTreeSet<u32>>::new();
        for frame in &self.frames {
            // A compiler's relative path starts at a directory that we don't know.
            let has_place = |file: &&Rc<str>| frame.kind == Kind::Ruby || file.starts_with('/');
            if let Some((file, line)) = frame.file.as_ref().filter(has_place).zip(frame.line) {
                let is_foreign = Origin::package(frame).is_none_or(Origin::is_framework);
                sampled.entry((is_foreign, Rc::clone(file))).or_default().insert(line);
            }
        }
        let recorded = Duration::from_nanos(self.start.unix_ns);
        let mut reading = Reading { open, recorded, read_bytes: 0, kept_bytes: 0 };
        for ((_, path), lines) in sampled {
            let text = reading.read(Path::new(&*path), &lines).unwrap_or_else(|error| {
                let cause = match error.kind() {
                    io::ErrorKind::NotFound => "there is no such file here".into(),
                    _ => error.to_string(),
                };
                let note = Some(format!("Its source is not shown: {cause}."));
                SourceText { note, ..SourceText::default() }
            });
            let known = self.sources.entry(path).or_default();
            known.lines.extend(text.lines);
            known.note = text.note;
        }
    }
}
