//! The hot lines of each file, beside their source.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use stackbraid_profile::aggregate::{Detail, Origin, Profile, Table, Weight, number};
use stackbraid_profile::text::{percent, printable};
use stackbraid_profile::{Frame, Kind};

const CONTEXT: u32 = 2;
/// The program's own files are always listed, and of the others this many.
const OTHER_FILES: usize = 10;
/// A line is hot from one part in this many.
const HOT: u64 = 200;

struct Line<'a> {
    frame: &'a Frame,
    own: u64,
    total: u64,
    /// For a native line whose source we have, the weight of the stacks that end in it.
    at_leaf: u64,
    /// The last row that counted for it, since a line may be on a stack many times.
    last_row: usize,
}

impl Line<'_> {
    fn is_own(&self) -> bool {
        Origin::package(self.frame).is_some_and(|origin| !origin.is_framework())
    }

    fn heat(&self) -> u64 {
        self.own.max(self.at_leaf)
    }

    /// Most of a framework's lines only pass their time on.
    fn is_hot(&self, whole: u64) -> bool {
        (if self.is_own() { self.total } else { self.heat() }) >= (whole / HOT).max(1)
    }
}

/// A stack's own line is its last in Ruby or .NET, or else its last of any kind.
fn sum(profile: &Profile, weight: Weight) -> BTreeMap<&str, BTreeMap<u32, Line<'_>>> {
    let (mut places, mut lines) = (Table::default(), Vec::new());
    let of_frame = profile.frames.iter().map(|frame| {
        let id = number(&mut places, frame.file.as_deref().zip(frame.line)?) as usize;
        if id == lines.len() {
            lines.push(Line { frame, own: 0, total: 0, at_leaf: 0, last_row: 0 });
        }
        Some(id)
    });
    let of_frame: Vec<Option<usize>> = of_frame.collect();
    let rows = profile.rows.iter().filter(|row| weight != Weight::Wall || profile.shows(row));
    for (row, number) in rows.zip(1..) {
        let add = |sum: &mut u64| *sum = sum.saturating_add(weight.of(&row.weights));
        let stack = || profile.leaf_first(row.stack).filter_map(|id| of_frame[id as usize]);
        for id in stack() {
            if std::mem::replace(&mut lines[id].last_row, number) != number {
                add(&mut lines[id].total);
            }
        }
        let has_text = |&id: &usize| {
            let (file, _) = places[id];
            profile.sources.get(file).is_some_and(|source| !source.lines.is_empty())
        };
        let mut native = stack().take_while(|&id| lines[id].frame.kind == Kind::Native);
        if let Some(id) = native.find(has_text) {
            add(&mut lines[id].at_leaf);
        }
        let managed = stack().find(|&id| lines[id].frame.kind != Kind::Native);
        if let Some(id) = managed.or_else(|| stack().next()) {
            add(&mut lines[id].own);
        }
    }
    let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
    for ((file, number), line) in places.into_iter().zip(lines).filter(|(_, line)| line.total > 0) {
        files.entry(file).or_default().insert(number, line);
    }
    files
}

struct Listing<'a> {
    profile: &'a Profile,
    weight: Weight,
    whole: u64,
    out: &'a mut dyn Write,
}

impl Listing<'_> {
    fn columns(&self, weight: u64) -> String {
        match weight {
            0 => " ".repeat(17),
            _ => format!("{:>7} {:>9}", percent(weight, self.whole), self.weight.format(weight)),
        }
    }

    /// Returns the own weight of the lines that it wrote.
    fn write_file(&mut self, path: &str, lines: &BTreeMap<u32, Line<'_>>) -> io::Result<u64> {
        let source = self.profile.sources.get(path);
        let text = |number: u32| source?.lines.get(&number);
        let hot = lines.iter().filter(|(_, line)| line.is_hot(self.whole));
        let near =
            hot.flat_map(|(hot, _)| hot.saturating_sub(CONTEXT)..=hot.saturating_add(CONTEXT));
        let shown: BTreeSet<u32> =
            near.filter(|&number| lines.contains_key(&number) || text(number).is_some()).collect();
        if shown.is_empty() {
            return Ok(0);
        }
        writeln!(self.out, "\n{}", printable(path))?;
        if let Some(note) = source.and_then(|source| source.note.as_deref()) {
            writeln!(self.out, "{}", printable(note))?;
        }
        writeln!(self.out, "{:>17} {:>17} {:>6}", "self", "total", "line")?;
        let mut written = 0u64;
        for &number in &shown {
            if shown.first() != Some(&number) && !shown.contains(&(number - 1)) {
                writeln!(self.out, "{:>42}", "…")?;
            }
            let line = lines.get(&number);
            let (own, total) = line.map_or((0, 0), |line| (line.own, line.total));
            let name = line.map(|line| format!("({})", printable(&line.frame.name)));
            let text = text(number).or(name.as_ref()).map_or("", String::as_str);
            let row = format!("{} {} {number:>6}  {text}", self.columns(own), self.columns(total));
            writeln!(self.out, "{}", row.trim_end())?;
            written = written.saturating_add(own);
        }
        Ok(written)
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { lines: true, ..Detail::NONE };

/// Writes the hottest file first.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let idle_ns = if weight == Weight::Wall { profile.idle_ns() } else { 0 };
    let whole = profile.total(weight) - idle_ns;
    let what = match weight {
        Weight::Cpu => "on the CPU",
        Weight::Wall => "of wall time over all threads",
        Weight::Allocations => "objects allocated (estimated)",
        Weight::Memory => "memory first touched",
        Weight::Samples => "samples",
    };
    writeln!(out, "Hot lines in {} {what}.", weight.format(whole))?;
    if idle_ns > 0 {
        writeln!(out, "Left out: {} of idle threads; `--idle` shows it.", weight.format(idle_ns))?;
    }
    writeln!(out, "A line's self includes the native code that it calls.")?;

    let own = |lines: &BTreeMap<u32, Line<'_>>| {
        lines.values().map(|line| line.own).fold(0, u64::saturating_add)
    };
    let heat = |lines: &BTreeMap<u32, Line<'_>>| {
        lines.values().map(Line::heat).fold(0, u64::saturating_add)
    };
    let mut files: Vec<_> = sum(profile, weight).into_iter().collect();
    files.sort_by_cached_key(|(_, lines)| std::cmp::Reverse(heat(lines)));
    let mut listing = Listing { profile, weight, whole, out };
    let (mut cooler, mut lineless) = (0u64, whole);
    let mut others = 0..OTHER_FILES;
    for (path, lines) in &files {
        let is_listed = lines.values().any(Line::is_own) || others.next().is_some();
        let written = if is_listed { listing.write_file(path, lines)? } else { 0 };
        cooler = cooler.saturating_add(own(lines) - written);
        lineless = lineless.saturating_sub(own(lines));
    }
    let rests = [(cooler, "in cooler lines"), (lineless, "in stacks with no line")];
    for (rest, what) in rests.into_iter().filter(|&(rest, _)| rest > 0) {
        let columns = listing.columns(rest);
        writeln!(listing.out, "\n{columns}  {what}")?;
    }
    Ok(())
}
