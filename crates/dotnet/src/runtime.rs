//! Recognising CoreCLR, and reading it as a [`Runtime`].

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use stackbraid_profile::{GcPhase, HeapFigures, RuntimeVersion, Stack};
use stackbraid_runtime::{CollectionLog, GarbageCollector, Pages, Reading, Runtime, Unsupported};
use stackbraid_snapshot::{Address, Snapshot};
use stackbraid_unwind::{Code, Object, native_stack};

use crate::gc::{self, Accessors, Collections, Functions};
use crate::stack::{Sites, Stacks};
use crate::vm::{Layout, Vm, VmState};

const SUPPORTED: &str = "10";
const DESCRIPTOR: &str = "DotNetRuntimeContractDescriptor";
/// What the versions before the descriptor export.
const DEBUGGER_TABLE: &str = "g_dacTable";
const VERSION_MARK: &[u8] = b"@(#)Version ";

#[derive(Clone)]
enum State {
    /// Its descriptor lies here, and has not yet been read.
    Loading(Address),
    Running(Rc<Layout>),
    /// We can't read it, and show native frames.
    Foreign,
}

/// The .NET runtime in one process.
pub struct Dotnet {
    object: Object,
    version: Option<String>,
    state: State,
    vm_state: VmState,
    sites: Sites,
    accessors: Result<Accessors, Unsupported>,
    /// The collector's. A fork shares them.
    functions: Rc<OnceCell<Option<Functions>>>,
}

/// `10.0.12`, from a file version such as `10.0.1226.42308`, whose 26 is a year.
fn version_in(data: &[u8]) -> Option<String> {
    let text = &data[memchr::memmem::find(data, VERSION_MARK)? + VERSION_MARK.len()..];
    let mut numbers = text
        .split(|&byte| byte == b'.')
        .map(|digits| str::from_utf8(digits).ok()?.parse::<u32>().ok());
    Some(format!("{}.{}.{}", numbers.next()??, numbers.next()??, numbers.next()?? / 100))
}

fn named(version: &Option<String>) -> RuntimeVersion {
    RuntimeVersion {
        name: "dotnet".into(),
        version: version.as_deref().unwrap_or("unknown").into(),
    }
}

impl Dotnet {
    /// The runtime that an object holds, if any: a library, or a single-file app.
    pub fn detect(object: &Object) -> Option<Self> {
        let descriptor = object.export(DESCRIPTOR);
        descriptor.or_else(|| object.export(DEBUGGER_TABLE))?;
        let version = object.binary.section(".data").and_then(|data| version_in(&data));
        let major = version.as_deref().and_then(|version| version.split('.').next());
        let is_known_cpu = cfg!(target_arch = "x86_64");
        if let Some(descriptor) = descriptor
            && is_known_cpu
            && major.is_none_or(|major| major == SUPPORTED)
        {
            return Some(Self::new(object, version, State::Loading(descriptor)));
        }
        let mut dotnet = Self::new(object, version, State::Foreign);
        let supported = if is_known_cpu { SUPPORTED } else { "on x86-64" };
        dotnet.refuse(&format!("stackbraid reads .NET {supported} only"));
        Some(dotnet)
    }

    fn new(object: &Object, version: Option<String>, state: State) -> Self {
        let home = Path::new(&object.binary.module.path).with_file_name("");
        let vm_state = VmState::new(home);
        let (sites, functions) = Default::default();
        let accessors = Err(Unsupported::NotStarted(named(&version)));
        Self { object: object.clone(), version, state, vm_state, sites, accessors, functions }
    }

    fn refuse(&mut self, reason: &str) {
        self.state = State::Foreign;
        self.accessors = Err(Unsupported::OtherVersion(self.version(), reason.to_owned()));
        let warning = format!(
            "the process runs .NET {}, and {reason}. Only native frames are shown",
            self.version().version
        );
        self.vm_state.warnings.get_mut().push(warning);
    }
}

impl Runtime for Dotnet {
    fn version(&self) -> RuntimeVersion {
        named(&self.version)
    }

    fn discover(&mut self, code: &Code) -> Result<bool, Unsupported> {
        if let State::Loading(descriptor) = self.state {
            match Layout::read(code.memory(), self.object.base, descriptor) {
                Ok(None) => return Ok(false),
                Ok(Some(layout)) => self.state = State::Running(Rc::new(layout)),
                Err(fault) => {
                    self.refuse(&format!("its contract descriptor is not understood: {fault}"))
                }
            }
        }
        if let Err(Unsupported::NotStarted(_)) = self.accessors {
            match Accessors::find(code.memory(), &self.object).transpose() {
                Some(found) => self.accessors = found,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn jit(&self, _: &Code) -> Option<&'static str> {
        Some("RyuJIT")
    }

    fn read(&mut self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Reading {
        let State::Running(layout) = &self.state else {
            return Reading::native(native_stack(code, snapshot, stack));
        };
        self.vm_state.begin_sample();
        let vm = Vm {
            memory: &Pages::new(code.memory()),
            layout,
            state: &self.vm_state,
            root: &code.root,
        };
        let stacks = Stacks {
            vm,
            code,
            sites: &self.sites,
            runtime: &self.object,
            met_new_code: false.into(),
        };
        let frames = stacks.walk(snapshot);
        let quality = stacks.name(&frames, stack);
        let functions = self.accessors.as_ref().ok().and_then(|accessors| {
            self.functions.get_or_init(|| Functions::find(accessors, code)).as_ref()
        });
        let gc =
            functions.is_some_and(|all| all.are_running(&frames)).then_some(GcPhase::Collecting);
        Reading { gc, met_new_code: stacks.met_new_code.get(), ..Reading::native(quality) }
    }

    fn collector(&self) -> Option<&dyn GarbageCollector> {
        Some(self)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.vm_state.warnings.take()
    }

    fn forked(&self) -> Box<dyn Runtime> {
        Box::new(Self {
            accessors: self.accessors.clone(),
            functions: Rc::clone(&self.functions),
            ..Self::new(&self.object, self.version.clone(), self.state.clone())
        })
    }
}

impl GarbageCollector for Dotnet {
    fn heap_figures(&self, code: &Code) -> Result<HeapFigures, Unsupported> {
        gc::figures(&self.accessors.clone()?, code.memory())
    }

    fn collection_log(&self, code: &Code) -> Result<Box<dyn CollectionLog>, Unsupported> {
        Ok(Box::new(Collections::new(self.accessors.clone()?, code.memory())?))
    }
}
