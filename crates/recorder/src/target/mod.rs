//! One process of a recording: its [`State`], and which observers hear of each event.

mod state;

use std::collections::BTreeSet;

use stackbraid_capture::{SampledCpu, Wait, Write, note_sent};
use stackbraid_process::{AccessError, Mapping, Process};
use stackbraid_profile::{Clock, Stack, Weights};
use stackbraid_program::{Program, activity};
use stackbraid_runtime::{Carrier, Reading, Sampled};
use stackbraid_snapshot::{Address, CapturePlan, Snapshot, Tid};

use self::state::{Phase, State};
use crate::context::{Context, Probes, Subject};
use crate::observers::{CpuTime, Gc, GcWanted, Growth, Time, Title};
use crate::source_files::{FileRequest, NamedFiles};
use crate::thread_names::ThreadNames;

/// What is to be observed of each process.
#[derive(Debug, Clone, Copy)]
pub struct Wanted {
    pub clock: Clock,
    pub period_ns: u64,
    pub gc: GcWanted,
    pub values: bool,
}

/// How a process came into the recording.
pub enum Origin<'a> {
    /// It was there before.
    Found,
    /// It began within the recording, as a fork of this process if we know that.
    Forked(Option<&'a Target>),
}

pub struct Target {
    subject: Subject,
    state: State,
    wanted: Wanted,
    /// What the sampler has been told to copy.
    plan: Option<CapturePlan>,
    /// Its program began within the recording.
    has_seen_exec: bool,
    title: Title,
    cpu: CpuTime,
    time: Time,
    gc: Option<Gc>,
    growth: Growth,
}

impl Target {
    pub fn new(
        process: Process,
        program: Program,
        origin: Origin<'_>,
        wanted: Wanted,
        cx: &mut Context<'_>,
    ) -> Self {
        let (parent, cpu_before_ns) = match origin {
            Origin::Found => (None, cx.system.cpu_ns(process).unwrap_or(0)),
            Origin::Forked(parent) => (parent, 0),
        };
        let key = cx.out.new_key();
        if let Some(parent) = parent {
            cx.out.requests.forked(key, parent.subject.key);
        }
        let subject = Subject {
            process,
            key,
            program,
            threads: BTreeSet::new(),
            names: ThreadNames::new(process, key),
            files: parent.map(|parent| parent.subject.files.forked()).unwrap_or_default(),
            stack: Stack::new(),
            ran_ns: cx.system.now_ns(),
        };
        Self {
            state: State::new(cx.system.now_ns()),
            wanted,
            plan: None,
            has_seen_exec: false,
            title: Title::new(&subject, parent.map(|parent| &parent.title), wanted.values, cx),
            cpu: CpuTime::new(cpu_before_ns),
            time: Time::new(wanted.clock, &subject, cx.system.now_ns()),
            gc: parent.and_then(|parent| parent.gc.as_ref()?.forked(&subject, cx)),
            growth: Growth::default(),
            subject,
        }
    }

    pub fn program(&self) -> &Program {
        &self.subject.program
    }

    /// Whether it may yet turn out to have a runtime, or has just done so.
    pub fn is_young(&self, now_ns: u64) -> bool {
        self.state.is_young(now_ns)
    }

    pub fn is_running(&self) -> bool {
        self.state.phase == Phase::Running
    }

    /// Whether the last poll found each thread where it has long been waiting.
    pub fn is_idle(&self, now_ns: u64) -> bool {
        self.time.is_idle(now_ns)
    }

    pub fn has_threads(&self) -> bool {
        !self.subject.threads.is_empty()
    }

    /// `is_new` says that the thread itself began at this time.
    pub fn thread_started(&mut self, tid: Tid, time_ns: u64, is_new: bool, cx: &mut Context<'_>) {
        if self.subject.threads.insert(tid) {
            self.time.thread_started(tid, time_ns, is_new, &self.subject, cx);
        }
    }

    pub fn thread_ended(&mut self, tid: Tid, time_ns: u64, cx: &mut Context<'_>) {
        self.time.thread_ended(tid, time_ns, &mut self.subject, cx);
        self.subject.names.forget(tid);
        self.subject.threads.remove(&tid);
    }

    pub fn renamed(&mut self, tid: Tid, name: String) {
        self.subject.names.rename(tid, name);
    }

