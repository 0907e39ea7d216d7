//! Looking at threads from outside, at moments that don't depend on what they do.

/// Well past the time that it takes to wake, we have waited for a CPU.
const LATE_NS: u64 = 150_000;
const MAX_PUT_OFF: u32 = 3;
/// Past this we are short of CPU, and would be no less late the next time.
const HOPELESS_NS: u64 = 10_000_000;

/// The moment of the next look. If we had to wait for our CPU, a target may have given it up at a
/// system call, where it would then be found too often. So a late look is put off.
#[derive(Debug, Default)]
pub struct Ticks {
    /// On the monotonic clock. Its user moves it on after each look.
    pub due_ns: u64,
    put_off: u32,
}

impl Ticks {
    /// Notes that we have been running until now, and so are not late for lack of a CPU. Says whether
    /// a look is due.
    pub fn catch_up(&mut self, now_ns: u64) -> bool {
        self.due_ns = self.due_ns.max(now_ns);
        self.due_ns == now_ns
    }

    /// Whether to look now.
    pub fn is_due(&mut self, now_ns: u64) -> bool {
        if now_ns < self.due_ns {
            return false;
        }
        if (LATE_NS..HOPELESS_NS).contains(&(now_ns - self.due_ns)) && self.put_off < MAX_PUT_OFF {
            self.put_off += 1;
            self.due_ns = now_ns + fastrand::u64(LATE_NS..8 * LATE_NS);
            return false;
        }
        self.put_off = 0;
        true
    }
}

/// Checks that thin out with age: often while things change, and cheap for ever after.
pub fn next_check(born_ns: u64, now_ns: u64, longest_ns: u64) -> u64 {
    now_ns + (now_ns.saturating_sub(born_ns) / 8).min(longest_ns)
}

/// A period for a timer of the kernel, which can't vary. It is about 2% off, so that work whose period
/// is the one asked for drifts past the timer every 50 samples, and is sampled all over.
pub(crate) fn out_of_step(period_ns: u64) -> u64 {
    let offset_ns = fastrand::u64(period_ns * 17 / 1000..=period_ns * 24 / 1000);
    if fastrand::bool() { period_ns + offset_ns } else { period_ns - offset_ns }
}
