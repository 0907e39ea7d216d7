//! A line for each collection.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use stackbraid_export::json;
use stackbraid_profile::{Clock, Collection, Event, Frame, Sample, Sink};
use stackbraid_recorder::{Backend, Options, Recorder, now_ns, on_tracing_thread};
use stackbraid_report::gc::{EVENTS_HEADING, PidColumn, event_line};

use crate::arguments::{Gc, GcFormat, nanoseconds};
use crate::files::write_result;
use crate::messages::{tell, warn};
use crate::signals::Signals;

#[derive(Default)]
struct Collections {
    /// By the key of each process.
    pids: HashMap<u32, u32>,
    unprinted: Vec<Collection>,
}

impl Sink for Collections {
    fn sample(&mut self, _: &Sample, _: &[Rc<Frame>]) {}

    fn event(&mut self, event: Event) {
        match event {
            Event::Collection(collection) => self.unprinted.push(collection),
            Event::Process(process) => _ = self.pids.insert(process.key, process.pid),
            Event::Warning(warning) => warn(warning),
            Event::Start(start) if start.backend == Backend::Ptrace.name() => {
                tell("without eBPF, a collection's line is known only if a sample lands in it");
            }
            _ => {}
        }
    }
}

pub fn run(pid: u32, subprocesses: bool, arguments: &Gc) -> Result<()> {
    let (signals, is_json) = (Signals::take_over()?, arguments.format == GcFormat::Json);
    let column = PidColumn(subprocesses);
    let print = |sink: &mut Collections| {
        let line = |collection: Collection| {
            let pid = sink.pids.get(&collection.process).copied().unwrap_or(pid);
            if is_json {
                json::collection(pid, &collection).to_string()
            } else {
                column.cell(pid) + &event_line(&collection)
            }
        };
        write_result(None, |out| {
            sink.unprinted.drain(..).map(line).try_for_each(|line| writeln!(out, "{line}"))
        })
    };
    on_tracing_thread(|| {
        let options = Options {
            backend: None,
            rate_hz: None,
            clock: Clock::Cpu,
            subprocesses,
            launched: false,
            allocations: false,
            memory: false,
            kernel: false,
            every_pause: true,
            values: false,
            debug_directories: None,
        };
        // With eBPF a watchpoint takes the stack that matters, so the timer has nothing to add.
        let quiet = Options { backend: Some(Backend::Ebpf), rate_hz: Some(1), ..options.clone() };
        let start = |options| Recorder::start(pid, options, || anyhow::Ok(Collections::default()));
        let mut recorder = start(&quiet).or_else(|_| start(&options))?;
        let end_ns =
            recorder.start_ns().saturating_add(arguments.duration.map_or(u64::MAX, nanoseconds));
        write_result(None, |out| {
            if is_json { Ok(()) } else { writeln!(out, "{}{EVENTS_HEADING}", column.cell("pid")) }
        })?;
        loop {
            let next_ns = recorder.poll();
            print(recorder.sink())?;
            if !recorder.follows(pid)
                || signals.wait_for(recorder.alarm(), next_ns.min(end_ns)).is_some()
                || now_ns() >= end_ns
            {
                return print(&mut recorder.finish("it was over"));
            }
        }
    })
}
