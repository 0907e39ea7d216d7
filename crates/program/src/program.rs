//! One program in one process: its code, and its runtime if it has one that we know.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use stackbraid_capture::{StackEnds, copy};
use stackbraid_dotnet::Dotnet;
use stackbraid_process::{AccessError, Mapping, Process, ProgramMemory, Root, now_ns};
use stackbraid_profile::{HeapFigures, RuntimeVersion, Stack};
use stackbraid_ruby::Ruby;
use stackbraid_runtime::{
    Carrier, GarbageCollector, ListedThread, Reading, Routed, Runtime, Threads, Unsupported,
};
use stackbraid_snapshot::{Address, CapturePlan, Loaded, Memory, Snapshot};
use stackbraid_unwind::{Code, Object, native_stack};

use crate::error::Error;
use crate::loader::Loader;
use crate::mappings::{Mappings, has_head_of};

/// How long a runtime that was just started gets to pass validation.
const START_UP: Duration = Duration::from_millis(500);

/// A listing of mappings that finds nothing new is not repeated for this many times its length.
const FRUITLESS_LISTING_REST: u64 = 20;

/// What one `exec` began: its code, and its runtime if it has one that we know.
pub struct Program {
    /// Its mappings and its memory.
    pub code: Code,
    memory: Rc<dyn Memory>,
    /// The same memory, if it is that of a process.
    live: Option<Rc<ProgramMemory>>,
    runtime: Option<Box<dyn Runtime>>,
    has_vm: bool,
    /// Why its runtime, or its code, can never be read.
    pub refusal: Option<Unsupported>,
    /// Set by whatever can change its [`plan`](Self::plan).
    pub may_have_new_plan: bool,
    mappings: Mappings,
    /// The kernel reports its mappings, in order with its samples.
    has_reports: bool,
    next_listing_ns: u64,
}

impl Program {
    /// One that runs in no process, with no mappings yet.
    pub fn new(memory: Rc<dyn Memory>) -> Self {
        Self {
            code: Code::new(Rc::clone(&memory)),
            memory,
            live: None,
            runtime: None,
            has_vm: false,
            refusal: None,
            may_have_new_plan: false,
            mappings: Mappings::default(),
            has_reports: false,
            next_listing_ns: 0,
        }
    }

    /// The program that a process runs now, with none of its mappings known yet.
    pub fn of(process: Process) -> Self {
        let memory = Rc::new(ProgramMemory::new(process));
        Self { live: Some(Rc::clone(&memory)), ..Self::new(memory) }
    }

    /// The program that a process runs now. Fails if it has a runtime that we can't read.
    pub fn open(process: Process, loader: &mut Loader) -> Result<Self, Error> {
        if process.0 == std::process::id() {
            return Err(Error::Itself(process.0));
        }
        let mut program = Self::of(process).with_mappings(loader);
        let began = std::time::Instant::now();
        loop {
            match (program.refusal.clone(), program.find_vm()) {
                (None, Ok(())) => return Ok(program),
                (None, Err(_)) if began.elapsed() < START_UP => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                (Some(reason), _) | (_, Err(reason)) => {
                    Process::open(process.0)?;
                    return Err(Error::Unsupported(process.0, reason));
                }
            }
        }
    }

    /// The same, with the mappings that it has now.
    pub fn with_mappings(mut self, loader: &mut Loader) -> Self {
        self.list_mappings(loader);
        self
    }

    /// The same, with a runtime that no mapping shows.
    pub fn with_runtime(self, runtime: Box<dyn Runtime>) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// The process that it runs in; `None` in a core file.
    pub fn process(&self) -> Option<Process> {
        self.live.as_ref().map(|memory| memory.process())
    }

    /// Checks that its process still lives, and that we may still read it.
    pub fn check_access(&self) -> Result<(), AccessError> {
        self.process().map_or(Ok(()), |process| Process::open(process.0).map(drop))
    }

    /// The same program in a fork.
    pub fn forked(&self, child: Process) -> Self {
        let Some(parent) = &self.live else { return self.with_memory(Rc::clone(&self.memory)) };
        let memory = Rc::new(parent.forked(child));
        Self { live: Some(Rc::clone(&memory)), ..self.with_memory(memory) }
    }

    /// The same program, read from other memory.
    pub fn with_memory(&self, memory: Rc<dyn Memory>) -> Self {
        Self {
            live: None,
            code: self.code.forked(Rc::clone(&memory)),
            memory,
            runtime: self.runtime.as_ref().map(|runtime| runtime.forked()),
            has_vm: self.has_vm,
            refusal: self.refusal.clone(),
            may_have_new_plan: true,
            mappings: self.mappings.clone(),
            has_reports: self.has_reports,
            next_listing_ns: 0,
        }
    }

