//! The native stack, the Ruby stack and the braided stack, side by side.

use std::io::{self, Write};

use stackbraid_profile::text::{marked_name, padded};
use stackbraid_profile::view::{FrameFilter, View};
use stackbraid_profile::{Frame, Kind, Stack};
use unicode_width::UnicodeWidthStr;

use super::printer::Printer;

const HEADINGS: [&str; 3] = ["native stack", "Ruby stack", "braided stack"];

impl Printer<'_> {
    /// Each frame has one row, and stands in every column that has it.
    pub(super) fn write_columns(&mut self, stack: &Stack, out: &mut dyn Write) -> io::Result<()> {
        let mut rows: Vec<[Option<(String, Kind)>; 3]> = Vec::new();
        for frame in stack {
            // By itself, a frame of the interpreter stays in the braid, whose order this is to show.
            let columns = [View::Native, View::Ruby, self.filter.view].map(|view| {
                FrameFilter { view, ..self.filter }.apply(std::slice::from_ref(frame), self.debug)
            });
            let cell = |frames: &Vec<Frame>, index: usize| {
                frames.get(index).map(|frame| (marked_name(frame), frame.kind))
            };
            let height = columns.iter().map(Vec::len).max().unwrap_or(0);
            rows.extend(
                (0..height).map(|index| columns.each_ref().map(|frames| cell(frames, index))),
            );
        }
        let width = |column: usize| {
            rows.iter()
                .filter_map(|row| Some(row[column].as_ref()?.0.width()))
                .fold(HEADINGS[column].len(), usize::max)
        };
        let widths = [width(0), width(1), 0];
        writeln!(
            out,
            "  {} | {} | {}",
            padded(HEADINGS[0], widths[0]),
            padded(HEADINGS[1], widths[1]),
            HEADINGS[2]
        )?;
        writeln!(
            out,
            "  {}-+-{}-+-{}",
            "-".repeat(widths[0]),
            "-".repeat(widths[1]),
            "-".repeat(width(2))
        )?;
        for row in rows.iter().rev() {
            let cells = row.iter().zip(widths).map(|(cell, width)| match cell {
                Some((name, kind)) => self.paint(&padded(name, width), *kind),
                None => " ".repeat(width),
            });
            writeln!(out, "  {}", cells.collect::<Vec<_>>().join(" | ").trim_end())?;
        }
        Ok(())
    }
}
