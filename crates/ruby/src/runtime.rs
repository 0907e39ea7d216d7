//! One Ruby process, from the moment that its library is mapped.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use stackbraid_arch::Libc;
use stackbraid_profile::{Frame, HeapFigures, Quality, Role, RuntimeVersion, Stack};
use stackbraid_runtime::object_space::{HeapWalker, ObjectSpace};
use stackbraid_runtime::{
    CollectionLog, GarbageCollector, Gvl, ListedThread, Reading, Routed, Runtime, StackLocals,
    StatusWords, SuspendedFiber, Threads, Unsupported,
};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot};
use stackbraid_unwind::{Code, Object, native_stack};

use crate::accessors::{self, ThreadLocal};
use crate::choice::{self, CheckedVm, NoLayout};
use crate::gc::collections::Collections;
use crate::gc::stat::{self, GcStatReader};
use crate::gc::{Collector, fields};
use crate::heap::RubyHeap;
use crate::layout::{Fault, Feature, Layout, Version};
use crate::object::Objects;
use crate::plan::Planner;
use crate::stack::{StackReader, TagReader, VmFunctions, gap};
use crate::threads::ThreadList;
use crate::threads::fibers::{self, FiberPool};
use crate::{arch, links, locals, vm};

const SUPPORTED: &str = "stackbraid reads Ruby 3.1 and later";
const NEEDS_DWARF: &str = "stackbraid has tables for Ruby 3.1 to 4.0, and reads a later one from its \
    debug information, which this one lacks. Install that, use a build that is not stripped";

/// A CRuby.
#[derive(Clone)]
pub struct Ruby {
    library: Object,
    version: Version,
    layout: &'static Layout,
    libc: &'static Libc,
    context_variable: Option<ThreadLocal>,
    collector: Option<Collector>,
    running: Option<RunningVm>,
    warnings: Vec<String>,
}

/// What can be found only once the VM has started.
#[derive(Clone)]
struct RunningVm {
    roots: CheckedVm,
    stacks: StackReader,
    fibers: FiberPool,
    /// The function behind `GC.stat_heap`, once it has been looked for.
    stat_heap: OnceCell<Option<Address>>,
}

fn named(version: Version) -> RuntimeVersion {
    RuntimeVersion { name: "ruby".into(), version: version.to_string() }
}

fn switched_off(version: Version, feature: Feature, Fault(field): Fault) -> Unsupported {
    Unsupported::SwitchedOff(named(version), feature.words(), field)
}

impl Ruby {
    /// The Ruby that an object holds, if it holds one.
    pub fn detect(library: &Object) -> Option<Result<Self, Unsupported>> {
        let version = Version::of(&library.binary)?;
        Some(match choice::first(library, version) {
            Ok(layout) => {
                let (context_variable, collector, running, warnings) = Default::default();
                let library = library.clone();
                Ok(Self {
                    library,
                    version,
                    layout,
                    libc: &Libc::GLIBC,
                    context_variable,
                    collector,
                    running,
                    warnings,
                })
            }
            Err(NoLayout::TooOld) => Err(Unsupported::TooOld(named(version), SUPPORTED)),
            Err(NoLayout::NoDwarf) => Err(Unsupported::TooNew(named(version), NEEDS_DWARF)),
            Err(NoLayout::Unusable(fault)) => Err(switched_off(version, Feature::Stacks, fault)),
        })
    }

    fn require(&self, feature: Feature) -> Result<(), Unsupported> {
        let fault = self.layout.faults.of(feature);
        fault.map_or(Ok(()), |fault| Err(switched_off(self.version, feature, fault)))
    }

    /// Fails if the main Ractor's collector is not the only one.
    fn require_one_collector(&self, code: &Code) -> Result<(), Unsupported> {
        let is_alone = |collector: Collector| !collector.has_rivals(|at| code.memory().word(at));
        if self.layout.collects_by_ractor && !self.collector.is_some_and(is_alone) {
            return Err(Unsupported::SeveralCollectors);
        }
        Ok(())
    }

