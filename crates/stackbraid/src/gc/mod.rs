//! `stackbraid gc`

mod events;
mod serve;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackbraid_export::{json, prometheus};
use stackbraid_inspect::{HeapReader, Relatives};
use stackbraid_profile::HeapFigures;
use stackbraid_report::gc::write_figures;

use crate::arguments::{Gc, GcFormat};
use crate::files;
use crate::messages::warn;

pub fn run(arguments: &Gc) -> Result<ExitCode> {
    let mut reader = HeapReader::default();
    let is_for_prometheus = arguments.listen.is_some() || arguments.format == GcFormat::Prometheus;
    let relatives = arguments.subprocesses.or(if is_for_prometheus {
        Relatives::All
    } else {
        Relatives::Workers
    });
    let read = match (arguments.target.pid, &arguments.target.core) {
        (Some(pid), _) => reader.family(pid, relatives),
        (_, core) => {
            reader.core(core.as_ref().expect("clap requires one of the two")).map(|one| vec![one])
        }
    };
    reader.take_warnings().iter().for_each(warn);
    let processes = read?;
    let is_lasting = arguments.events || arguments.watch.is_some() || arguments.duration.is_some();
    match (arguments.target.pid, &arguments.listen) {
        (Some(pid), Some(address)) => {
            serve::run(pid, relatives, address, arguments.duration, &mut reader)?
        }
        (Some(pid), _) if is_lasting => {
            ensure!(
                arguments.format != GcFormat::Prometheus,
                "--format prometheus prints the figures once; to keep them coming, use --listen"
            );
            match arguments.events {
                true => events::run(pid, processes.len() > 1, arguments)?,
                false => watch::run(pid, relatives, processes, arguments, &mut reader)?,
            }
        }
        _ => files::write_result(None, |out| write(&processes, arguments.format, out))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn write(
    processes: &[(u32, HeapFigures)],
    format: GcFormat,
    out: &mut dyn Write,
) -> io::Result<()> {
    if format == GcFormat::Prometheus {
        return prometheus::write(processes, out);
    }
    for (index, (pid, figures)) in processes.iter().enumerate() {
        if format == GcFormat::Json {
            json::write_heap_figures(*pid, figures, out)?;
            continue;
        }
        if processes.len() > 1 {
            writeln!(out, "{}Process {pid}\n", if index > 0 { "\n" } else { "" })?;
        }
        write_figures(figures, out)?;
    }
    Ok(())
}
