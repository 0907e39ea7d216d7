use stackbraid_profile::{GcPhase, Quality};

use crate::{Serving, ThreadStatus};

/// What a snapshot shows, beside its stack.
#[derive(Debug, Clone)]
pub struct Reading {
    /// How much of the stack can be trusted.
    pub quality: Quality,
    /// The thread, unless the runtime does not know it.
    pub thread: Option<ThreadStatus>,
    /// Set if the thread was collecting garbage.
    pub gc: Option<GcPhase>,
    /// Names had to be read from the target, so more are likely to be needed soon.
    pub met_new_code: bool,
    /// Its request or job.
    pub serving: Serving,
}

impl Reading {
    /// The reading of a thread that no runtime knows.
    pub fn native(quality: Quality) -> Self {
        Self { quality, thread: None, gc: None, met_new_code: false, serving: Serving::Unknown }
    }
}