    fn objects<'a>(&self, code: &'a Code) -> Objects<'a> {
        Objects { memory: code.memory(), layout: self.layout }
    }

    fn planner(&self) -> Planner<'_> {
        let stacks = self.running.as_ref().map(|running| &running.stacks);
        let (rules, marks) = match stacks {
            Some(stacks) => stacks.requests.plan.clone(),
            None => (links::rules(self.layout).into(), Default::default()),
        };
        let edition = stacks.map_or(0, |stacks| stacks.names.edition());
        let Self { layout, libc, collector, .. } = *self;
        Planner { layout, libc, collector, rules, marks, edition }
    }

    fn thread_reader<'a>(&self, code: &'a Code) -> Option<ThreadList<'a>> {
        Some(ThreadList { objects: self.objects(code), vm: self.running.as_ref()?.roots.vm })
    }

    /// Fails with the name of what is not there, or not yet.
    fn find_vm(&mut self, code: &Code) -> Result<RunningVm, Fault> {
        let library = &self.library;
        self.context_variable.ok_or(Fault("its threads' contexts"))?;
        let roots = choice::find(code, library, self.version)?;
        self.layout = roots.layout;
        // The heap and the collector give their reason to whoever asks for them.
        let unasked = self.layout.faults.switched_off();
        let unasked =
            unasked.filter(|(feature, _)| ![Feature::Heap, Feature::Collector].contains(feature));
        self.warnings = unasked
            .map(|(feature, fault)| switched_off(self.version, feature, fault).to_string())
            .collect();
        let objects = self.objects(code);
        let threads = ThreadList { objects, vm: roots.vm }.all();
        let vm_functions = VmFunctions::new(library.clone(), roots.interpreter);
        self.collector = Collector::find(objects, library, roots.vm).map(|collector| {
            let main = threads.first().map_or(Address::NULL, |main| main.carrier.thread_pointer());
            let mut reader =
                GcStatReader::new(roots.heap(code, Some(collector)), library, self.libc, main);
            fields::with_counts(&mut reader, collector)
        });
        let mut tags = TagReader::default();
        let guard =
            |thread: &ListedThread| arch::pointer_guard(code, thread.carrier.thread_pointer());
        tags.pointer_guard = threads.iter().find_map(guard).unwrap_or(0);
        Ok(RunningVm {
            roots,
            stacks: StackReader::new(self.layout, vm_functions, tags),
            fibers: FiberPool::default(),
            stat_heap: OnceCell::new(),
        })
    }

    fn read_braided(
        &mut self,
        code: &Code,
        snapshot: &Snapshot,
        stack: &mut Stack,
    ) -> Option<Reading> {
        let context = snapshot.context?;
        let thread = self.thread_reader(code)?.frozen(&snapshot.memory, context)?;
        if self.collector.take_if(|it| it.has_rivals(|at| snapshot.memory.word(at))).is_some() {
            let reason = Unsupported::SeveralCollectors;
            self.warnings.push(format!("samples are no longer marked as GC: {reason}"));
        }
        let running = self.running.as_mut()?;
        let heap = running.roots.heap(code, self.collector);
        let braided = running.stacks.read(heap, code, snapshot, context, stack);
        let reading =
            braided.unwrap_or_else(|| Reading::native(native_stack(code, snapshot, stack)));
        // The flag is the whole process's, but the collector runs with the GVL.
        let state = self.collector.and_then(|collector| collector.frozen(&snapshot.memory));
        let gc = match (state, thread.gvl) {
            (Some(state), Some(Gvl::Held)) => state.flags.phase(),
            _ => None,
        };
        Some(Reading { thread: Some(thread), gc, ..reading })
    }

    /// A reader that runs as the main thread would, and the function behind `GC.stat_heap`.
    fn stat_reader<'a>(
        &'a self,
        code: &'a Code,
    ) -> Result<(GcStatReader<'a>, Option<Address>), Unsupported> {
        let other = code.objects().find_map(|object| {
            object.binary.module.file_name().strip_prefix("librubygc.")?.split('.').next()
        });
        if let Some(name) = other {
            return Err(Unsupported::OtherCollector(name.to_owned(), "RUBY_GC_LIBRARY"));
        }
        let running =
            self.running.as_ref().ok_or_else(|| Unsupported::NotStarted(self.version()))?;
        let heap = running.roots.heap(code, self.collector);
        let main = ThreadList { objects: heap.objects, vm: heap.vm }.main();
        let stat_heap = running.stat_heap.get_or_init(|| stat::find_stat_heap(heap, &self.library));
        Ok((
            GcStatReader::new(
                heap,
                &self.library,
                self.libc,
                main.map_or(Address::NULL, |main| main.carrier.thread_pointer()),
            ),
            *stat_heap,
        ))
    }

    /// The stack of a thread whose Ruby frames were not copied. Mostly it has none.
    fn read_native(&self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Quality {
        let quality = native_stack(code, snapshot, stack);
        let Some(running) = &self.running else { return quality };
        let runs_bytecode = |frame: &Rc<Frame>| running.stacks.vm_functions.is_core(frame);
        match stack.iter().position(runs_bytecode) {
            Some(core) => {
                let reason = "the sample has no execution context of this VM";
                stack.insert(core + 1, gap(Role::RuntimeGap, "Ruby frames not copied", reason));
                Quality::Partial
            }
            None => quality,
        }
    }
}

impl Runtime for Ruby {
    fn version(&self) -> RuntimeVersion {
        named(self.version)
    }

    fn discover(&mut self, code: &Code) -> Result<bool, Unsupported> {
        self.libc = code.libc();
        self.context_variable = self
            .context_variable
            .or_else(|| accessors::find_context_variable(code.memory(), &self.library, self.libc));
        if self.running.is_none() && !vm::is_absent(self.objects(code), &self.library) {
            let found = self.find_vm(code);
            self.running = Some(found.map_err(|Fault(missing)| {
                Unsupported::FailedValidation(self.version(), missing)
            })?);
        }
        Ok(self.running.is_some())
    }

