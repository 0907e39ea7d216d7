//! From a `MethodDesc` to the method that it stands for, and from that to a frame.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use stackbraid_profile::{CodeAddress, Frame, Kind, Role, Spot};
use stackbraid_snapshot::{Address, WORD};

use super::Vm;
use super::assembly::Assembly;
use super::witness::Witness;
use crate::format::metadata::Field;
use crate::format::{Table, names, signature};

const LONGEST_NAME: usize = 1024;
/// A chunk of descriptors holds the high half of their methods' rows, and each one the low half.
const HALF_ROW_BITS: u32 = 12;
const KIND_MASK: u32 = 7;
const KIND_DYNAMIC: u32 = 7;
const IS_IL_STUB: u32 = 0x8000;

/// A method as metadata defines it: all its instances and compilations are one.
#[derive(Clone)]
pub struct Method {
    pub(super) assembly: Rc<Assembly>,
    pub(super) row: u32,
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
    pub(super) fn bare_name(&self) -> &str {
        self.assembly.metadata.text(Field::METHOD_NAME, self.row).unwrap_or_default()
    }

    pub(super) fn signature(&self) -> &[u8] {
        self.assembly.metadata.blob(Field::METHOD_SIGNATURE, self.row).unwrap_or_default()
    }

    pub(super) fn parameters(&self) -> Option<u32> {
        signature::parameters(self.signature())
    }

    /// The IL of a module that was built at run time is not kept where we could find it.
    pub fn has_il(&self) -> bool {
        self.assembly.image.is_some()
    }

    pub(super) fn is_static(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x10)
    }

    pub fn is_virtual(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x40)
    }

    pub(super) fn may_be_overridden(&self) -> bool {
        const FINAL: u32 = 0x20;
        self.is_virtual() && !self.has(Field::METHOD_FLAGS, FINAL)
    }

    /// Whether it is a P/Invoke.
    pub fn is_extern(&self) -> bool {
        self.has(Field::METHOD_FLAGS, 0x2000)
    }

    /// Whether it is a delegate's, and has no code but the runtime's.
    pub(super) fn is_provided(&self) -> bool {
        self.has(Field::METHOD_IMPLEMENTATION, 3)
    }

    pub(super) fn is_never_inlined(&self) -> bool {
        const NO_INLINING: u32 = 8;
        const SYNCHRONIZED: u32 = 0x20;
        [NO_INLINING, SYNCHRONIZED].iter().any(|&bit| self.has(Field::METHOD_IMPLEMENTATION, bit))
    }

    pub(super) fn is_aggressively_inlined(&self) -> bool {
        self.has(Field::METHOD_IMPLEMENTATION, 0x100)
    }

    /// Whether the JIT might call it where the IL has no call, as it does to cast or to copy.
    pub fn may_be_helper(&self) -> bool {
        self.is_static() && self.assembly.module.file_name() == "System.Private.CoreLib.dll"
    }

    fn name(&self) -> Option<Rc<str>> {
        let mut known = self.assembly.lazy.names.borrow_mut();
        let name = || names::of_method(&self.assembly.metadata, self.row).map(Into::into);
        known.entry(self.row).or_insert_with(name).clone()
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

impl Vm<'_> {
    pub(super) fn method_desc(self, at: Address) -> MethodDesc {
        let desc = match self.number(at + self.layout.method_flags, 2) {
            Some(flags) if flags & KIND_MASK == KIND_DYNAMIC => {
                self.dynamic_method(at).ok_or(MethodError::DescUnreadable)
            }
            Some(_) => self.defined_method(at).map(MethodDesc::Defined),
            None => Err(MethodError::DescUnreadable),
        };
        desc.unwrap_or_else(MethodDesc::Unreadable)
    }

    fn dynamic_method(self, method_desc: Address) -> Option<MethodDesc> {
        let name = self.pointer(method_desc + self.layout.dynamic_name)?;
        let name = String::from_utf8_lossy(&self.memory.c_string(name, LONGEST_NAME)?).into();
        let is_stub = self.number(method_desc + self.layout.dynamic_flags, 4)? & IS_IL_STUB != 0;
        Some(if is_stub { MethodDesc::Stub(name) } else { MethodDesc::Dynamic(name) })
    }

    fn defined_method(self, method_desc: Address) -> Result<Method, MethodError> {
        let (module, row) = self.module_and_row(method_desc).ok_or(MethodError::DescUnreadable)?;
        let assembly = self.assembly(module).ok_or(MethodError::NoMetadata)?;
        if !(1..=assembly.metadata.rows(Table::METHOD_DEF)).contains(&row) {
            return Err(MethodError::NotInMetadata);
        }
        Ok(Method { assembly, row })
    }

    fn module_and_row(self, method_desc: Address) -> Option<(Address, u32)> {
        let layout = self.layout;
        let index = u64::from(self.number(method_desc + layout.method_index, 1)?);
        let chunk = method_desc - index * WORD - layout.chunk_size;
        let half = |at| Some(self.number(at, 2)? & ((1 << HALF_ROW_BITS) - 1));
        let row = half(chunk + layout.chunk_token)? << HALF_ROW_BITS
            | half(method_desc + layout.method_token)?;
        Some((self.pointer(self.pointer(chunk + layout.chunk_type)? + layout.type_module)?, row))
    }

    /// The runtime hands a freed dynamic method's descriptor to the next one.
    pub(super) fn witness_dynamic(
        self,
        method_desc: Address,
        name: &str,
        witness: &mut Witness,
    ) -> Option<()> {
        let field = method_desc + self.layout.dynamic_name;
        witness.add(self, field, WORD)?;
        witness.add(self, self.pointer(field)?, name.len() as u64 + 1)
    }

    /// The frame of a method that is at this offset in its IL.
    pub fn frame(self, desc: &MethodDesc, at: Option<u32>) -> Frame {
        let defined = |method: &Method| {
            let (file, line) = self.position(method, at).unzip();
            let module = Rc::clone(&method.assembly.module);
            let code =
                Some(CodeAddress { module, offset: method.row.into(), spot: Spot::Function });
            Some(Frame {
                file,
                line: line.flatten(),
                code,
                ..Frame::new(Kind::Dotnet, method.name()?)
            })
        };
        let frame = match desc {
            MethodDesc::Defined(method) => defined(method).ok_or(MethodError::NotInMetadata),
            MethodDesc::Dynamic(name) => Ok(Frame::new(Kind::Dotnet, Rc::clone(name))),
            MethodDesc::Stub(name) => {
                Ok(Frame { role: Role::Plumbing, ..Frame::new(Kind::Dotnet, Rc::clone(name)) })
            }
            MethodDesc::Unreadable(reason) => Err(*reason),
        };
        frame.unwrap_or_else(|reason| {
            tracing::debug!("gap [unreadable method]: {reason}");
            Rc::unwrap_or_clone(Frame::gap(Role::Work, "unreadable method"))
        })
    }
}
