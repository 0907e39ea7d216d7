//! One program in one process: its code, and its runtime if it has one that we know.

use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use stackbraid_dotnet::Dotnet;
use stackbraid_process::{Mapping, Process, ProgramMemory, Root, now_ns};
use stackbraid_profile::{HeapFigures, RuntimeVersion, Stack};
use stackbraid_ruby::Ruby;
use stackbraid_runtime::{GarbageCollector, Reading, Runtime, Threads, Unsupported};
use stackbraid_snapshot::{CapturePlan, Memory, Snapshot};
use stackbraid_unwind::{Binaries, Binary, Code, Object, Signature, native_stack};

use crate::Error;
use crate::source_files::NamedFiles;

/// How long a runtime that was just started gets to pass validation.
const START_UP: Duration = Duration::from_millis(500);

/// A listing of mappings that finds nothing new is not repeated for this many times its length.
const FRUITLESS_LISTING_REST: u64 = 20;

/// Opens the files that programs map, each once.
#[derive(Default)]
pub struct Loader {
    pub binaries: Binaries,
    vdso: Option<Rc<Binary>>,
    reported: FxHashSet<String>,
    /// What the user has not yet been told.
    pub warnings: Vec<String>,
}

impl Loader {
    pub fn load(
        &mut self,
        mapping: &Mapping,
        root: impl FnOnce() -> Root,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Rc<Binary>> {
        if let Some(vdso) = self.vdso.as_ref().filter(|_| mapping.is_vdso()) {
            return Ok(Rc::clone(vdso));
        }
        let binary =
            self.binaries.get(open()?, mapping.path.to_string_lossy().into_owned(), root())?;
        if mapping.is_vdso() {
            self.vdso = Some(Rc::clone(&binary));
        }
        Ok(binary)
    }

    /// Says a thing once, however many processes it is true of.
    pub fn warn(&mut self, warning: String) {
        if self.reported.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }
}

pub struct Program {
    pub code: Code,
    pub files: NamedFiles,
    /// `None` in a core dump.
    live: Option<Rc<ProgramMemory>>,
    runtime: Option<Box<dyn Runtime>>,
    is_settled: bool,
    /// Why its runtime, or its code, can never be read.
    pub refusal: Option<Unsupported>,
    /// Executable mappings, as they were last listed.
    listed: Vec<Mapping>,
    next_listing_ns: u64,
    signatures: Vec<(Object, Option<Signature>)>,
}

impl Program {
    pub fn new(memory: Rc<dyn Memory>) -> Self {
        let (listed, signatures) = Default::default();
        Self {
            code: Code::new(memory),
            files: NamedFiles::default(),
            live: None,
            runtime: None,
            is_settled: false,
            refusal: None,
            listed,
            next_listing_ns: 0,
            signatures,
        }
    }

    /// The program that a process has just begun, none of whose mappings is known yet.
    pub fn begun(process: Process) -> Self {
        let memory = Rc::new(ProgramMemory::new(process));
        Self { live: Some(Rc::clone(&memory)), ..Self::new(memory) }
    }

