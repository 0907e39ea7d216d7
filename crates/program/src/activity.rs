//! A thread's state and name, from what the kernel and the runtime each know.

use stackbraid_profile::{Activity, State};
use stackbraid_runtime::{Gvl, Reading, ThreadStatus};

fn gvl(reading: &Reading) -> Option<Gvl> {
    reading.thread.as_ref()?.gvl
}

fn activity(reading: &Reading, state: State) -> Activity {
    let holds_gvl = gvl(reading).map(|gvl| gvl == Gvl::Held);
    Activity { state, holds_gvl, gc: reading.gc, quality: reading.quality }
}

/// Of a thread that is on a CPU.
pub fn running(reading: &Reading) -> Activity {
    let has_let_go = gvl(reading).is_some_and(|gvl| gvl != Gvl::Held);
    activity(reading, if has_let_go { State::RunningWithoutGvl } else { State::Running })
}

/// Of a thread that is asleep or parked.
pub fn asleep(reading: &Reading) -> Activity {
    activity(
        reading,
        if gvl(reading) == Some(Gvl::Wanted) { State::WaitingForGvl } else { State::Blocked },
    )
}

/// A thread's own name in the runtime, or `main`.
pub fn runtime_name(status: &ThreadStatus, is_first: bool) -> Option<String> {
    let unnamed = || match status.is_multiplexed {
        // The kernel's name is the carrier's, and says nothing of this thread.
        true => Some(format!("thread {}", status.id)),
        false => is_first.then(|| "main".to_owned()),
    };
    status.name.as_deref().map(str::to_owned).or_else(unnamed)
}