    /// Takes in the mappings that its process has now.
    pub fn list_mappings(&mut self, loader: &mut Loader) {
        self.listing().for_each(|loaded| self.take_in(&loaded, loader));
    }

    fn listing(&self) -> impl Iterator<Item = Arc<Loaded>> + use<> {
        let began_ns = now_ns();
        let mappings = self.process().and_then(|process| process.mappings().ok());
        let code = mappings.into_iter().flatten().filter(|mapping| mapping.executable);
        code.map(move |mapping| Arc::new(Loaded::listed(mapping, began_ns)))
    }

    /// Takes in a mapping that the kernel has reported.
    pub fn map_reported(&mut self, mapping: Mapping, time_ns: u64, loader: &mut Loader) {
        self.has_reports = true;
        self.take_in(&Arc::new(Loaded::reported(mapping, time_ns)), loader);
    }

    /// Whether this is the load that we have at its address.
    fn has(&self, loaded: &Loaded) -> bool {
        let [known] = self.mappings.overlapping(&loaded.mapping.range) else { return false };
        let has_head = || {
            let object = self.code.object_at(loaded.mapping.range.start);
            loaded.head.is_empty() || object.is_some_and(|object| has_head_of(object, loaded))
        };
        **known == *loaded
            || known.mapping.is_same_as(&loaded.mapping) && !loaded.is_reported && has_head()
    }

    fn take_in(&mut self, loaded: &Arc<Loaded>, loader: &mut Loader) {
        let Some(process) = self.process() else { return };
        if !self.has(loaded) {
            self.code.root = Root::following(process);
            let object = self.mappings.open(process, loaded, loader).unwrap_or_else(|reason| {
                self.refusal = Some(reason);
                None
            });
            self.map(&loaded.mapping, object);
        } else if loaded.head.is_empty() {
            return;
        }
        self.mappings.insert(loaded);
    }

    /// Takes in a mapping, with the library that it is part of.
    pub fn map(&mut self, mapping: &Mapping, object: Option<Object>) {
        if self.runtime.is_none()
            && let Some(object) = &object
        {
            match Ruby::detect(object) {
                Some(Ok(ruby)) => self.runtime = Some(Box::new(ruby)),
                Some(Err(reason)) => self.refusal = Some(reason),
                None => {
                    if let Some(dotnet) = Dotnet::detect(object) {
                        self.runtime = Some(Box::new(dotnet));
                        self.code.leave_other_files_to_runtime();
                    }
                }
            }
        }
        self.code.map(mapping, object);
    }

    /// Tries to find its runtime's VM, if that has not been found yet.
    pub fn find_vm(&mut self) -> Result<(), Unsupported> {
        if !self.has_vm
            && let Some(runtime) = &mut self.runtime
        {
            let found = runtime.discover(&self.code);
            tracing::debug!("looked for the VM: {found:?}");
            self.has_vm = found?;
        }
        Ok(())
    }

    /// Its runtime, once that is running.
    pub fn runtime(&self) -> Option<&dyn Runtime> {
        if self.has_vm { self.runtime.as_deref() } else { None }
    }

    /// What its runtime knows of threads, once that is running.
    pub fn runtime_threads(&self) -> Option<&dyn Threads> {
        self.runtime()?.threads()
    }

    /// Its runtime's threads, the main one first.
    pub fn threads(&self) -> Vec<ListedThread> {
        self.runtime_threads().map(|threads| threads.list(&self.code)).unwrap_or_default()
    }

    /// One of them as it is now.
    pub fn thread(&self, id: Address) -> Option<ListedThread> {
        self.runtime_threads()?.get(&self.code, id)
    }

    /// Its collector, once its runtime is running.
    pub fn collector(&self) -> Option<&dyn GarbageCollector> {
        self.runtime()?.collector()
    }

    /// Its runtime, as soon as that is mapped.
    pub fn version(&self) -> Option<RuntimeVersion> {
        self.runtime.as_ref().map(|runtime| runtime.version())
    }

    /// Its collector's figures as they are now.
    pub fn heap_figures(&self) -> Result<HeapFigures, Unsupported> {
        let runtime = self.runtime.as_ref().ok_or(Unsupported::NoRuntime)?;
        let figures =
            runtime.collector().ok_or(Unsupported::CollectorState)?.heap_figures(&self.code)?;
        Ok(HeapFigures {
            resident_bytes: self.process().and_then(Process::resident_bytes),
            ..figures
        })
    }