    /// Lists threads and mappings, for when events about them were not seen.
    pub fn resynchronise(&mut self, time_ns: u64, cx: &mut Context<'_>) {
        self.subject.program.list_mappings(&mut cx.loader);
        let alive: BTreeSet<Tid> = cx.system.threads(self.subject.process).into_iter().collect();
        for tid in &self.subject.threads - &alive {
            self.thread_ended(tid, time_ns, cx);
        }
        for tid in alive {
            self.thread_started(tid, time_ns, false, cx);
        }
    }

    pub fn exec(&mut self, time_ns: u64, cx: &mut Context<'_>) {
        let process = self.subject.process;
        for tid in &self.subject.threads - &BTreeSet::from([process.0]) {
            self.thread_ended(tid, time_ns, cx);
        }
        self.thread_started(process.0, time_ns, false, cx);
        if let Some(gc) = self.gc.take() {
            gc.finish(time_ns, &self.subject, cx);
        }
        let now_ns = cx.system.now_ns();
        self.subject.program = cx.system.program(process);
        self.subject.files = NamedFiles::begun(now_ns.saturating_sub(time_ns));
        self.subject.names.forget_program();
        self.title.forget_program();
        self.growth = Growth::default();
        self.time.forget_program(&self.subject, cx);
        (self.state, self.plan) = (State::new(now_ns), None);
        (self.has_seen_exec, self.subject.ran_ns) = (true, now_ns);
    }

    pub fn mapped(
        &mut self,
        mapping: Mapping,
        time_ns: u64,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) {
        self.subject.program.map_reported(mapping, time_ns, &mut cx.loader);
        if self.state.phase == Phase::Native {
            self.advance(cx.system.now_ns(), probes, cx);
        }
    }

    /// Looks for a runtime in a process that has run, and whose mappings are not reported.
    pub fn may_have_mapped(&mut self, probes: &mut Probes, cx: &mut Context<'_>) {
        if self.state.phase == Phase::Native {
            self.subject.program.list_mappings(&mut cx.loader);
            self.advance(cx.system.now_ns(), probes, cx);
        }
    }

    /// Moves its state on as far as it goes. `due_ns` is the time by which a try must be due.
    pub fn advance(&mut self, due_ns: u64, probes: &mut Probes, cx: &mut Context<'_>) {
        let (subject, now_ns) = (&mut self.subject, cx.system.now_ns());
        if self.state.phase == Phase::Native && subject.program.version().is_some() {
            self.state.runtime_mapped(now_ns);
        }
        if !self.state.is_try_due(due_ns) {
            return;
        }
        if let Err(reason) = subject.program.find_vm()
            && self.state.is_overdue(now_ns)
        {
            cx.loader.warn(match subject.program.check_access() {
                Err(closed @ AccessError::Denied(_)) => closed.to_string(),
                _ => format!("{reason}. Until it passes, only native frames are recorded"),
            });
        }
        self.update_plan(probes);
        let subject = &mut self.subject;
        let is_found = subject.program.runtime().is_some();
        if let Some(Carrier::Kernel { tid: None, thread_pointer }) =
            subject.program.threads().first().map(|main| main.carrier)
        {
            probes.sampler.set_thread_pointer(subject.process, thread_pointer);
        }
        if is_found && self.gc.is_none() {
            self.gc = Gc::start(subject, self.has_seen_exec, self.wanted.gc, probes, cx);
        }
        self.state.tried(is_found, cx.system.now_ns());
    }

    /// Tells the sampler what to copy, if that has changed.
    pub fn update_plan(&mut self, probes: &mut Probes) {
        let plan = self.subject.program.plan();
        if self.plan.as_ref() != Some(&plan) {
            probes.sampler.set_plan(self.subject.process, &plan);
            self.plan = Some(plan);
        }
    }

    fn read(&mut self, snapshot: &Snapshot, probes: &mut Probes, cx: &mut Context<'_>) -> Reading {
        let Subject { program, stack, .. } = &mut self.subject;
        let reading = program.read_live(&mut cx.loader, snapshot, stack);
        if let Some(plan) = &self.plan {
            note_sent(plan, snapshot);
        }
        if self.state.phase != Phase::Native
            || program.runtime().is_some()
            || program.version().is_none()
        {
            return reading;
        }
        // The sample was the first sign of a runtime, which may be running already.
        self.advance(u64::MAX, probes, cx);
        self.subject.program.read_live(&mut cx.loader, snapshot, &mut self.subject.stack)
    }