    fn jit(&self, code: &Code) -> Option<&'static str> {
        // ZJIT has no executable code until it has compiled a method.
        let zjit = self.library.export("rb_zjit_entry").and_then(|at| code.memory().non_null(at));
        zjit.map(|_| "ZJIT").or_else(|| {
            code.generated().find_map(|range| arch::jit_that_made(code.memory(), range.start))
        })
    }

    fn plan(&self) -> CapturePlan {
        let plan = |variable| self.planner().for_running(variable);
        self.context_variable.map(plan).unwrap_or_default()
    }

    fn read(&mut self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Reading {
        let braided = self.read_braided(code, snapshot, stack);
        braided.unwrap_or_else(|| Reading::native(self.read_native(code, snapshot, stack)))
    }

    fn locals(&self, code: &Code, snapshot: &Snapshot) -> Option<StackLocals> {
        let heap = self.running.as_ref()?.roots.heap(code, self.collector);
        locals::read(heap, &snapshot.memory, snapshot.context?)
    }

    fn take_endpoints(&mut self, code: &Code) -> Routed {
        match &mut self.running {
            Some(RunningVm { roots, stacks, .. }) => {
                stacks.requests.take_routed(&stacks.names, roots.heap(code, self.collector))
            }
            None => Routed::default(),
        }
    }

    fn threads(&self) -> Option<&dyn Threads> {
        Some(self)
    }

    fn collector(&self) -> Option<&dyn GarbageCollector> {
        Some(self)
    }

    fn heap_walker(&self) -> Option<&dyn HeapWalker> {
        Some(self)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn forked(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }
}

impl Threads for Ruby {
    fn list(&self, code: &Code) -> Vec<ListedThread> {
        self.thread_reader(code).map(ThreadList::all).unwrap_or_default()
    }

    fn get(&self, code: &Code, id: Address) -> Option<ListedThread> {
        self.thread_reader(code)?.live(id)
    }

    fn status_words(&self, code: &Code, id: Address) -> Option<StatusWords> {
        self.thread_reader(code)?.status_words(id)
    }

    fn find_waits(&self, code: &Code, threads: &mut [ListedThread]) {
        if let Some(reader) = self.thread_reader(code) {
            reader.find_waits(threads);
        }
    }

    fn awaited_descriptor(&self, code: &Code, id: Address) -> Option<u32> {
        self.thread_reader(code)?.awaited_descriptor(id)
    }

    fn suspended_fibers(&self, code: &Code, threads: &[ListedThread]) -> Vec<SuspendedFiber> {
        let suspended =
            |vm: &RunningVm| vm.fibers.suspended(self.objects(code), &self.library, threads);
        self.running.as_ref().map(suspended).unwrap_or_default()
    }

    fn suspended_fiber(&self, code: &Code, context: Address) -> Option<SuspendedFiber> {
        self.running.as_ref()?.fibers.get(self.objects(code), context)
    }

    fn is_fiber(&self, code: &Code, thread: Address, context: Address) -> bool {
        fibers::is_fiber(self.objects(code), thread, context)
    }

    fn saved_registers(&self, code: &Code, saved_sp: Address) -> Option<Registers> {
        arch::coroutine_registers(code, saved_sp)
    }

    fn plan_for(&self, context: Address) -> CapturePlan {
        self.planner().for_context(context)
    }
}

impl GarbageCollector for Ruby {
    fn heap_figures(&self, code: &Code) -> Result<HeapFigures, Unsupported> {
        self.stat_reader(code).and_then(|(mut reader, stat_heap)| reader.all(stat_heap))
    }

    fn collection_log(&self, code: &Code) -> Result<Box<dyn CollectionLog>, Unsupported> {
        let (mut reader, stat_heap) = self.stat_reader(code)?;
        self.require(Feature::Collector)?;
        self.require_one_collector(code)?;
        reader.latest_gc_info()?;
        let found =
            self.collector.and_then(|collector| fields::find(&mut reader, collector, stat_heap));
        Ok(Box::new(Collections::new(found.ok_or(Unsupported::CollectorState)?, self.layout)))
    }
}

impl HeapWalker for Ruby {
    fn collecting_flag(&self) -> Option<(Address, u8)> {
        self.collector.map(|collector| (collector.flags, collector.bits.during_gc))
    }

    fn object_space<'a>(
        &'a self,
        code: &'a Code,
        resident: &[Range<Address>],
        threads: &[Registers],
    ) -> Result<Box<dyn ObjectSpace + 'a>, Unsupported> {
        let running =
            self.running.as_ref().ok_or_else(|| Unsupported::NotStarted(self.version()))?;
        let heap = running.roots.heap(code, self.collector);
        self.require(Feature::Heap)?;
        self.require_one_collector(code)?;
        Ok(Box::new(RubyHeap::new(heap, code, &self.library, resident, threads)?))
    }
}
