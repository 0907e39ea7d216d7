//! Finding threads, children and `exec` by polling.

use std::collections::BTreeMap;

use stackbraid_process::{Backoff, LiveMemory, Process, Sleep, ThreadFiles};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Pid, Tid};

use super::{Followed, LONGEST_ROUND_NS, Ptrace, Tracee, Watched, sys};
use crate::EventKind;

/// The most ids that one round searches for orphans.
const MAX_NEW_IDS: Pid = 200;

/// What tells one program of a process from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Program {
    pub stack_start: Address,
    random_at: Address,
    random: u64,
}

impl Program {
    pub fn of(process: Process) -> Option<Self> {
        let random_at = process.random_bytes_address()?;
        let random = process.memory().word(random_at)?;
        Some(Self { stack_start: process.stack_start()?, random_at, random })
    }

    fn runs_in(self, process: Process) -> bool {
        process.memory().word(self.random_at) == Some(self.random)
    }
}

impl Ptrace {
    pub(super) fn follow(&mut self, process: Process, parent: Pid, is_new: bool) {
        let program = Program::of(process);
        // An orphan's parent is no longer the process that forked it.
        let mut candidates =
            self.processes.get_key_value(&parent).into_iter().chain(&self.processes);
        let forked_from = candidates.find(|(_, other)| other.program == program);
        let (parent, plan) =
            forked_from.map_or((parent, None), |(&pid, other)| (pid, Some(other.plan.clone())));
        self.report(process.0, process.0, EventKind::Started { parent });
        if plan.is_none() {
            self.report(process.0, process.0, EventKind::Exec);
        }
        let is_fork = plan.is_some();
        let has_runtime = is_fork && self.processes[&parent].has_runtime;
        let followed = Followed {
            plan: plan.unwrap_or_default(),
            program,
            is_fork,
            has_runtime,
            threads: BTreeMap::new(),
        };
        self.processes.insert(process.0, followed);
        self.list_threads(process, is_new);
    }

    fn list_threads(&mut self, process: Process, are_new: bool) {
        let threads = process.threads();
        if threads.is_empty() && !process.memory().is_gone() {
            self.warn(
                "some threads are not sampled, since they can't be listed; raise `ulimit -n`"
                    .into(),
            );
        }
        for tid in threads {
            let Some(followed) = self.processes.get_mut(&process.0) else { return };
            if followed.threads.contains_key(&tid) {
                continue;
            }
            match Tracee::open(process, tid) {
                Ok(tracee) => {
                    let Some(schedule) = tracee.watch.schedule() else { continue };
                    // The first thread is new only with its process, or has the totals of another.
                    let is_new = are_new && (tid != process.0 || followed.threads.is_empty());
                    let sampled_ns = if is_new { 0 } else { schedule.cpu_ns };
                    followed.threads.insert(
                        tid,
                        Watched { tracee, backoff: Backoff::default(), timer: None, sampled_ns },
                    );
                    self.report(process.0, tid, EventKind::Started { parent: process.0 });
                }
                Err(_) if LiveMemory(tid).is_gone() => {}
                Err(error) => self.warn(format!(
                    "some threads are not sampled, since their files in /proc can't be opened: \
                     {error}; their time is shown as not seen"
                )),
            }
        }
    }

    pub(super) fn adopt_children(&mut self, parent: Process, tid: Tid) {
        for child in parent.children_of(tid).into_iter().map(Process) {
            if child.0 != std::process::id() && !self.processes.contains_key(&child.0) {
                if child.is_alive() {
                    self.follow(child, parent.0, true);
                } else if child != self.settings.root && parent.0 == std::process::id() {
                    sys::reap(child.0);
                }
            }
        }
    }

