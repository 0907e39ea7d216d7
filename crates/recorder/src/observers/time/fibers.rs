//! The waits of requests on a server that runs each as a fiber. Its thread goes on with the others,
//! so a suspended one is in no sample.
//!
//! They overlap, so each is given the first of some made-up threads that is free.

use rustc_hash::FxHashMap;
use stackbraid_capture::next_check;
use stackbraid_program::{Awaited, Program};
use stackbraid_runtime::{Gvl, ListedThread, Reading, SuspendedFiber, ThreadStatus};
use stackbraid_snapshot::{Address, Snapshot};

use super::REFRESH_FOR_NS;
use super::sleeps::{Sleeps, WRITE_EVERY_NS};
use crate::context::{Context, Subject, ThreadStack};
use crate::output::Out;

/// Whether requests run as fibers is asked at least this often.
const ASK_EVERY_NS: u64 = 1_000_000_000;
/// After a listing, we rest for this many times as long as it took.
const LISTING_REST: u64 = 20;

struct Known {
    fiber: SuspendedFiber,
    /// The number of its made-up thread, and its stack; `None` if it serves no request.
    request: Option<(usize, ThreadStack)>,
}

#[derive(Default)]
pub struct Fibers {
    serve_requests: bool,
    first_request_ns: Option<u64>,
    next_ns: u64,
    listed_ns: u64,
    /// What the last listing found, with a copy of each that has moved.
    listed: Option<Vec<(SuspendedFiber, Option<Snapshot>)>>,
    known: FxHashMap<Address, Known>,
    /// Those of each made-up thread, and how far they reach.
    sleeps: Vec<Sleeps>,
    noted_ns: u64,
    written_ns: u64,
}

impl Fibers {
    pub fn serve_requests(&self) -> bool {
        self.serve_requests
    }

    /// Takes a sample, which may show that requests run as fibers.
    pub fn sampled(&mut self, time_ns: u64, reading: &Reading, subject: &Subject) {
        if !self.serve_requests
            && time_ns >= self.next_ns
            && let Some((request, thread)) = reading.serving.request().zip(reading.thread.as_ref())
            && let Some(threads) = subject.program.runtime_threads()
        {
            self.serve_requests =
                threads.is_fiber(&subject.program.code, thread.id, request.id.context);
            self.next_ns =
                next_check(*self.first_request_ns.get_or_insert(time_ns), time_ns, ASK_EVERY_NS);
            self.noted_ns = time_ns;
        }
    }

    /// Whether the process may have run since the last listing.
    fn may_have_moved(&self, subject: &Subject) -> bool {
        self.listed_ns < subject.ran_ns + REFRESH_FOR_NS
    }

    /// The first half of a poll. The samples from before it must be read before its copies are.
    pub fn look(&mut self, threads: &[ListedThread], subject: &Subject, cx: &Context<'_>) {
        let (program, began_ns) = (&subject.program, cx.system.now_ns());
        if let Some(runtime) = program.runtime_threads()
            && self.serve_requests
            && self.may_have_moved(subject)
            && began_ns >= self.next_ns
        {
            let with_copy = |fiber: SuspendedFiber| {
                let is_known = self.known.get(&fiber.context).is_some_and(|it| it.fiber == fiber);
                let thread =
                    threads.iter().find(|thread| !is_known && thread.status.id == fiber.thread);
                (
                    fiber,
                    thread.and_then(|it| program.copy_coroutine(it, fiber.context, fiber.saved_sp)),
                )
            };
            let listed = runtime.suspended_fibers(&program.code, threads);
            self.listed = Some(listed.into_iter().map(with_copy).collect());
            self.listed_ns = began_ns;
            self.next_ns = began_ns + (cx.system.now_ns() - began_ns) * LISTING_REST;
        }
    }

    /// The second half.
    pub fn poll(&mut self, subject: &mut Subject, cx: &mut Context<'_>) {
        if let Some(listed) = self.listed.take() {
            self.note_until(cx.idle_until_ns.min(self.listed_ns), &mut cx.out);
            // What has changed since the last listing did so half way, on average.
            self.note_until(
                self.noted_ns.midpoint(self.listed_ns).min(self.listed_ns),
                &mut cx.out,
            );
            self.take_in(listed, subject, cx);
            self.note_until(self.listed_ns, &mut cx.out);
        }
        let now_ns = cx.system.now_ns();
        if !self.may_have_moved(subject) {
            self.note_until(now_ns, &mut cx.out);
        }
        if now_ns >= self.written_ns + WRITE_EVERY_NS {
            self.write(&mut cx.out);
            self.written_ns = now_ns;
        }
    }

    fn take_in(
        &mut self,
        listed: Vec<(SuspendedFiber, Option<Snapshot>)>,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) {
        let mut before = std::mem::take(&mut self.known);
        let mut is_taken = vec![false; self.sleeps.len() + listed.len()];
        let mut moved = Vec::new();
        for (fiber, copy) in listed {
            if let Some(known) = before.remove(&fiber.context).filter(|it| it.fiber == fiber) {
                known.request.iter().for_each(|&(number, _)| is_taken[number] = true);
                self.known.insert(fiber.context, known);
            }
            moved.extend(copy.map(|copy| (fiber, copy)));
        }
        let mut free = (0..is_taken.len()).filter(|&number| !is_taken[number]);
        for (fiber, copy) in moved {
            // Otherwise the copy may be torn, or older than a sample that has been read.
            let now = |program: &Program| {
                program.runtime_threads()?.suspended_fiber(&program.code, fiber.context)
            };
            if now(&subject.program) != Some(fiber) {
                continue;
            }
            let reading = subject.program.read_live(&mut cx.loader, &copy, &mut subject.stack);
            if reading.serving.needs_new_copy() {
                continue;
            }
            let number = reading.serving.request().and_then(|_| free.next());
            if number.is_none() {
                cx.out.requests.key(subject.key, 0, &reading.serving);
            }
            let request = number.map(|number| (number, attribute(number, reading, subject, cx)));
            self.known.insert(fiber.context, Known { fiber, request });
        }
    }

    fn note_until(&mut self, time_ns: u64, out: &mut Out<'_>) {
        for (number, stack) in self.known.values().filter_map(|known| known.request.as_ref()) {
            self.sleeps.resize_with(self.sleeps.len().max(number + 1), Sleeps::default);
            self.sleeps[*number].note(stack, self.noted_ns..time_ns, out);
        }
        self.noted_ns = self.noted_ns.max(time_ns);
    }

    pub fn write(&mut self, out: &mut Out<'_>) {
        self.sleeps.iter_mut().for_each(|sleeps| sleeps.write(out));
    }
}

/// The copy has the state of its real thread, which runs another fiber.
fn attribute(
    number: usize,
    reading: Reading,
    subject: &mut Subject,
    cx: &mut Context<'_>,
) -> ThreadStack {
    let thread = ThreadStatus {
        id: Address(number as u64 + 1),
        name: Some(format!("suspended fiber {}", number + 1).into()),
        is_multiplexed: true,
        ractor: reading.thread.as_ref().and_then(|thread| thread.ractor),
        gvl: Some(Gvl::Released),
    };
    let reading = Reading { thread: Some(thread), gc: None, ..reading };
    subject.attribute_wait(None, &reading, &Awaited::default(), false, cx)
}
