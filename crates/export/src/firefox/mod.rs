//! The Firefox Profiler's processed format.

mod builder;
mod markers;
mod places;
mod stacks;

use std::collections::BTreeMap;
use std::io::{self, Write};

use fxprof_processed_profile::{
    self as firefox, CpuDelta, ProcessHandle, ReferenceTimestamp, SamplingInterval, ThreadHandle,
};
use stackbraid_profile::aggregate::{Category, Detail, Profile, TimelineSample, Weight};
use stackbraid_profile::text::{printable, short_title};

use self::builder::{Builder, time};
use self::stacks::{Palette, Stacks};
use crate::json::line::write_line;

/// The format has no intervals, so a wait becomes samples: at most this many in a whole recording.
const SAMPLES_OF_LONGEST_WAIT: u64 = 1000;

impl Builder<'_> {
    fn add_samples(&mut self, thread: ThreadHandle, samples: &[&TimelineSample]) {
        let mut stacks = Stacks::new(self.profile, thread);
        let step_ns = self.period_ns.max(self.profile.duration_ns / SAMPLES_OF_LONGEST_WAIT);
        for TimelineSample { row, start_ns, weights, .. } in samples {
            let count = self.profile.count(self.weight, weights);
            if count == 0.0 {
                continue;
            }
            let (node, category) =
                (self.profile.rows[*row as usize].stack, self.categories[*row as usize]);
            let stack = stacks.handle(node, category, &self.palette, &mut self.output);
            let steps = if weights.samples > 0 { 1 } else { weights.wall_ns.div_ceil(step_ns) };
            let parts = steps.min(SAMPLES_OF_LONGEST_WAIT).max(1 + (count / 1e9) as u64);
            for part in 0..parts {
                self.carried += count / parts as f64;
                let whole = self.carried.round();
                if whole >= 1.0 {
                    self.carried -= whole;
                    let at = time(start_ns.saturating_add(weights.wall_ns / parts * part));
                    let cpu = CpuDelta::from_nanos(weights.cpu_ns / parts);
                    self.output.add_sample(thread, at, stack, cpu, whole as i32);
                }
            }
        }
    }

    fn add_thread(
        &mut self,
        process: ProcessHandle,
        id: usize,
        samples: &[&TimelineSample],
    ) -> ThreadHandle {
        let thread = &self.profile.threads[id];
        let is_main = thread.tid == Some(self.profile.processes[thread.process as usize].pid);
        let start = time(samples[0].start_ns);
        let handle = self.output.add_thread(process, thread.tid.unwrap_or(0), start, is_main);
        self.output.set_thread_name(handle, &printable(&thread.name));
        self.output.set_thread_show_markers_in_timeline(handle, true);
        self.add_samples(handle, samples);
        self.mark_gvl(handle, samples);
        handle
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { lines: true, timeline: true, ..Detail::NONE };

/// Weights are counts, as in collapsed stacks.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let period_ns = 1_000_000_000u64.checked_div(profile.start.rate_hz.into());
    let period_ns = period_ns.unwrap_or(1_000_000).max(1);
    let mut output = firefox::Profile::new(
        &profile.title(),
        ReferenceTimestamp::from_millis_since_unix_epoch(profile.start.unix_ns as f64 / 1e6),
        SamplingInterval::from_nanos(period_ns),
    );
    output.set_symbolicated(true);
    let palette = Palette::new(&mut output);
    let categories = profile.rows.iter().map(|row| Category::of(profile, row)).collect();
    let mut builder =
        Builder { profile, weight, output, palette, categories, period_ns, carried: 0.0 };

    let mut processes = BTreeMap::<u32, BTreeMap<usize, Vec<&TimelineSample>>>::new();
    for sample in &profile.timeline.samples {
        let thread = profile.rows[sample.row as usize].thread;
        let threads = processes.entry(profile.threads[thread].process).or_default();
        threads.entry(thread).or_default().push(sample);
    }
    let start = time(profile.selection.span.start);
    for (&index, threads) in &processes {
        let process = &profile.processes[index as usize];
        let handle = builder.output.add_process(&short_title(&process.title), process.pid, start);
        // A collection does not say which thread ran it, so it goes to the main one, or the first.
        let mut main = None;
        for (&id, samples) in threads {
            let thread = builder.add_thread(handle, id, samples);
            if main.is_none() || profile.threads[id].tid == Some(process.pid) {
                main = Some(thread);
            }
        }
        main.into_iter().for_each(|thread| builder.mark_collections(thread, index));
        builder.count_memory(handle, index);
    }
    if processes.is_empty() {
        // The reader refuses a profile that has no thread.
        let process = builder.output.add_process("no samples", 0, start);
        builder.output.add_thread(process, 0, start, true);
    }
    write_line(&places::fill_in(builder.output, profile)?, out)
}
