//! `stackbraid doctor`

use std::process::ExitCode;

use anyhow::{Context, Result};
use stackbraid_inspect::doctor::{examine_machine, examine_process, try_backends};
use stackbraid_profile::text::printable;

use crate::arguments::Doctor;
use crate::files;
use crate::launch;

/// Fails if no backend works.
pub fn run(arguments: &Doctor) -> Result<ExitCode> {
    // With no process to try the backends on, use a child that is held back and never runs anything.
    let (child, _gate) =
        launch::prepare(std::process::Command::new("true")).context("can't start a process")?;
    let process = arguments.pid.map(examine_process).transpose();
    let backends = match arguments.pid {
        Some(pid) if process.is_ok() => try_backends(pid),
        _ => try_backends(child.pid()),
    };
    let works = backends.iter().any(|backend| backend.cure.is_none());

    let sections =
        [Some(examine_machine()), Some(backends), process.as_ref().ok().cloned().flatten()];
    files::write_result(None, |out| {
        for (index, findings) in sections.iter().flatten().enumerate() {
            out.write_all(if index > 0 { b"\n" } else { b"" })?;
            for finding in findings {
                let mark = if finding.cure.is_some() { "!!" } else { "ok" };
                writeln!(out, "{mark}  {:<20} {}", finding.subject, printable(&finding.found))?;
                finding
                    .cure
                    .iter()
                    .try_for_each(|cure| writeln!(out, "{:25}{}", "", printable(cure)))?;
            }
        }
        Ok(())
    })?;
    process?;
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
