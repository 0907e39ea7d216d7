//! One program in one process: its code, and its runtime if it has one that we know.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use stackbraid_capture::{StackEnds, copy};
use stackbraid_dotnet::Dotnet;
use stackbraid_process::{AccessError, Mapping, Process, ProgramMemory, Root, now_ns};
use stackbraid_profile::{HeapFigures, RuntimeVersion, Stack};
use stackbraid_ruby::Ruby;
use stackbraid_runtime::{
    Carrier, GarbageCollector, ListedThread, Reading, Runtime, Threads, Unsupported,
};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Snapshot};
use stackbraid_unwind::{Code, Object, Signature, native_stack};

use crate::error::Error;
use crate::loader::Loader;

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
    /// Executable mappings, as they were last listed.
    listed: Vec<Mapping>,
    next_listing_ns: u64,
    signatures: Vec<(Object, Option<Signature>)>,
}

impl Program {
    /// One that runs in no process, with no mappings yet.
    pub fn new(memory: Rc<dyn Memory>) -> Self {
        let (listed, signatures) = Default::default();
        Self {
            code: Code::new(Rc::clone(&memory)),
            memory,
            live: None,
            runtime: None,
            has_vm: false,
            refusal: None,
            listed,
            next_listing_ns: 0,
            signatures,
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
            listed: self.listed.clone(),
            next_listing_ns: 0,
            signatures: self.signatures.clone(),
        }
    }

    /// Takes in the mappings that have changed since they were last listed.
    pub fn list_mappings(&mut self, loader: &mut Loader) {
        let Some(process) = self.process() else { return };
        let mut mappings = process.mappings().unwrap_or_default();
        mappings.retain(|mapping| mapping.executable);
        for mapping in &mappings {
            if !self.listed.contains(mapping) {
                self.map_live(mapping, loader);
            }
        }
        self.listed = mappings;
    }

    /// Takes in a mapping of its process.
    pub fn map_live(&mut self, mapping: &Mapping, loader: &mut Loader) {
        let Some(process) = self.process() else { return };
        self.code.root = Root::following(process);
        let binary = (mapping.has_file() || mapping.is_vdso())
            .then(|| loader.load(mapping, || Root::of(process), || process.open_mapped(mapping)));
        match &binary {
            Some(Err(error)) if error.kind() == io::ErrorKind::Unsupported => {
                self.refusal = Some(Unsupported::OtherCpu(mapping.path.clone(), error.to_string()));
            }
            // A file that is deleted or no ELF file holds generated code.
            Some(Err(error))
                if error.kind() != io::ErrorKind::InvalidData
                    && !mapping.deleted
                    && process.still_maps(mapping) =>
            {
                loader.warn(format!(
                    "can't read {}: {error}; its frames are missing",
                    mapping.path.display()
                ));
            }
            _ => {}
        }
        self.map(mapping, binary.and_then(|binary| Object::mapped_at(binary.ok()?, mapping)));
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

    /// Whether a library that a stack runs through has been unloaded, for a backend that does not
    /// report that.
    pub fn has_stale_mapping(&mut self, stack: &Stack) -> bool {
        let mut modules: Vec<_> = stack
            .iter()
            .filter_map(|frame| Some(Rc::as_ptr(&frame.code.as_ref()?.module)))
            .collect();
        modules.sort_unstable();
        modules.dedup();
        self.code
            .objects()
            .filter(|object| modules.contains(&Rc::as_ptr(&object.binary.module)))
            .any(|object| {
                let known =
                    self.signatures.iter().position(|(known, _)| known.is(object)).unwrap_or_else(
                        || {
                            self.signatures.push((object.clone(), object.signature()));
                            self.signatures.len() - 1
                        },
                    );
                self.signatures[known]
                    .1
                    .as_ref()
                    .is_some_and(|signature| signature.is_in(self.code.memory()) != Some(true))
            })
    }

    /// Tries to find its runtime's VM, if that has not been found yet.
    pub fn find_vm(&mut self) -> Result<(), Unsupported> {
        if !self.has_vm
            && let Some(runtime) = &mut self.runtime
        {
            self.has_vm = runtime.discover(&self.code)?;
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

    /// What a sample of a running thread must copy.
    pub fn plan(&self) -> CapturePlan {
        self.runtime.as_ref().map(|runtime| runtime.plan()).unwrap_or_default()
    }

    /// Reads a running process's snapshot, listing its mappings again if it runs code that we have
    /// not heard of.
    pub fn read_live(
        &mut self,
        loader: &mut Loader,
        snapshot: &Snapshot,
        stack: &mut Stack,
    ) -> Reading {
        self.code.take_met_unmapped();
        let reading = self.read(snapshot, stack);
        if !self.code.take_met_unmapped() || now_ns() < self.next_listing_ns {
            return reading;
        }
        let (began_ns, before) = (now_ns(), self.listed.clone());
        self.list_mappings(loader);
        if self.listed == before {
            self.next_listing_ns = now_ns() + (now_ns() - began_ns) * FRUITLESS_LISTING_REST;
        }
        self.read(snapshot, stack)
    }

    /// Turns a snapshot into a named stack.
    pub fn read(&mut self, snapshot: &Snapshot, stack: &mut Stack) -> Reading {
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