    /// The program that a process runs now. Fails if it has a runtime that we can't read.
    pub fn open(process: Process, loader: &mut Loader) -> Result<Self, Error> {
        if process.0 == std::process::id() {
            return Err(Error::Itself(process.0));
        }
        let mut program = Self::listed(process, loader);
        let began = std::time::Instant::now();
        loop {
            match (program.refusal.clone(), program.settle()) {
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

    /// The program that a process runs now, whatever it is.
    pub fn listed(process: Process, loader: &mut Loader) -> Self {
        let mut program = Self::begun(process);
        program.list_mappings(process, loader);
        program
    }

    pub fn forked(&self, child: Process) -> Self {
        let memory = self.live.as_ref().map(|parent| parent.forked(child));
        let memory = Rc::new(memory.unwrap_or_else(|| ProgramMemory::new(child)));
        Self { live: Some(Rc::clone(&memory)), ..self.with_memory(memory) }
    }

    /// The same program, read from other memory.
    pub fn with_memory(&self, memory: Rc<dyn Memory>) -> Self {
        Self {
            live: None,
            code: self.code.forked(memory),
            files: self.files.forked(),
            runtime: self.runtime.as_ref().map(|runtime| runtime.forked()),
            is_settled: self.is_settled,
            refusal: self.refusal.clone(),
            listed: self.listed.clone(),
            next_listing_ns: 0,
            signatures: self.signatures.clone(),
        }
    }

    /// Takes in the mappings that have changed since they were last listed.
    pub fn list_mappings(&mut self, process: Process, loader: &mut Loader) {
        let mut mappings = process.mappings().unwrap_or_default();
        mappings.retain(|mapping| mapping.executable);
        for mapping in &mappings {
            if !self.listed.contains(mapping) {
                self.map_live(process, mapping, loader);
            }
        }
        self.listed = mappings;
    }

    pub fn map_live(&mut self, process: Process, mapping: &Mapping, loader: &mut Loader) {
        self.code.root = Root::following(process);
        let binary = (mapping.has_file() || mapping.is_vdso())
            .then(|| loader.load(mapping, || Root::of(process), || process.open_mapped(mapping)));
        match &binary {
            Some(Err(error)) if error.kind() == io::ErrorKind::Unsupported => {
                self.refusal = Some(Unsupported(format!("{}: {error}", mapping.path.display())));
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

    pub fn map(&mut self, mapping: &Mapping, object: Option<Object>) {
        if let Some(object) = object.as_ref().filter(|_| self.runtime.is_none()) {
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

    /// Whether it has a runtime that has not yet been found running.
    pub fn is_starting(&self) -> bool {
        self.runtime.is_some() && !self.is_settled
    }

    pub fn settle(&mut self) -> Result<(), Unsupported> {
        if let Some(runtime) = self.runtime.as_mut().filter(|_| !self.is_settled) {
            self.is_settled = runtime.discover(&self.code)?;
        }
        Ok(())
    }

    /// Its runtime, once that is running.
    pub fn runtime(&self) -> Option<&dyn Runtime> {
        self.runtime.as_deref().filter(|_| self.is_settled)
    }

    pub fn threads(&self) -> Option<&dyn Threads> {
        self.runtime()?.threads()
    }

    pub fn collector(&self) -> Option<&dyn GarbageCollector> {
        self.runtime()?.collector()
    }

    pub fn version(&self) -> Option<RuntimeVersion> {
        self.runtime.as_ref().map(|runtime| runtime.version())
    }

    pub fn heap_figures(&self) -> Result<HeapFigures, Unsupported> {
        let no_runtime =
            || Unsupported("it runs no Ruby; `pgrep -a ruby` lists the Ruby processes here".into());
        let no_collector = || Unsupported("it runs .NET, and `stackbraid gc` is for Ruby".into());
        let runtime = self.runtime.as_ref().ok_or_else(no_runtime)?;
        runtime.collector().ok_or_else(no_collector)?.heap_figures(&self.code)
    }

    /// Passes on what its runtime has to tell the user.
    pub fn pass_warnings(&mut self, loader: &mut Loader) {
        let warnings = self.runtime.iter_mut().flat_map(|runtime| runtime.take_warnings());
        warnings.for_each(|warning| loader.warn(warning));
    }

    pub fn plan(&self) -> CapturePlan {
        self.runtime.as_ref().map(|runtime| runtime.plan()).unwrap_or_default()
    }

    /// Reads a running process's snapshot, listing its mappings again if it runs code that we have
    /// not heard of.
    pub fn read_live(
        &mut self,
        process: Process,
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
        self.list_mappings(process, loader);
        if self.listed == before {
            self.next_listing_ns = now_ns() + (now_ns() - began_ns) * FRUITLESS_LISTING_REST;
        }
        self.read(snapshot, stack)
    }

    pub fn read(&mut self, snapshot: &Snapshot, stack: &mut Stack) -> Reading {
        match &mut self.runtime {
            Some(runtime) => {
                let reading = runtime.read(&self.code, snapshot, stack);
                self.files.note(stack);
                reading
            }
            None => Reading::native(native_stack(&self.code, snapshot, stack)),
        }
    }
}