    /// Reads a sample of either kind.
    fn read_sample(
        &mut self,
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> Reading {
        if self.state.is_starting() {
            // The sample may be of the first Ruby code, so this is no time to wait.
            self.advance(u64::MAX, probes, cx);
        }
        let mut reading = self.read(snapshot, probes, cx);
        if let Some(gc) = &self.gc {
            reading.gc = gc.phase_at(snapshot.registers.pc(), reading.gc);
        }
        reading
    }

    /// Takes a timer sample. Returns whether the next is urgent.
    pub fn sampled(
        &mut self,
        (tid, time_ns, cpu): (Tid, u64, SampledCpu),
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> bool {
        let reading = self.read_sample(snapshot, probes, cx);
        self.subject.add_kernel_frames(snapshot, false, cx);
        let stack = self.subject.attribute(Some(tid), &reading, activity::running(&reading), cx);
        let since_last_ns = if let SampledCpu::Estimated(ns) = cpu { ns } else { 0 };
        stack.seen(time_ns, since_last_ns, &mut cx.out);
        self.time.fibers.sampled(time_ns, &reading, &self.subject);
        self.time.sampled((tid, time_ns, cpu), snapshot.registers.pc(), stack, cx);
        if let Some(gc) = &mut self.gc {
            gc.sampled(for_collector(time_ns, snapshot, &reading, &self.subject.stack));
        }
        self.state.is_urgent(&reading, time_ns)
    }

    /// Takes a sample of a thread that waited for a CPU. Returns whether the next is urgent.
    pub fn queued(
        &mut self,
        (tid, time_ns, wall_ns): (Tid, u64, u64),
        wait: Wait,
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> bool {
        let reading = self.read_sample(snapshot, probes, cx);
        self.subject.add_kernel_frames(snapshot, true, cx);
        let stack = self.subject.attribute(Some(tid), &reading, activity::asleep(&reading), cx);
        stack.seen(time_ns, 0, &mut cx.out);
        self.time.queued((tid, time_ns, wall_ns), wait, stack);
        self.state.is_urgent(&reading, time_ns)
    }

    /// Takes a sample of a thread that fell asleep. Returns whether the next is urgent.
    pub fn fell_asleep(
        &mut self,
        (tid, time_ns): (Tid, u64),
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> bool {
        let reading = self.read_sample(snapshot, probes, cx);
        self.subject.add_kernel_frames(snapshot, true, cx);
        let stack = self.subject.attribute(Some(tid), &reading, activity::asleep(&reading), cx);
        stack.seen(time_ns, 0, &mut cx.out);
        self.time.fell_asleep(tid, time_ns, &stack);
        self.state.is_urgent(&reading, time_ns)
    }

    /// Takes the time for which its last sample held a thread up.
    pub fn paused(&mut self, tid: Tid, wall_ns: u64) {
        self.time.paused(tid, wall_ns);
    }

    /// Takes a sample that a write to this word set off. Returns whether the next is urgent.
    pub fn triggered(
        &mut self,
        (tid, time_ns, at): (Tid, u64, Address),
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> bool {
        let reading = self.read(snapshot, probes, cx);
        let stack = self.subject.attribute(Some(tid), &reading, activity::running(&reading), cx);
        stack.seen(time_ns, 0, &mut cx.out);
        if let Some(gc) = &mut self.gc {
            gc.triggered(
                at,
                for_collector(time_ns, snapshot, &reading, &self.subject.stack),
                stack,
            );
        }
        self.state.is_urgent(&reading, time_ns)
    }

    /// Takes a sample of a page's first touch. Returns whether the next is urgent.
    pub fn touched(
        &mut self,
        (tid, time_ns): (Tid, u64),
        (page, bytes): (Address, u64),
        snapshot: &Snapshot,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> bool {
        let reading = self.read(snapshot, probes, cx);
        let memory_bytes = self.growth.touched(page, bytes, &self.subject.stack);
        if memory_bytes > 0 {
            let stack =
                self.subject.attribute(Some(tid), &reading, activity::running(&reading), cx);
            stack.seen(time_ns, 0, &mut cx.out);
            stack.write(time_ns, Weights { memory_bytes, ..Weights::default() }, &mut cx.out);
        }
        self.state.is_urgent(&reading, time_ns)
    }

    /// Takes a write to its collector.
    pub fn written(&mut self, write: &Write, cx: &mut Context<'_>) {
        if let Some(gc) = &mut self.gc {
            gc.written(write, &self.subject, cx);
        }
    }

    /// Goes on after writes to collectors were lost, which may have been its own.
    pub fn writes_lost(&mut self, cx: &mut Context<'_>) {
        if let Some(gc) = &mut self.gc {
            gc.restart(&self.subject, cx);
        }
    }

    /// Takes the watchpoints off its collector, and tells the user why.
    pub fn stop_watching(&mut self, reason: &str, cx: &mut Context<'_>) {
        if let Some(gc) = &mut self.gc {
            gc.stop_watching(reason, cx);
        }
    }

    /// How often its threads have been given a CPU since the last call, if wall time is kept.
    pub fn take_switches(&mut self) -> u64 {
        std::mem::take(&mut self.time.switches)
    }

    /// The source files that its frames have named since the last call.
    pub fn take_files(&mut self) -> Option<FileRequest> {
        self.subject.files.take(self.subject.process)
    }

    /// What is done in each round, whatever has happened. Returns when the next is due at the latest.
    pub fn tick(&mut self, probes: &mut Probes, cx: &mut Context<'_>) -> u64 {
        let now_ns = cx.system.now_ns();
        self.advance(now_ns, probes, cx);
        let routing_due_ns = self.take_endpoints(now_ns, cx);
        if self.is_running() && std::mem::take(&mut self.subject.program.may_have_new_plan) {
            self.update_plan(probes);
        }
        self.subject.program.pass_warnings(&mut cx.loader);
        if let Some(reason) = self.subject.program.refusal.take() {
            cx.loader.warn(format!("{reason}. Only native frames are recorded"));
        }
        self.title.tick(self.state.since_ns, &self.subject, cx);
        let gc_due_ns = self.gc.as_mut().map_or(u64::MAX, |gc| gc.tick(&self.subject, probes, cx));
        gc_due_ns.min(routing_due_ns)
    }

    /// Labels the requests that have been routed since their samples. Returns when to look again.
    fn take_endpoints(&mut self, now_ns: u64, cx: &mut Context<'_>) -> u64 {
        let routed = self.subject.program.take_endpoints();
        for (id, endpoint) in routed.found {
            cx.out.requests.routed(self.subject.key, id, &endpoint);
        }
        routed.retry_after.map_or(u64::MAX, |rest| now_ns + rest.as_nanos() as u64)
    }

    /// Its requests end with its program.
    pub fn end_requests(&self, cx: &mut Context<'_>) {
        cx.out.requests.end_process(self.subject.key);
    }

    /// Begins a poll of the threads that are not running, for which we woke at this time.
    pub fn look(&mut self, woke_ns: u64, probes: &Probes, cx: &Context<'_>) {
        if self.cpu.read(cx.system.cpu_ns(self.subject.process)) {
            self.subject.ran_ns = cx.system.now_ns();
        }
        // A sleeping thread's stack is captured once and reused. Wait until the VM is found, or that
        // stack would have no Ruby frames for the whole sleep.
        if !(self.state.is_starting() && self.is_young(cx.system.now_ns())) {
            self.time.look(woke_ns, &*probes.sampler, &self.subject, cx);
        }
    }

    /// Ends that poll, and says whether a thread may be in a new sleep.
    pub fn poll_waits(&mut self, probes: &Probes, cx: &mut Context<'_>) -> bool {
        self.time.poll(&*probes.sampler, &mut self.subject, cx)
    }

    /// Writes the samples and waits that are held back.
    pub fn flush(&mut self, probes: &Probes, cx: &mut Context<'_>) {
        self.time.flush(true, &*probes.sampler, &mut self.subject, cx);
    }

    /// Writes all that is left.
    pub fn finish(mut self, time_ns: u64, cx: &mut Context<'_>) {
        self.subject.program.pass_warnings(&mut cx.loader);
        self.title.update(&self.subject, cx);
        self.cpu.read(cx.system.cpu_ns(self.subject.process));
        if let Some(gc) = self.gc.take() {
            gc.finish(time_ns, &self.subject, cx);
        }
        for tid in self.subject.threads.clone() {
            self.thread_ended(tid, time_ns, cx);
        }
        self.cpu.finish(time_ns, self.time.cpu_ns, self.wanted.period_ns, &mut self.subject, cx);
    }
}

fn for_collector<'a>(
    time_ns: u64,
    snapshot: &'a Snapshot,
    reading: &Reading,
    stack: &'a Stack,
) -> Sampled<'a> {
    Sampled { time_ns, memory: &snapshot.memory, stack, phase: reading.gc, is_trigger: false }
}
