//! From the writes to the collector's flags and reason, to collections and their pauses.

use stackbraid_profile::{Collection, GcPhase};

use super::state::Flags;
use crate::layout::Layout;

/// The bits of a collection's reason, in the order in which Ruby tests them.
pub const REASONS: [(u32, &str); 5] =
    [(0x100, "newobj"), (0x200, "malloc"), (0x400, "method"), (0x800, "capi"), (0x1000, "stress")];
const MAJOR: u32 = 0xff;

/// One collection is many pauses, since marking and sweeping go in steps.
pub struct Pauses {
    count: u64,
    flags: Flags,
    reason: u32,
    pause_began_ns: Option<u64>,
    current: Option<Collection>,
    finished: Vec<Collection>,
    layout: &'static Layout,
}

impl Pauses {
    pub fn new(layout: &'static Layout, count: u64, flags: Flags) -> Self {
        let (pause_began_ns, current, finished) = Default::default();
        Self { count, flags, reason: 0, pause_began_ns, current, finished, layout }
    }

    fn end_pause(&mut self, time_ns: u64) {
        if let Some((began_ns, collection)) = self.pause_began_ns.take().zip(self.current.as_mut())
        {
            let length = time_ns.saturating_sub(began_ns);
            collection.pauses += 1;
            collection.pause_ns += length;
            collection.longest_pause_ns = collection.longest_pause_ns.max(length);
        }
    }

    pub fn reason_written(&mut self, value: u64) {
        self.reason = value as u32;
    }

    /// Returns the phase that Ruby's own clock gives the time of that write.
    pub fn state_written(&mut self, value: u64, time_ns: u64) -> Option<GcPhase> {
        let now = Flags::of(value, self.layout.gc_flags);
        let before = std::mem::replace(&mut self.flags, now);
        if now.is_collecting() && !before.is_collecting() {
            self.pause_began_ns = Some(time_ns);
        }
        if now.is_marking() && !before.is_marking() {
            self.count += 1;
            let ((major, reason), start_ns) =
                (describe(self.reason), self.pause_began_ns.unwrap_or(time_ns));
            let next = Collection {
                count: self.count,
                start_ns,
                major,
                reason,
                collections: 1,
                ..Collection::default()
            };
            self.finished.extend(self.current.replace(next));
        }
        if before.is_collecting() && !now.is_collecting() {
            self.end_pause(time_ns);
            if now.is_idle() {
                self.finished.extend(self.current.take());
            }
        }
        match self.layout.gc_clock_encloses_flag {
            true => now.phase().or(before.phase()),
            false => before.phase().and(now.phase()),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_pausing(&self) -> bool {
        self.flags.is_collecting()
    }

    pub fn take_finished(&mut self) -> Vec<Collection> {
        std::mem::take(&mut self.finished)
    }

    pub fn finish(&mut self, time_ns: u64) {
        self.end_pause(time_ns);
        self.finished.extend(self.current.take());
    }
}

/// Whether a reason is that of a major collection, and its name.
pub fn describe(reason: u32) -> (bool, Option<String>) {
    (
        reason & MAJOR != 0,
        REASONS.iter().find(|(bit, _)| reason & bit != 0).map(|&(_, name)| name.to_owned()),
    )
}
