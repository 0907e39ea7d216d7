//! `top`'s tables.

use std::cmp::Reverse;

use crossterm::style::{Color, Stylize};
use stackbraid_profile::Kind;
use stackbraid_profile::text::{duration, percent};

use super::states::{coloured, words};
use super::table::{Column, Keep, Span, Table, span};
use super::tally::{Function, Tally, ThreadState, ThreadTimes, Time, Times};

/// A kind of wait is listed if this many threads are in it on average.
const FEWEST_WAITING: f64 = 0.005;

fn named(function: &Function) -> Span {
    let colour = match function.kind {
        Kind::Ruby => Color::DarkRed,
        Kind::Cfunc => Color::DarkYellow,
        Kind::Native => Color::DarkCyan,
        Kind::Jit => Color::DarkGreen,
        Kind::Dotnet => Color::DarkMagenta,
        Kind::Kernel => Color::DarkBlue,
        Kind::Gap => Color::DarkGrey,
    };
    span(&function.name).with(colour)
}

fn path(methods: &[Function]) -> Span {
    span(methods.iter().map(|method| &*method.name).collect::<Vec<_>>().join(" ← "))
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

pub fn endpoints(tally: &Tally) -> Table {
    let mut endpoints: Vec<_> = tally.endpoints.iter().collect();
    endpoints.sort_by_key(|(_, (spent, _))| Reverse(spent.total_ns()));
    let rows = endpoints.into_iter().map(|(name, &(spent, slowest_ns))| {
        let times = spent.parts().into_iter().chain([slowest_ns]);
        let cells = times.map(|ns| span(if ns == 0 { "-".into() } else { duration(ns) }));
        cells.chain([span(name)]).collect()
    });
    let titles = ["    CPU", "    GC", "CPU WAIT", "GVL WAIT", "BLOCKED", "SLOWEST"];
    let mut columns = titles.map(|title| (title, Column::Number)).to_vec();
    columns.push(("ENDPOINT", Column::Text(Keep::End)));
    Table { columns, rows: rows.collect() }
}

pub fn functions(tally: &Tally, by_total: bool) -> Table {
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

/// The waits that stop other threads come first.
pub fn waits(tally: &Tally) -> Table {
    let threads = |ns: u64| ns as f64 / tally.length_ns.max(1) as f64;
    let mut waits: Vec<_> =
        tally.waits.iter().filter(|&(_, &ns)| threads(ns) >= FEWEST_WAITING).collect();
    waits.sort_by_key(|&(wait, ns)| (wait.0 != ThreadState::BlockedWithGvl, Reverse(ns), wait));
    let rows = waits.into_iter().map(|((state, methods), &ns)| {
        vec![span(format!("{:.2}", threads(ns))), coloured(*state, words(*state)), path(methods)]
    });
    let columns = vec![
        ("THREADS", Column::Number),
        ("WAIT", Column::Number),
        ("IN", Column::Text(Keep::Start)),
    ];
    Table { columns, rows: rows.collect() }
}

pub fn threads(tally: &Tally) -> Table {
    let ns = |times: &ThreadTimes, state| times.by_state.get(&state).copied().unwrap_or(0);
    let has_gvl = tally.threads.values().any(|thread| thread.ractor.is_some());
    let mut threads: Vec<_> = tally
        .times
        .iter()
        .filter_map(|(key, times)| Some((tally.threads.get(key)?, times)))
        .collect();
    threads.sort_by_key(|(_, times)| {
        Reverse(ns(times, ThreadState::Running) + ns(times, ThreadState::BlockedWithGvl))
    });
    let rows = threads.into_iter().filter_map(|(thread, times)| {
        let (state, methods) = times.latest.as_ref()?;
        let share = |state| {
            span(format!("{:.0}%", 100.0 * ns(times, state) as f64 / tally.length_ns.max(1) as f64))
        };
        let mut row = vec![
            span(tally.processes.get(&thread.process)?.pid.to_string()),
            span(&thread.name),
            share(ThreadState::Running),
        ];
        if has_gvl {
            row.push(share(ThreadState::WaitingForGvl));
        }
        row.extend([coloured(*state, words(*state)), path(methods)]);
        Some(row)
    });
    let mut columns = vec![
        ("    PID", Column::Number),
        ("THREAD", Column::Text(Keep::Start)),
        (" CPU", Column::Number),
    ];
    if has_gvl {
        columns.push(("GVL WAIT", Column::Number));
    }
    columns.extend([("LAST SEEN", Column::Number), ("IN", Column::Text(Keep::Start))]);
    Table { columns, rows: rows.collect() }
}
