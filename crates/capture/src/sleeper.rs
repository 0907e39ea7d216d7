//! Copying a sleeping thread without waking it.

use stackbraid_process::{Schedule, Sleep, ThreadFiles};
use stackbraid_snapshot::{CapturePlan, Memory, Snapshot};

use crate::{StackEnds, copy};

/// Copies a thread if it is asleep, and has not run since its totals were `schedule`. While they
/// stay the same, so does its stack.
pub fn copy_sleeper(
    files: &dyn ThreadFiles,
    schedule: Schedule,
    plan: &CapturePlan,
    memory: &dyn Memory,
    ends: StackEnds,
    snapshot: &mut Snapshot,
) -> bool {
    let Some(registers) = files.sleep().and_then(Sleep::registers) else { return false };
    copy(plan, memory, registers, ends, snapshot);
    // To move, the thread needs a CPU, and that is counted at once.
    files.schedule() == Some(schedule)
}
