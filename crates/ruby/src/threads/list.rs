//! Ruby's threads: who they are, and what they wait for.

use std::rc::Rc;

use stackbraid_profile::WaitReason;
use stackbraid_runtime::{Carrier, Gvl, ListedThread, StatusWords, ThreadStatus};
use stackbraid_snapshot::{Address, Fields, Frozen};

use crate::layout::{DATA, Feature, Pthread, RACTOR_ID, WaitingReason, ec, thread, vm};
use crate::object::Objects;

/// The lists change as we walk them, so no walk goes on for longer than this.
const MAX_LIST: usize = 50_000;
const STATUS_MASK: u32 = 3;
const RUNNABLE: u32 = 0;
const KILLED: u32 = 3;
const WAITING_TO_READ: u32 = 0x02;
const WAITING_TO_WRITE: u32 = 0x08;
/// With Ruby's names for them.
pub const CONSTANTS: [(u64, &str); 4] = [
    (RUNNABLE as u64, "THREAD_RUNNABLE"),
    (KILLED as u64, "THREAD_KILLED"),
    (WAITING_TO_READ as u64, "thread_sched_waiting_io_read"),
    (WAITING_TO_WRITE as u64, "thread_sched_waiting_io_write"),
];
/// Where an entry of a thread's list of joiners points at the joiner.
pub const JOINER: u64 = 8;

#[derive(Clone, Copy)]
pub struct ThreadList<'a> {
    pub objects: Objects<'a>,
    pub vm: Address,
}

