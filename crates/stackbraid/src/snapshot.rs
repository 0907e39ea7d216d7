//! `stackbraid snapshot`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackbraid_export::json;
use stackbraid_inspect::{InspectOptions, Inspector, Relatives};
use stackbraid_recorder::{DebugInfo, on_tracing_thread};
use stackbraid_report::snapshot::Printer;

use crate::arguments::{Snapshot, TextOrJson};
use crate::files;
use crate::messages::warn;

pub fn run(arguments: &Snapshot) -> Result<ExitCode> {
    ensure!(
        !arguments.side_by_side || arguments.format == TextOrJson::Text,
        "--side-by-side is for text, not for --format json"
    );
    // The tracing thread ends before we write, so a slow reader can't keep a thread stopped.
    let text = on_tracing_thread(|| {
        let options = InspectOptions {
            fibers: arguments.fibers,
            relatives: arguments.subprocesses.or(Relatives::Workers),
            locals: arguments.locals,
            values: arguments.values,
        };
        let mut inspector =
            Inspector::new(options, DebugInfo::new(arguments.debug.directories.clone()));
        let text = read(arguments, &mut inspector);
        inspector.take_warnings().iter().for_each(warn);
        text
    })?;
    files::write_result(None, |out| out.write_all(&text))?;
    Ok(ExitCode::SUCCESS)
}

fn read(arguments: &Snapshot, inspector: &mut Inspector) -> Result<Vec<u8>> {
    let inspections = match (arguments.target.pid, &arguments.target.core) {
        (Some(pid), _) => inspector.process(pid)?,
        (_, core) => vec![inspector.core(core.as_ref().expect("clap requires one of the two"))?],
    };
    let colour = io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut printer = Printer {
        filter: arguments.frames.filter(),
        debug: &mut |at| inspector.source(at),
        colour,
    };
    let mut text = Vec::new();
    for (index, inspection) in inspections.iter().enumerate() {
        match arguments.format {
            TextOrJson::Json => {
                json::write_snapshot(inspection, printer.filter, printer.debug, &mut text)?
            }
            TextOrJson::Text => {
                if index > 0 {
                    text.push(b'\n');
                }
                printer.write_text(inspection, arguments.side_by_side, &mut text)?;
            }
        }
    }
    Ok(text)
}
