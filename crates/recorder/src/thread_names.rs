//! Which thread of a recording a sample belongs to, and what that thread is called.

use rustc_hash::FxHashMap;
use stackbraid_process::Process;
use stackbraid_profile::{Event, Thread, ThreadKey};
use stackbraid_program::runtime_name;
use stackbraid_runtime::ThreadStatus;
use stackbraid_snapshot::{Address, Tid};

use crate::output::Out;
use crate::system::System;

/// Past this many M:N threads the table starts afresh, since their ends are not reported.
const MAX_MULTIPLEXED: usize = 20_000;

#[derive(Default)]
struct Known {
    /// As it was last written; `None` until it has a sample.
    written: Option<Thread>,
    runtime_id: Option<Address>,
    runtime_name: Option<String>,
    kernel_name: Option<String>,
}

/// The threads of one process.
pub struct ThreadNames {
    process: Process,
    process_key: u32,
    by_tid: FxHashMap<Tid, Known>,
    multiplexed: FxHashMap<(Address, Option<Tid>), Known>,
}

impl ThreadNames {
    pub fn new(process: Process, process_key: u32) -> Self {
        Self {
            process,
            process_key,
            by_tid: FxHashMap::default(),
            multiplexed: FxHashMap::default(),
        }
    }

    pub fn rename(&mut self, tid: Tid, name: String) {
        self.by_tid.entry(tid).or_default().kernel_name = Some(name);
    }

    pub fn forget(&mut self, tid: Tid) {
        self.by_tid.remove(&tid);
    }

    /// After an `exec`, the runtime's threads are gone and the kernel's name is new.
    pub fn forget_program(&mut self) {
        self.multiplexed.clear();
        for known in self.by_tid.values_mut() {
            *known = Known { written: known.written.take(), ..Known::default() };
        }
    }

    /// The runtime's thread that this kernel thread last ran.
    pub fn runtime_id(&self, tid: Tid) -> Option<Address> {
        self.by_tid.get(&tid)?.runtime_id
    }

    /// The key for a sample. `tid` is `None` for a parked thread.
    pub fn key(
        &mut self,
        tid: Option<Tid>,
        status: Option<&ThreadStatus>,
        system: &dyn System,
        out: &mut Out<'_>,
    ) -> ThreadKey {
        if self.multiplexed.len() > MAX_MULTIPLEXED {
            self.multiplexed.clear();
        }
        let known = match (tid, status) {
            (Some(tid), status) if !status.is_some_and(|status| status.is_multiplexed) => {
                self.by_tid.entry(tid).or_default()
            }
            _ => self
                .multiplexed
                .entry((status.map_or(Address::NULL, |status| status.id), tid))
                .or_default(),
        };
        if let Some(status) = status {
            // Ruby hands a finished thread's kernel thread to the next one.
            if known.runtime_id.replace(status.id).is_some_and(|earlier| earlier != status.id) {
                (known.written, known.runtime_name) = (None, None);
            }
            if status.name.is_some() || known.runtime_name.is_none() {
                known.runtime_name = runtime_name(status, tid == Some(self.process.0));
            }
        }
        if known.runtime_name.is_none() && known.kernel_name.is_none() {
            known.kernel_name = tid.and_then(|tid| system.thread_name(self.process, tid));
        }
        let name = known
            .runtime_name
            .as_ref()
            .or(known.kernel_name.as_ref())
            .map_or("(ended threads)", String::as_str);
        let ractor = status
            .and_then(|status| status.ractor)
            .or(known.written.as_ref().and_then(|thread| thread.ractor));
        match &known.written {
            Some(thread) if thread.name == name && thread.ractor == ractor => thread.key,
            written => {
                let key = written.as_ref().map_or_else(|| out.new_key(), |thread| thread.key);
                let thread =
                    Thread { key, process: self.process_key, tid, name: name.to_owned(), ractor };
                out.event(Event::Thread(known.written.insert(thread).clone()));
                key
            }
        }
    }
}
