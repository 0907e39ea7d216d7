//! What observers are given to work with.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use stackbraid_capture::{Sampler, Watchpoints};
use stackbraid_process::Process;
use stackbraid_profile::{Activity, Labels, Sample, Sink, Stack, ThreadKey, Weights};
use stackbraid_program::{Awaited, Loader, Program, activity};
use stackbraid_runtime::Reading;
use stackbraid_snapshot::{Snapshot, Tid};

use crate::descriptor_keys::DescriptorKeys;
use crate::kernel_frames::KernelNames;
use crate::output::{Out, Output};
use crate::source_files::NamedFiles;
use crate::system::System;
use crate::thread_names::ThreadNames;

/// A longer gap between two looks at a busy thread says that we were held up, not when the next comes.
const LONGEST_USUAL_GAP_NS: u64 = 15_000_000;

/// What is the same for every process of a recording.
pub struct Recording<S: ?Sized> {
    pub system: Box<dyn System>,
    pub loader: Loader,
    /// `None` if the kernel's frames are not wanted.
    pub kernel: Option<KernelNames>,
    pub descriptors: DescriptorKeys,
    /// The share of the time that we have lately spent in rounds that a timer began.
    pub own_share: f64,
    /// Polls were left out up to this time, since no thread had left a CPU or been sampled.
    pub idle_until_ns: u64,
    pub out: Output<S>,
}

/// A [`Recording`] into any sink.
pub type Context<'a> = Recording<dyn Sink + 'a>;

/// All that can attach something to a thread.
pub struct Probes {
    pub sampler: Box<dyn Sampler>,
    pub watchpoints: Watchpoints,
}

/// The process that is observed.
pub struct Subject {
    pub process: Process,
    /// Its key in the recording.
    pub key: u32,
    pub program: Program,
    pub threads: BTreeSet<Tid>,
    pub names: ThreadNames,
    pub files: NamedFiles,
    /// The stack that was read last.
    pub stack: Stack,
    /// When its CPU clock was last found to have moved. What was read later is still true.
    pub ran_ns: u64,
}

impl Subject {
    /// Carries the stack that has just been read from this snapshot on into the kernel.
    pub fn add_kernel_frames(&mut self, snapshot: &Snapshot, is_off: bool, cx: &mut Context<'_>) {
        if let Some(names) = &cx.kernel {
            names.append(&snapshot.kernel, is_off, &mut self.stack, &mut cx.loader);
        }
    }

    /// The stack that has just been read, and whose it is. Every sample and wait passes through here.
    /// `tid` is `None` for a parked M:N thread.
    pub fn attribute(
        &mut self,
        tid: Option<Tid>,
        reading: &Reading,
        activity: Activity,
        cx: &mut Context<'_>,
    ) -> ThreadStack {
        self.attribute_to(false, tid, reading, activity, cx)
    }

    fn attribute_to(
        &mut self,
        is_overtaken: bool,
        tid: Option<Tid>,
        reading: &Reading,
        activity: Activity,
        cx: &mut Context<'_>,
    ) -> ThreadStack {
        self.files.note(&self.stack);
        let thread = self.names.key(tid, reading.thread.as_ref(), &*cx.system, &mut cx.out);
        let request = match is_overtaken {
            true => cx.out.requests.earlier_key(self.key, &reading.serving),
            false => cx.out.requests.key(self.key, thread, &reading.serving),
        };
        ThreadStack {
            thread,
            ractor: reading.thread.as_ref().and_then(|thread| thread.ractor),
            activity,
            labels: Labels { request, ..Labels::default() },
            stack: Rc::new(self.stack.clone()),
        }
    }

    /// The same for a thread that is asleep or parked. A wait is read after the round's samples, so
    /// it may be overtaken by one that was taken after its copy.
    pub fn attribute_wait(
        &mut self,
        tid: Option<Tid>,
        reading: &Reading,
        awaited: &Awaited,
        is_overtaken: bool,
        cx: &mut Context<'_>,
    ) -> ThreadStack {
        let mut stack =
            self.attribute_to(is_overtaken, tid, reading, activity::asleep(reading), cx);
        stack.labels.descriptor =
            cx.descriptors.key(awaited.files(&self.program, reading), &mut cx.out);
        stack
    }

    /// The key for time that has no stack.
    pub fn thread_key(&mut self, tid: Option<Tid>, cx: &mut Context<'_>) -> ThreadKey {
        self.names.key(tid, None, &*cx.system, &mut cx.out)
    }
}

/// A thread's stack, kept until its weight is known.
#[derive(Clone)]
pub struct ThreadStack {
    pub thread: ThreadKey,
    pub ractor: Option<u32>,
    pub activity: Activity,
    pub labels: Labels,
    pub stack: Rc<Stack>,
}

impl ThreadStack {
    /// Notes that it was seen at this time, `gap_ns` after the look before. Its request is taken to
    /// reach half way to that look, and as far the other way.
    pub fn seen(&self, time_ns: u64, gap_ns: u64, out: &mut Out<'_>) {
        let end_ns = time_ns + (gap_ns.min(LONGEST_USUAL_GAP_NS) / 2).max(1);
        self.seen_for(time_ns.saturating_sub(gap_ns / 2)..end_ns, out);
    }

    /// Notes that its request lasted for at least this span.
    pub fn seen_for(&self, span: Range<u64>, out: &mut Out<'_>) {
        if let Some(request) = self.labels.request {
            let [start_ns, end_ns] =
                [span.start, span.end].map(|ns| ns.saturating_sub(out.start_ns));
            out.requests.extend(request, start_ns..end_ns.max(start_ns + 1));
        }
    }

    pub fn write(&self, start_ns: u64, weights: Weights, out: &mut Out<'_>) {
        let (start_ns, &Self { thread, activity, labels, .. }) =
            (start_ns.saturating_sub(out.start_ns), self);
        if let Some(request) = labels.request {
            out.requests.announce(request, &mut out.sink);
        }
        out.sink.sample(&Sample { thread, start_ns, activity, weights, labels }, &self.stack);
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.thread, self.activity, self.labels) == (other.thread, other.activity, other.labels)
            && self.stack.iter().map(Rc::as_ptr).eq(other.stack.iter().map(Rc::as_ptr))
    }
}
