//! A system, a sampler and a runtime that a test plays by hand.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;

use stackbraid_capture::{Event, Losses, Sampler, SwitchedOut};
use stackbraid_process::{Process, Schedule, Sleep, ThreadFiles};
use stackbraid_profile::{Frame, Quality, Role, RuntimeVersion, Stack};
use stackbraid_program::Program;
use stackbraid_runtime::{Reading, Runtime, Unsupported};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Pid, Registers, Snapshot, Tid};
use stackbraid_unwind::Code;

use crate::pace::MILLISECOND;
use crate::system::System;

pub const PERIOD_MS: u64 = 10;

pub struct FakeThread {
    pub pid: Pid,
    pub schedule: Schedule,
    pub is_asleep: bool,
    pub preempted_ns: Option<u64>,
}

#[derive(Default)]
pub struct FakeProcess {
    pub parent: Pid,
    pub program: String,
    pub cpu_ns: u64,
}

#[derive(Default)]
pub struct Machine {
    pub now_ns: u64,
    pub processes: BTreeMap<Pid, FakeProcess>,
    pub threads: BTreeMap<Tid, FakeThread>,
    /// What `ruby` answers when its VM is looked for.
    pub vm: Option<Result<bool, Unsupported>>,
    /// The one frame of every stack that `ruby` reads.
    pub frame: &'static str,
    pub events: VecDeque<Event>,
    pub losses: Losses,
    /// The processes that the sampler has been told to copy more than the native stack of, in order.
    pub planned: Vec<Pid>,
    pub duty: f64,
    /// How often a thread's totals have been read.
    pub thread_reads: u64,
    /// Each sleep ends just after it has been found.
    pub wakes_when_read: bool,
    pub is_sleep_wanted: bool,
    pub is_activity_wanted: bool,
    pub activity_ns: Option<u64>,
    pub rounds: u64,
}

impl Machine {
    /// A thread is sampled, or leaves its CPU.
    pub fn note_activity(&mut self) {
        if std::mem::take(&mut self.is_activity_wanted) {
            self.activity_ns = Some(self.now_ns);
        }
    }
}

/// The recorder owns its system, and the test changes it meanwhile.
#[derive(Clone, Default)]
pub struct Fake(pub Rc<RefCell<Machine>>);

impl System for Fake {
    fn now_ns(&self) -> u64 {
        self.0.borrow().now_ns
    }

    fn family(&self, root: Process) -> Vec<Process> {
        let processes = &self.0.borrow().processes;
        let children = processes.iter().filter(|(_, process)| process.parent == root.0);
        [root].into_iter().chain(children.flat_map(|(&pid, _)| self.family(Process(pid)))).collect()
    }

    fn threads(&self, process: Process) -> Vec<Tid> {
        let threads = &self.0.borrow().threads;
        threads.iter().filter(|(_, thread)| thread.pid == process.0).map(|(&tid, _)| tid).collect()
    }

    fn thread_name(&self, _: Process, tid: Tid) -> Option<String> {
        Some(format!("thread {tid}"))
    }

    fn command_line(&self, process: Process) -> Vec<String> {
        self.0.borrow().processes.get(&process.0).map(|it| it.program.clone()).into_iter().collect()
    }

    fn cpu_ns(&self, process: Process) -> Option<u64> {
        Some(self.0.borrow().processes.get(&process.0)?.cpu_ns)
    }

    fn thread_files(&self, _: Process, tid: Tid) -> io::Result<Option<Box<dyn ThreadFiles>>> {
        Ok(Some(Box::new(Files(self.clone(), tid))))
    }

    fn program(&self, process: Process) -> Program {
        let program = Program::new(Rc::new(self.clone()));
        match self.command_line(process) == ["ruby"] {
            true => program.with_runtime(Box::new(self.clone())),
            false => program,
        }
    }
}

impl Memory for Fake {
    fn read_some(&self, _: Address, _: &mut [u8]) -> usize {
        0
    }
}

struct Files(Fake, Tid);

impl ThreadFiles for Files {
    fn schedule(&self) -> Option<Schedule> {
        self.0.0.borrow_mut().thread_reads += 1;
        Some(self.0.0.borrow().threads.get(&self.1)?.schedule)
    }

    fn sleep(&self) -> Option<Sleep> {
        let asleep = Sleep::At { pc: Address(0x1000), sp: Address(0x2000), call: None };
        let machine = &mut *self.0.0.borrow_mut();
        let thread = machine.threads.get_mut(&self.1)?;
        thread.schedule.runs += u64::from(machine.wakes_when_read);
        Some(if thread.is_asleep { asleep } else { Sleep::Awake })
    }
}

impl Sampler for Fake {
    fn set_plan(&mut self, process: Process, plan: &CapturePlan) {
        if *plan != CapturePlan::default() {
            self.0.borrow_mut().planned.push(process.0);
        }
    }

    fn set_duty(&mut self, share: f64) {
        self.0.borrow_mut().duty = share;
    }

    fn longest_sample_ns(&self) -> u64 {
        PERIOD_MS * MILLISECOND
    }

    fn switched_out(&self, tid: Tid, _: Schedule) -> Option<SwitchedOut> {
        let time_ns = self.0.borrow().threads.get(&tid)?.preempted_ns?;
        Some(SwitchedOut { time_ns, was_preempted: true, registers: Registers::default() })
    }

    fn sample_next_sleep(&self, _: Tid) -> bool {
        self.0.borrow_mut().is_sleep_wanted = true;
        true
    }

    fn watch_for_activity(&mut self) -> bool {
        self.0.borrow_mut().is_activity_wanted = true;
        true
    }

    fn take_activity_ns(&mut self) -> Option<u64> {
        self.0.borrow_mut().activity_ns.take()
    }

    fn begin_round(&mut self) -> Losses {
        self.0.borrow_mut().rounds += 1;
        std::mem::take(&mut self.0.borrow_mut().losses)
    }

    fn next_event(&mut self, _: &mut Snapshot) -> Option<Event> {
        self.0.borrow_mut().events.pop_front()
    }

    fn end_round(&mut self) -> u64 {
        u64::MAX
    }
}

impl Runtime for Fake {
    fn version(&self) -> RuntimeVersion {
        RuntimeVersion { name: "ruby".into(), version: "3.4.0".into() }
    }

    fn discover(&mut self, _: &Code) -> Result<bool, Unsupported> {
        self.0.borrow().vm.clone().unwrap_or(Ok(true))
    }

    fn jit(&self, _: &Code) -> Option<&'static str> {
        None
    }

    fn plan(&self) -> CapturePlan {
        let mut plan = CapturePlan::default();
        if self.0.borrow().vm.is_none() {
            plan.read_at(Address(0x3000), 8);
        }
        plan
    }

    fn read(&mut self, _: &Code, _: &Snapshot, stack: &mut Stack) -> Reading {
        *stack = vec![Frame::gap(Role::Work, self.0.borrow().frame)];
        Reading::native(Quality::Exact)
    }

    fn forked(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }
}
