//! Cutting an endless recording into segments that stand alone.
//!
//! The sampling thread only packs bytes, as it would for a file. Whatever is slow happens on
//! other threads, which are handed whole segments.

mod labels;
mod names;
mod sources;

use std::collections::BTreeSet;
use std::io::Cursor;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use stackbraid_profile::aggregate::{Loader, Profile, Selection};
use stackbraid_profile::recording::{Reader, Writer};
use stackbraid_profile::{Event, Frame, Sample, Sink, Start};

use self::labels::KnownLabels;
use self::names::Names;
pub(crate) use self::sources::Sources;

const MAX_WARNINGS: usize = 50;
pub(crate) const IN_MEMORY: &str = "memory can always be written and read";

/// A short recording, with the processes, threads and requests that it mentions. Its times count from the
/// start of the whole. A wait may begin a little before its segment does.
#[derive(Clone)]
pub struct Segment {
    /// When it was gathered.
    pub span: Range<u64>,
    pub(crate) start: Start,
    pub(crate) sources: Sources,
    packed: Arc<[u8]>,
}

impl Segment {
    /// The bytes that it takes.
    pub(crate) fn size(&self) -> usize {
        self.packed.len()
    }

    /// Its sums, as a report would load them.
    pub(crate) fn profile(&self, selection: Selection) -> Profile {
        let mut loader = Loader::new(selection);
        loader.add(Cursor::new(&self.packed), &mut |at| self.sources.get(at)).expect(IN_MEMORY);
        let mut profile = loader.finish().expect("no process or thread is selected");
        let unix_ns = self.start.unix_ns + self.span.start;
        profile.start = Start { unix_ns, ..self.start.clone() };
        profile.duration_ns = self.span.end - self.span.start;
        profile
    }

    pub(crate) fn replay(&self, sink: &mut impl Sink) {
        Reader::new(&self.packed[..]).expect(IN_MEMORY).replay(sink).expect(IN_MEMORY);
    }
}

/// Takes what a recorder yields, and hands it out in segments.
pub struct Segmenter {
    start: Start,
    began_ns: u64,
    ended_ns: u64,
    writer: Writer<Vec<u8>>,
    names: Names,
    labels: KnownLabels,
    sources: Sources,
    /// A warning is given once, and mostly holds from then on.
    warnings: BTreeSet<String>,
}

fn new_writer() -> Writer<Vec<u8>> {
    Writer::new(Vec::new()).expect(IN_MEMORY)
}

impl Default for Segmenter {
    fn default() -> Self {
        let (start, names, labels, sources, warnings) = Default::default();
        Self {
            start,
            began_ns: 0,
            ended_ns: 0,
            writer: new_writer(),
            names,
            labels,
            sources,
            warnings,
        }
    }
}

impl Segmenter {
    /// When the segment that is being gathered began.
    pub fn began_ns(&self) -> u64 {
        self.began_ns
    }

    /// Whether the segment should end, if one is to end at each multiple of `every_ns`.
    pub fn is_due(&self, time_ns: u64, every_ns: u64) -> bool {
        time_ns / every_ns > self.began_ns / every_ns
    }

    /// Ends the last segment, once the recorder has finished.
    pub fn finish(mut self) -> Segment {
        self.cut(self.ended_ns)
    }

    /// Ends the segment at this time, and begins the next.
    pub fn cut(&mut self, time_ns: u64) -> Segment {
        let time_ns = time_ns.max(self.began_ns);
        let mut writer = std::mem::replace(&mut self.writer, new_writer());
        self.names.write_mentioned(&mut writer);
        self.labels.begin_segment();
        self.warnings.iter().for_each(|warning| writer.event(Event::Warning(warning.clone())));
        Segment {
            span: std::mem::replace(&mut self.began_ns, time_ns)..time_ns,
            start: self.start.clone(),
            sources: self.sources.clone(),
            packed: writer.finish().expect(IN_MEMORY).into(),
        }
    }
}

impl Sink for Segmenter {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.names.mention_thread(sample.thread);
        self.labels.announce(sample.labels, &mut self.writer);
        self.writer.sample(sample, stack);
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Start(start) => self.start = start,
            Event::Process(process) => self.names.add_process(process),
            Event::Thread(thread) => self.names.add_thread(thread),
            Event::Source(at, source) => self.sources.insert(&at, source),
            Event::SourceFile(file) => self.sources.insert_file(file),
            Event::Warning(warning) if self.warnings.len() < MAX_WARNINGS => {
                self.warnings.insert(warning);
            }
            Event::Warning(_) => {}
            Event::End(end) => self.ended_ns = end.duration_ns,
            timed => {
                match &timed {
                    Event::Collection(collection) => self.names.mention_process(collection.process),
                    Event::Heap(reading) => self.names.mention_process(reading.process),
                    Event::Request(request) => {
                        self.names.mention_thread(request.thread);
                        self.labels.add_request(request.clone());
                    }
                    Event::Descriptor(key, what) => self.labels.add_descriptor(*key, what.clone()),
                    _ => {}
                }
                self.writer.event(timed);
            }
        }
    }
}
