//! What changed between two readings.

use std::io::{self, Write};

use stackbraid_profile::HeapFigures;
use stackbraid_profile::text::{bytes, counted, duration, percent};

const GENERATIONS: [&str; 3] = ["gen0_count", "gen1_count", "gen2_count"];

/// The heading above the [`Change::row`]s of a process with such figures.
pub fn heading(figures: &HeapFigures) -> &'static str {
    if figures.is_dotnet() {
        "    time  gen 0/s  gen 1/s  gen 2/s  paused  allocated/s        heap    resident"
    } else {
        "    time  minor/s  major/s   in GC  allocated/s      freed/s   live slots    pages    resident"
    }
}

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

    fn rate(&self, key: &str) -> f64 {
        self.gain(key) as f64 * 1e9 / self.span_ns.max(1) as f64
    }

    fn dotnet_row(&self, time_ns: u64) -> String {
        let [gen0, gen1, gen2] = GENERATIONS.map(|key| self.rate(key));
        format!(
            "{:>7.1}s {gen0:>8.1} {gen1:>8.1} {gen2:>8.1} {:>7} {:>12} {:>11} {:>11}",
            time_ns as f64 / 1e9,
            percent(self.gain("total_pause_ns"), self.span_ns),
            bytes(self.rate("total_allocated_bytes") as u64),
            bytes(self.now("heap_size_bytes")),
            self.after.resident_bytes.map(bytes).unwrap_or_default(),
        )
    }

    fn write_dotnet_totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let ([all, gen1, gen2], paused) =
            (GENERATIONS.map(|key| self.gain(key)), self.gain("total_pause_ns"));
        let all = counted(all, "collection", "collections");
        writeln!(out, "  {all}: {gen1} took in generation 1, and {gen2} generation 2")?;
        writeln!(
            out,
            "  {} paused, {} of the time",
            duration(paused),
            percent(paused, self.span_ns)
        )?;
        writeln!(out, "  {} allocated", bytes(self.gain("total_allocated_bytes")))
    }

    /// A row of rates, for a span that ends this long after the start.
    pub fn row(&self, time_ns: u64) -> String {
        if self.after.is_dotnet() {
            return self.dotnet_row(time_ns);
        }
        let [minor, major, allocated, freed] =
            ["minor_gc_count", "major_gc_count", "total_allocated_objects", "total_freed_objects"]
                .map(|key| self.rate(key));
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
        if self.after.is_dotnet() {
            return self.write_dotnet_totals(out);
        }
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
