//! What waits to be sent, in bounded memory, and the count of what became of it.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// Half an hour's worth. Pyroscope refuses what is older than an hour.
const MAX_ITEMS: usize = 180;
const MAX_BYTES: usize = 8 << 20;
/// The longest rest between two tries, once we want to exit.
const BACK_OFF_AT_EXIT: Duration = Duration::from_secs(1);
const UNPOISONED: &str = "nothing panics while it holds the queue";

struct State<T> {
    waiting: VecDeque<(T, usize)>,
    pushed: u64,
    sent: u64,
    dropped: u64,
    is_closed: bool,
}

pub struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let state =
            State { waiting: VecDeque::new(), pushed: 0, sent: 0, dropped: 0, is_closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }
}

impl<T> Queue<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().expect(UNPOISONED)
    }

    /// Makes room by dropping the oldest. Returns whether to warn, which it does less and less often.
    pub fn push(&self, item: T, size: usize) -> bool {
        let (mut state, mut warns) = (self.state(), false);
        let mut bytes = size + state.waiting.iter().map(|(_, size)| size).sum::<usize>();
        while (bytes > MAX_BYTES || state.waiting.len() >= MAX_ITEMS)
            && let Some((_, size)) = state.waiting.pop_front()
        {
            bytes -= size;
            state.dropped += 1;
            warns |= state.dropped.is_power_of_two() && state.dropped.ilog2().is_multiple_of(4);
        }
        state.waiting.push_back((item, size));
        state.pushed += 1;
        self.changed.notify_all();
        warns
    }

    /// Waits for the oldest, for which `count_as_done` must follow. `None` after the last.
    pub fn take(&self) -> Option<T> {
        let is_idle = |state: &mut State<T>| state.waiting.is_empty() && !state.is_closed;
        let mut state = self.changed.wait_while(self.state(), is_idle).expect(UNPOISONED);
        state.waiting.pop_front().map(|(item, _)| item)
    }

    pub fn count_as_done(&self, is_sent: bool) {
        let mut state = self.state();
        *(if is_sent { &mut state.sent } else { &mut state.dropped }) += 1;
        self.changed.notify_all();
    }

    pub fn dropped(&self) -> u64 {
        self.state().dropped
    }

    /// Sleeps between two tries. Closing cuts it short.
    pub fn back_off(&self, time: Duration) {
        let state = self.state();
        let was_closed = state.is_closed;
        let time = if was_closed { time.min(BACK_OFF_AT_EXIT) } else { time };
        drop(self.changed.wait_timeout_while(state, time, |state| state.is_closed == was_closed));
    }

    /// Waits until all are done, or this long. Returns how many were sent, and how many not.
    pub fn close(&self, timeout: Duration) -> (u64, u64) {
        let mut state = self.state();
        state.is_closed = true;
        self.changed.notify_all();
        let is_busy = |state: &mut State<T>| state.sent + state.dropped < state.pushed;
        let (state, _) =
            self.changed.wait_timeout_while(state, timeout, is_busy).expect(UNPOISONED);
        (state.sent, state.pushed - state.sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_are_dropped_and_counted_past_either_bound() {
        for (size, kept) in [(1, 180), (1 << 20, 8), (100 << 20, 1)] {
            let queue = Queue::default();
            let warnings = (0..1000).filter(|&item| queue.push(item, size)).count();
            assert_eq!((queue.dropped(), warnings), (1000 - kept, 3));
            assert_eq!(queue.take(), Some(1000 - kept));
            queue.count_as_done(true);
            assert_eq!(queue.close(Duration::ZERO), (1, 999));
        }
    }
}
