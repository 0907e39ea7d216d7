//! Making one ordinary recording of several segments.

use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use stackbraid_profile::recording::Writer;
use stackbraid_profile::{CodeAddress, End, Event, Frame, Sample, Sink, Start};

use crate::segment::{Segment, Sources};

/// A sink for segments. It leaves out what came before its span, and counts times from there.
pub struct Joiner<W> {
    writer: Writer<W>,
    span: Range<u64>,
    sources: Sources,
    described: FxHashSet<CodeAddress>,
    described_files: FxHashSet<String>,
}

impl<W: Write> Joiner<W> {
    /// Starts a recording that was made in the same way as `like`.
    pub fn new(like: &Segment, span: Range<u64>, output: W) -> io::Result<Self> {
        let mut writer = Writer::new(output)?;
        let unix_ns = like.start.unix_ns + span.start;
        writer.event(Event::Start(Start { unix_ns, ..like.start.clone() }));
        let (described, described_files) = Default::default();
        Ok(Self { writer, span, sources: like.sources.clone(), described, described_files })
    }

    /// `reason` says why the recording ends here, as a clause.
    pub fn finish(mut self, reason: &str) -> io::Result<W> {
        let duration_ns = self.span.end.saturating_sub(self.span.start);
        self.writer.event(Event::End(End { duration_ns, reason: reason.to_owned() }));
        self.writer.finish()
    }

    fn describe_file(&mut self, path: &str) {
        if !self.described_files.contains(path) {
            self.described_files.insert(path.to_owned());
            for file in self.sources.versions_of(path) {
                self.writer.event(Event::SourceFile(file));
            }
        }
    }

    /// Says whether a time is in the span.
    fn shift(&self, time_ns: &mut u64) -> bool {
        time_ns.checked_sub(self.span.start).map(|shifted| *time_ns = shifted).is_some()
    }
}

impl<W: Write> Sink for Joiner<W> {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        let Some(mut sample) = sample.since(self.span.start) else { return };
        sample.start_ns -= self.span.start;
        for at in stack.iter().filter_map(|frame| frame.code.as_ref()) {
            if self.described.insert(at.clone())
                && let Some(source) = self.sources.get(at)
            {
                let files = source.frames.iter().filter_map(|frame| frame.file.as_deref());
                files.for_each(|path| self.describe_file(path));
                self.writer.event(Event::Source(at.clone(), source));
            }
        }
        let files = stack.iter().filter_map(|frame| frame.file.as_deref());
        files.for_each(|path| self.describe_file(path));
        self.writer.sample(&sample, stack);
    }

    fn event(&mut self, mut event: Event) {
        let is_wanted = match &mut event {
            Event::Collection(collection) => self.shift(&mut collection.start_ns),
            Event::Heap(reading) => self.shift(&mut reading.time_ns),
            // One that began earlier is cut, as its waits are.
            Event::Request(request) => {
                let mut end_ns = request.start_ns.saturating_add(request.duration_ns);
                let is_inside = self.shift(&mut end_ns);
                request.start_ns = request.start_ns.saturating_sub(self.span.start);
                request.duration_ns = if is_inside { end_ns - request.start_ns } else { 0 };
                is_inside || !request.is_over
            }
            _ => true,
        };
        if is_wanted {
            self.writer.event(event);
        }
    }
}
