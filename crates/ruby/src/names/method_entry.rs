//! Method entries, which say whose method a frame runs.

use std::cell::OnceCell;
use std::rc::Rc;

use stackbraid_profile::{Frame, Kind};
use stackbraid_snapshot::{Address, Fields};

use super::class::Class;
use crate::layout::method;
use crate::object::{Heap, Slot};

/// A method that is written in C.
#[derive(Debug)]
pub struct CMethod {
    name: String,
    /// Its frame while its class is anonymous, and once that has a name.
    frames: [OnceCell<Rc<Frame>>; 2],
    /// The function that implements it.
    pub function: Address,
    /// The VM's function that passes it its arguments.
    pub invoker: Address,
}

impl CMethod {
    pub fn frame(&self, prefix: &str) -> Rc<Frame> {
        let frame = || Rc::new(Frame::new(Kind::Cfunc, format!("{prefix}{}", self.name)));
        Rc::clone(self.frames[usize::from(!prefix.is_empty())].get_or_init(frame))
    }
}

/// An `rb_method_definition_t`.
#[derive(Debug)]
pub enum Definition {
    /// A method written in Ruby.
    Iseq {
        iseq: Address,
        /// The id of its name, or of its alias.
        called_as: u64,
    },
    Cfunc(Rc<CMethod>),
    /// A method made by `define_method`, or in any other way.
    Bmethod,
}

/// What an environment has at `ep[-2]` (`VM_ENV_DATA_INDEX_ME_CREF` in `vm_core.h`).
#[derive(Debug)]
pub enum MethodEntry {
    /// An `rb_method_entry_t`, with its owner.
    Method(Rc<Class>, Definition),
    /// A `vm_svar`, which holds `$~` and `$_`, with what it has displaced.
    Svar(Option<Rc<MethodEntry>>),
    /// A lexical scope (`rb_cref_t`), or any other imemo.
    Cref,
}

impl MethodEntry {
    pub fn method(&self) -> Option<(&Class, &Definition)> {
        match self {
            Self::Method(owner, definition) => Some((owner, definition)),
            Self::Svar(displaced) => displaced.as_ref()?.method(),
            Self::Cref => None,
        }
    }
}

impl Definition {
    /// Of the method entry in this slot.
    pub(super) fn read(heap: Heap<'_>, entry: &Slot) -> Option<Self> {
        let at = entry.pointer_at(method::DEFINITION)?;
        let definition = heap.objects.memory.bytes(at, method::DEFINITION_LENGTH)?;
        let body = definition.pointer_at(method::BODY)?;
        Some(match definition[0] & method::TYPE_MASK {
            method::TYPE_ISEQ => {
                Self::Iseq { iseq: body, called_as: entry.word_at(method::CALLED_ID)? }
            }
            method::TYPE_CFUNC => Self::Cfunc(Rc::new(CMethod {
                name: heap.id_name(definition.word_at(method::ORIGINAL_ID)?)?,
                frames: Default::default(),
                function: body,
                invoker: definition.pointer_at(method::INVOKER)?,
            })),
            _ => Self::Bmethod,
        })
    }
}
