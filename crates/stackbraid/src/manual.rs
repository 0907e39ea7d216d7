//! `stackbraid completions` and `stackbraid manual`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::arguments::{Arguments, Completions, Manual};
use crate::files::write_result;

pub fn write_completions(arguments: &Completions) -> Result<ExitCode> {
    // The generator panics if it can't write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Arguments::command(), "stackbraid", &mut script);
    write_result(None, |out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_pages(Manual { directory }: &Manual) -> Result<ExitCode> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Arguments::command(), directory))
        .with_context(|| format!("can't write man pages in {}", directory.display()))?;
    Ok(ExitCode::SUCCESS)
}
