//! What `top` shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crossterm::style::{Color, Stylize};
use stackbraid_profile::{Clock, HeapReading, Kind, Start};
use stackbraid_report::View;
use stackbraid_report::heap::bytes;
use stackbraid_report::text::{counted, duration, percent};

use super::controls::{Controls, Pane};
use super::table::{Column, Keep, Line, Span, Table, clipped, span};
use super::tally::{Doing, Function, Tally, ThreadTimes, Time, Times};
use super::window::Window;

/// A kind of wait is listed if this many threads are in it on average.
const FEWEST_WAITING: f64 = 0.005;
/// A thread has work if it runs for this share of the time.
const LEAST_BUSY: f64 = 0.003;

fn named(function: &Function) -> Span {
    let colour = match function.kind {
        Kind::Ruby => Color::DarkRed,
        Kind::Cfunc => Color::DarkYellow,
        Kind::Native => Color::DarkCyan,
        Kind::Jit => Color::DarkGreen,
        Kind::Dotnet => Color::DarkMagenta,
        Kind::Gap => Color::DarkGrey,
    };
    span(&function.name).with(colour)
}

fn words(doing: Doing) -> &'static str {
    match doing {
        Doing::Running => "running",
        Doing::WaitingForCpu => "waiting for CPU",
        Doing::WaitingForGvl => "waiting for GVL",
        Doing::BlockedWithGvl => "blocked with GVL",
        Doing::Blocked => "blocked",
    }
}

fn coloured(doing: Doing, text: impl AsRef<str>) -> Span {
    match doing {
        Doing::Running => span(text).dark_green(),
        Doing::WaitingForCpu | Doing::WaitingForGvl => span(text).dark_yellow(),
        Doing::BlockedWithGvl => span(text).red().bold(),
        Doing::Blocked => span(text),
    }
}

fn path(methods: &[Function]) -> Span {
    span(methods.iter().map(|method| &*method.name).collect::<Vec<_>>().join(" ← "))
}

fn label(text: &str) -> Span {
    span(format!("{text:9}")).bold()
}

fn title(tally: &Tally, elapsed_ns: u64, width: usize) -> Line {
    let seconds = elapsed_ns / 1_000_000_000;
    let mut facts = String::new();
    let first = tally.processes.values().next();
    facts.extend(first.map(|first| format!("  pid {}", first.pid)));
    facts.extend(
        (tally.processes.len() > 1).then(|| format!(" and {} more", tally.processes.len() - 1)),
    );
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
    text.extend((tally.partial > 0).then(|| format!(", {} partial", tally.partial)));
    text.extend((tally.lost > 0).then(|| format!(", {} lost", tally.lost)));
    vec![label("CPU"), span(text)]
}

