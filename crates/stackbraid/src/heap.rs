//! `stackbraid heap`, and `diff` of two of its results.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use stackbraid_export::json;
use stackbraid_inspect::Loader;
use stackbraid_inspect::heap::HeapCopy;
use stackbraid_profile::holders::HeapProfile;
use stackbraid_profile::text::duration;
use stackbraid_report::heap::growth::Growth;
use stackbraid_report::heap::{html, text};

use crate::arguments::{Diff, DiffFormat, Heap, HeapFormat};
use crate::files::{self, OutputFile};
use crate::messages::{tell, warn};

pub fn run(arguments: &Heap) -> Result<ExitCode> {
    let file = arguments.output.as_deref().filter(|path| !files::is_standard_output(path));
    let format = arguments.format.or(file.and_then(HeapFormat::of)).unwrap_or(HeapFormat::Text);
    if let Some(file) = file {
        let is_input =
            arguments.target.core.as_ref().is_some_and(|core| files::is_same_file(core, file));
        ensure!(!is_input, "{} is the core file; choose another --output", file.display());
        // No process is stopped for a result that can't be written.
        if !file.exists() {
            OutputFile::create(file, false).map_err(|error| files::write_error(file, error))?;
        }
    }
    // If memory runs out after all, the kernel is to end us and not the target.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut loader = Loader::default();
    let heap = read(arguments, &mut loader);
    loader.warnings.iter().for_each(warn);
    let heap = heap?;
    if let Some(pause) = heap.pause_s.filter(|_| file.is_some() || format != HeapFormat::Text) {
        tell(format_args!(
            "process {} was stopped for {}",
            heap.pid,
            duration((pause * 1e9) as u64)
        ));
    }
    files::write_result(file, |out| match format {
        HeapFormat::Text => text::write(&heap, out),
        HeapFormat::Json => json::write_heap(&heap, out),
        HeapFormat::Html => html::write(&heap, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn read(arguments: &Heap, loader: &mut Loader) -> Result<HeapProfile> {
    let copy = match (arguments.target.pid, &arguments.target.core) {
        (Some(pid), _) => HeapCopy::of_process(pid, loader)?,
        (_, core) => {
            HeapCopy::of_core(core.as_ref().expect("clap requires one of the two"), loader)?
        }
    };
    Ok(copy.profile(arguments.values, loader)?)
}

/// The heap in a file; `None` if it holds something else.
fn load(path: &Path) -> Result<Option<HeapProfile>> {
    // A pipe could not be read again, as a profile.
    let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return Ok(None) };
    json::read_heap(BufReader::new(file)).with_context(|| {
        format!(
            "{} is JSON, but not a whole heap from `stackbraid heap --format json`",
            path.display()
        )
    })
}

/// Compares two heaps; `None` if the files are something else.
pub fn diff(arguments: &Diff) -> Result<Option<ExitCode>> {
    let (before, after) = match (load(&arguments.before)?, load(&arguments.after)?) {
        (Some(before), Some(after)) => (before, after),
        (None, None) => return Ok(None),
        (before, _) => {
            let other = if before.is_some() { &arguments.after } else { &arguments.before };
            std::fs::metadata(other).with_context(|| format!("can't read {}", other.display()))?;
            bail!("{} is not a heap, and a heap can be compared only with another", other.display())
        }
    };
    let (growth, output) = (Growth::between(&before, &after), arguments.output.as_deref());
    match arguments.format.or(output.and_then(DiffFormat::of)).unwrap_or(DiffFormat::Summary) {
        DiffFormat::Summary => files::write_result(output, |out| growth.write_text(out))?,
        DiffFormat::Json => files::write_result(output, |out| growth.write_json(out))?,
        _ => bail!("heaps are compared as --format summary or json"),
    }
    if let Some(limit) = arguments.fail_above {
        let grown = after.bytes as f64 / before.bytes.max(1) as f64 - 1.0;
        let [found, allowed] = [grown, limit].map(|part| 100.0 * part);
        ensure!(
            found <= allowed,
            "the objects grew by {found:.0}%, and --fail-above allows {allowed}%"
        );
    }
    Ok(Some(ExitCode::SUCCESS))
}
