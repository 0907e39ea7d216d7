//! The recorder on a system that the tests play, so that they need no process and no real time.

pub mod fake;
mod lifecycle;
mod time;

use std::cell::RefMut;
use std::rc::Rc;

use stackbraid_capture::{Event as Captured, EventKind, SampledCpu, Settings};
use stackbraid_process::{Process, Schedule};
use stackbraid_profile::{Clock, Event, Frame, Sample, Sink, State};
use stackbraid_program::Loader;
use stackbraid_snapshot::{Pid, Tid};

use self::fake::{Fake, FakeProcess, FakeThread, Machine, PERIOD_MS};
use crate::backend::Attached;
use crate::pace::MILLISECOND;
use crate::system::System;
use crate::{Backend, Options, Recorder};

/// Above any id that the kernel gives out, so that it is never our own.
const ROOT: Pid = 10_000_000;

#[derive(Default)]
struct Written {
    events: Vec<Event>,
    /// Each with the name of its leaf.
    samples: Vec<(Sample, String)>,
}

impl Sink for Written {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.samples
            .push((*sample, stack.last().map(|leaf| leaf.name.to_string()).unwrap_or_default()));
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
    }
}

impl Written {
    fn wall_ms(&self, test: impl Fn(State, &str) -> bool) -> u64 {
        let samples =
            self.samples.iter().filter(|(sample, leaf)| test(sample.activity.state, leaf));
        (samples.map(|(sample, _)| sample.weights.wall_ns).sum::<u64>() + MILLISECOND / 2)
            / MILLISECOND
    }

    /// The titles that a process has had, in order.
    fn titles(&self, pid: Pid) -> Vec<&str> {
        let mut titles = Vec::new();
        for event in &self.events {
            if let Event::Process(process) = event
                && process.pid == pid
            {
                titles.push(process.title.as_str());
            }
        }
        titles.dedup();
        titles
    }