/// How many threads are in each state, on average.
fn states(tally: &Tally) -> Line {
    let mut line = vec![label("Threads")];
    for doing in [
        Doing::Running,
        Doing::BlockedWithGvl,
        Doing::WaitingForGvl,
        Doing::WaitingForCpu,
        Doing::Blocked,
    ] {
        let ns: u64 = tally.times.values().filter_map(|times| times.by_state.get(&doing)).sum();
        let threads = ns as f64 / tally.length_ns.max(1) as f64;
        if threads >= 0.05 || doing == Doing::Running {
            line.extend((line.len() > 1).then(|| span(", ")));
            line.push(coloured(doing, format!("{threads:.1} {}", words(doing))));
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
    work.extend((pause > 0).then(|| format!(", longest pause {}", duration(pause))));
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

/// The method that most of a time came from.
fn origin(time: &Time) -> String {
    let heaviest = time.under.iter().max_by_key(|&(method, ns)| (ns, method));
    heaviest.map_or(String::new(), |(method, &ns)| match 100 * ns / time.ns.max(1) {
        90.. => method.name.to_string(),
        share @ 30.. => format!("{} ({share}%)", method.name),
        _ => "(many)".to_owned(),
    })
}

fn functions(tally: &Tally, by_total: bool) -> Table {
    let mut functions: Vec<_> = tally.functions.iter().collect();
    let rank = |Times { own, total }: &Times| {
        if by_total { (total.ns, own.ns) } else { (own.ns, total.ns) }
    };
    functions.sort_by_key(|&(function, times)| (Reverse(rank(times)), function));
    let row = |(function, Times { own, total }): (&Function, &Times)| {
        vec![
            span(percent(own.ns, tally.cpu_ns)),
            span(percent(total.ns, tally.cpu_ns)),
            named(function),
            span(origin(if by_total || own.ns == 0 { total } else { own })),
            span(
                function.place.as_deref().and_then(|place| place.rsplit('/').next()).unwrap_or(""),
            )
            .dim(),
        ]
    };
    let columns = vec![
        (if by_total { "  SELF" } else { " SELF▼" }, Column::Number),
        (if by_total { "TOTAL▼" } else { " TOTAL" }, Column::Number),
        ("FUNCTION", Column::Text(Keep::End)),
        ("UNDER", Column::Text(Keep::End)),
        ("IN", Column::Extra(Keep::Start)),
    ];
    Table { columns, rows: functions.into_iter().map(row).collect() }
}

/// Idle threads wait the longest. So the waits that stop other threads come first, and then those
/// of threads that have work.
fn waits(tally: &Tally) -> Table {
    let threads = |ns: u64| ns as f64 / tally.length_ns.max(1) as f64;
    let mut sums = BTreeMap::<_, (u64, u64)>::new();
    for ((thread, wait), &ns) in &tally.waits {
        let running_ns = tally.times[thread].by_state.get(&Doing::Running).copied().unwrap_or(0);
        let (of_busy, of_all) = sums.entry(wait).or_default();
        *of_busy += if threads(running_ns) >= LEAST_BUSY { ns } else { 0 };
        *of_all += ns;
    }
    let mut waits: Vec<_> =
        sums.into_iter().filter(|&(_, (_, ns))| threads(ns) >= FEWEST_WAITING).collect();
    waits.sort_by_key(|&(wait, sums)| (wait.0 != Doing::BlockedWithGvl, Reverse(sums)));
    let rows = waits.into_iter().map(|((doing, methods), (_, ns))| {
        vec![span(format!("{:.2}", threads(ns))), coloured(*doing, words(*doing)), path(methods)]
    });
    let columns = vec![
        ("THREADS", Column::Number),
        ("WAIT", Column::Number),
        ("IN", Column::Text(Keep::Start)),
    ];
    Table { columns, rows: rows.collect() }
}

fn threads(tally: &Tally) -> Table {
    let ns = |times: &ThreadTimes, doing| times.by_state.get(&doing).copied().unwrap_or(0);
    let has_gvl = tally.threads.values().any(|thread| thread.ractor.is_some());
    let mut threads: Vec<_> = tally
        .times
        .iter()
        .filter_map(|(key, times)| Some((tally.threads.get(key)?, times)))
        .collect();
    threads.sort_by_key(|(_, times)| {
        Reverse(ns(times, Doing::Running) + ns(times, Doing::BlockedWithGvl))
    });
    let rows = threads.into_iter().filter_map(|(thread, times)| {
        let (_, (doing, methods)) = times.latest.as_ref()?;
        let share = |doing| {
            span(format!("{:.0}%", 100.0 * ns(times, doing) as f64 / tally.length_ns.max(1) as f64))
        };
        let mut row = vec![
            span(tally.processes.get(&thread.process)?.pid.to_string()),
            span(&thread.name),
            share(Doing::Running),
        ];
        row.extend(has_gvl.then(|| share(Doing::WaitingForGvl)));
        row.extend([coloured(*doing, words(*doing)), path(methods)]);
        Some(row)
    });
    let mut columns = vec![
        ("    PID", Column::Number),
        ("THREAD", Column::Text(Keep::Start)),
        (" CPU", Column::Number),
    ];
    columns.extend(has_gvl.then_some(("GVL WAIT", Column::Number)));
    columns.extend([("LAST SEEN", Column::Number), ("IN", Column::Text(Keep::Start))]);
    Table { columns, rows: rows.collect() }
}

/// All but the keys, in this many columns and rows at most.
pub fn body(
    window: &Window,
    controls: &mut Controls,
    (width, height): (usize, usize),
) -> Vec<Line> {
    let Some((start, elapsed_ns)) = window.progress() else {
        return vec![vec![span("Sampling…")]];
    };
    let tally = window.sum();
    let mut lines = vec![title(&tally, elapsed_ns, width), cpu(&tally, start)];
    lines.extend((start.clock == Clock::Wall).then(|| states(&tally)));
    lines.extend(collector(&tally));
    lines.extend(
        tally
            .warnings
            .iter()
            .take(2)
            .map(|warning| vec![label("Warning"), span(warning).dark_yellow()]),
    );

    let panes =
        controls.only.map_or(vec![Pane::Functions, Pane::Waits, Pane::Threads], |only| vec![only]);
    let table = |pane| match pane {
        Pane::Functions => functions(&tally, controls.sorts_by_total),
        Pane::Waits => waits(&tally),
        Pane::Threads => threads(&tally),
    };
    let mut tables: Vec<_> = panes.into_iter().map(table).collect();
    tables.retain(|table| !table.rows.is_empty() || controls.only.is_some());
    // Each has a blank line and a heading. The first takes the rows that the others leave.
    let mut room = height.saturating_sub(lines.len() + 2 * tables.len());
    let share = room / if tables.len() > 2 { 4 } else { 3 };
    for table in tables.iter_mut().skip(1) {
        table.rows.truncate(share);
        room -= table.rows.len();
    }
    if let Some(first) = tables.first_mut() {
        controls.skipped = controls.skipped.min(first.rows.len().saturating_sub(room));
        first.rows.drain(..controls.skipped);
        first.rows.truncate(room);
    }
    for table in tables {
        lines.push(Vec::new());
        lines.extend(table.lines(width));
    }
    lines.into_iter().take(height).map(|line| clipped(line, width)).collect()
}

pub fn screen(
    window: &Window,
    controls: &mut Controls,
    (width, height): (usize, usize),
) -> Vec<Line> {
    let mut lines = body(window, controls, (width, height - 1));
    lines.resize(height - 1, Vec::new());
    let view = match window.lens().view {
        View::Mixed => "mixed",
        View::Ruby => "ruby",
        View::Native => "native",
        View::All => "all",
    };
    let keys = [
        ("q", span("quit")),
        ("s", span(if controls.sorts_by_total { "sort: total" } else { "sort: self" })),
        ("v", span(format!("view: {view}"))),
        ("t", span("tables")),
        ("↑↓", span("scroll")),
        ("p", if controls.is_paused { span("PAUSED").dark_yellow().bold() } else { span("pause") }),
    ];
    let keys = keys.into_iter().flat_map(|(key, meaning)| {
        [span(format!(" {key} ")).reverse(), span(" "), meaning, span(" ")]
    });
    lines.push(clipped(keys.collect(), width));
    lines
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use stackbraid_profile::*;
    use stackbraid_report::Lens;

    use super::{Controls, View, Window, body};
    use crate::segment::Cutter;
    use crate::top::table::plain;

    #[test]
    fn a_runtime_with_no_gvl_and_no_figures_has_no_word_of_them() {
        let mut cutter = Cutter::default();
        let runtime = Some(RuntimeVersion { name: "dotnet".into(), version: "10.0.1".into() });
        cutter.event(Event::Process(Process {
            pid: 7,
            title: "shop ".repeat(5000),
            runtime,
            key: 0,
        }));
        cutter.event(Event::Thread(Thread { name: ".NET TP Worker".into(), ..Thread::default() }));
        for (state, samples, leaf) in [(State::Running, 1, "memcpy"), (State::Blocked, 0, "futex")]
        {
            let frames = [
                (Kind::Dotnet, "Shop.Main"),
                (Kind::Dotnet, "Shop.Cart.Total"),
                (Kind::Native, leaf),
            ];
            let activity = Activity { state, holds_gvl: None, gc: None, quality: Quality::Exact };
            let weights = Weights {
                samples,
                cpu_ns: samples * 500_000_000,
                wall_ns: 500_000_000,
                allocations: 0,
            };
            let stack = frames.map(|(kind, name)| Rc::new(Frame::new(kind, name)));
            cutter.sample(&Sample { thread: 0, start_ns: 0, activity, weights }, &stack);
        }
        let mut window = Window::new(Lens { view: View::Mixed, recovered: true });
        window.add(cutter.cut(1_000_000_000));
        let lines = body(&window, &mut Controls::default(), (80, 24));
        let text = lines
            .iter()
            .map(plain)
            .collect::<Vec<_>>()
            .join(" ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for words in [
            "… pid 7, dotnet 10.0.1",
            "0.5 running, 0.5 blocked",
            "100.0% 100.0% memcpy Shop.Cart.Total",
            "0.50 blocked Shop.Cart.Total ← Shop.Main",
            "7 .NET TP Worker 50%",
        ] {
            assert!(text.contains(words), "{words} in {text}");
        }
        assert!(!text.contains("GVL") && !text.contains("GC"), "{text}");
    }
}
