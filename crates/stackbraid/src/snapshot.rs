//! `stackbraid snapshot`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackbraid_recorder::{InspectOptions, Inspector};
use stackbraid_report::inspection::Printer;

use crate::arguments::{Snapshot, TextOrJson};
use crate::{files, warn};

pub fn run(arguments: &Snapshot) -> Result<ExitCode> {
    ensure!(
        !arguments.side_by_side || arguments.format == TextOrJson::Text,
        "--side-by-side is for text, not for --format json"
    );
    let read = || {
        let mut inspector = Inspector::new(InspectOptions {
            fibers: arguments.fibers,
            subprocesses: arguments.subprocesses,
        });
        let inspections = match (arguments.target.pid, &arguments.target.core) {
            (Some(pid), _) => inspector.process(pid),
            (_, core) => inspector
                .core(core.as_ref().expect("clap requires one of the two"))
                .map(|one| vec![one]),
        };
        inspector.take_warnings().iter().for_each(warn);
        let inspections = inspections?;

        let colour = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut printer = Printer { lens: arguments.frames.lens(), debug: &mut |_| None, colour };
        let mut text = Vec::new();
        for (index, inspection) in inspections.iter().enumerate() {
            match arguments.format {
                TextOrJson::Json => printer.write_json(inspection, &mut text)?,
                TextOrJson::Text => {
                    text.extend((index > 0).then_some(b'\n'));
                    printer.write_text(inspection, arguments.side_by_side, &mut text)?;
                }
            }
        }
        anyhow::Ok(text)
    };
    // The tracing thread ends before we write, so a slow reader can't keep a thread stopped.
    let text = crate::on_own_thread(read)?;
    files::write_result(None, |out| out.write_all(&text))?;
    Ok(ExitCode::SUCCESS)
}
