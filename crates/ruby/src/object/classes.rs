//! The names of classes and modules.

use stackbraid_snapshot::Address;

use super::heap::Heap;
use super::slot::{Slot, types};
use super::value::Value;
use crate::layout::ClassFields;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClassName {
    /// Such as `Foo::Bar`.
    Path(String),
    /// It has no name, or a temporary one such as `#<Module:0x1>::Foo`.
    Anonymous,
    /// It is the singleton class of this object.
    SingletonOf(Address),
}

fn is_constant(name: &str) -> bool {
    // A backslash begins a byte that has no character in Unicode.
    let is_other = |c: char| !c.is_ascii() || c == '\\';
    name.starts_with(|first: char| first.is_ascii_uppercase() || is_other(first))
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || is_other(c))
}

impl Heap<'_> {
    /// Of the class or module in this slot; `None` if it is neither, or can't be read.
    pub fn class_name(self, class: Address, slot: &Slot) -> Option<ClassName> {
        let layout = self.objects.layout;
        let is_singleton = match slot.ruby_type() {
            types::CLASS => slot.flags() & layout.singleton_flag != 0,
            types::MODULE => false,
            _ => return None,
        };
        let field = match layout.class_fields {
            ClassFields::Inline { path, attached } => {
                self.objects.memory.pointer(class + if is_singleton { attached } else { path })?
            }
            ClassFields::Ivars => {
                let name = if is_singleton { "__attached__" } else { "__classpath__" };
                // The variable also seems to be missing once the process has ended.
                let is_alive = || self.tables.memory.word(self.vm).map(|_| Address::NULL);
                self.ivar(class, name).ok()?.or_else(is_alive)?
            }
        };
        if Value::immediate(layout, field).is_some() {
            return Some(ClassName::Anonymous);
        }
        if is_singleton {
            return Some(ClassName::SingletonOf(field));
        }
        let path = self.objects.string(field)?;
        Some(if path.split("::").all(is_constant) {
            ClassName::Path(path)
        } else {
            ClassName::Anonymous
        })
    }
}
