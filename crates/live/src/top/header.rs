//! The lines above `top`'s tables.

use crossterm::style::Stylize;
use stackbraid_profile::text::{bytes, counted, duration, percent};
use stackbraid_profile::{Clock, HeapReading, Start};

use super::states::{coloured, words};
use super::table::{Line, Span, clipped, span};
use super::tally::{Tally, ThreadState};

pub fn lines(tally: &Tally, start: &Start, elapsed_ns: u64, width: usize) -> Vec<Line> {
    let mut lines = vec![title(tally, elapsed_ns, width), cpu(tally, start)];
    if start.clock == Clock::Wall {
        lines.push(states(tally));
    }
    lines.extend(collector(tally));
    lines.extend(
        tally
            .warnings
            .iter()
            .take(2)
            .map(|warning| vec![label("Warning"), span(warning).dark_yellow()]),
    );
    lines
}

fn label(text: &str) -> Span {
    span(format!("{text:9}")).bold()
}

fn title(tally: &Tally, elapsed_ns: u64, width: usize) -> Line {
    let seconds = elapsed_ns / 1_000_000_000;
    let mut facts = String::new();
    let first = tally.processes.values().next();
    facts.extend(first.map(|first| format!("  pid {}", first.pid)));
    if tally.processes.len() > 1 {
        facts += &format!(" and {} more", tally.processes.len() - 1);
    }
    let runtime = tally.processes.values().find_map(|process| process.runtime.as_ref());
    facts.extend(runtime.map(|runtime| format!(", {} {}", runtime.name, runtime.version)));
    facts += &format!(", {}:{:02}", seconds / 60, seconds % 60);
    let name = span(first.map_or("stackbraid", |first| &first.title)).bold();
    let mut line = clipped(vec![name], width.saturating_sub(facts.len()));
    line.push(span(facts));
    line
}

fn cpu(tally: &Tally, start: &Start) -> Line {
    let mut text = format!(
        "{:.0}% over the last {}: {} by {} at {} Hz",
        100.0 * tally.cpu_ns as f64 / tally.length_ns.max(1) as f64,
        duration(tally.length_ns),
        counted(tally.samples, "sample", "samples"),
        start.backend,
        start.rate_hz,
    );
    if tally.partial > 0 {
        text += &format!(", {} partial", tally.partial);
    }
    if tally.lost > 0 {
        text += &format!(", {} lost", tally.lost);
    }
    vec![label("CPU"), span(text)]
}

/// How many threads are in each state, on average.
fn states(tally: &Tally) -> Line {
    let mut line = vec![label("Threads")];
    for state in [
        ThreadState::Running,
        ThreadState::BlockedWithGvl,
        ThreadState::WaitingForGvl,
        ThreadState::WaitingForCpu,
        ThreadState::Blocked,
        ThreadState::Idle,
    ] {
        let ns: u64 = tally.times.values().filter_map(|times| times.by_state.get(&state)).sum();
        let threads = ns as f64 / tally.length_ns.max(1) as f64;
        if threads >= 0.05 || state == ThreadState::Running {
            if line.len() > 1 {
                line.push(span(", "));
            }
            line.push(coloured(state, format!("{threads:.1} {}", words(state))));
        }
    }
    line
}

/// Nothing for a runtime whose collector can't be read.
fn collector(tally: &Tally) -> Vec<Line> {
    let (collector, seconds) = (&tally.collector, tally.length_ns.max(1) as f64 / 1e9);
    if collector.readings.is_empty() {
        return Vec::new();
    }
    let mut work = format!(
        "{} of CPU time, {:.1} minor/s, {:.1} major/s",
        percent(collector.cpu_ns, tally.cpu_ns),
        collector.minor as f64 / seconds,
        collector.major as f64 / seconds,
    );
    let pause = collector.longest_pause_ns;
    if pause > 0 {
        work += &format!(", longest pause {}", duration(pause));
    }
    let figure = |reading: &HeapReading, key| reading.figures.stat.number(key).unwrap_or(0);
    let (mut live, mut resident, mut allocated) = (0u64, 0u64, 0.0);
    for (first, last) in collector.readings.values() {
        live = live.saturating_add(figure(last, "heap_live_slots"));
        resident += last.figures.resident_bytes.unwrap_or(0);
        let [before, after] =
            [first, last].map(|reading| figure(reading, "total_allocated_objects"));
        allocated += after.saturating_sub(before) as f64 * 1e9
            / (last.time_ns - first.time_ns).max(1) as f64;
    }
    let heap =
        format!("{live} live slots, {allocated:.0} allocated/s, {} resident", bytes(resident));
    vec![vec![label("GC"), span(work)], vec![label("Heap"), span(heap)]]
}
