//! The methods that a method's IL calls.

use std::rc::Rc;

use super::assembly::Assembly;
use super::{Method, Vm};
use crate::format::il::{self, Binding};
use crate::format::metadata::{Field, Metadata, Token};
use crate::format::pe::Span;
use crate::format::{Table, signature};

/// The JIT inlines no larger method unless it is told to, however hot the call is.
const LARGEST_INLINED: u64 = 1024;
const LARGEST_IL: u64 = 1 << 20;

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

/// What has been read of a method's IL.
#[derive(Clone)]
pub(super) struct Calls {
    size: u64,
    calls: Rc<[IlCall]>,
    /// The sample in which it was read, if some of its types were not yet loaded.
    incomplete_in: Option<u64>,
}

/// What a call's token says without leaving its assembly.
struct Member<'a> {
    token: Token,
    is_instance_of_generic: bool,
    name: &'a str,
    signature: &'a [u8],
}

fn member(metadata: &Metadata, mut token: Token) -> Option<Member<'_>> {
    let is_instance_of_generic = token.table == Table::METHOD_SPEC;
    if is_instance_of_generic {
        token = metadata.token(Field::GENERIC_METHOD, token.row)?;
    }
    let (name, signature) = match token.table {
        Table::METHOD_DEF => (Field::METHOD_NAME, Field::METHOD_SIGNATURE),
        Table::MEMBER_REF => (Field::MEMBER_NAME, Field::MEMBER_SIGNATURE),
        _ => return None,
    };
    let (name, signature) = (metadata.text(name, token.row)?, metadata.blob(signature, token.row)?);
    Some(Member { token, is_instance_of_generic, name, signature })
}

impl Vm<'_> {
    /// The calls in a method's IL, in order.
    pub fn calls(self, method: &Method) -> Rc<[IlCall]> {
        self.known_calls(method).calls
    }

    /// Whether the JIT would ever inline it.
    pub fn may_inline(self, method: &Method) -> bool {
        !method.is_never_inlined()
            && (method.is_aggressively_inlined()
                || self.known_calls(method).size <= LARGEST_INLINED)
    }

    fn known_calls(self, method: &Method) -> Calls {
        let sample = self.known.sample.get();
        let known = self.known.calls.borrow().get(method).cloned();
        known
            .filter(|known| known.incomplete_in.is_none_or(|read_in| read_in == sample))
            .unwrap_or_else(|| {
                let (code, mut is_complete) = (self.il(method).unwrap_or_default(), true);
                let calls = il::calls(&code).unwrap_or_default().into_iter();
                let calls = calls
                    .map(|call| self.resolve(&method.assembly, call, &mut is_complete))
                    .collect();
                let calls = Calls {
                    size: code.len() as u64,
                    calls,
                    incomplete_in: (!is_complete).then_some(sample),
                };
                self.known.calls.borrow_mut().insert(method.clone(), calls.clone());
                calls
            })
    }

    fn il(self, Method { assembly, row }: &Method) -> Option<Vec<u8>> {
        let rva = assembly.metadata.number(Field::METHOD_BODY, *row).filter(|&rva| rva != 0)?;
        let start = assembly.image.as_ref()?.address(rva)?;
        let (header, size) = il::extent(&self.up_to(start, il::HEADER))?;
        self.memory.bytes(start + header, size.min(LARGEST_IL))
    }

    fn resolve(self, assembly: &Rc<Assembly>, call: il::Call, is_complete: &mut bool) -> IlCall {
        let member = member(&assembly.metadata, call.token);
        let parent = member
            .as_ref()
            .filter(|member| member.token.table == Table::MEMBER_REF)
            .and_then(|member| assembly.metadata.token(Field::MEMBER_PARENT, member.token.row));
        let method = member.as_ref().and_then(|member| match parent {
            Some(parent) => self.find_member(assembly, parent, member, is_complete),
            None => Some(Method { assembly: Rc::clone(assembly), row: member.token.row }),
        });
        let name = member.as_ref().map_or("", |member| member.name);
        let binding = match (call.binding, &method) {
            (Binding::Receiver, Some(method)) if method.is_provided() => Binding::Pointer,
            (Binding::Receiver, Some(method)) if !method.may_be_overridden() => Binding::Fixed,
            (Binding::Receiver, None) if name == "Invoke" => Binding::Pointer,
            (binding, _) => binding,
        };
        IlCall {
            at: call.at,
            binding,
            is_last: call.is_last,
            is_generic: member.as_ref().is_some_and(|member| member.is_instance_of_generic)
                || parent.is_some_and(|parent| parent.table == Table::TYPE_SPEC),
            name: name.into(),
            parameters: member.and_then(|member| signature::parameters(member.signature)),
            method,
        }
    }

    fn find_member(
        self,
        from: &Rc<Assembly>,
        mut parent: Token,
        member: &Member<'_>,
        is_complete: &mut bool,
    ) -> Option<Method> {
        if parent.table == Table::TYPE_SPEC {
            parent = signature::generic_type(
                from.metadata.blob(Field::TYPE_SPEC_SIGNATURE, parent.row)?,
            )?;
        }
        let found = match parent.table {
            Table::TYPE_DEF => Some((Rc::clone(from), parent.row)),
            Table::TYPE_REF => self.referenced_type(from, parent.row),
            _ => return None,
        };
        *is_complete &= found.is_some();
        let ((assembly, type_row), shape) =
            (found?, signature::shape(&from.metadata, member.signature)?);
        let metadata = &assembly.metadata;
        let mut named = metadata
            .methods_of(type_row)
            .filter(|&row| metadata.text(Field::METHOD_NAME, row) == Some(member.name));
        let row = named.find(|&row| {
            metadata
                .blob(Field::METHOD_SIGNATURE, row)
                .and_then(|blob| signature::shape(metadata, blob))
                == Some(shape)
        })?;
        Some(Method { assembly: Rc::clone(&assembly), row })
    }

    /// Whether an assembly that we have met makes a delegate or a pointer of a method of this name.
    pub fn is_pointed_to(self, method: &Method) -> bool {
        let others: Vec<_> = self.known.assemblies.borrow().values().flatten().cloned().collect();
        [&method.assembly].into_iter().chain(&others).any(|assembly| {
            let names = assembly.pointed_to.get_or_init(|| {
                let bodies = self.all_il(assembly).unwrap_or_default();
                il::pointed_to(&bodies)
                    .filter_map(|token| Some(member(&assembly.metadata, token)?.name.into()))
                    .collect()
            });
            names.contains(method.bare_name())
        })
    }

    fn all_il(self, assembly: &Rc<Assembly>) -> Option<Vec<u8>> {
        let rows = 1..=assembly.metadata.rows(Table::METHOD_DEF);
        let bodies =
            rows.filter_map(|row| Some((assembly.metadata.number(Field::METHOD_BODY, row)?, row)));
        let bodies = bodies.filter(|&(rva, _)| rva != 0);
        let ((first, _), (last, row)) = (bodies.clone().min()?, bodies.max()?);
        let before_last =
            assembly.image.as_ref()?.bytes(self, Span { rva: first, size: last - first });
        Some(
            [
                before_last.unwrap_or_default(),
                self.il(&Method { assembly: Rc::clone(assembly), row })?,
            ]
            .concat(),
        )
    }
}
