//! One Ruby process, from the moment that its library is mapped.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use stackbraid_arch::Libc;
use stackbraid_profile::{Frame, HeapFigures, Quality, Role, RuntimeVersion, Stack};
use stackbraid_runtime::object_space::{HeapWalker, ObjectSpace};
use stackbraid_runtime::{
    CollectionLog, GarbageCollector, Gvl, ListedThread, Reading, Routed, Runtime, StackLocals,
    SuspendedFiber, Threads, Unsupported,
};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot};
use stackbraid_unwind::{Code, Object, native_stack};

use crate::accessors::{self, ThreadLocal};
use crate::gc::collections::Collections;
use crate::gc::stat::{self, GcStatReader};
use crate::gc::{Collector, Flags, fields};
use crate::heap::RubyHeap;
use crate::layout::{Layout, Version};
use crate::object::{Heap, Objects, Symbols};
use crate::plan::Planner;
use crate::stack::{StackReader, TagReader, VmFunctions, gap};
use crate::threads::{ThreadList, fibers};
use crate::{arch, links, locals, vm};

const SUPPORTED: &str = "stackbraid reads Ruby 3.1 to 4.0";
const LONGEST_VERSION: u64 = 16;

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
}

/// What can be found only once the VM has started.
#[derive(Clone)]
struct RunningVm {
    roots: Roots,
    stacks: StackReader,
    /// The function behind `GC.stat_heap`, once it has been looked for.
    stat_heap: OnceCell<Option<Address>>,
}

/// Where the reading of objects starts from.
#[derive(Clone)]
struct Roots {
    vm: Address,
    symbols: Symbols,
    shapes: Option<Address>,
}

impl Roots {
    fn heap<'a>(&'a self, objects: Objects<'a>, collector: Option<Collector>) -> Heap<'a> {
        let Self { vm, shapes, .. } = *self;
        Heap { objects, tables: objects, symbols: &self.symbols, vm, shapes, collector }
    }
}

fn named(version: Version) -> RuntimeVersion {
    RuntimeVersion { name: "ruby".into(), version: version.to_string() }
}

impl Ruby {
    /// The Ruby that an object holds, if it holds one.
    pub fn detect(library: &Object) -> Option<Result<Self, Unsupported>> {
        let at = library.binary.export("ruby_version")?;
        let text =
            (1..LONGEST_VERSION).rev().find_map(|length| library.binary.bytes(at..at + length))?;
        let version = Version::parse(str::from_utf8(text.split(|&byte| byte == 0).next()?).ok()?)?;
        let other =
            if library.binary.needs_glibc() { None } else { Layout::without_glibc(version) };
        Some(match other.or(Layout::of(version)) {
            Some(layout) => {
                let library = library.clone();
                Ok(Self {
                    library,
                    version,
                    layout,
                    libc: &Libc::GLIBC,
                    context_variable: None,
                    collector: None,
                    running: None,
                })
            }
            None if version < Version::OLDEST => {
                Err(Unsupported::TooOld(named(version), SUPPORTED))
            }
            None => Err(Unsupported::TooNew(named(version), SUPPORTED)),
        })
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
    fn find_vm(&mut self, code: &Code) -> Result<RunningVm, &'static str> {
        let (objects, library) = (self.objects(code), &self.library);
        self.context_variable.ok_or("its threads' contexts")?;
        let address = vm::find(objects, library).ok_or("its VM")?;
        let threads = ThreadList { objects, vm: address }.all();
        let core = threads
            .iter()
            .find_map(|thread| vm::find_interpreter_loop(objects, code, library, thread.context));
        let vm_functions = VmFunctions::new(library.clone(), core.ok_or("its interpreter")?);
        let symbols = Symbols::find(objects, library).ok_or("its symbol table")?;
        let shapes = vm::find_shapes(objects, library);
        let roots = Roots { vm: address, symbols, shapes };
        self.collector = Collector::find(code.memory(), library).map(|collector| {
            let main = threads.first().map_or(Address::NULL, |main| main.carrier.thread_pointer());
            let mut reader =
                GcStatReader::new(roots.heap(objects, Some(collector)), library, self.libc, main);
            fields::with_counts(&mut reader, collector)
        });
        let mut tags = TagReader::default();
        let guard =
            |thread: &ListedThread| arch::pointer_guard(code, thread.carrier.thread_pointer());
        tags.pointer_guard = threads.iter().find_map(guard).unwrap_or(0);
        Ok(RunningVm {
            roots,
            stacks: StackReader::new(self.layout, vm_functions, tags),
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
        let (objects, running) = (self.objects(code), self.running.as_mut()?);
        let heap = running.roots.heap(objects, self.collector);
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
        let heap = running.roots.heap(self.objects(code), self.collector);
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
            self.running = Some(
                found.map_err(|missing| Unsupported::FailedValidation(self.version(), missing))?,
            );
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
        let heap = self.running.as_ref()?.roots.heap(self.objects(code), self.collector);
        locals::read(heap, &snapshot.memory, snapshot.context?)
    }

    fn take_endpoints(&mut self, code: &Code) -> Routed {
        let objects = self.objects(code);
        match &mut self.running {
            Some(RunningVm { roots, stacks, .. }) => {
                stacks.requests.take_routed(&stacks.names, roots.heap(objects, self.collector))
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

    fn find_waits(&self, code: &Code, threads: &mut [ListedThread]) {
        if let Some(reader) = self.thread_reader(code) {
            reader.find_waits(threads);
        }
    }

    fn awaited_descriptor(&self, code: &Code, id: Address) -> Option<u32> {
        self.thread_reader(code)?.awaited_descriptor(id)
    }

    fn suspended_fibers(&self, code: &Code, threads: &[ListedThread]) -> Vec<SuspendedFiber> {
        fibers::suspended(self.objects(code), &self.library, threads)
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
        reader.latest_gc_info()?;
        let found =
            self.collector.and_then(|collector| fields::find(&mut reader, collector, stat_heap));
        Ok(Box::new(Collections::new(found.ok_or(Unsupported::CollectorState)?, self.layout)))
    }
}

impl HeapWalker for Ruby {
    fn collecting_flag(&self) -> Option<(Address, u8)> {
        self.collector.map(|collector| (collector.flags, Flags::DURING_GC))
    }

    fn object_space<'a>(
        &'a self,
        code: &'a Code,
        resident: &[Range<Address>],
        threads: &[Registers],
    ) -> Result<Box<dyn ObjectSpace + 'a>, Unsupported> {
        let running =
            self.running.as_ref().ok_or_else(|| Unsupported::NotStarted(self.version()))?;
        let heap = running.roots.heap(self.objects(code), self.collector);
        Ok(Box::new(RubyHeap::new(heap, code, &self.library, resident, threads)?))
    }
}
