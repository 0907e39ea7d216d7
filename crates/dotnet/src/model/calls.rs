//! The calls in a method's IL.

use std::cell::Cell;
use std::rc::Rc;

use super::Method;
use crate::format::il::{Binding, Region};
use crate::format::signature::Form;

/// A call instruction.
pub struct IlCall {
    /// Its offset in the IL.
    pub at: u32,
    pub binding: Binding,
    pub region: Region,
    /// The caller returns right after it.
    pub is_last: bool,
    /// What it names; `None` until the runtime has loaded that method's type.
    pub method: Option<Method>,
    /// Its method or its type has type arguments, so its code may be looked up as it runs.
    pub is_generic: bool,
    /// The `TypeRef` that it waits for.
    pub unloaded_type: Option<u32>,
    pub name: Box<str>,
    pub form: Option<Form>,
}

impl IlCall {
    fn is_like(&self, method: &Method) -> bool {
        // An explicit implementation has its interface before its name.
        let prefix = method.bare_name().strip_suffix(&*self.name);
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
            && self.form.zip(method.form()).is_some_and(|(own, other)| {
                own.parameters == other.parameters && own.returns_like(other)
            })
    }

    /// Whether its delegate could hold this method. A delegate may bring a static method's first
    /// argument, or be given an instance method's `this`. A function pointer's form is not known.
    pub fn may_invoke(&self, method: &Method) -> bool {
        let Some((own, other)) = self.form.zip(method.form()) else { return true };
        let arguments = other.parameters + u32::from(!method.is_static());
        own.returns_like(other) && (own.parameters..=own.parameters + 1).contains(&arguments)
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
pub struct Summary {
    pub calls: Rc<[IlCall]>,
    pub may_inline: bool,
    /// The last sample in which the types that its calls wait for were still not loaded.
    pub checked_in: Cell<u64>,
}

impl Summary {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.calls)
    }
}