impl ThreadList<'_> {
    /// The thread that a snapshot's context belongs to.
    pub fn frozen(self, memory: &Frozen, context: Address) -> Option<ThreadStatus> {
        let id = memory.pointer(context + ec::THREAD)?;
        self.status(id, memory.slice(id, self.objects.layout.thread_length())?, |at| {
            memory.word(at)
        })
    }

    fn status(
        self,
        id: Address,
        fields: &[u8],
        word: impl Fn(Address) -> Option<u64>,
    ) -> Option<ThreadStatus> {
        let layout = self.objects.layout;
        if fields.pointer_at(thread::VM)? != self.vm {
            return None;
        }
        if !layout.has(Feature::ThreadStates) {
            let (name, is_multiplexed, ractor, gvl) = Default::default();
            return Some(ThreadStatus { id, name, is_multiplexed, ractor, gvl });
        }
        let ractor = fields.pointer_at(thread::RACTOR)?;
        let wants_gvl = self.wants_gvl(id, fields)?;
        let gvl = word(ractor + layout.ractor_gvl_owner).map(|owner| match wants_gvl {
            _ if owner == id.0 => Gvl::Held,
            true => Gvl::Wanted,
            false => Gvl::Released,
        });
        Some(ThreadStatus {
            id,
            name: self.objects.string(fields.pointer_at(layout.thread_name)?).map(Rc::from),
            is_multiplexed: layout
                .thread_coroutine
                .is_some_and(|offset| fields.word_at(offset) != Some(0)),
            ractor: word(ractor + RACTOR_ID).map(|id| id as u32),
            gvl,
        })
    }

    /// A woken thread keeps its status until it has the GVL, but is queued for it at once. One that
    /// works without the GVL has been marked as stopped.
    fn wants_gvl(self, id: Address, fields: &[u8]) -> Option<bool> {
        let layout = self.objects.layout;
        let next_in_queue = fields.pointer_at(layout.thread_ready_node)?;
        let is_queued = !next_in_queue.is_null() && next_in_queue != id + layout.thread_ready_node;
        Some(is_queued || fields.u32_at(layout.thread_status)? & STATUS_MASK == RUNNABLE)
    }

    /// Its name's String, and how it stands to the GVL. That is handed only to a thread that wants it.
    pub fn status_words(self, id: Address) -> Option<StatusWords> {
        let Objects { memory, layout } = self.objects;
        if !layout.has(Feature::ThreadStates) {
            return None;
        }
        let fields = memory.bytes(id, layout.thread_length())?;
        let (wants_gvl, owner) = (
            self.wants_gvl(id, &fields)?,
            fields.pointer_at(thread::RACTOR)? + layout.ractor_gvl_owner,
        );
        let holds_gvl = wants_gvl && memory.pointer(owner)? == id;
        Some([fields.word_at(layout.thread_name)?, wants_gvl.into(), holds_gvl.into()])
    }

    /// One thread as it is now, without what it waits for.
    pub fn live(self, id: Address) -> Option<ListedThread> {
        let Objects { memory, layout } = self.objects;
        let fields = memory.bytes(id, layout.thread_length())?;
        let status = self.status(id, &fields, |at| memory.word(at))?;
        let has_states = layout.has(Feature::ThreadStates);
        let is_killed = has_states && fields.u32_at(layout.thread_status)? & STATUS_MASK == KILLED;
        if is_killed && status.gvl != Some(Gvl::Held) {
            return None;
        }
        let pthread = match layout.thread_pthread {
            Pthread::InThread(offset) => Some(id + offset),
            Pthread::InNativeThread(offset) => {
                fields.pointer_at(thread::NATIVE)?.non_null().map(|native| native + offset)
            }
        };
        let carrier = match pthread {
            Some(pthread) => {
                let ids = memory.bytes(pthread, thread::TID + 4)?;
                // After a fork, some versions keep the parent's id for the main thread.
                let is_main = memory.pointer(self.vm + layout.vm_main_thread) == Some(id)
                    && !status.is_multiplexed;
                Carrier::Kernel {
                    tid: if is_main { None } else { ids.u32_at(thread::TID) },
                    thread_pointer: ids.pointer_at(0)? + layout.pthread_size,
                }
            }
            None if !has_states => return None,
            None => Carrier::Parked(memory.pointer(fields.pointer_at(layout.thread_coroutine?)?)?),
        };
        Some(ListedThread {
            status,
            carrier,
            context: fields.pointer_at(layout.thread_ec)?,
            waits_for: None,
        })
    }

    pub fn main(self) -> Option<ListedThread> {
        self.live(self.objects.memory.pointer(self.vm + self.objects.layout.vm_main_thread)?)
    }

    /// The nodes of a circular list, without its head.
    fn nodes(self, head: Address) -> Vec<Address> {
        let next =
            |node: &Address| self.objects.memory.non_null(*node).filter(|&next| next != head);
        let mut seen = rustc_hash::FxHashSet::default();
        std::iter::successors(next(&head), next)
            .take(MAX_LIST)
            .take_while(|&node| seen.insert(node))
            .collect()
    }

    /// All threads of all Ractors, the main one first.
    pub fn all(self) -> Vec<ListedThread> {
        self.ids().filter_map(|id| self.live(id)).collect()
    }

    /// The execution contexts of those.
    pub fn contexts(self) -> impl Iterator<Item = Address> {
        let Objects { memory, layout } = self.objects;
        self.ids().filter_map(move |id| memory.non_null(id + layout.thread_ec))
    }

    pub fn is_thread(self, id: Address) -> bool {
        self.objects.memory.pointer(id + thread::VM) == Some(self.vm)
    }

    fn ids(self) -> impl Iterator<Item = Address> {
        let layout = self.objects.layout;
        let main = |offset| self.objects.memory.pointer(self.vm + offset).unwrap_or_default();
        let (main_ractor, main_thread) = (main(layout.vm_main_ractor), main(layout.vm_main_thread));
        // The main Ractor comes first, which tells where a Ractor keeps its link.
        let links = self.nodes(self.vm + vm::RACTORS);
        let link = links.first().map_or(0, |first| first.above(main_ractor));
        let ractors =
            [main_ractor].into_iter().chain(links.into_iter().skip(1).map(move |node| node - link));
        let others = ractors.flat_map(move |ractor| self.nodes(ractor + layout.ractor_threads));
        [main_thread].into_iter().chain(others.filter(move |&id| id != main_thread)).take(MAX_LIST)
    }

    /// Fills in which thread each one waits for.
    pub fn find_waits(self, threads: &mut [ListedThread]) {
        let Objects { memory, layout } = self.objects;
        if !layout.has(Feature::ThreadStates) {
            return;
        }
        for index in 0..threads.len() {
            let id = threads[index].status.id;
            if let Some(owner) = self.owner_of_awaited_mutex(id)
                && owner != id
                && self.is_thread(owner)
            {
                threads[index].waits_for = Some((WaitReason::Mutex, owner));
            }
            let next = |entry: &Address| memory.non_null(*entry);
            for entry in std::iter::successors(next(&(id + layout.thread_join_list)), next)
                .take(threads.len())
            {
                let joiner = memory.pointer(entry + JOINER);
                if let Some(joiner) =
                    threads.iter_mut().find(|thread| Some(thread.status.id) == joiner)
                {
                    joiner.waits_for = Some((WaitReason::Join, id));
                }
            }
        }
    }

    /// What an M:N thread has asked the timer thread to poll (thread_pthread_mn.c).
    pub fn awaited_descriptor(self, id: Address) -> Option<u32> {
        let Objects { memory, layout } = self.objects;
        if !layout.has(Feature::ThreadStates) {
            return None;
        }
        let WaitingReason { flags, fd } = layout.thread_waiting_reason?;
        let fields = memory.bytes(id, layout.thread_length())?;
        if fields.u32_at(flags)? & (WAITING_TO_READ | WAITING_TO_WRITE) == 0 {
            None
        } else {
            fields.u32_at(fd)
        }
    }

    fn owner_of_awaited_mutex(self, id: Address) -> Option<Address> {
        let pointer = |at| self.objects.memory.non_null(at);
        let mutex = pointer(pointer(id + self.objects.layout.thread_locking_mutex)? + DATA)?;
        match self.objects.layout.mutex_thread {
            Some(offset) => pointer(mutex + offset),
            None => pointer(pointer(mutex)? + self.objects.layout.fiber_ec + ec::THREAD),
        }
    }
}
