//! `GC.stat` and its kin, by interpreting the target's own accessors. The collector's struct is
//! private and moves with every build, so no offset or key name is kept here.

use stackbraid_arch::Libc;
use stackbraid_arch::{Fault, Interpreter, Stop};
use stackbraid_profile::{Figure, Figures, HeapFigures};
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Fields, PAGE_SIZE, WORD};
use stackbraid_unwind::Object;

use crate::accessors::Accessors;
use crate::object::Heap;

/// What the accessors call to build their answer, or to fail. We emulate these.
const EMULATED: [&str; 17] = [
    "rb_intern",
    "rb_intern2",
    "rb_intern3",
    "rb_id2sym",
    "rb_hash_aset",
    "rb_fix2int",
    "rb_num2int",
    "rb_int2big",
    "rb_uint2big",
    "rb_ll2inum",
    "rb_ull2inum",
    "strlen",
    "memcpy",
    "memset",
    "__tls_get_addr",
    "rb_raise",
    "rb_bug",
];
const HASH: Address = Interpreter::SCRATCH;
const HASH_TYPE: u64 = 0x08;
const STATIC_SYMBOL_TAG: u64 = 0x0c;
/// Where a dynamic Symbol points at its name.
const SYMBOL_NAME: u64 = 24;
const TRUE: u64 = 0x14;
/// The IDs that we give out for keys which the target has not made yet begin here.
const FIRST_OWN_ID: u64 = 1 << 48;
const LONGEST_KEY: u64 = 200;
const MAX_HEAPS: u64 = 32;

fn fixnum(number: u64) -> u64 {
    number << 1 | 1
}

fn unreadable(function: &'static str, reason: impl Into<String>) -> Unsupported {
    Unsupported::Figures(function, reason.into())
}

/// Interprets `rb_gc_stat` and its kin, as one of the target's threads would run them.
pub struct GcStatReader<'a> {
    heap: Heap<'a>,
    pub library: &'a Object,
    libc: &'a Libc,
    thread_pointer: Address,
    pub accessors: Accessors<'a>,
    own_names: Vec<String>,
    /// For each pair of the last answer, how many loads came before it.
    pub loads_before: Vec<usize>,
}

impl<'a> GcStatReader<'a> {
    pub fn new(
        heap: Heap<'a>,
        library: &'a Object,
        libc: &'a Libc,
        thread_pointer: Address,
    ) -> Self {
        let mut accessors = Accessors::new(heap.objects.memory, library, thread_pointer, &EMULATED);
        accessors.interpreter.add_page(HASH);
        let _ = accessors.interpreter.poke(HASH, &HASH_TYPE.to_le_bytes());
        Self {
            heap,
            library,
            libc,
            thread_pointer,
            accessors,
            own_names: Vec::new(),
            loads_before: Vec::new(),
        }
    }

