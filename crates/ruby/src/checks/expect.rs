//! What all checks are made with.

use stackbraid_snapshot::Address;
use stackbraid_unwind::{Code, Object};

use crate::layout::Fault;
use crate::object::{Heap, Value};

pub type Checked<T = ()> = Result<T, Fault>;

/// Passes if `holds` can tell, and says yes.
pub fn expect(field: &'static str, holds: impl FnOnce() -> Option<bool>) -> Checked {
    if holds() == Some(true) { Ok(()) } else { Err(Fault(field)) }
}

#[derive(Clone, Copy)]
pub struct Process<'a> {
    pub heap: Heap<'a>,
    pub code: &'a Code,
    pub library: &'a Object,
}

impl Process<'_> {
    pub fn pointer(self, at: Address) -> Option<Address> {
        self.heap.objects.memory.pointer(at)
    }

    pub fn u32(self, at: Address) -> Option<u32> {
        let mut bytes = [0; 4];
        self.heap.objects.memory.read(at, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }

    /// The value of one of the library's variables, such as `rb_cObject`.
    pub fn exported(self, name: &'static str) -> Checked<Address> {
        let at = self.library.export(name).ok_or(Fault(name))?;
        self.heap.objects.memory.non_null(at).ok_or(Fault(name))
    }

    pub fn main_thread(self) -> Checked<Address> {
        let main = self.pointer(self.heap.vm + self.heap.objects.layout.vm_main_thread);
        main.ok_or(Fault("rb_vm_struct.ractor.main_thread"))
    }

    /// The main thread's execution context.
    pub fn context(self) -> Checked<Address> {
        let context = self.pointer(self.main_thread()? + self.heap.objects.layout.thread_ec);
        context.ok_or(Fault("rb_thread_struct.ec"))
    }

    pub fn is_nil_or_string(self, value: Address) -> bool {
        matches!(self.heap.objects.value(value), Ok(Value::Nil | Value::String(_)))
    }

    pub fn is_in_library(self, code: Address) -> bool {
        self.code.object_at(code).is_some_and(|object| object.is(self.library))
    }

    /// What a table of IDs has for a name. The core's own IDs are the lowest, so they come first.
    pub fn look_up(self, mut entries: Vec<(u64, Address)>, name: &str) -> Option<Address> {
        const MOST_SEARCHED: usize = 256;
        entries.sort_unstable();
        let mut entries = entries.into_iter().take(MOST_SEARCHED);
        entries.find(|&(id, _)| self.heap.id_name(id).as_deref() == Some(name)).map(|entry| entry.1)
    }
}
