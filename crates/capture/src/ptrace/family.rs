//! Finding threads, children and `exec` by polling.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use stackbraid_process::{
    Crowd, LiveMemory, Process, Schedule, ThreadFiles, kernel_lists_children, now_ns,
};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Pid, Snapshot, Tid};

use super::children::{ChildSearch, NewIds};
use super::sys;
use super::thread::Tracee;
use super::watched::Watched;
use crate::{Event, EventKind, Libraries, Losses, Settings, next_check};

/// A program has used no more CPU time than this when its `exec` is noticed.
const EXEC_CPU_NS: u64 = 20_000_000;
const LIST_AT_LEAST_EVERY_NS: u64 = 200_000_000;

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

    pub fn runs_in(self, process: Process) -> bool {
        process.memory().word(self.random_at) == Some(self.random)
    }
}

pub struct Followed {
    /// `None` unless it has a runtime.
    pub plan: Option<CapturePlan>,
    pub program: Option<Program>,
    /// It runs the program of the process that forked it.
    pub is_fork: bool,
    pub libraries: Libraries,
    pub crowd: Crowd,
    /// When its program began, and when to tell next that it may have mapped code.
    mapping_ns: Range<u64>,
    pub threads: BTreeMap<Tid, Watched>,
}

/// The processes that are followed, and what there is to tell of them.
pub struct Family {
    root: Process,
    subprocesses: bool,
    pub processes: BTreeMap<Pid, Followed>,
    /// The root's program if the root is a fork: processes that are not its descendants run it too.
    shared_program: Option<Program>,
    new_ids: NewIds,
    /// `None` if the kernel lists each thread's children.
    child_search: Option<ChildSearch>,
    /// Each with its copy of the thread, if it has one.
    pub events: VecDeque<(Event, Option<Snapshot>)>,
    pub losses: Losses,
}

impl Family {
    pub fn new(settings: Settings) -> Self {
        let Settings { root, subprocesses, .. } = settings;
        if settings.launched && subprocesses {
            // A daemon's parent is gone before the next poll, so have orphans handed to us.
            let _ = nix::sys::prctl::set_child_subreaper(true);
        }
        let mut family = Self {
            root,
            subprocesses,
            processes: BTreeMap::new(),
            shared_program: root.is_fork().then(|| Program::of(root)).flatten(),
            new_ids: NewIds::new(),
            child_search: (subprocesses && !kernel_lists_children()).then(ChildSearch::new),
            events: VecDeque::new(),
            losses: Losses::default(),
        };
        for process in settings.processes() {
            family.follow(process, process.0, false);
        }
        family.events.clear();
        family
    }

    pub fn report(&mut self, pid: Pid, tid: Tid, kind: EventKind) {
        self.events.push_back((Event { pid, tid, time_ns: now_ns(), kind }, None));
    }

    /// Reports a copy, unless it may be of the process's next program.
    pub fn report_copy(&mut self, process: Process, tid: Tid, kind: EventKind, copy: Snapshot) {
        let program = self.processes.get(&process.0).and_then(|followed| followed.program);
        if program.is_some_and(|program| program.runs_in(process)) || !process.is_alive() {
            let event = Event { pid: process.0, tid, time_ns: now_ns(), kind };
            self.events.push_back((event, Some(copy)));
        }
    }

    fn follow(&mut self, process: Process, parent: Pid, is_new: bool) {
        let program = Program::of(process);
        // An orphan's parent is no longer the process that forked it.
        let mut candidates =
            self.processes.get_key_value(&parent).into_iter().chain(&self.processes);
        let forked_from = candidates.find(|(_, other)| other.program == program);
        let is_fork = forked_from.is_some();
        let (parent, plan) =
            forked_from.map_or((parent, None), |(&pid, other)| (pid, other.plan.clone()));
        self.report(process.0, process.0, EventKind::Started { parent });
        if !is_fork {
            self.report(process.0, process.0, EventKind::Exec);
        }
        let followed = Followed {
            plan,
            program,
            is_fork,
            libraries: Libraries::new(process),
            crowd: Crowd::default(),
            mapping_ns: now_ns()..0,
            threads: BTreeMap::new(),
        };
        self.processes.insert(process.0, followed);
        self.list_threads(process, is_new);
    }

