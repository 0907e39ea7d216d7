//! The methods that tokens in IL name.

use std::rc::Rc;

use super::assembly::Assembly;
use super::{Method, Vm};
use crate::format::il::{self, Binding};
use crate::format::metadata::{Field, Metadata, Token};
use crate::format::{Table, signature};

/// A call instruction.
pub struct IlCall {
    /// Its offset in the IL.
    pub at: u32,
    pub binding: Binding,
    /// The caller returns right after it.
    pub is_last: bool,
    /// What it names; `None` until the runtime has loaded that method's type.
    pub method: Option<Method>,
    /// Its method or its type has type arguments, so its code may be looked up as it runs.
    pub is_generic: bool,
    /// The `TypeRef` that it waits for.
    pub(super) unloaded_type: Option<u32>,
    name: Box<str>,
    parameters: Option<u32>,
}

impl IlCall {
    fn is_like(&self, method: &Method) -> bool {
        // An explicit implementation has its interface before its name.
        let prefix = method.bare_name().strip_suffix(&*self.name);
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
            && self.parameters == method.parameters()
    }

    /// Whether it names this very method.
    pub fn names(&self, method: &Method) -> bool {
        self.method.as_ref().map_or_else(|| self.is_like(method), |named| named == method)
    }

    /// Whether this method may be an override of the one that it names.
    pub fn may_dispatch_to(&self, method: &Method) -> bool {
        self.binding == Binding::Receiver
            && (method.is_virtual() || method.is_static())
            && self.is_like(method)
    }
}

/// What a method's token says without leaving its assembly.
pub(super) struct Member<'a> {
    /// Its `MethodDef` or `MemberRef`.
    token: Token,
    /// A `MemberRef`'s type, without type arguments.
    parent: Option<Token>,
    is_generic: bool,
    pub name: &'a str,
    signature: &'a [u8],
}

impl<'a> Member<'a> {
    pub fn of(metadata: &'a Metadata, mut token: Token) -> Option<Self> {
        let mut is_generic = token.table == Table::METHOD_SPEC;
        if is_generic {
            token = metadata.token(Field::GENERIC_METHOD, token.row)?;
        }
        let (name, signature, mut parent) = match token.table {
            Table::METHOD_DEF => (Field::METHOD_NAME, Field::METHOD_SIGNATURE, None),
            Table::MEMBER_REF => (
                Field::MEMBER_NAME,
                Field::MEMBER_SIGNATURE,
                metadata.token(Field::MEMBER_PARENT, token.row),
            ),
            _ => return None,
        };
        if let Some(Token { table: Table::TYPE_SPEC, row }) = parent {
            (parent, is_generic) = (
                metadata.blob(Field::TYPE_SPEC_SIGNATURE, row).and_then(signature::generic_type),
                true,
            );
        }
        let (name, signature) =
            (metadata.text(name, token.row)?, metadata.blob(signature, token.row)?);
        Some(Self { token, parent, is_generic, name, signature })
    }
}

impl Vm<'_> {
    pub(super) fn resolve_call(self, assembly: &Rc<Assembly>, call: il::Call) -> IlCall {
        let member = Member::of(&assembly.metadata, call.token);
        let method = member.as_ref().and_then(|member| self.resolve(assembly, member));
        let name = member.as_ref().map_or("", |member| member.name);
        let binding = match (call.binding, &method) {
            (Binding::Receiver, Some(method)) if method.is_provided() => Binding::Pointer,
            (Binding::Receiver, Some(method)) if !method.may_be_overridden() => Binding::Fixed,
            (Binding::Receiver, None) if name == "Invoke" => Binding::Pointer,
            (binding, _) => binding,
        };
        let is_unloaded = |parent: &Token| {
            method.is_none()
                && parent.table == Table::TYPE_REF
                && self.referenced_type(assembly, parent.row).is_none()
        };
        IlCall {
            at: call.at,
            binding,
            is_last: call.is_last,
            is_generic: member.as_ref().is_some_and(|member| member.is_generic),
            unloaded_type: member
                .as_ref()
                .and_then(|member| member.parent)
                .filter(is_unloaded)
                .map(|parent| parent.row),
            name: name.into(),
            parameters: member.and_then(|member| signature::parameters(member.signature)),
            method,
        }
    }

    pub(super) fn resolve(self, from: &Rc<Assembly>, member: &Member<'_>) -> Option<Method> {
        let (assembly, type_row) = match member.parent {
            None if member.token.table == Table::METHOD_DEF => {
                return Some(Method { assembly: Rc::clone(from), row: member.token.row });
            }
            Some(Token { table: Table::TYPE_DEF, row }) => (Rc::clone(from), row),
            Some(Token { table: Table::TYPE_REF, row }) => self.referenced_type(from, row)?,
            _ => return None,
        };
        let find = || {
            let (metadata, shape) =
                (&assembly.metadata, signature::shape(&from.metadata, member.signature)?);
            metadata.methods_of(type_row).find(|&row| {
                metadata.has_text(Field::METHOD_NAME, row, member.name)
                    && metadata
                        .blob(Field::METHOD_SIGNATURE, row)
                        .and_then(|blob| signature::shape(metadata, blob))
                        == Some(shape)
            })
        };
        let row = (*from.lazy.members.borrow_mut().entry(member.token.row).or_insert_with(find))?;
        Some(Method { assembly, row })
    }
}
