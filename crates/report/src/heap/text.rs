//! A heap as text: where the memory is, who holds it, and the classes.

use std::io::{self, Write};

use stackbraid_profile::holders::{HeapProfile, Holder};
use stackbraid_profile::text::{bytes, percent, printable, short_title};

use super::words::{self, thousands};

pub(super) const ROWS: usize = 15;
const WIDTH: usize = 96;

/// Writes the report.
pub fn write(heap: &HeapProfile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n\nWhere the memory is", printable(&words::heading(heap)))?;
    for part in words::parts(heap) {
        let (size, share) = match part.bytes {
            Some(size) => (bytes(size), percent(size, heap.resident_bytes)),
            None => ("unknown".into(), String::new()),
        };
        let row = format!("{size:>11} {share:>6}  {:<26} {}", part.name, printable(&part.detail));
        writeln!(out, "{}", row.trim_end())?;
    }
    for remark in words::remarks(heap) {
        write_paragraph(&remark, out)?;
    }

    writeln!(
        out,
        "\nWho holds the objects\n{:>11} {:>6} {:>11}  holder",
        "retained", "share", "objects"
    )?;
    for holder in heap.retainers.iter().take(ROWS) {
        let (size, objects) = (holder.retained_bytes, thousands(holder.objects));
        write!(out, "{:>11} {:>6} {objects:>11}  ", bytes(size), percent(size, heap.bytes))?;
        write_holder(holder, 32, out)?;
    }

    writeln!(
        out,
        "\nObjects by class\n{:>11} {:>6} {:>11}  class",
        "own size", "share", "objects"
    )?;
    for class in heap.classes.iter().take(ROWS) {
        let (size, share) = (bytes(class.bytes), percent(class.bytes, heap.bytes));
        writeln!(
            out,
            "{size:>11} {share:>6} {:>11}  {}",
            thousands(class.objects),
            printable(&class.name)
        )?;
    }
    writeln!(out, "\n{}", words::references(heap))
}

/// Ends a row with a retainer's path and class. Further lines are indented by `indent`.
pub(super) fn write_holder(holder: &Holder, indent: usize, out: &mut dyn Write) -> io::Result<()> {
    let (path, what) = (words::path(&holder.path), words::what(holder));
    let is_most = |group: &&Holder| {
        group.members > Some(1) && group.retained_bytes >= holder.retained_bytes / 2
    };
    let class = holder.class.trim_matches(['(', ')']);
    let mut lines = vec![match (holder.members, holder.holds.first().filter(is_most)) {
        (Some(_), _) if holder.other_path.is_none() => format!("{what}, such as {path}"),
        (Some(_), _) => format!("{what} with no single holder, such as {path}"),
        (None, Some(group)) => format!("{path}  ({class} of {})", words::what(group)),
        (None, None) => format!("{path}  ({class})"),
    }];
    lines.extend(
        holder.other_path.iter().map(|other| format!("which is also {}", words::path(other))),
    );
    lines.extend(holder.sample.as_deref().map(short_title));
    for (index, line) in lines.iter().enumerate() {
        writeln!(out, "{:1$}{2}", "", if index == 0 { 0 } else { indent + 2 }, printable(line))?;
    }
    Ok(())
}

pub(super) fn write_paragraph(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut column = WIDTH;
    for word in text.split(' ') {
        if column + word.len() >= WIDTH {
            write!(out, "\n ")?;
            column = 1;
        }
        write!(out, " {word}")?;
        column += word.len() + 1;
    }
    writeln!(out)
}
