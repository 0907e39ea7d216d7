//! What changed between two readings.

use std::io::{self, Write};

use stackbraid_profile::HeapFigures;
use stackbraid_profile::text::{bytes, counted, duration, percent};

/// The heading above [`Change::row`]s.
pub const HEADING: &str = "    time  minor/s  major/s   in GC  allocated/s      freed/s   live slots    pages    resident";

/// Two readings, and the time between them.
pub struct Change<'a> {
    /// The earlier one.
    pub before: &'a HeapFigures,
    /// The later one.
    pub after: &'a HeapFigures,
    /// The time between them.
    pub span_ns: u64,
}

impl Change<'_> {
    fn now(&self, key: &str) -> u64 {
        self.after.stat.number(key).unwrap_or(0)
    }

    fn growth(&self, key: &str) -> i128 {
        i128::from(self.now(key)) - i128::from(self.before.stat.number(key).unwrap_or(0))
    }

    fn gain(&self, key: &str) -> u64 {
        self.growth(key).max(0) as u64
    }

    fn collecting_ns(&self) -> u64 {
        self.gain("time").saturating_mul(1_000_000)
    }

    /// A row of rates, for a span that ends this long after the start.
    pub fn row(&self, time_ns: u64) -> String {
        let [minor, major, allocated, freed] =
            ["minor_gc_count", "major_gc_count", "total_allocated_objects", "total_freed_objects"]
                .map(|key| self.gain(key) as f64 * 1e9 / self.span_ns.max(1) as f64);
        format!(
            "{:>7.1}s {minor:>8.1} {major:>8.1} {:>7} {allocated:>12.0} {freed:>12.0} {:>12} {:>8} {:>11}",
            time_ns as f64 / 1e9,
            percent(self.collecting_ns(), self.span_ns),
            self.now("heap_live_slots"),
            self.now("heap_allocated_pages"),
            self.after.resident_bytes.map(bytes).unwrap_or_default(),
        )
    }

    /// Writes the totals of the span. `whose` follows the word in their heading.
    pub fn write_totals(&self, whose: &str, out: &mut dyn Write) -> io::Result<()> {
        let (collections, collecting) =
            (counted(self.gain("count"), "collection", "collections"), self.collecting_ns());
        writeln!(out, "\nTotals{whose} over {}", duration(self.span_ns))?;
        writeln!(
            out,
            "  {collections}: {} minor, {} major",
            self.gain("minor_gc_count"),
            self.gain("major_gc_count")
        )?;
        writeln!(
            out,
            "  {} spent collecting, {} of the time",
            duration(collecting),
            percent(collecting, self.span_ns)
        )?;
        writeln!(
            out,
            "  {} objects allocated, {} freed",
            self.gain("total_allocated_objects"),
            self.gain("total_freed_objects")
        )?;
        writeln!(
            out,
            "  {:+} live slots, {:+} pages",
            self.growth("heap_live_slots"),
            self.growth("heap_allocated_pages")
        )
    }
}
