//! A row of rates for each interval, and the totals at the end.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use stackbraid_export::json::write_heap_figures;
use stackbraid_inspect::{Error, HeapReader, Relatives};
use stackbraid_profile::HeapFigures;
use stackbraid_recorder::now_ns;
use stackbraid_report::gc::{PidColumn, rates};

use crate::arguments::{Gc, GcFormat, nanoseconds};
use crate::files::write_result;
use crate::messages::tell;
use crate::signals::Signals;

const SHORTEST_INTERVAL_NS: u64 = 1_000_000;

/// A process's figures, and when they were read.
#[derive(Clone)]
struct Reading(u64, HeapFigures);

fn change<'a>(before: &'a Reading, after: &'a Reading) -> rates::Change<'a> {
    rates::Change { before: &before.1, after: &after.1, span_ns: after.0 - before.0 }
}

pub fn run(
    pid: u32,
    relatives: Relatives,
    first: Vec<(u32, HeapFigures)>,
    arguments: &Gc,
    reader: &mut HeapReader,
) -> Result<()> {
    let (signals, start_ns, is_json) =
        (Signals::take_over()?, now_ns(), arguments.format == GcFormat::Json);
    let (interval_ns, length_ns) = (
        arguments.watch.map_or(u64::MAX, nanoseconds),
        arguments.duration.map_or(u64::MAX, nanoseconds),
    );
    ensure!(interval_ns >= SHORTEST_INTERVAL_NS, "--watch must be 1ms or longer");
    // Rows that begin without pids can't take in a later worker.
    let column = PidColumn(first.len() > 1 || relatives == Relatives::All);
    let relatives = if column.0 { relatives } else { Relatives::None };
    write_result(None, |out| {
        if is_json {
            first.iter().try_for_each(|(pid, figures)| write_heap_figures(*pid, figures, out))
        } else {
            writeln!(out, "{}{}", column.cell("pid"), rates::heading(&first[0].1))
        }
    })?;
    let both = |reading: Reading| (reading.clone(), reading);
    let mut first_and_last: BTreeMap<_, _> =
        first.into_iter().map(|(pid, figures)| (pid, both(Reading(0, figures)))).collect();
    let mut time_ns = 0;
    while time_ns < length_ns {
        let due_ns = (time_ns / interval_ns + 1).saturating_mul(interval_ns).min(length_ns);
        let is_interrupted = signals.sleep_until(start_ns.saturating_add(due_ns)).is_some();
        let processes = match reader.family(pid, relatives) {
            Err(Error::Access(_)) => {
                tell(format_args!("process {pid} has exited"));
                break;
            }
            processes => processes?,
        };
        time_ns = now_ns() - start_ns;
        for (pid, figures) in processes {
            let now = Reading(time_ns, figures);
            let (_, last) = first_and_last.entry(pid).or_insert_with(|| both(now.clone()));
            write_result(None, |out| match change(last, &now) {
                _ if is_json => write_heap_figures(pid, &now.1, out),
                rates::Change { span_ns: 0, .. } => Ok(()),
                change => writeln!(out, "{}{}", column.cell(pid), change.row(time_ns)),
            })?;
            *last = now;
        }
        if is_interrupted {
            break;
        }
    }
    if !is_json {
        for (pid, (first, last)) in &first_and_last {
            let whose = if column.0 { format!(" of process {pid}") } else { String::new() };
            write_result(None, |out| change(first, last).write_totals(&whose, out))?;
        }
    }
    Ok(())
}
