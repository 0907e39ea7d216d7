//! A line for each thread.

use std::io::{self, Write};

use stackbraid_profile::aggregate::Origin;
use stackbraid_profile::text::{padded, printable};
use stackbraid_profile::{Frame, InspectedThread, Inspection};
use unicode_width::UnicodeWidthStr;

use super::words;

/// A longer cell pushes the rest of its row aside, and not every row's.
const WIDEST_COLUMN: usize = 48;

/// The innermost method, and the innermost line of the program's own code.
fn whereabouts(thread: &InspectedThread) -> String {
    let frames = || thread.stack.frames.iter().rev().map(|frame| &**frame);
    let is_own = |frame: &&Frame| {
        frame.kind.is_method() && Origin::package(frame).is_some_and(|from| !from.is_framework())
    };
    let method = frames().find(|frame| frame.kind.is_method()).or_else(|| frames().next());
    let line = frames().find(is_own).and_then(|frame| {
        Some(format!(", from {}:{}", frame.file.as_ref()?.rsplit('/').next()?, frame.line?))
    });
    let name = method.map_or("", |frame| &frame.name);
    printable(&format!("{name}{}", line.unwrap_or_default())).into_owned()
}

pub fn write(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let heading = ["tid", "thread", "endpoint", "in", "state"].map(str::to_owned);
    let row = |thread: &InspectedThread| {
        [
            thread.tid.map_or("parked".to_owned(), |tid| tid.to_string()),
            printable(&thread.name).into_owned(),
            words::work(thread).unwrap_or_default(),
            whereabouts(thread),
            words::status(inspection, thread),
        ]
    };
    let rows: Vec<_> = inspection.threads.iter().map(row).collect();
    let columns = (0..heading.len()).filter_map(|column| {
        let widths = || rows.iter().map(|row| row[column].width());
        let fitting = widths().filter(|&width| width <= WIDEST_COLUMN);
        let width = fitting.fold(heading[column].len(), usize::max);
        widths().any(|width| width > 0).then_some((column, width))
    });
    let columns: Vec<_> = columns.collect();
    writeln!(out)?;
    for row in [&heading].into_iter().chain(&rows) {
        let cells: Vec<_> =
            columns.iter().map(|&(column, width)| padded(&row[column], width)).collect();
        writeln!(out, "  {}", cells.join("  ").trim_end())?;
    }
    Ok(())
}
