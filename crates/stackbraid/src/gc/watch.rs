//! A row of rates for each interval, and the totals at the end.

use anyhow::{Result, ensure};
use stackbraid_export::json::write_heap_figures;
use stackbraid_inspect::{Error, HeapReader};
use stackbraid_profile::HeapFigures;
use stackbraid_recorder::now_ns;
use stackbraid_report::gc::rates;

use crate::arguments::{Gc, GcFormat, nanoseconds};
use crate::files::write_result;
use crate::messages::tell;
use crate::signals::Signals;

const SHORTEST_INTERVAL_NS: u64 = 1_000_000;

pub fn run(pid: u32, first: HeapFigures, arguments: &Gc, reader: &mut HeapReader) -> Result<()> {
    let (signals, start_ns, is_json) =
        (Signals::take_over()?, now_ns(), arguments.format == GcFormat::Json);
    let (interval_ns, length_ns) = (
        arguments.watch.map_or(u64::MAX, nanoseconds),
        arguments.duration.map_or(u64::MAX, nanoseconds),
    );
    ensure!(interval_ns >= SHORTEST_INTERVAL_NS, "--watch must be 1ms or longer");
    write_result(None, |out| {
        if is_json {
            write_heap_figures(pid, &first, out)
        } else {
            writeln!(out, "{}", rates::HEADING)
        }
    })?;
    let (mut last, mut last_ns) = (first.clone(), 0);
    while last_ns < length_ns {
        let due_ns = (last_ns / interval_ns + 1).saturating_mul(interval_ns).min(length_ns);
        let is_interrupted = signals.sleep_until(start_ns.saturating_add(due_ns)).is_some();
        let (figures, time_ns) = match reader.process(pid) {
            Err(Error::Access(_)) => {
                tell(format_args!("process {pid} has exited"));
                break;
            }
            figures => (figures?, now_ns() - start_ns),
        };
        let change = rates::Change { before: &last, after: &figures, span_ns: time_ns - last_ns };
        write_result(None, |out| {
            if is_json {
                write_heap_figures(pid, &figures, out)
            } else {
                writeln!(out, "{}", change.row(time_ns))
            }
        })?;
        (last, last_ns) = (figures, time_ns);
        if is_interrupted {
            break;
        }
    }
    let totals = rates::Change { before: &first, after: &last, span_ns: last_ns };
    write_result(None, |out| if is_json { Ok(()) } else { totals.write_totals(out) })
}
