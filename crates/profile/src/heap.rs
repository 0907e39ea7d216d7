//! The garbage collector's figures.

use crate::{Frame, SourceFrame};

/// Ruby's smallest slot, and the only size where a heap has no `slot_size`.
pub const SMALLEST_SLOT: u64 = 40;

/// A value in one of the collector's hashes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Figure {
    /// An Integer.
    Number(u64),
    /// A Symbol.
    Symbol(String),
    /// `true` or `false`.
    Flag(bool),
    /// `nil`
    Nil,
}

/// One of those hashes, under Ruby's own keys and in its order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Figures(pub Vec<(String, Figure)>);

impl Figures {
    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&Figure> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// The value of a key, if it is a number.
    pub fn number(&self, key: &str) -> Option<u64> {
        match self.get(key)? {
            Figure::Number(number) => Some(*number),
            _ => None,
        }
    }
}

/// A process's heap at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HeapFigures {
    /// `GC.stat`, or what the methods of .NET's `GC` return.
    pub stat: Figures,
    /// `GC.stat_heap`, which Ruby 3.1 lacks, or .NET's `GenerationInfo`.
    pub stat_heap: Vec<Figures>,
    /// `GC.latest_gc_info`, or .NET's `GCMemoryInfo`.
    pub latest_gc_info: Figures,
    /// The whole process's resident memory.
    pub resident_bytes: Option<u64>,
}

impl HeapFigures {
    /// Whether they are .NET's, and not Ruby's.
    pub fn is_dotnet(&self) -> bool {
        self.stat.get("gen0_count").is_some()
    }

    /// `HEAP_PAGE_SIZE` in gc.c, which grew in the version that has heaps of several slot sizes.
    pub fn page_bytes(&self) -> u64 {
        if self.stat_heap.is_empty() { 16 << 10 } else { 64 << 10 }
    }
}

/// A point in the time series of a heap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeapReading {
    /// The process's key.
    pub process: u32,
    /// When, counted from the start of the recording.
    pub time_ns: u64,
    /// The figures.
    pub figures: HeapFigures,
}

/// One garbage collection.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Collection {
    /// The process's key.
    pub process: u32,
    /// `GC.count` once it had begun.
    pub count: u64,
    /// How many collections this stands for; more than one where polling has merged them.
    pub collections: u64,
    /// When it began, counted from the start of the recording.
    pub start_ns: u64,
    /// How often it stopped the program; 0 if it was found by polling.
    pub pauses: u64,
    /// The sum of those pauses; 0 if it is not known.
    pub pause_ns: u64,
    /// The longest of them; 0 if it is not known.
    pub longest_pause_ns: u64,
    /// It marked old objects too.
    pub major: bool,
    /// Why it ran, in Ruby's word.
    pub reason: Option<String>,
    /// The line that triggered it.
    pub cause: Option<SourceFrame>,
    /// The oldest of .NET's generations that it collected.
    pub generation: Option<u32>,
}

impl From<&Frame> for SourceFrame {
    fn from(frame: &Frame) -> Self {
        let file = frame.file.as_deref().map(str::to_owned);
        Self { name: Some(frame.name.to_string()), file, line: frame.line }
    }
}

impl Collection {
    /// The line that triggered it, as `file:line in method`.
    pub fn cause_text(&self) -> Option<String> {
        let cause = self.cause.as_ref()?;
        let line = cause.line.map(|line| format!(":{line}")).unwrap_or_default();
        let [file, name] = [&cause.file, &cause.name].map(|text| text.as_deref().unwrap_or("?"));
        Some(format!("{file}{line} in {name}"))
    }
}