    /// Finds the forks that lost their parent before we saw them, among the ids given out lately.
    pub(super) fn adopt_orphans(&mut self) {
        let Some(last) = Process::last_id() else { return };
        // An id is given out a moment before its process shows, so each is tried twice.
        let [first, previous] = self.last_ids;
        self.last_ids = [previous, last];
        for process in (first.max(last.saturating_sub(MAX_NEW_IDS)) + 1..=last).map(Process) {
            let runs_ours = |start| {
                let mut programs = self.processes.values().filter_map(|followed| followed.program);
                programs.any(|ours| {
                    Some(ours) != self.shared_program
                        && ours.stack_start == start
                        && ours.runs_in(process)
                })
            };
            if !self.processes.contains_key(&process.0)
                && process.stack_start().is_some_and(runs_ours)
                && Process::open(process.0).is_ok()
            {
                self.follow(process, self.settings.root.0, true);
            }
        }
    }

    /// Notices an `exec`, and says whether there was one.
    pub(super) fn check_program(&mut self, process: Process) -> bool {
        let Some(followed) = self.processes.get_mut(&process.0) else { return false };
        if followed.program.is_some_and(|program| program.runs_in(process)) {
            return false;
        }
        if let Some(program) = Program::of(process) {
            // The thread that we read through may just have exited.
            if followed.program == Some(program) {
                return false;
            }
            (followed.program, followed.plan) = (Some(program), CapturePlan::default());
            (followed.is_fork, followed.has_runtime) = (false, false);
            if let Some(first) = followed.threads.get_mut(&process.0) {
                // Whichever thread called `exec` now has this id, and has brought its own totals.
                let cpu_ns = first.tracee.watch.schedule().unwrap_or_default().cpu_ns;
                let oldest_ns =
                    cpu_ns.saturating_sub(2 * self.settings.period_ns.max(LONGEST_ROUND_NS));
                first.sampled_ns = first.sampled_ns.clamp(oldest_ns, cpu_ns);
                first.tracee.forget_program();
                first.timer = None;
            }
            self.report(process.0, process.0, EventKind::Exec);
        } else if !process.is_alive() {
            // The first thread was reported even if it was gone before it could be watched.
            let threads = self
                .processes
                .remove(&process.0)
                .into_iter()
                .flat_map(|gone| gone.threads.into_keys());
            for tid in threads.chain([process.0]) {
                self.report(process.0, tid, EventKind::Ended);
            }
        }
        true
    }

    pub(super) fn poll(&mut self, process: Process, is_tick: bool) {
        self.check_program(process);
        let Some(followed) = self.processes.get_mut(&process.0) else { return };
        let (mut active, mut gone, crowd) = (Vec::new(), Vec::new(), followed.threads.len());
        for (&tid, thread) in &mut followed.threads {
            if !thread.backoff.is_due(crowd) {
                continue;
            }
            match thread.tracee.poll(&followed.plan, &mut self.tracer) {
                Some((schedule, sleep)) => {
                    if sleep == Sleep::Awake && is_tick || thread.timer.is_some() {
                        self.due.push((process.0, tid));
                    }
                    if thread.tracee.needs_fast_polling() {
                        self.fast_polled.insert((process.0, tid));
                    }
                    if thread.backoff.note(schedule, sleep == Sleep::Awake) {
                        active.push(tid);
                    }
                }
                // The first thread's files stay until the last thread has exited.
                None if tid == process.0 && LiveMemory(tid).is_gone() => gone.push(tid),
                None if thread.tracee.watch.schedule().is_none() => gone.push(tid),
                None => {}
            }
        }
        // The last thread to be known stays: either the process is ending, or `exec` is under way.
        let has_lost_all = gone.len() == followed.threads.len();
        if has_lost_all {
            gone.pop();
        }
        followed.threads.retain(|tid, _| !gone.contains(tid));
        let exited_first = usize::from(!followed.threads.contains_key(&process.0));
        let must_list = !gone.is_empty()
            || has_lost_all
            || process.thread_count() != followed.threads.len() + exited_first;
        for tid in gone {
            self.report(process.0, tid, EventKind::Ended);
        }
        if must_list {
            self.list_threads(process, true);
        }
        if self.settings.subprocesses {
            active.into_iter().for_each(|tid| self.adopt_children(process, tid));
        }
    }
}