    fn list_threads(&mut self, process: Process, are_new: bool) {
        let threads = process.threads();
        if threads.is_empty() && !process.memory().is_gone() {
            self.losses.warnings.push(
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
                    let before = if is_new { Schedule::default() } else { schedule };
                    followed.threads.insert(tid, Watched::new(tracee, before));
                    self.report(process.0, tid, EventKind::Started { parent: process.0 });
                }
                Err(_) if LiveMemory(tid).is_gone() => {}
                Err(error) => self.losses.warnings.push(format!(
                    "some threads are not sampled, since their files in /proc can't be opened: \
                     {error}; their time is shown as not seen"
                )),
            }
        }
    }

    fn adopt(&mut self, child: Process, parent: Process) {
        if child.0 != std::process::id() && !self.processes.contains_key(&child.0) {
            if child.is_alive() {
                self.follow(child, parent.0, true);
            } else if child != self.root && parent.0 == std::process::id() {
                sys::reap(child.0);
            }
        }
    }

    pub fn adopt_children(&mut self, parent: Process, tid: Tid) {
        parent.children_of(tid).into_iter().for_each(|child| self.adopt(Process(child), parent));
    }

    /// Does the same for all processes, on a kernel that lists no children. With `is_reaper`, ours count too.
    pub fn adopt_unlisted_children(&mut self, is_reaper: bool) {
        let Some(search) = &mut self.child_search else { return };
        for (child, parent) in search.candidates() {
            if self.processes.contains_key(&parent.0) || is_reaper && parent.0 == std::process::id()
            {
                self.adopt(child, parent);
            }
        }
    }

    /// Finds the forks that lost their parent before we saw them, among the ids given out lately.
    pub fn adopt_orphans(&mut self) {
        for process in self.new_ids.take() {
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
                self.follow(process, self.root.0, true);
            }
        }
    }

    /// A runtime is mostly mapped in a program's first moments, so this thins out with age.
    pub fn report_unseen_mappings(&mut self, now_ns: u64) {
        for (&pid, Followed { plan, mapping_ns, .. }) in &mut self.processes {
            if plan.is_none() && now_ns >= mapping_ns.end {
                mapping_ns.end = next_check(mapping_ns.start, now_ns, LIST_AT_LEAST_EVERY_NS);
                let kind = EventKind::MayHaveMapped;
                self.events.push_back((Event { pid, tid: pid, time_ns: now_ns, kind }, None));
            }
        }
    }

    /// Notices an `exec`, or the process's end.
    pub fn check_program(&mut self, process: Process) {
        let Some(followed) = self.processes.get_mut(&process.0) else { return };
        if followed.program.is_some_and(|program| program.runs_in(process)) {
            return;
        }
        if let Some(program) = Program::of(process) {
            // The thread that we read through may just have exited.
            if followed.program == Some(program) {
                return;
            }
            (followed.program, followed.plan, followed.is_fork) = (Some(program), None, false);
            (followed.libraries, followed.mapping_ns) = (Libraries::new(process), now_ns()..0);
            if let Some(first) = followed.threads.get_mut(&process.0) {
                // Whichever thread called `exec` now has this id, and has brought its own totals.
                let cpu_ns = first.tracee.watch.schedule().unwrap_or_default().cpu_ns;
                first.sampled_ns =
                    first.sampled_ns.clamp(cpu_ns.saturating_sub(EXEC_CPU_NS), cpu_ns);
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
    }

    /// Takes which of a process's threads have run and which are gone, and looks for new ones.
    pub fn update(&mut self, process: Process, active: &[Tid], mut gone: Vec<Tid>) {
        let Some(followed) = self.processes.get_mut(&process.0) else { return };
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
        if self.subprocesses {
            active.iter().for_each(|&tid| self.adopt_children(process, tid));
        }
    }
}