    fn text(&mut self, at: Address, length: Option<u64>) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        for index in 0..length.unwrap_or(LONGEST_KEY).min(LONGEST_KEY) {
            let mut byte = [0];
            self.accessors.interpreter.peek(at + index, &mut byte)?;
            if byte == [0] {
                break;
            }
            bytes.extend(byte);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn figure(&self, value: u64) -> Option<Figure> {
        let Heap { objects, symbols, .. } = self.heap;
        Some(match value {
            _ if value & 1 == 1 => Figure::Number(value >> 1),
            0 | TRUE => Figure::Flag(value == TRUE),
            _ if value == objects.layout.nil => Figure::Nil,
            _ if value & 0xff == STATIC_SYMBOL_TAG => {
                Figure::Symbol(match (value >> 8).checked_sub(FIRST_OWN_ID) {
                    Some(own) => self.own_names.get(own as usize)?.clone(),
                    None => symbols.name(objects, value >> 8)?,
                })
            }
            _ => Figure::Symbol(
                objects.string(objects.slot(Address(value))?.pointer_at(SYMBOL_NAME)?)?,
            ),
        })
    }

    /// The pairs that a function puts in its Hash; `None` if it raises.
    fn fill(&mut self, function: Address, arguments: &[u64]) -> Result<Option<Figures>, String> {
        let mut pairs = Vec::new();
        self.loads_before.clear();
        let mut stop = self.accessors.interpreter.call(function, arguments);
        while let Stop::Trapped(at) = stop.map_err(|fault| fault.to_string())? {
            let [first, second, third] =
                [0, 1, 2].map(|index| self.accessors.interpreter.argument(index));
            let answer = match self.accessors.trapped(at) {
                name @ ("rb_intern" | "rb_intern2" | "rb_intern3") => {
                    self.text(Address(first), (name != "rb_intern").then_some(second)).map(|key| {
                        self.own_names.push(key);
                        FIRST_OWN_ID + self.own_names.len() as u64 - 1
                    })
                }
                "strlen" => self.text(Address(first), None).map(|text| text.len() as u64),
                name @ ("memcpy" | "memset") => {
                    let (mut bytes, interpreter) = (
                        vec![second as u8; third.min(PAGE_SIZE) as usize],
                        &mut self.accessors.interpreter,
                    );
                    let read = if name == "memcpy" {
                        interpreter.peek(Address(second), &mut bytes)
                    } else {
                        Ok(())
                    };
                    read.and_then(|()| interpreter.poke(Address(first), &bytes)).map(|()| first)
                }
                "rb_id2sym" => Ok(first << 8 | STATIC_SYMBOL_TAG),
                "rb_fix2int" | "rb_num2int" => Ok(first >> 1),
                "rb_hash_aset" => match (self.figure(second), self.figure(third)) {
                    (Some(Figure::Symbol(key)), Some(value)) => {
                        pairs.push((key, value));
                        self.loads_before.push(self.accessors.interpreter.loads().len());
                        Ok(third)
                    }
                    _ => return Err("it gives a key or a value of an unknown kind".into()),
                },
                "__tls_get_addr" => {
                    self.thread_local().ok_or(Fault::Unreadable(self.thread_pointer))
                }
                "rb_raise" | "rb_bug" => return Ok(None),
                _ => Ok(fixnum(first)),
            };
            stop = answer.and_then(|answer| self.accessors.interpreter.answer(answer));
        }
        Ok(Some(Figures(pairs)))
    }

    fn thread_local(&mut self) -> Option<u64> {
        let (module, offset) = self.accessors.tls_request()?;
        let table = Address(self.accessors.word(self.thread_pointer + self.libc.dtv)?);
        Some(
            self.accessors
                .word(table + module.wrapping_mul(self.libc.dtv_entry_size))?
                .wrapping_add(offset),
        )
    }

    fn exported(&mut self, name: &'static str) -> Result<Figures, Unsupported> {
        let function =
            self.library.export(name).ok_or_else(|| unreadable(name, "it is not exported"))?;
        let figures = self.fill(function, &[HASH.0]).map_err(|reason| unreadable(name, reason))?;
        figures
            .filter(|figures| !figures.0.is_empty())
            .ok_or_else(|| unreadable(name, "it fills its Hash in an unknown way"))
    }

    pub fn stat(&mut self) -> Result<Figures, Unsupported> {
        self.exported("rb_gc_stat")
    }

    pub fn latest_gc_info(&mut self) -> Result<Figures, Unsupported> {
        self.exported("rb_gc_latest_gc_info")
    }

    /// `GC.stat_heap(index)`; `None` past the last heap.
    pub fn stat_heap(
        &mut self,
        function: Address,
        index: u64,
    ) -> Result<Option<Figures>, Unsupported> {
        self.fill(function, &[0, 0, fixnum(index), HASH.0])
            .map_err(|reason| unreadable("gc_stat_heap", reason))
    }

    pub fn all(&mut self, stat_heap: Option<Address>) -> Result<HeapFigures, Unsupported> {
        let (stat, latest_gc_info) = (self.stat()?, self.latest_gc_info()?);
        let heaps = (0..MAX_HEAPS).map_while(|index| self.stat_heap(stat_heap?, index).transpose());
        Ok(HeapFigures {
            stat,
            stat_heap: heaps.collect::<Result<_, _>>()?,
            latest_gc_info,
            resident_bytes: None,
        })
    }
}

/// The function behind `GC.stat_heap`, which is not exported. A table of builtins has its address,
/// its two arguments and its name.
pub fn find_stat_heap(heap: Heap<'_>, library: &Object) -> Option<Address> {
    const NAME: &[u8] = b"gc_stat_heap\0";
    heap.objects.variables(library).into_iter().find_map(|(_, bytes)| {
        (0..bytes.len() as u64).step_by(WORD as usize).find_map(|offset| {
            if bytes.u32_at(offset + WORD)? != 2 {
                return None;
            }
            let name = bytes.pointer_at(offset + 2 * WORD)?.above(library.base);
            (library.binary.bytes(name..name.checked_add(NAME.len() as u64)?)? == NAME)
                .then(|| bytes.pointer_at(offset))?
        })
    })
}