    /// Passes on what its runtime has to tell the user.
    pub fn pass_warnings(&mut self, loader: &mut Loader) {
        let warnings = self.runtime.iter_mut().flat_map(|runtime| runtime.take_warnings());
        warnings.for_each(|warning| loader.warn(warning));
    }

    /// See [`Runtime::take_endpoints`].
    pub fn take_endpoints(&mut self) -> Routed {
        let routed = self.runtime.as_mut().map(|runtime| runtime.take_endpoints(&self.code));
        let routed = routed.unwrap_or_default();
        self.may_have_new_plan |= !routed.found.is_empty();
        routed
    }

    /// What a sample of a running thread must copy.
    pub fn plan(&self) -> CapturePlan {
        self.runtime.as_ref().map(|runtime| runtime.plan()).unwrap_or_default()
    }

    /// Reads a running process's snapshot, with the code that was mapped when it was taken.
    pub fn read_live(
        &mut self,
        loader: &mut Loader,
        snapshot: &Snapshot,
        stack: &mut Stack,
    ) -> Reading {
        // A sleeper is read ahead of the kernel's reports, and samples from before it are still to come.
        let mut displaced = Vec::new();
        for loaded in &snapshot.code {
            if self.has_reports && !self.has(loaded) {
                let known = self.mappings.overlapping(&loaded.mapping.range).iter();
                let object = |old: &Loaded| self.code.object_at(old.mapping.range.start).cloned();
                displaced.extend(known.map(|old| (Arc::clone(old), object(old))));
            }
            self.take_in(loaded, loader);
        }
        self.code.take_met_unmapped();
        let mut reading = self.read(snapshot, stack);
        if self.code.take_met_unmapped() && self.find_new_code(loader) {
            reading = self.read(snapshot, stack);
        }
        for (loaded, object) in displaced.into_iter().rev() {
            self.mappings.insert(&loaded);
            self.code.map(&loaded.mapping, object);
        }
        reading
    }

    /// Takes in the code at addresses where we knew of none, and says whether there was any. The
    /// listing is later than the sample, so it is no reason to replace what we have.
    fn find_new_code(&mut self, loader: &mut Loader) -> bool {
        let (began_ns, mut has_found) = (now_ns(), false);
        if began_ns < self.next_listing_ns {
            return false;
        }
        for loaded in self.listing() {
            let is_new = match self.mappings.overlapping(&loaded.mapping.range) {
                [] => true,
                // A JIT's mapping grows.
                known => {
                    !self.has(&loaded)
                        && known.iter().chain([&loaded]).all(|each| !each.mapping.has_file())
                }
            };
            if is_new {
                self.take_in(&loaded, loader);
                has_found = true;
            }
        }
        if !has_found {
            self.next_listing_ns = now_ns() + (now_ns() - began_ns) * FRUITLESS_LISTING_REST;
        }
        has_found
    }

    /// Turns a snapshot into a named stack.
    pub fn read(&mut self, snapshot: &Snapshot, stack: &mut Stack) -> Reading {
        self.may_have_new_plan = true;
        match &mut self.runtime {
            Some(runtime) => runtime.read(&self.code, snapshot, stack),
            None => Reading::native(native_stack(&self.code, snapshot, stack)),
        }
    }

    /// Copies a coroutine of `thread` that was switched out with this stack pointer.
    pub fn copy_coroutine(
        &self,
        thread: &ListedThread,
        context: Address,
        saved_sp: Address,
    ) -> Option<Snapshot> {
        let (threads, mut snapshot) = (self.runtime_threads()?, Snapshot::default());
        let ends =
            StackEnds { thread_pointer: thread.carrier.thread_pointer(), ..StackEnds::default() };
        let registers = threads.saved_registers(&self.code, saved_sp)?;
        copy(&threads.plan_for(context), self.code.memory(), registers, ends, &mut snapshot);
        Some(snapshot)
    }

    /// Copies an M:N thread, if it is parked in the same place before and after.
    pub fn copy_parked(&self, thread: &ListedThread) -> Option<Snapshot> {
        let Carrier::Parked(saved_sp) = thread.carrier else { return None };
        let snapshot = self.copy_coroutine(thread, thread.context, saved_sp)?;
        let after = self.thread(thread.status.id)?;
        ((after.carrier, after.context) == (thread.carrier, thread.context)).then_some(snapshot)
    }

    /// Copies and reads one.
    pub fn read_parked(&mut self, thread: &ListedThread, stack: &mut Stack) -> Option<Reading> {
        self.copy_parked(thread).map(|snapshot| self.read(&snapshot, stack))
    }
}
