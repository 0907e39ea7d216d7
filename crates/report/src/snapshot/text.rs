//! Stacks as text, leaf first.

use std::io::{self, Write};

use stackbraid_profile::text::{self, marked_name, padded, printable};
use stackbraid_profile::{Frame, InspectedThread, Inspection, Quality, Stack, State, WaitReason};
use unicode_width::UnicodeWidthStr;

use super::printer::Printer;

/// Places line up behind names up to this wide.
const WIDEST_NAME: usize = 56;

fn who(thread: &InspectedThread) -> String {
    let tid = thread.tid.map_or("parked".to_owned(), |tid| format!("tid {tid}"));
    format!("\"{}\" ({tid})", printable(&thread.name))
}

fn wait(inspection: &Inspection, thread: &InspectedThread) -> Option<String> {
    let wait = thread.waits_for?;
    let other = who(&inspection.threads[wait.thread]);
    Some(match wait.reason {
        WaitReason::Mutex => format!("waits for a Mutex or Monitor that {other} owns"),
        WaitReason::Join => format!("waits to join {other}"),
    })
}

fn quality_note(quality: Quality) -> &'static str {
    match quality {
        Quality::Exact => "",
        Quality::Transitional => " [caught in a call or return]",
        Quality::Partial => " [partial]",
    }
}

fn place(frame: &Frame) -> String {
    let line =
        frame.line.map(|line| format!(":{}{line}", if frame.line_approximate { "~" } else { "" }));
    let place = match (&frame.file, &frame.code) {
        (Some(file), _) => format!("{file}{}", line.unwrap_or_default()),
        (None, Some(at)) if !frame.name.starts_with(at.module.file_name()) => {
            at.module.file_name().to_owned()
        }
        _ => String::new(),
    };
    printable(&place).into_owned() + if frame.compiled { " (JIT)" } else { "" }
}

impl Printer<'_> {
    fn write_stack(
        &mut self,
        stack: &Stack,
        side_by_side: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if side_by_side {
            return self.write_columns(stack, out);
        }
        let frames = self.filter.apply(stack, self.debug);
        let width = frames
            .iter()
            .map(|frame| marked_name(frame).width())
            .filter(|&width| width <= WIDEST_NAME)
            .max();
        for frame in frames.iter().rev() {
            let kind = format!("{:?}", frame.kind).to_lowercase();
            let (name, place) = (marked_name(frame), place(frame));
            let name =
                if place.is_empty() { name } else { padded(&name, width.unwrap_or(0)) + "  " };
            writeln!(out, "  {kind:<6}  {}{place}", self.paint(&name, frame.kind))?;
        }
        Ok(())
    }

    /// Writes text for people. `side_by_side` sets the native and Ruby stacks beside the braided one.
    pub fn write_text(
        &mut self,
        inspection: &Inspection,
        side_by_side: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let runtime = inspection
            .runtime
            .as_ref()
            .map(|runtime| format!(" ({} {})", runtime.name, runtime.version));
        writeln!(
            out,
            "Process {}: {}{}",
            inspection.pid,
            printable(&inspection.title),
            runtime.unwrap_or_default()
        )?;
        for cycle in inspection.deadlocks() {
            writeln!(out, "\nDeadlock: these threads wait for one another")?;
            for thread in cycle.into_iter().map(|index| &inspection.threads[index]) {
                writeln!(
                    out,
                    "  {} {}",
                    who(thread),
                    wait(inspection, thread).unwrap_or_default()
                )?;
            }
        }
        let has_ractors =
            inspection.threads.iter().any(|thread| thread.ractor.is_some_and(|ractor| ractor > 1));
        for thread in &inspection.threads {
            let activity = thread.activity;
            let mut notes = vec![text::state(activity.state, activity.holds_gvl).to_owned()];
            if activity.state == State::Running && activity.holds_gvl == Some(true) {
                notes.push("holds the GVL".to_owned());
            }
            notes.extend(
                activity.gc.map(|phase| format!("collecting garbage ({phase:?})").to_lowercase()),
            );
            notes.extend(wait(inspection, thread));
            let ractor = match thread.ractor {
                Some(ractor) if has_ractors => format!(" in Ractor {ractor}"),
                _ => String::new(),
            };
            writeln!(
                out,
                "\nThread {}{ractor}: {}{}",
                who(thread),
                notes.join(", "),
                quality_note(activity.quality)
            )?;
            self.write_stack(&thread.stack, side_by_side, out)?;
            for (quality, stack) in &thread.fibers {
                writeln!(out, "\nSuspended fiber of {}{}", who(thread), quality_note(*quality))?;
                self.write_stack(stack, side_by_side, out)?;
            }
        }
        Ok(())
    }
}
