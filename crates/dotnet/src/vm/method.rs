//! From a `MethodDesc` to the method that it stands for, and from that to a frame.

use std::rc::Rc;

use stackbraid_profile::{CodeAddress, Frame, Kind, Role, Spot};
use stackbraid_snapshot::{Address, WORD};

use super::Vm;
use crate::format::Table;
use crate::model::{Method, MethodDesc, MethodError, Witness};

const LONGEST_NAME: usize = 1024;
/// A chunk of descriptors holds the high half of their methods' rows, and each one the low half.
const HALF_ROW_BITS: u32 = 12;
const KIND_MASK: u32 = 7;
const KIND_DYNAMIC: u32 = 7;
const IS_IL_STUB: u32 = 0x8000;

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
        witness.add(self.memory, field, WORD)?;
        witness.add(self.memory, self.pointer(field)?, name.len() as u64 + 1)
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
