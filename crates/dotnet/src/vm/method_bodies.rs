//! Reading the IL of methods.

use std::rc::{Rc, Weak};

use super::Vm;
use super::references::Member;
use crate::format::il::Handlers;
use crate::format::metadata::Field;
use crate::format::pe::Span;
use crate::format::{Table, il};
use crate::model::{Assembly, IlCall, Method, Summary};

/// The JIT inlines no larger method unless it is told to, however hot the call is.
const LARGEST_INLINED: usize = 1024;
const LARGEST_IL: u64 = 1 << 20;

impl Vm<'_> {
    /// The calls in a method's IL, in order.
    pub fn calls(self, method: &Method) -> Rc<[IlCall]> {
        Rc::clone(&self.summary(method).calls)
    }

    /// Whether the JIT would ever inline it.
    pub fn may_inline(self, method: &Method) -> bool {
        !method.is_never_inlined() && self.summary(method).may_inline
    }

    fn summary(self, method: &Method) -> Rc<Summary> {
        let sample = self.state.sample.get();
        if let Some(summary) = self.state.summaries.get(method) {
            let is_loaded = |row| self.referenced_type(&method.assembly, row).is_some();
            if summary.checked_in.replace(sample) == sample
                || !summary.calls.iter().filter_map(|call| call.unloaded_type).any(is_loaded)
            {
                return summary;
            }
        }
        let summary = Rc::new(self.summarise(method));
        self.state.summaries.insert(method.clone(), Rc::clone(&summary));
        summary
    }

    fn summarise(self, method: &Method) -> Summary {
        let (code, handlers) = self.il(method).unwrap_or_default();
        let outline = il::outline(&code).unwrap_or_default();
        let is_small = code.len() <= LARGEST_INLINED || method.is_aggressively_inlined();
        Summary {
            calls: outline
                .calls
                .into_iter()
                .map(|call| self.resolve_call(&method.assembly, call, handlers.region_at(call.at)))
                .collect(),
            may_inline: is_small && outline.returns && !handlers.catches,
            checked_in: self.state.sample.clone(),
        }
    }

    /// A method's code, and its handlers.
    fn il(self, Method { assembly, row }: &Method) -> Option<(Vec<u8>, Handlers)> {
        let rva = assembly.metadata.number(Field::METHOD_BODY, *row).filter(|&rva| rva != 0)?;
        let start = assembly.image.as_ref()?.address(rva)?;
        let header = il::Header::parse(&self.memory.up_to(start, il::LONGEST_HEADER))?;
        let table = start + (header.size + header.code_size).next_multiple_of(4);
        let mut handlers = Handlers::default();
        if header.has_handlers {
            let size = Handlers::size(&self.memory.up_to(table, Handlers::HEADER))?;
            handlers = Handlers::parse(&self.memory.up_to(table, size));
        }
        Some((self.memory.bytes(start + header.size, header.code_size.min(LARGEST_IL))?, handlers))
    }

    /// Whether an assembly that we have met makes a delegate or a pointer of a method of this name.
    pub fn is_pointed_to(self, method: &Method) -> bool {
        let others: Vec<_> =
            self.state.assemblies.borrow().values().filter_map(Weak::upgrade).collect();
        !method.has_il()
            || [&method.assembly].into_iter().chain(&others).any(|assembly| {
                let names = assembly.lazy.pointed_to.get_or_insert_with((), || {
                    let bodies = self.all_il(assembly).unwrap_or_default();
                    let name = |token| Some(Member::of(&assembly.metadata, token)?.name.into());
                    Rc::new(il::pointed_to(&bodies).filter_map(name).collect())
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
            self.in_image(assembly.image.as_ref()?, Span { rva: first, size: last - first });
        Some(
            [
                before_last.unwrap_or_default(),
                self.il(&Method { assembly: Rc::clone(assembly), row })?.0,
            ]
            .concat(),
        )
    }
}
