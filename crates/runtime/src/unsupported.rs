use std::path::PathBuf;

use stackbraid_profile::RuntimeVersion;

/// Why a program, or a part of its runtime, can't be read. Each message names the cause and the cure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// A file of its code is for another CPU; with the reader's words for that.
    #[error("{path}: {1}", path = .0.display())]
    OtherCpu(PathBuf, String),
    /// It has no runtime that we know.
    #[error("it runs no Ruby and no .NET; `pgrep -a ruby` lists the Ruby processes here")]
    NoRuntime,
    /// Its runtime is older than any that we read; with the words for those that we do.
    #[error("{name} is too old: {1}; run the program on one of those", name = title(.0))]
    TooOld(RuntimeVersion, &'static str),
    /// The same, but newer.
    #[error("{name} is too new: {1}, or look for a later stackbraid", name = title(.0))]
    TooNew(RuntimeVersion, &'static str),
    /// Only its native frames can be read, for this reason.
    #[error("it runs {name}, and {1}", name = title(.0))]
    OtherVersion(RuntimeVersion, String),
    /// Its runtime has not made its structures yet.
    #[error("its {} has not started yet; try again later", name(.0))]
    NotStarted(RuntimeVersion),
    /// The named structure is not there, or not yet.
    #[error(
        "{name} failed validation: {1} could not be found. If it has finished starting, its build \
         is one that stackbraid can't read; please report it",
        name = title(.0)
    )]
    FailedValidation(RuntimeVersion, &'static str),
    /// What is named first is switched off, since the second is not as we expect.
    #[error(
        "{name} is not laid out as stackbraid expects at `{2}`, so {1} can't be read. Install its \
         debug information if it is stripped, or look for a later stackbraid",
        name = title(.0)
    )]
    SwitchedOff(RuntimeVersion, &'static str, &'static str),
    /// It has loaded a collector of this name, which this variable chose.
    #[error(
        "it has loaded the collector `{0}`, and stackbraid reads only the built-in one; unset {1} \
         to use that"
    )]
    OtherCollector(String, &'static str),
    /// The named function of its collector could not be interpreted, for this reason.
    #[error("the collector's figures can't be read from {0}: {1}; please report this build")]
    Figures(&'static str, String),
    /// Its collector's words are not where its accessors lead.
    #[error("the collector's state could not be found; please report this build")]
    CollectorState,
    /// We follow one collector for each process.
    #[error(
        "it has started Ractors, each with a collector of its own, and stackbraid follows only one"
    )]
    SeveralCollectors,
    /// Its runtime is not one whose objects we walk.
    #[error("it runs {}, and `stackbraid heap` is for Ruby", name(.0))]
    NoHeapWalker(RuntimeVersion),
    /// Its objects can't be walked, for this reason.
    #[error("its heap can't be walked: {0}; please report this build")]
    Heap(String),
}

fn name(runtime: &RuntimeVersion) -> &str {
    if runtime.name == "dotnet" { ".NET" } else { "Ruby" }
}

fn title(runtime: &RuntimeVersion) -> String {
    format!("{} {}", name(runtime), runtime.version)
}