    fn warnings(&self) -> Vec<&str> {
        let texts = self.events.iter().filter_map(|event| match event {
            Event::Warning(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    fn lost(&self) -> u64 {
        self.events
            .iter()
            .map(|event| if let Event::Lost(count) = event { *count } else { 0 })
            .sum()
    }
}

/// What a thread does for a while.
#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Running,
    RunningUnsampled,
    Queued,
    Sleeping,
}

struct Stage {
    fake: Fake,
    recorder: Recorder<Written>,
}

impl Stage {
    fn attach(program: &str) -> Self {
        Self::attach_with(program, |_, _| {})
    }

    fn attach_with(program: &str, prepare: impl FnOnce(&mut Machine, &mut Options)) -> Self {
        // The polls come at random times.
        fastrand::seed(1);
        let fake = Fake::default();
        let mut options = Options {
            backend: None,
            rate_hz: None,
            clock: Clock::Wall,
            subprocesses: true,
            launched: false,
            allocations: false,
            memory: false,
            kernel: false,
            every_pause: false,
            values: false,
            debug_directories: None,
        };
        {
            let machine = &mut *fake.0.borrow_mut();
            machine.now_ns = 1000 * MILLISECOND;
            add_process(machine, ROOT, 1, program);
            prepare(machine, &mut options);
        }
        let (root, Options { launched, subprocesses, .. }) = (Process(ROOT), options.clone());
        let attached = Attached {
            sampler: Box::new(fake.clone()),
            backend: Backend::Ebpf,
            settings: Settings {
                root,
                launched,
                subprocesses,
                period_ns: PERIOD_MS * MILLISECOND,
                waits: true,
            },
            rate_hz: 100,
            fallback_reason: None,
        };
        let (system, program) = (Box::new(fake.clone()), fake.program(root));
        let recorder = Recorder::new(
            system,
            attached,
            program,
            Loader::default(),
            &options,
            Written::default(),
        );
        Self { fake, recorder }
    }

    fn machine(&self) -> RefMut<'_, Machine> {
        self.fake.0.borrow_mut()
    }

    fn report(&mut self, pid: Pid, tid: Tid, kind: EventKind) {
        let time_ns = self.machine().now_ns;
        self.machine().note_activity();
        self.machine().events.push_back(Captured { pid, tid, time_ns, kind });
        self.recorder.poll();
    }

    fn fork(&mut self, parent: Pid, child: Pid) {
        let program = self.machine().processes[&parent].program.clone();
        add_process(&mut self.machine(), child, parent, &program);
        self.report(child, child, EventKind::Started { parent });
    }

    fn start_thread(&mut self, pid: Pid, tid: Tid) {
        add_thread(&mut self.machine(), pid, tid);
        self.report(pid, tid, EventKind::Started { parent: pid });
    }

    fn exec(&mut self, pid: Pid, program: &str) {
        self.machine().processes.get_mut(&pid).unwrap().program = program.to_owned();
        self.report(pid, pid, EventKind::Exec);
    }

    fn end_thread(&mut self, pid: Pid, tid: Tid) {
        self.report(pid, tid, EventKind::Ended);
        self.machine().threads.remove(&tid);
    }

    /// Lets a thread spend whole periods in a frame.
    fn spend(&mut self, tid: Tid, doing: Doing, frame: &'static str, milliseconds: u64) {
        const STEP_NS: u64 = PERIOD_MS * MILLISECOND;
        for _ in 0..milliseconds / PERIOD_MS {
            self.pass(tid, doing, frame, STEP_NS);
            if doing == Doing::Running {
                let pid = self.machine().threads[&tid].pid;
                self.report(pid, tid, EventKind::Sampled(SampledCpu::Estimated(STEP_NS)));
            }
        }
    }

    /// Lets time pass with no sample, and with a round whenever the recorder asks for one.
    fn pass(&mut self, tid: Tid, doing: Doing, frame: &'static str, length_ns: u64) {
        let end_ns = {
            let machine = &mut *self.machine();
            let thread = machine.threads.get_mut(&tid).unwrap();
            let (is_asleep, is_queued) = (doing == Doing::Sleeping, doing == Doing::Queued);
            if (thread.is_asleep, thread.preempted_ns.is_some(), machine.frame)
                != (is_asleep, is_queued, frame)
            {
                // No thread changes what it does without having run.
                thread.schedule.runs += 1;
                machine.processes.get_mut(&thread.pid).unwrap().cpu_ns += 1;
                (thread.is_asleep, thread.preempted_ns) =
                    (is_asleep, is_queued.then_some(machine.now_ns));
                if is_asleep || is_queued {
                    machine.note_activity();
                }
            }
            machine.frame = frame;
            machine.now_ns + length_ns
        };
        while self.machine().now_ns < end_ns {
            let due_ns = self.recorder.poll();
            let machine = &mut *self.machine();
            let step_ns = due_ns.clamp(machine.now_ns + 1, end_ns) - machine.now_ns;
            let thread = machine.threads.get_mut(&tid).unwrap();
            machine.now_ns += step_ns;
            match doing {
                Doing::Running | Doing::RunningUnsampled => {
                    thread.schedule.cpu_ns += step_ns;
                    machine.processes.get_mut(&thread.pid).unwrap().cpu_ns += step_ns;
                }
                Doing::Queued => thread.schedule.queued_ns += step_ns,
                Doing::Sleeping => {}
            }
        }
    }

    fn finish(self) -> Written {
        self.recorder.finish("the test ended")
    }
}

fn add_process(machine: &mut Machine, pid: Pid, parent: Pid, program: &str) {
    machine.processes.insert(pid, FakeProcess { parent, program: program.to_owned(), cpu_ns: 0 });
    add_thread(machine, pid, pid);
}

fn add_thread(machine: &mut Machine, pid: Pid, tid: Tid) {
    machine.threads.insert(
        tid,
        FakeThread { pid, schedule: Schedule::default(), is_asleep: false, preempted_ns: None },
    );
}
