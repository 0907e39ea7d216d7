//! The `Foo#` or `Foo.` that Ruby 3.4 puts before a method's name.

use stackbraid_snapshot::{Address, Fields, WORD};

use super::Heap;
use crate::layout::ClassFields;
use crate::object::{Slot, types};

/// A class has no more instance variables than this.
const MAX_VARIABLES: u64 = 4096;

#[derive(Clone, Copy)]
enum Field {
    Path,
    Attached,
}

impl Field {
    fn variable(self) -> &'static str {
        match self {
            Self::Path => "__classpath__",
            Self::Attached => "__attached__",
        }
    }
}

impl Heap<'_> {
    /// Empty for a class without a lasting name; `None` if it is no class.
    pub fn method_prefix(self, class: Address) -> Option<String> {
        let mut found = (class, self.objects.slot(class)?);
        if found.1.ruby_type() == types::ICLASS {
            let module = found.1.pointer_at(WORD)?;
            found = (module, self.objects.slot(module)?);
        }
        let (class, slot) = Some(found).filter(|(_, slot)| is_class(slot))?;
        let path = if slot.ruby_type() == types::CLASS
            && slot.flags() & self.objects.layout.singleton_flag != 0
        {
            let attached = self.field(class, &slot, Field::Attached);
            attached
                .and_then(|object| self.path(object, &self.objects.slot(object)?))
                .map(|path| path + ".")
        } else {
            self.path(class, &slot).map(|path| path + "#")
        };
        // A name may also be missing because the process has just ended.
        path.or_else(|| self.objects.slot(class).map(|_| String::new()))
    }

    /// A temporary name, such as `#<Module:0x1>::Foo`, is never a path of constants.
    fn path(self, class: Address, slot: &Slot) -> Option<String> {
        let is_constant = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_uppercase() || !first.is_ascii())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii())
        };
        let path =
            self.objects.string(is_class(slot).then(|| self.field(class, slot, Field::Path))??)?;
        path.split("::").all(is_constant).then_some(path)
    }

    fn field(self, class: Address, slot: &Slot, field: Field) -> Option<Address> {
        match (self.objects.layout.class_fields, field) {
            (ClassFields::Inline { path: offset, .. }, Field::Path)
            | (ClassFields::Inline { attached: offset, .. }, Field::Attached) => {
                self.objects.memory.pointer(class + offset)
            }
            (ClassFields::Table, _) => self.variable_in_table(slot, field.variable()),
            (ClassFields::Shapes { shape_list }, _) => {
                self.variable_by_shape(slot, shape_list, field.variable())
            }
        }
    }

    fn is_named(self, id: u64, name: &str) -> bool {
        self.symbols.name(self.objects, id).as_deref() == Some(name)
    }

    fn variable_in_table(self, class: &Slot, name: &str) -> Option<Address> {
        const EXTENSION: u64 = 24;
        const VARIABLES: u64 = 8;
        const FIRST_ENTRY: u64 = 32;
        const ENTRIES_END: u64 = 40;
        const ENTRIES: u64 = 48;
        /// A hash, a key and a value. A deleted entry's hash is all ones.
        const ENTRY_SIZE: u64 = 24;
        let memory = self.objects.memory;
        let table = memory
            .bytes(memory.pointer(class.pointer_at(EXTENSION)? + VARIABLES)?, ENTRIES + WORD)?;
        let count = table.word_at(ENTRIES_END)?.min(MAX_VARIABLES);
        let entries = memory.bytes(table.pointer_at(ENTRIES)?, count * ENTRY_SIZE)?;
        let mut entries =
            entries.chunks_exact(ENTRY_SIZE as usize).skip(table.word_at(FIRST_ENTRY)? as usize);
        let is_it = |entry: &&[u8]| {
            entry.word_at(0) != Some(u64::MAX)
                && entry.word_at(WORD).is_some_and(|id| self.is_named(id, name))
        };
        entries.find(is_it)?.pointer_at(2 * WORD)
    }

    fn variable_by_shape(self, class: &Slot, shape_list: u64, name: &str) -> Option<Address> {
        const VALUES: u64 = 32;
        const SHAPE_SIZE: u64 = 32;
        const NAME: u64 = 8;
        const COUNT: u64 = 16;
        const PARENT: u64 = 28;
        let memory = self.objects.memory;
        let (shapes, mut id) =
            (memory.pointer(self.vm + shape_list)?, (class.flags() >> 32) as u32);
        for _ in 0..MAX_VARIABLES {
            let shape = memory.bytes(shapes + u64::from(id) * SHAPE_SIZE, SHAPE_SIZE)?;
            let index = shape.u32_at(COUNT)?.checked_sub(1)?;
            if self.is_named(shape.word_at(NAME)?, name) {
                return memory.pointer(class.pointer_at(VALUES)? + u64::from(index) * WORD);
            }
            id = shape.u32_at(PARENT)?;
        }
        None
    }
}

fn is_class(slot: &Slot) -> bool {
    matches!(slot.ruby_type(), types::CLASS | types::MODULE)
}
