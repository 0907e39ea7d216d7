//! Writing made-up recordings, whose sums are known. At 1000 Hz, a sample is 1 ms.

#![allow(dead_code, reason = "each of the tests that include it uses a part")]

use std::io::Write;
use std::ops::Range;
use std::rc::Rc;

use stackbraid_profile::recording::Writer;
use stackbraid_profile::*;

pub const MS: u64 = 1_000_000;
pub const RUNNING: Activity =
    Activity { state: State::Running, holds_gvl: Some(true), gc: None, quality: Quality::Exact };

pub fn ruby(name: &str, file: &str, line: u32) -> Frame {
    Frame { file: Some(file.into()), line: Some(line), ..Frame::new(Kind::Ruby, name) }
}

pub fn compiled(kind: Kind, name: &str, path: &str) -> Frame {
    let module = Rc::new(Module { path: path.into(), build_id: format!("{:08x}", path.len()) });
    let code = Some(CodeAddress { module, offset: 16, spot: Spot::Instruction });
    Frame { code, ..Frame::new(kind, name) }
}

pub struct Script<W> {
    writer: Writer<W>,
    /// Those of the samples that follow.
    pub labels: Labels,
}

impl Script<Vec<u8>> {
    pub fn in_memory() -> Self {
        Self::new(Vec::new(), Start { rate_hz: 1000, ..Start::default() })
    }
}

impl<W: Write> Script<W> {
    pub fn new(output: W, start: Start) -> Self {
        let mut writer = Writer::new(output).unwrap();
        writer.event(Event::Start(Start { backend: "ebpf".into(), ..start }));
        Self { writer, labels: Labels::default() }
    }

    pub fn event(&mut self, event: Event) {
        self.writer.event(event);
    }

    /// Ids serve as keys too.
    pub fn thread(&mut self, (pid, title): (u32, &str), tid: u32, name: &str) {
        let process = Process { key: pid, pid, title: title.into(), runtime: None };
        let thread =
            Thread { key: tid, process: pid, tid: Some(tid), name: name.into(), ractor: None };
        self.event(Event::Process(process));
        self.event(Event::Thread(thread));
    }

    /// Plays a request. As with the recorder, its endpoint may come only after its samples.
    pub fn serve(
        &mut self,
        thread: u32,
        key: u64,
        endpoint: &str,
        ms: Range<u64>,
        play: impl FnOnce(&mut Self),
    ) {
        let request = Request { key, thread, start_ns: ms.start * MS, ..Request::default() };
        self.event(Event::Request(request.clone()));
        self.labels.request = Some(key);
        play(self);
        self.labels = Labels::default();
        let (endpoint, duration_ns) = (Some(endpoint.into()), (ms.end - ms.start) * MS);
        self.event(Event::Request(Request { endpoint, duration_ns, is_over: true, ..request }));
    }

    pub fn add(
        &mut self,
        thread: u32,
        ms: u64,
        activity: Activity,
        weights: Weights,
        stack: &[&Frame],
    ) {
        let stack: Stack = stack.iter().map(|&frame| Rc::new(frame.clone())).collect();
        let sample = Sample { thread, start_ns: ms * MS, activity, weights, labels: self.labels };
        self.writer.sample(&sample, &stack);
    }

    pub fn spend(&mut self, thread: u32, ms: Range<u64>, doing: Activity, stack: &[&Frame]) {
        if doing.state == State::Running {
            let weights = Weights { samples: 1, cpu_ns: MS, wall_ns: MS, ..Weights::default() };
            ms.for_each(|ms| self.add(thread, ms, doing, weights, stack));
        } else {
            let weights = Weights { wall_ns: (ms.end - ms.start) * MS, ..Weights::default() };
            self.add(thread, ms.start, doing, weights, stack);
        }
    }

    pub fn finish(mut self, ms: u64, reason: &str) -> W {
        self.event(Event::End(End { duration_ns: ms * MS, reason: reason.into() }));
        self.writer.finish().unwrap()
    }
}
