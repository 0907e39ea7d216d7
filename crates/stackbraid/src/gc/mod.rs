//! `stackbraid gc`

mod events;
mod serve;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackbraid_export::{json, prometheus};
use stackbraid_inspect::HeapReader;
use stackbraid_profile::HeapFigures;
use stackbraid_report::gc::write_figures;

use crate::arguments::{Gc, GcFormat};
use crate::files;
use crate::messages::warn;

pub fn run(arguments: &Gc) -> Result<ExitCode> {
    let mut reader = HeapReader::default();
    let read = match (arguments.target.pid, &arguments.target.core) {
        (Some(pid), _)
            if arguments.listen.is_some() || arguments.format == GcFormat::Prometheus =>
        {
            reader.family(pid)
        }
        (Some(pid), _) => reader.process(pid).map(|figures| vec![(pid, figures)]),
        (_, core) => {
            reader.core(core.as_ref().expect("clap requires one of the two")).map(|one| vec![one])
        }
    };
    reader.take_warnings().iter().for_each(warn);
    let mut processes = read?;
    let is_lasting = arguments.events || arguments.watch.is_some() || arguments.duration.is_some();
    match (arguments.target.pid, &arguments.listen) {
        (Some(pid), Some(address)) => serve::run(pid, address, arguments.duration, &mut reader)?,
        (Some(pid), _) if is_lasting => {
            ensure!(
                arguments.format != GcFormat::Prometheus,
                "--format prometheus prints the figures once; to keep them coming, use --listen"
            );
            match arguments.events {
                true => events::run(pid, arguments)?,
                false => watch::run(pid, processes.remove(0).1, arguments, &mut reader)?,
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
    let (pid, figures) = &processes[0];
    match format {
        GcFormat::Text => write_figures(figures, out),
        GcFormat::Json => json::write_heap_figures(*pid, figures, out),
        GcFormat::Prometheus => prometheus::write(processes, out),
    }
}
