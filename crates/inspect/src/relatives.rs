//! Which processes are read beside the one that was named.

use stackbraid_process::Process;

/// Which of a process's descendants to read too.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Relatives {
    /// None of them.
    #[default]
    None,
    /// A server's workers, since its master does none of the work.
    Workers,
    /// All of them.
    All,
}

impl Relatives {
    /// The process itself, and then those relatives as they are now.
    pub fn of(self, root: Process) -> Vec<Process> {
        match self {
            Self::None => vec![root],
            Self::Workers => {
                root.family().into_iter().filter(|&one| one == root || is_worker(one)).collect()
            }
            Self::All => root.family(),
        }
    }
}

/// A fork with a title such as `puma: cluster worker 0` or `unicorn worker[0]`.
fn is_worker(process: Process) -> bool {
    let title = process.command_line().into_iter().next().unwrap_or_default();
    process.is_fork() && title.split_whitespace().any(|word| word.starts_with("worker"))
}
