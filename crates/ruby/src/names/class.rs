//! The class or module that owns a method.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use stackbraid_snapshot::Address;

/// An anonymous class is asked for its name at each of its first uses, and later only now and then,
/// since most stay anonymous and asking takes system calls.
const EAGER_CHECKS: u32 = 256;
const LATER_CHECK_EVERY: u32 = 32;

#[derive(Debug)]
pub enum Class {
    Module(Module),
    /// A singleton class, with its object.
    Singleton(Rc<Class>),
    /// An `ICLASS`, with the module that it stands for.
    Included(Rc<Class>),
    /// An object that is no class.
    Nameless,
}

/// A class or module that has a name, or may get one.
#[derive(Debug)]
pub struct Module {
    address: Address,
    /// `Foo#` and `Foo.`.
    prefixes: OnceCell<[Rc<str>; 2]>,
    uses: Cell<u32>,
}

fn prefixes(path: &str) -> [Rc<str>; 2] {
    ['#', '.'].map(|separator| format!("{path}{separator}").into())
}

impl Module {
    fn prefixes(&self, path_now: impl FnOnce(Address) -> Option<String>) -> Option<&[Rc<str>; 2]> {
        let uses = self.uses.replace(self.uses.get().wrapping_add(1));
        if self.prefixes.get().is_none()
            && (uses < EAGER_CHECKS || uses.is_multiple_of(LATER_CHECK_EVERY))
            && let Some(path) = path_now(self.address)
        {
            return Some(self.prefixes.get_or_init(|| prefixes(&path)));
        }
        self.prefixes.get()
    }
}

impl Class {
    pub fn named(path: &str) -> Self {
        let (address, uses) = Default::default();
        Self::Module(Module { address, prefixes: prefixes(path).into(), uses })
    }

    /// `earlier` is what was at its address before a collection, if that is likely to be the same.
    pub fn anonymous(address: Address, earlier: Option<&Self>) -> Self {
        let uses = if let Some(Self::Module(earlier)) = earlier { earlier.uses.get() } else { 0 };
        Self::Module(Module { address, prefixes: OnceCell::new(), uses: uses.into() })
    }

    pub fn may_get_name(&self) -> bool {
        match self {
            Self::Module(module) => module.prefixes.get().is_none(),
            Self::Singleton(inner) | Self::Included(inner) => inner.may_get_name(),
            Self::Nameless => false,
        }
    }

    /// `path_now` gives the path that a class which was anonymous has got since.
    pub fn prefix(&self, path_now: impl FnOnce(Address) -> Option<String>) -> Rc<str> {
        let (module, index) = match self {
            Self::Included(module) => return module.prefix(path_now),
            Self::Singleton(object) => (&**object, 1),
            own => (own, 0),
        };
        let Self::Module(module) = module else { return Rc::default() };
        module.prefixes(path_now).map_or_else(Rc::default, |both| Rc::clone(&both[index]))
    }
}
