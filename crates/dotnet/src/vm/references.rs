//! The methods that tokens in IL name.

use std::rc::Rc;

use super::Vm;
use crate::format::il::{self, Binding, Region};
use crate::format::metadata::{Field, Metadata, Token};
use crate::format::{Table, signature};
use crate::model::{Assembly, IlCall, Method};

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
    pub(super) fn resolve_call(
        self,
        assembly: &Rc<Assembly>,
        call: il::Call,
        region: Region,
    ) -> IlCall {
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
            region,
            is_last: call.is_last,
            is_generic: member.as_ref().is_some_and(|member| member.is_generic),
            unloaded_type: member
                .as_ref()
                .and_then(|member| member.parent)
                .filter(is_unloaded)
                .map(|parent| parent.row),
            name: name.into(),
            form: member.and_then(|member| signature::form(member.signature)),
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
        let row = from.lazy.members.get_or_insert_with(member.token.row, find)?;
        Some(Method { assembly, row })
    }
}
