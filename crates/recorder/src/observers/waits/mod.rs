//! Time off the CPU. It works the same beside both backends, and never stops or wakes a thread.
//!
//! Each thread's `schedstat` is polled up to a hundred times a second. A sleeping thread's stack is
//! captured once and reused for as long as those totals stand still. Only the GVL is read again,
//! since another thread can queue a sleeper for it.

mod parked;
mod thread_times;

use std::collections::BTreeMap;

use stackbraid_process::{Backoff, Schedule, Sleep, ThreadFiles};
use stackbraid_profile::{Activity, Quality, Stack, ThreadKey};
use stackbraid_program::{Sleepers, activity};
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::Tid;

use self::parked::ParkedThreads;
use self::thread_times::ThreadTimes;
use crate::context::{Context, Subject, ThreadStack};
use crate::pace::next_check;

/// M:N threads begin unannounced, so the runtime's list is read again after this long, or after
/// `LISTING_REST` times as long as it took.
const LIST_EVERY_NS: u64 = 20_000_000;
const LISTING_REST: u64 = 200;
/// A process that has no M:N thread starts a kernel thread for the first. The longer ago the last
/// one started, the less often the list is read, down to this.
const LIST_AT_LEAST_EVERY_NS: u64 = 1_000_000_000;

/// A sleep, which lasts for as long as the thread's totals stay the same.
struct Asleep {
    schedule: Schedule,
    reading: Reading,
    stack: ThreadStack,
}

struct Thread {
    files: Box<dyn ThreadFiles>,
    backoff: Backoff,
    times: ThreadTimes,
    sleep: Option<Asleep>,
}

/// The wall time of one process's threads.
pub struct Waits {
    threads: BTreeMap<Tid, Thread>,
    sleepers: Sleepers,
    parked: ParkedThreads,
    /// The runtime's threads.
    listed: Vec<ListedThread>,
    listed_ns: u64,
    next_listing_ns: u64,
    /// When a kernel thread last began, or an M:N thread was last listed.
    changed_ns: u64,
    /// How often its threads have been given a CPU, since this was last cleared.
    pub switches: u64,
}

impl Waits {
    pub fn new(subject: &Subject) -> Self {
        Self {
            threads: BTreeMap::new(),
            sleepers: Sleepers::new(&subject.program),
            parked: ParkedThreads::default(),
            listed: Vec::new(),
            listed_ns: 0,
            next_listing_ns: 0,
            changed_ns: 0,
            switches: 0,
        }
    }

    /// `is_new` says that the thread itself began at this time.
    pub fn thread_started(
        &mut self,
        tid: Tid,
        time_ns: u64,
        is_new: bool,
        subject: &Subject,
        cx: &mut Context<'_>,
    ) {
        match cx.system.thread_files(subject.process, tid) {
            Ok(Some(files)) => {
                let before = if is_new { None } else { files.schedule() };
                let times = ThreadTimes::new(time_ns, before.unwrap_or_default());
                self.threads.insert(tid, Thread { files, backoff: Backoff::default(), times, sleep: None });
                (self.next_listing_ns, self.changed_ns) = (0, cx.system.now_ns());
            }
            Ok(None) => {}
            Err(error) => cx.loader.warn(format!(
                "some threads' time off the CPU is missing, since their files in /proc can't be opened: \
                 {error}; `stackbraid doctor` says what is needed"
            )),
        }
    }

