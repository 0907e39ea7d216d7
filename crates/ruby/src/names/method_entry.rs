//! Method entries, which say whose method a frame runs.

use std::rc::Rc;

use stackbraid_profile::{Frame, Kind};
use stackbraid_snapshot::{Address, Fields, WORD};

use crate::layout::{iseq, method};
use crate::object::{Heap, Slot, imemo};

const RUBY_DEFINITION: u8 = 0;
const C_DEFINITION: u8 = 1;

/// A method that is written in C.
#[derive(Debug, PartialEq, Eq)]
pub struct CMethod {
    pub frame: Rc<Frame>,
    /// The function that implements it.
    pub function: Address,
    /// The VM's function that passes it its arguments.
    pub invoker: Address,
}

/// What an environment's owner word points at.
#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    /// A method written in Ruby, with the body of its iseq.
    Ruby {
        prefix: Rc<str>,
        body: Address,
        iseq: Address,
        /// The id of its name, or of its alias.
        called_as: u64,
    },
    C(Rc<CMethod>),
    /// A method made by `define_method`.
    Block {
        prefix: Rc<str>,
    },
    /// The holder of `$~` and `$_`, which has taken the owner's place and points at it.
    Behind(Address),
    /// A lexical scope.
    Other,
}

impl Owner {
    pub(super) fn read(heap: Heap<'_>, slot: &Slot) -> Option<Self> {
        match slot.imemo_type()? {
            imemo::METHOD_ENTRY => {}
            imemo::SPECIAL_VARIABLES => return slot.pointer_at(WORD).map(Self::Behind),
            _ => return Some(Self::Other),
        }
        let memory = heap.objects.memory;
        let definition =
            memory.bytes(slot.pointer_at(method::DEFINITION)?, method::ORIGINAL_ID + WORD)?;
        let class = slot.pointer_at(method::OWNER)?;
        let (prefix, body) = (heap.method_prefix(class)?, definition.pointer_at(method::BODY)?);
        Some(match definition[0] & 0xf {
            RUBY_DEFINITION => Self::Ruby {
                prefix: prefix.into(),
                body: memory.pointer(body + iseq::BODY)?,
                iseq: body,
                called_as: slot.word_at(method::CALLED_ID)?,
            },
            C_DEFINITION => {
                let name =
                    heap.symbols.name(heap.objects, definition.word_at(method::ORIGINAL_ID)?)?;
                let frame = Rc::new(Frame::new(Kind::Cfunc, prefix + &name));
                Self::C(Rc::new(CMethod {
                    frame,
                    function: body,
                    invoker: definition.pointer_at(method::INVOKER)?,
                }))
            }
            _ => Self::Block { prefix: prefix.into() },
        })
    }
}
