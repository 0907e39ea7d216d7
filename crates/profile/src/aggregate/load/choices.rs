//! Saying so when something was asked for that no recording has.

use std::collections::BTreeSet;

use crate::aggregate::Profile;
use crate::aggregate::pattern::Patterns;
use crate::text::printable;

/// Why a profile could not be made.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// No process has the id that was asked for.
    #[error("no process {0} is in the recording; it has {1}")]
    NoSuchProcess(u32, String),
    /// No thread has a name or id that was asked for.
    #[error("no thread `{0}` is in the recording; it has {1}")]
    NoSuchThread(String, String),
    /// No endpoint has a name that was asked for.
    #[error("no endpoint `{0}` is in the recording; it has {1}")]
    NoSuchEndpoint(String, String),
    /// No request has the id that was asked for.
    #[error(
        "no request {0} is in the chosen part of the recording; the summary and JSON list them"
    )]
    NoSuchRequest(u64),
    /// No frame has a name or file that was asked for.
    #[error("--focus `{0}` matches no function or file in this view of the recording")]
    NothingInFocus(String),
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let names: BTreeSet<String> = names.map(|name| printable(&name).into_owned()).collect();
    match names.len() {
        0 => "none".to_owned(),
        count => {
            let more = (count > 12).then(|| "and more".into());
            names.into_iter().take(12).chain(more).collect::<Vec<_>>().join(", ")
        }
    }
}

pub fn check(profile: &Profile) -> Result<(), LoadError> {
    let Profile { selection, processes, threads, endpoints, .. } = profile;
    if let Some(pid) = selection.process
        && processes.iter().all(|process| process.pid != pid)
    {
        let pids = processes.iter().map(|process| process.pid.to_string());
        return Err(LoadError::NoSuchProcess(pid, listed(pids)));
    }
    let choice = selection.thread_choice(threads.iter());
    let mut chosen = threads.iter().filter(|thread| choice.has(thread));
    if !selection.threads.is_empty()
        && !chosen.any(|thread| selection.has_process(processes[thread.process as usize].pid))
    {
        let names =
            threads.iter().map(|thread| thread.name.clone()).filter(|name| !name.is_empty());
        return Err(LoadError::NoSuchThread(selection.threads.join("` or `"), listed(names)));
    }
    let patterns = Patterns::among(&selection.endpoints, std::iter::empty());
    if !selection.endpoints.is_empty() && !endpoints.iter().any(|name| patterns.choose(name)) {
        let wanted = selection.endpoints.join("` or `");
        return Err(LoadError::NoSuchEndpoint(wanted, listed(endpoints.iter().cloned())));
    }
    match selection.request {
        Some(id) if profile.requests.is_empty() => Err(LoadError::NoSuchRequest(id)),
        _ => Ok(()),
    }
}
