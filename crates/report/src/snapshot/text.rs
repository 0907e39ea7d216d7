//! Stacks as text, leaf first.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use stackbraid_profile::text::{marked_name, padded, printable};
use stackbraid_profile::{InspectedStack, InspectedThread, Inspection, Locals};
use unicode_width::UnicodeWidthStr;

use super::overview;
use super::printer::Printer;
use super::words::{place, quality_note, status, wait, who, work};

/// Places line up behind names up to this wide.
const WIDEST_NAME: usize = 56;
/// From this many threads up, a line for each comes first, and equal stacks are written once.
const MANY_THREADS: usize = 5;
/// A value that has been written for another frame is cut to this many characters.
const REPEATED_VALUE: usize = 60;

/// The values that have been written for a stack.
#[derive(Default)]
struct Written<'a> {
    values: HashSet<&'a str>,
    variables: HashSet<(&'a str, &'a str)>,
}

impl<'a> Written<'a> {
    fn write(&mut self, locals: &'a Locals, out: &mut dyn Write) -> io::Result<()> {
        self.write_one("self", &locals.receiver, "", out)?;
        for variable in &locals.variables {
            // A block's outer variables are mostly those of a frame further down.
            if !variable.is_outer || self.variables.insert((&variable.name, &variable.value)) {
                self.write_one(&variable.name, &variable.value, variable.mark(), out)?;
            }
        }
        Ok(())
    }

    fn write_one(
        &mut self,
        name: &str,
        value: &'a str,
        mark: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let line = match value.char_indices().nth(REPEATED_VALUE) {
            Some((end, _)) if !self.values.insert(value) => {
                format!("{name} = {}… (as above){mark}", &value[..end])
            }
            _ => format!("{name} = {value}{mark}"),
        };
        writeln!(out, "            {}", printable(&line))
    }
}

impl Printer<'_> {
    fn write_stack(
        &mut self,
        stack: &InspectedStack,
        side_by_side: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if side_by_side {
            return self.write_columns(&stack.frames, out);
        }
        let frames = stack.shown(self.filter, self.debug);
        let width = frames
            .iter()
            .map(|(frame, _)| marked_name(frame).width())
            .filter(|&width| width <= WIDEST_NAME)
            .max();
        let all = frames.iter().filter_map(|(_, locals)| *locals).flat_map(|own| &own.variables);
        let own = all.filter(|variable| !variable.is_outer);
        let variables = own.map(|variable| (&*variable.name, &*variable.value)).collect();
        let mut written = Written { variables, ..Written::default() };
        for (frame, locals) in frames.iter().rev() {
            let kind = format!("{:?}", frame.kind).to_lowercase();
            let (name, place) = (marked_name(frame), place(frame));
            let name =
                if place.is_empty() { name } else { padded(&name, width.unwrap_or(0)) + "  " };
            writeln!(out, "  {kind:<6}  {}{place}", self.paint(&name, frame.kind))?;
            if let Some(locals) = locals {
                written.write(locals, out)?;
            }
        }
        Ok(())
    }

    /// A thread's stack, and those of its fibers.
    fn stacks(&mut self, thread: &InspectedThread, side_by_side: bool) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        self.write_stack(&thread.stack, side_by_side, &mut text)?;
        for (quality, stack) in &thread.fibers {
            writeln!(text, "\nSuspended fiber of {}{}", who(thread), quality_note(*quality))?;
            self.write_stack(stack, side_by_side, &mut text)?;
        }
        Ok(text)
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
        let title = printable(&inspection.title);
        writeln!(out, "Process {}: {title}{}", inspection.pid, runtime.unwrap_or_default())?;
        for cycle in inspection.deadlocks() {
            writeln!(out, "\nDeadlock: these threads wait for one another")?;
            for thread in cycle.into_iter().map(|index| &inspection.threads[index]) {
                let wait = wait(inspection, thread).unwrap_or_default();
                writeln!(out, "  {} {wait}", who(thread))?;
            }
        }
        let has_many = inspection.threads.len() >= MANY_THREADS;
        if has_many {
            overview::write(inspection, out)?;
        }
        let mut groups: Vec<(Vec<&InspectedThread>, Vec<u8>)> = Vec::new();
        let mut places = HashMap::new();
        for thread in &inspection.threads {
            let text = self.stacks(thread, side_by_side)?;
            let place = *places.entry(text.clone()).or_insert(groups.len());
            match groups.get_mut(place) {
                Some((threads, _)) if has_many => threads.push(thread),
                _ => groups.push((vec![thread], text)),
            }
        }
        let has_ractors =
            inspection.threads.iter().any(|thread| thread.ractor.is_some_and(|ractor| ractor > 1));
        for (threads, text) in groups {
            writeln!(out)?;
            if threads.len() > 1 {
                writeln!(out, "{} threads have this stack:", threads.len())?;
            }
            for thread in threads {
                writeln!(out, "{}", heading(inspection, thread, has_ractors))?;
            }
            out.write_all(&text)?;
        }
        Ok(())
    }
}

fn heading(inspection: &Inspection, thread: &InspectedThread, has_ractors: bool) -> String {
    let ractor = match thread.ractor {
        Some(ractor) if has_ractors => format!(" in Ractor {ractor}"),
        _ => String::new(),
    };
    let work = work(thread).map(|work| format!(" serving {work}")).unwrap_or_default();
    let (status, quality) = (status(inspection, thread), quality_note(thread.activity.quality));
    format!("Thread {}{ractor}{work}: {status}{quality}", who(thread))
}
