//! Looking up debug information on a thread of its own, so that sampling never waits for it.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};

use stackbraid_capture::ptrace::spawn_bystander;
use stackbraid_native::{Binaries, DebugInfo, Origin};
use stackbraid_profile::{CodeAddress, Event, Module, Source, Spot};

use crate::output::Out;

const NICENESS: i32 = 5;

struct Request {
    module: Module,
    origin: Option<Origin>,
    spots: Vec<(u64, Spot)>,
}

struct Answer {
    module: Module,
    sources: Vec<(u64, Spot, Source)>,
    warnings: Vec<String>,
}

pub struct Sources {
    requests: Sender<Request>,
    answers: Receiver<Answer>,
}

impl Sources {
    pub fn start(directories: Vec<PathBuf>) -> Self {
        let ((requests, inbox), (outbox, answers)) = (channel::<Request>(), channel());
        spawn_bystander(move || {
            // Reading a large file must yield to the target and to sampling. At the lowest priority
            // it would starve on a busy machine, and the recording's end waits for it.
            let _ = rustix::process::nice(NICENESS);
            let mut debug = DebugInfo::new(directories);
            for Request { module, mut origin, spots } in inbox {
                let look_up = |(offset, spot)| {
                    Some((offset, spot, debug.source(&module, offset, spot, || origin.take())?))
                };
                let sources = spots.into_iter().filter_map(look_up).collect();
                let _ = outbox.send(Answer { module, sources, warnings: debug.take_warnings() });
            }
        });
        Self { requests, answers }
    }

    /// Asks about the code that has been named since the last call, and writes what has been answered.
    pub fn exchange(&self, binaries: &Binaries, out: &mut Out<'_>) {
        for binary in binaries.all() {
            let spots = binary.take_named_spots();
            if !spots.is_empty() {
                let _ = self.requests.send(Request {
                    module: (*binary.module).clone(),
                    origin: Some(binary.origin()),
                    spots,
                });
            }
        }
        self.answers.try_iter().for_each(|answer| answer.write(out));
    }

    /// The same, but waits for all the answers.
    pub fn finish(self, binaries: &Binaries, out: &mut Out<'_>) {
        self.exchange(binaries, out);
        drop(self.requests);
        self.answers.iter().for_each(|answer| answer.write(out));
    }
}

impl Answer {
    fn write(self, out: &mut Out<'_>) {
        let module = Rc::new(self.module);
        for (offset, spot, source) in self.sources {
            out.event(Event::Source(
                CodeAddress { module: Rc::clone(&module), offset, spot },
                source,
            ));
        }
        out.warn(self.warnings);
    }
}