    /// Returns the CPU time that the scheduler counted and no sample saw.
    pub fn thread_ended(
        &mut self,
        tid: Tid,
        time_ns: u64,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> u64 {
        self.sleepers.forget(tid);
        let unseen_ns = self.threads.remove(&tid).map_or(0, |mut thread| {
            if let Some(schedule) = thread.files.schedule() {
                let sleep = thread.sleep.filter(|sleep| sleep.schedule == schedule);
                thread.times.polled(
                    time_ns,
                    schedule,
                    sleep.as_ref().map(|sleep| &sleep.stack),
                    &mut cx.out,
                );
            }
            let (rests, unseen_ns) = thread.times.finish(time_ns, &mut cx.out);
            rests.into_iter().for_each(|rest| write_unseen(rest, tid, subject, cx));
            unseen_ns
        });
        if self.threads.is_empty() {
            self.parked.write(&mut cx.out);
        }
        unseen_ns
    }

    /// Writes the sleeps up to the last poll.
    pub fn flush(&mut self, subject: &mut Subject, cx: &mut Context<'_>) {
        for (&tid, thread) in &mut self.threads {
            if let Some(rest) = thread.times.flush(&mut cx.out) {
                write_unseen(rest, tid, subject, cx);
            }
        }
        self.parked.write(&mut cx.out);
    }

    pub fn forget_program(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        std::mem::take(&mut self.parked).write(&mut cx.out);
        (self.sleepers, self.listed) = (Sleepers::new(&subject.program), Vec::new());
    }

    /// Notes a timer sample, which has been written already.
    pub fn sampled(
        &mut self,
        tid: Tid,
        key: ThreadKey,
        activity: Activity,
        stack: &Stack,
        cpu_ns: u64,
    ) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.backoff = Backoff::default();
            thread.times.sampled(key, activity, stack, cpu_ns);
        }
    }

    /// Polls every thread that is due, and says whether one may be in a new sleep.
    pub fn poll(&mut self, subject: &mut Subject, cx: &mut Context<'_>) -> bool {
        let (round_ns, mut has_run, mut has_new_sleep) = (cx.system.now_ns(), false, false);
        let mut threads = std::mem::take(&mut self.threads);
        let count = threads.len();
        for (&tid, thread) in &mut threads {
            if !thread.backoff.is_due(count) {
                continue;
            }
            let Some(schedule) = thread.files.schedule() else { continue };
            let polled_ns = cx.system.now_ns();
            match &mut thread.sleep {
                Some(sleep) if sleep.schedule == schedule => sleep.refresh(tid, subject, cx),
                sleep => {
                    *sleep = self.read_sleep(tid, &*thread.files, schedule, round_ns, subject, cx);
                    has_new_sleep |= sleep.is_some();
                }
            }
            self.switches += thread.times.switches_since(schedule);
            has_run |= thread.backoff.note(schedule, thread.sleep.is_none());
            let stack = thread.sleep.as_ref().map(|sleep| &sleep.stack);
            thread.times.polled(polled_ns, schedule, stack, &mut cx.out);
            if thread.times.is_flush_due()
                && let Some(rest) = thread.times.flush(&mut cx.out)
            {
                write_unseen(rest, tid, subject, cx);
            }
        }
        self.threads = threads;
        if has_run && round_ns >= self.next_listing_ns {
            self.list(round_ns, subject, cx);
        }
        if !self.parked.is_empty() {
            self.parked.poll(has_run, subject, cx);
        }
        has_new_sleep || has_run && !self.parked.is_empty()
    }

    /// Reads the runtime's list of threads, once in a round at most.
    fn list(&mut self, round_ns: u64, subject: &Subject, cx: &Context<'_>) {
        if self.listed_ns >= round_ns || subject.program.runtime().is_none() {
            return;
        }
        let began_ns = cx.system.now_ns();
        self.listed = subject.program.threads();
        self.listed_ns = cx.system.now_ns();
        self.parked.adopt(&self.listed, began_ns);
        if !self.parked.is_empty() {
            self.changed_ns = began_ns;
        }
        let rest_ns = LIST_EVERY_NS.max((self.listed_ns - began_ns) * LISTING_REST);
        self.next_listing_ns = next_check(self.changed_ns, began_ns, LIST_AT_LEAST_EVERY_NS)
            .max(self.listed_ns + rest_ns);
    }

    fn read_sleep(
        &mut self,
        tid: Tid,
        files: &dyn ThreadFiles,
        schedule: Schedule,
        round_ns: u64,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> Option<Asleep> {
        if files.sleep()? == Sleep::Awake {
            return None;
        }
        if self.next_listing_ns == 0 {
            self.list(round_ns, subject, cx);
        }
        let mut reading = self.read_stack(tid, files, schedule, subject, cx)?;
        // It may run Ruby code, as a thread that is not in our list yet.
        if reading.thread.is_none()
            && reading.quality == Quality::Partial
            && self.listed_ns < round_ns
        {
            self.list(round_ns, subject, cx);
            reading = self.read_stack(tid, files, schedule, subject, cx)?;
        }
        let key = subject.attribute(Some(tid), &reading, cx);
        let stack = ThreadStack::new(key, activity::asleep(&reading), &subject.stack);
        Some(Asleep { schedule, reading, stack })
    }

    fn read_stack(
        &mut self,
        tid: Tid,
        files: &dyn ThreadFiles,
        schedule: Schedule,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> Option<Reading> {
        let listed = self.listed.iter().find(|thread| self.sleepers.carries(tid, thread));
        let ids = [subject.names.runtime_id(tid), listed.map(|thread| thread.status.id)];
        let mut candidates = ids.into_iter().filter_map(|id| subject.program.thread(id?));
        let thread = candidates.find(|thread| self.sleepers.carries(tid, thread));
        let Subject { program, stack, .. } = subject;
        self.sleepers.read(program, &mut cx.loader, files, schedule, thread.as_ref(), stack)
    }
}

impl Asleep {
    /// Reads again what another thread can change: its name, and whether it is queued for the GVL.
    fn refresh(&mut self, tid: Tid, subject: &mut Subject, cx: &mut Context<'_>) {
        let current =
            self.reading.thread.as_ref().and_then(|known| subject.program.thread(known.id));
        if let Some(current) = current {
            let status = self.reading.thread.insert(current.status);
            self.stack.thread =
                subject.names.key(Some(tid), Some(status), &*cx.system, &mut cx.out);
            self.stack.activity = activity::asleep(&self.reading);
        }
    }
}

fn write_unseen(rest: thread_times::Unseen, tid: Tid, subject: &mut Subject, cx: &mut Context<'_>) {
    let thread = subject.thread_key(Some(tid), cx);
    cx.out.unseen(thread, rest.start_ns, rest.state, rest.length_ns);
}
