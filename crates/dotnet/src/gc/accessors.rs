//! Finding the native functions behind `System.GC`, and interpreting them.

use stackbraid_arch::{Fault, Interpreter, Load, Stop};
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Memory, WORD};
use stackbraid_unwind::Object;

/// Offsets in the table of `IGCHeap`'s virtual methods. That is the interface to collectors that are
/// built apart from the runtime, so they do not move.
pub const GET_TOTAL_BYTES_IN_USE: u64 = 0xd0;
pub const GARBAGE_COLLECT: u64 = 0xe0;
const IS_GC_IN_PROGRESS: u64 = 0x130;
const GET_GC_COUNT: u64 = 0x138;
const GET_TOTAL_PAUSE_DURATION: u64 = 0x278;

/// A `TimeSpan` counts these.
pub const TICK_NS: u64 = 100;
/// A read below this address went through a null pointer.
const NULL_REACH: u64 = 1 << 20;
const LARGEST_TABLES: u64 = 16 << 20;

/// One of the runtime's FCalls: its name and its code.
pub type FCall = (&'static str, Address);

/// What leads to one process's collector.
#[derive(Clone, Copy)]
pub struct Accessors {
    pub collection_count: FCall,
    pub total_pause: FCall,
    pub memory_info: FCall,
    pub allocated_bytes: FCall,
    /// The `IGCHeap`, and its table of virtual methods.
    heap: Address,
    methods: Address,
    /// `gc_heap::total_suspended_time`
    pub suspended_time: Address,
}

/// In `ecalllist.h`, each function's address comes before that of its name.
fn find_fcalls<const N: usize>(
    memory: &dyn Memory,
    runtime: &Object,
    names: [&'static str; N],
) -> Option<[FCall; N]> {
    let (binary, base) = (&runtime.binary, runtime.base);
    let (strings, strings_at) =
        (binary.section(".rodata")?, binary.section_range(".rodata")?.start);
    let tables = binary.section_range(".data.rel.ro")?;
    let tables =
        memory.bytes(base + tables.start, (tables.end - tables.start).min(LARGEST_TABLES))?;
    let words: Vec<_> =
        tables.as_chunks().0.iter().map(|&word| Address(u64::from_le_bytes(word))).collect();
    let find = |name: &'static str| {
        let text = [name.as_bytes(), b"\0"].concat();
        let is_name = |at: Address| {
            let rest = strings.get(at.above(base + strings_at) as usize..);
            rest.is_some_and(|rest| rest.starts_with(&text))
        };
        Some((name, words.windows(2).find(|entry| is_name(entry[1]))?[0]))
    };
    names.into_iter().map(find).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Accessors {
    /// `None` until the runtime has made its heap.
    pub fn find(memory: &dyn Memory, runtime: &Object) -> Result<Option<Self>, Unsupported> {
        let names = [
            "_CollectionCount",
            "_GetTotalPauseDuration",
            "GetMemoryInfo",
            "GetTotalAllocatedBytesApproximate",
        ];
        let [collection_count, total_pause, memory_info, allocated_bytes] =
            find_fcalls(memory, runtime, names).ok_or(Unsupported::CollectorState)?;
        let mut interpreter = Interpreter::new(memory, Address::NULL);
        if let Err(Fault::Unreadable(at)) = interpreter.call(collection_count.1, &[0, 0])
            && at.0 < NULL_REACH
        {
            return Ok(None);
        }
        call(&mut interpreter, total_pause, &[])?;
        match *interpreter.loads() {
            [.., heap, methods, method, Load { at: suspended_time, size: WORD, .. }]
                if methods.at.0 == heap.value
                    && method.at == Address(methods.value) + GET_TOTAL_PAUSE_DURATION =>
            {
                let (heap, methods) = (Address(heap.value), Address(methods.value));
                Ok(Some(Self {
                    collection_count,
                    total_pause,
                    memory_info,
                    allocated_bytes,
                    heap,
                    methods,
                    suspended_time,
                }))
            }
            _ => Err(Unsupported::CollectorState),
        }
    }

    pub fn method(&self, memory: &dyn Memory, offset: u64) -> Option<Address> {
        memory.pointer(self.methods + offset)
    }

    pub fn call_method(
        &self,
        interpreter: &mut Interpreter<'_>,
        offset: u64,
        argument: u64,
    ) -> Option<u64> {
        let mut method = [0; WORD as usize];
        interpreter.peek(self.methods + offset, &mut method).ok()?;
        call(interpreter, ("", Address(u64::from_le_bytes(method))), &[self.heap.0, argument]).ok()
    }

    /// How many collections have begun.
    pub fn count(&self, interpreter: &mut Interpreter<'_>) -> Option<u64> {
        Some((self.call_method(interpreter, GET_GC_COUNT, 0)? as u32).into())
    }

    /// Whether the program is paused, or is about to be.
    pub fn is_in_progress(&self, interpreter: &mut Interpreter<'_>) -> Option<bool> {
        Some(self.call_method(interpreter, IS_GC_IN_PROGRESS, 1)? as u8 != 0)
    }
}

pub fn call(
    interpreter: &mut Interpreter<'_>,
    (name, function): FCall,
    arguments: &[u64],
) -> Result<u64, Unsupported> {
    match interpreter.call(function, arguments) {
        Ok(Stop::Returned(value)) => Ok(value),
        Ok(Stop::Trapped(_)) => Err(Unsupported::CollectorState),
        Err(fault) => Err(Unsupported::Figures(name, fault.to_string())),
    }
}
