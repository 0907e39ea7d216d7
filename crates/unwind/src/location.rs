//! One address of compiled code, and all that has been worked out about it.

use std::cell::OnceCell;
use std::rc::Rc;

use stackbraid_arch::Store;
use stackbraid_profile::{Frame, Kind, Spot};
use stackbraid_snapshot::Address;

use crate::cfi::Rule;
use crate::frames::EitherRole;
use crate::object::Object;

/// A program's first function lies within this many bytes of its entry point.
const ENTRY_CODE: u64 = 0x60;

/// Where a call leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// To this address, perhaps through a PLT stub.
    Known(Address),
    /// To wherever a pointer led at that moment.
    Indirect,
}

/// An instruction in a file. A caller's location is the last byte of its call.
pub struct Location {
    /// Its address.
    pub address: Address,
    /// The file that holds it; `None` if that could not be read.
    pub object: Option<Object>,
    /// The start of its function, if that is known.
    pub function: Option<Address>,
    pub(crate) rule: Option<Rule>,
    frame: OnceCell<Rc<EitherRole>>,
    pub(crate) callee: OnceCell<Option<Callee>>,
    store: OnceCell<Option<Box<Store>>>,
}

impl Location {
    fn new(address: Address) -> Self {
        let (frame, callee, store) = Default::default();
        Self { address, object: None, function: None, rule: None, frame, callee, store }
    }

    pub(crate) fn in_object(address: Address, object: Object) -> Self {
        let offset = address.above(object.base);
        let function = object.binary.function_at(offset).map(|start| object.base + start);
        Self {
            function,
            rule: object.binary.rule_at(offset),
            object: Some(object),
            ..Self::new(address)
        }
    }

    pub(crate) fn in_unknown_file(address: Address, name: &str) -> Self {
        let frame = Rc::new(EitherRole::new(Frame::new(Kind::Native, name)));
        Self { frame: frame.into(), ..Self::new(address) }
    }

    /// Its frame.
    pub fn frame(&self, is_plumbing: bool) -> Rc<Frame> {
        let named = || {
            let object =
                self.object.as_ref().expect("a location without an object is named from the start");
            object.binary.frame(self.address.above(object.base), Spot::Instruction)
        };
        self.frame.get_or_init(named).get(is_plumbing)
    }

    /// Whether it lies in this object.
    pub fn is_in(&self, object: &Object) -> bool {
        self.object.as_ref().is_some_and(|own| own.is(object))
    }

    /// Whether it lies in the dynamic loader.
    pub fn is_in_loader(&self) -> bool {
        self.object
            .as_ref()
            .is_some_and(|object| object.binary.module.file_name().starts_with("ld-"))
    }

    /// Whether it lies in the first function of a program, which may lack unwind information.
    pub(crate) fn is_entry_code(&self) -> bool {
        self.object.as_ref().is_some_and(|object| {
            let entry = object.binary.elf.entry;
            // Older linkers give a library the start of its code as an entry point.
            let is_program = self.is_in_loader() || object.binary.elf.section(".interp").is_some();
            is_program && self.address.above(object.base + entry) < ENTRY_CODE
        })
    }

    /// The store that ends here, if one does.
    pub(crate) fn store(&self) -> Option<&Store> {
        let decode = || {
            let Object { binary, base } = self.object.as_ref()?;
            let last = self.address.above(*base);
            let start = binary.cfi().fde_at(last)?.range.start;
            Store::ending(&binary.bytes(start..last + 1)?, (*base + start).0).map(Box::new)
        };
        self.store.get_or_init(decode).as_deref()
    }
}
