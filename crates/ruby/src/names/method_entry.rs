//! Method entries, which say whose method a frame runs.

use std::rc::Rc;

use stackbraid_profile::{Frame, Kind};
use stackbraid_snapshot::{Address, Fields, WORD};

use crate::layout::{iseq, method};
use crate::object::{Heap, Slot, imemo};

const VM_METHOD_TYPE_ISEQ: u8 = 0;
const VM_METHOD_TYPE_CFUNC: u8 = 1;

/// A method that is written in C.
#[derive(Debug, PartialEq, Eq)]
pub struct CMethod {
    pub frame: Rc<Frame>,
    /// The function that implements it.
    pub function: Address,
    /// The VM's function that passes it its arguments.
    pub invoker: Address,
}

/// An `rb_method_entry_t`, or what an environment has in its place at `ep[-2]`
/// (`VM_ENV_DATA_INDEX_ME_CREF` in `vm_core.h`).
#[derive(Debug, PartialEq, Eq)]
pub enum MethodEntry {
    /// A method written in Ruby, with the body of its iseq.
    Iseq {
        prefix: Rc<str>,
        body: Address,
        iseq: Address,
        /// The id of its name, or of its alias.
        called_as: u64,
    },
    Cfunc(Rc<CMethod>),
    /// A method made by `define_method`.
    Bmethod {
        prefix: Rc<str>,
    },
    /// A `vm_svar`, which holds `$~` and `$_`. It points at what it has displaced.
    Svar(Address),
    /// A lexical scope (`rb_cref_t`), or any other imemo.
    Cref,
}

impl MethodEntry {
    pub(super) fn read(heap: Heap<'_>, slot: &Slot) -> Option<Self> {
        match slot.imemo_type()? {
            imemo::MENT => {}
            imemo::SVAR => return slot.pointer_at(WORD).map(Self::Svar),
            _ => return Some(Self::Cref),
        }
        let memory = heap.objects.memory;
        let definition =
            memory.bytes(slot.pointer_at(method::DEFINITION)?, method::ORIGINAL_ID + WORD)?;
        let class = slot.pointer_at(method::OWNER)?;
        let (prefix, body) = (heap.method_prefix(class)?, definition.pointer_at(method::BODY)?);
        Some(match definition[0] & 0xf {
            VM_METHOD_TYPE_ISEQ => Self::Iseq {
                prefix: prefix.into(),
                body: memory.pointer(body + iseq::BODY)?,
                iseq: body,
                called_as: slot.word_at(method::CALLED_ID)?,
            },
            VM_METHOD_TYPE_CFUNC => {
                let name =
                    heap.symbols.name(heap.objects, definition.word_at(method::ORIGINAL_ID)?)?;
                let frame = Rc::new(Frame::new(Kind::Cfunc, prefix + &name));
                Self::Cfunc(Rc::new(CMethod {
                    frame,
                    function: body,
                    invoker: definition.pointer_at(method::INVOKER)?,
                }))
            }
            _ => Self::Bmethod { prefix: prefix.into() },
        })
    }
}
