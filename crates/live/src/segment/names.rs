//! The processes and threads that samples refer to. The recorder announces each only once, so
//! they are kept from segment to segment, in bounded memory.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_profile::{Event, Process, Sink, Thread, ThreadKey};

/// Those that have ended are swept out when this many have been added since the last sweep.
const SWEEP_AFTER: usize = 2000;
/// A thread's last waits are written a little after its end.
const GRACE_SEGMENTS: u64 = 3;
/// The ends of M:N threads can't be seen from outside, so the longest silent are forgotten.
const MAX_SILENT_THREADS: usize = 20_000;

struct Entry<T> {
    value: T,
    /// The last segment that mentioned it.
    segment: u64,
}

#[derive(Default)]
pub struct Names {
    processes: FxHashMap<u32, Entry<Process>>,
    threads: FxHashMap<ThreadKey, Entry<Thread>>,
    segment: u64,
    size_after_sweep: usize,
}

fn mention<T>(table: &mut FxHashMap<u32, Entry<T>>, key: u32, segment: u64) {
    if let Some(entry) = table.get_mut(&key) {
        entry.segment = segment;
    }
}

impl Names {
    pub fn add_process(&mut self, value: Process) {
        self.processes.insert(value.key, Entry { value, segment: self.segment });
    }

    pub fn add_thread(&mut self, value: Thread) {
        self.threads.insert(value.key, Entry { value, segment: self.segment });
    }

    pub fn mention_process(&mut self, key: u32) {
        mention(&mut self.processes, key, self.segment);
    }

    pub fn mention_thread(&mut self, key: ThreadKey) {
        mention(&mut self.threads, key, self.segment);
    }

    /// Writes those that this segment has mentioned, and begins the next.
    pub fn write_mentioned(&mut self, sink: &mut impl Sink) {
        for thread in self.threads.values().filter(|thread| thread.segment == self.segment) {
            mention(&mut self.processes, thread.value.process, self.segment);
            sink.event(Event::Thread(thread.value.clone()));
        }
        for process in self.processes.values().filter(|process| process.segment == self.segment) {
            sink.event(Event::Process(process.value.clone()));
        }
        self.segment += 1;
        if self.size() > self.size_after_sweep + SWEEP_AFTER {
            self.sweep(|pid| stackbraid_recorder::Process(pid).threads());
        }
    }

    fn size(&self) -> usize {
        self.processes.len() + self.threads.len()
    }

    /// `living` lists the threads that a process has now.
    fn sweep(&mut self, living: impl Fn(u32) -> Vec<u32>) {
        let is_recent = |segment: u64| segment + GRACE_SEGMENTS >= self.segment;
        // The kernel uses ids again, so an id belongs to the newest key that has it.
        let mut newest = FxHashMap::default();
        for Entry { value: process, .. } in self.processes.values() {
            let key = newest.entry(process.pid).or_insert(process.key);
            *key = process.key.max(*key);
        }
        let alive: FxHashMap<u32, FxHashSet<u32>> = newest
            .into_iter()
            .map(|(pid, key)| (key, FxHashSet::from_iter(living(pid))))
            .filter(|(_, tids)| !tids.is_empty())
            .collect();
        self.processes.retain(|key, process| is_recent(process.segment) || alive.contains_key(key));

        let may_live = |thread: &Thread| {
            let tids = alive.get(&thread.process);
            tids.is_some_and(|tids| thread.tid.is_none_or(|tid| tids.contains(&tid)))
        };
        let mut silent: Vec<_> = self
            .threads
            .extract_if(|_, thread| !is_recent(thread.segment))
            .filter(|(_, thread)| may_live(&thread.value))
            .collect();
        // A kernel thread's latest owner goes last, however long it has been idle.
        silent.sort_by_key(|(key, thread)| Reverse((thread.segment, *key)));
        let mut carriers = FxHashSet::default();
        for (rank, (key, thread)) in silent.into_iter().enumerate() {
            let is_latest_owner = thread.value.tid.is_some_and(|tid| carriers.insert(tid));
            if is_latest_owner || rank < MAX_SILENT_THREADS {
                self.threads.insert(key, thread);
            }
        }
        self.size_after_sweep = self.size();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn churn_is_forgotten_and_a_thread_that_has_long_been_idle_is_not() {
        let mut names = Names::default();
        let thread =
            |key, process, tid| Thread { key, process, tid: Some(tid), ..Thread::default() };
        names.add_process(Process { key: 1, pid: 100, ..Process::default() });
        names.add_thread(thread(2, 1, 100));
        for key in (10..300_000).step_by(3) {
            names.add_process(Process { key, pid: 1000 + key % 5000, ..Process::default() });
            names.add_thread(thread(key + 1, key, 1000 + key % 5000));
            // One kernel thread is handed from each short Ruby thread to the next.
            names.add_thread(thread(key + 2, 1, 101));
            names.segment += u64::from(key % 100 == 0);
            if key % 10_000 == 0 {
                names.sweep(|pid| if pid == 100 { vec![100, 101] } else { Vec::new() });
                assert!(names.size() < MAX_SILENT_THREADS + 1000, "{}", names.size());
            }
        }
        assert!(names.processes.contains_key(&1) && names.threads.contains_key(&2));
    }
}
