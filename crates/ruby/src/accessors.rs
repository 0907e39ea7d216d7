//! Asking the binary: Ruby's own small exported functions are interpreted, to see what they read.

use stackbraid_arch::abi::TLS_IS_ABOVE_THREAD_POINTER;
use stackbraid_arch::{Fault, Interpreter, Libc, Load, Stop};
use stackbraid_snapshot::{Address, Memory, PAGE_SIZE, WORD};
use stackbraid_unwind::{Code, Object};

/// Addresses at which the target has no memory, so that a read there gives away an offset.
const FAKE_THREAD_POINTER: Address = Address(0x5c00_0000_0000_0000);
const FAKE_TLS_BLOCK: Address = Address(0x5d00_0000_0000_0000);
const FAKE_DTV: Address = Address(0x5c80_0000_0000_0000);
const LARGEST_TLS_OFFSET: u64 = 1 << 30;
const STUBS: Address = Address(0x5e00_0000_0000_0000);

/// Where each thread keeps the pointer to its execution context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThreadLocal {
    /// At this distance from the thread pointer, wrapping.
    Static(u64),
    /// In a module's block, which the thread's table points at.
    Dynamic { module: u64, offset: u64 },
}

/// An interpreter for one library's functions.
pub struct Accessors<'a> {
    pub interpreter: Interpreter<'a>,
    library: &'a Object,
    /// The functions that are trapped.
    traps: Vec<(Address, &'static str)>,
}

impl<'a> Accessors<'a> {
    /// Calls to the functions named in `trapped` stop the interpreter, whether the library defines
    /// or imports them.
    pub fn new(
        memory: &'a dyn Memory,
        library: &'a Object,
        thread_pointer: Address,
        trapped: &[&'static str],
    ) -> Self {
        let mut interpreter = Interpreter::new(memory, thread_pointer);
        let address_of = |(index, &name): (usize, &&'static str)| {
            (library.export(name).unwrap_or(STUBS + index as u64), name)
        };
        let traps: Vec<_> = trapped.iter().enumerate().map(address_of).collect();
        for &(address, _) in &traps {
            interpreter.trap(address);
        }
        for (slot, name) in library.binary.slots() {
            if let Some(&(address, _)) = traps.iter().find(|(_, trapped)| *trapped == name) {
                let _ = interpreter.poke(library.base + slot, &address.0.to_le_bytes());
            }
        }
        Self { interpreter, library, traps }
    }

    /// The name of the function that stopped the interpreter.
    pub fn trapped(&self, address: Address) -> &'static str {
        self.traps.iter().find(|(trap, _)| *trap == address).map_or("", |(_, name)| name)
    }

    /// Calls an exported function; `None` if there is none.
    pub fn call(&mut self, name: &str, arguments: &[u64]) -> Option<Result<Stop, Fault>> {
        Some(self.interpreter.call(self.library.export(name)?, arguments))
    }

    /// The module and offset that a trapped `__tls_get_addr` was asked for.
    pub fn tls_request(&mut self) -> Option<(u64, u64)> {
        let request = Address(self.interpreter.argument(0));
        self.word(request).zip(self.word(request + WORD))
    }

    /// Puts a word where the target has no memory.
    fn pretend(&mut self, at: Address, word: u64) -> Option<()> {
        if self.word(at).is_none() {
            self.interpreter.add_page(at);
        }
        self.interpreter.poke(at, &word.to_le_bytes()).ok()
    }

    pub fn word(&mut self, at: Address) -> Option<u64> {
        let mut bytes = [0; 8];
        self.interpreter.peek(at, &mut bytes).ok().map(|()| u64::from_le_bytes(bytes))
    }
}

/// Finds the context's thread-local variable, which `rb_errinfo` reads first. Fails until the
/// loader has relocated the library.
pub fn find_context_variable(
    memory: &dyn Memory,
    library: &Object,
    libc: &Libc,
) -> Option<ThreadLocal> {
    let mut accessors = Accessors::new(memory, library, FAKE_THREAD_POINTER, &["__tls_get_addr"]);
    if !TLS_IS_ABOVE_THREAD_POINTER {
        // A thread's control block begins with its own address.
        accessors.pretend(FAKE_THREAD_POINTER, FAKE_THREAD_POINTER.0)?;
    }
    let dtv = FAKE_THREAD_POINTER + libc.dtv;
    match accessors.call("rb_errinfo", &[])? {
        Ok(Stop::Trapped(_)) => {
            let (module, offset) =
                accessors.tls_request().filter(|&(module, _)| (1..PAGE_SIZE).contains(&module))?;
            let Err(Fault::Unreadable(at)) =
                accessors.interpreter.answer((FAKE_TLS_BLOCK + offset).0)
            else {
                return None;
            };
            let offset = at.above(FAKE_TLS_BLOCK);
            (offset < LARGEST_TLS_OFFSET).then_some(ThreadLocal::Dynamic { module, offset })
        }
        Err(Fault::Unreadable(at)) if at == dtv => through_descriptor(accessors, dtv, libc),
        Err(Fault::Unreadable(at)) if at.0.abs_diff(FAKE_THREAD_POINTER.0) < LARGEST_TLS_OFFSET => {
            Some(ThreadLocal::Static(at.above(FAKE_THREAD_POINTER)))
        }
        _ => None,
    }
}

/// A TLS descriptor of a library that was loaded late reads the DTV itself. It gets one in which each
/// module's block has an address that gives the module away.
fn through_descriptor(
    mut accessors: Accessors<'_>,
    dtv: Address,
    libc: &Libc,
) -> Option<ThreadLocal> {
    accessors.pretend(dtv, FAKE_DTV.0)?;
    // Its generation, which is never too old.
    accessors.pretend(FAKE_DTV, u64::MAX)?;
    for module in 1..PAGE_SIZE / libc.dtv_entry_size {
        let block = FAKE_TLS_BLOCK + module * LARGEST_TLS_OFFSET;
        accessors.pretend(FAKE_DTV + module * libc.dtv_entry_size, block.0)?;
    }
    let Err(Fault::Unreadable(at)) = accessors.call("rb_errinfo", &[])? else { return None };
    let distance = at.above(FAKE_TLS_BLOCK);
    let (module, offset) = (distance / LARGEST_TLS_OFFSET, distance % LARGEST_TLS_OFFSET);
    (1..PAGE_SIZE).contains(&module).then_some(ThreadLocal::Dynamic { module, offset })
}

/// How far a thread's pointer lies above its `pthread_t`, which is the C library's own record of it.
pub fn pthread_size(code: &Code) -> Option<u64> {
    if !TLS_IS_ABOVE_THREAD_POINTER {
        return Some(0);
    }
    let function = code.objects().find_map(|object| object.export("pthread_self"))?;
    match Interpreter::new(code.memory(), FAKE_THREAD_POINTER).call(function, &[]) {
        Ok(Stop::Returned(pthread)) => Some(FAKE_THREAD_POINTER.above(Address(pthread))),
        _ => None,
    }
}

/// What an exported function without arguments reads, as far as it gets, and what it returns.
pub fn trace(memory: &dyn Memory, library: &Object, function: &str) -> (Vec<Load>, Option<u64>) {
    let mut accessors = Accessors::new(memory, library, Address::NULL, &[]);
    let result = match accessors.call(function, &[]) {
        Some(Ok(Stop::Returned(value))) => Some(value),
        _ => None,
    };
    (accessors.interpreter.loads().to_vec(), result)
}
