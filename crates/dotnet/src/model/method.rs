//! Methods, and what their metadata says of them.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Assembly;
use crate::format::metadata::Field;
use crate::format::{names, signature};

/// A method as metadata defines it: all its instances and compilations are one.
#[derive(Clone)]
pub struct Method {
    pub assembly: Rc<Assembly>,
    pub row: u32,
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        self.row == other.row && Rc::ptr_eq(&self.assembly, &other.assembly)
    }
}

impl Eq for Method {}

impl Hash for Method {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Rc::as_ptr(&self.assembly), self.row).hash(state);
    }
}

impl Method {
    fn has(&self, field: Field, bits: u32) -> bool {
        self.assembly.metadata.number(field, self.row).is_some_and(|flags| flags & bits == bits)
    }

    /// Without its type.
    pub fn bare_name(&self) -> &str {
        self.assembly.metadata.text(Field::METHOD_NAME, self.row).unwrap_or_default()
    }

    pub fn signature(&self) -> &[u8] {
        self.assembly.metadata.blob(Field::METHOD_SIGNATURE, self.row).unwrap_or_default()
    }

    pub fn form(&self) -> Option<signature::Form> {
        signature::form(self.signature())
    }

    /// The IL of a module that was built at run time is not kept where we could find it.
    pub fn has_il(&self) -> bool {
        self.assembly.image.is_some()
    }

    pub fn is_static(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x10)
    }

    pub fn is_virtual(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x40)
    }

    pub fn may_be_overridden(&self) -> bool {
        const FINAL: u32 = 0x20;
        self.is_virtual() && !self.has(Field::METHOD_FLAGS, FINAL)
    }

    /// Whether it is a P/Invoke.
    pub fn is_extern(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x2000)
    }

    /// Whether it is a delegate's, and has no code but the runtime's.
    pub fn is_provided(&self) -> bool {
        self.has(Field::METHOD_IMPLEMENTATION, 3)
    }

    pub fn is_never_inlined(&self) -> bool {
        const NO_INLINING: u32 = 8;
        const SYNCHRONIZED: u32 = 0x20;
        [NO_INLINING, SYNCHRONIZED].iter().any(|&bit| self.has(Field::METHOD_IMPLEMENTATION, bit))
    }

    pub fn is_aggressively_inlined(&self) -> bool {
        self.has(Field::METHOD_IMPLEMENTATION, 0x100)
    }

    /// Whether the JIT might call it where the IL has no call, as it does to cast or to copy.
    pub fn may_be_helper(&self) -> bool {
        self.is_static() && self.assembly.module.file_name() == "System.Private.CoreLib.dll"
    }

    pub fn name(&self) -> Option<Rc<str>> {
        let name = || names::of_method(&self.assembly.metadata, self.row).map(Into::into);
        self.assembly.lazy.names.get_or_insert_with(self.row, name)
    }
}

/// What a `MethodDesc` stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum MethodDesc {
    Defined(Method),
    /// A method that the program made at run time, which has a name and no metadata.
    Dynamic(Rc<str>),
    /// One that the runtime made, to marshal arguments or the like.
    Stub(Rc<str>),
    Unreadable(MethodError),
}

/// Why managed code has no name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
pub enum MethodError {
    #[error("its MethodDesc can't be read")]
    DescUnreadable,
    #[error("its module's metadata can't be read")]
    NoMetadata,
    #[error("its module's metadata has no such method, or no name for it")]
    NotInMetadata,
}

impl MethodDesc {
    pub fn method(&self) -> Option<&Method> {
        match self {
            Self::Defined(method) => Some(method),
            _ => None,
        }
    }
}
