//! Looking up debug information and source files on a thread of its own, so that sampling never
//! waits for them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::SystemTime;

use stackbraid_capture::ptrace::spawn_bystander;
use stackbraid_process::Root;
use stackbraid_profile::{CodeAddress, Event, Module, Source, SourceFile, Spot};
use stackbraid_symbols::{DebugInfo, Origin};
use stackbraid_unwind::Binaries;

use crate::output::Out;
use crate::source_files::{Deadline, Examiner, FileRequest, Named};

const NICENESS: i32 = 5;

enum Request {
    Code { module: Module, origin: Option<Origin>, spots: Vec<(u64, Spot)> },
    Files(Root, Vec<Named>),
}

enum Answer {
    Code { module: Module, sources: Vec<(u64, Spot, Source)>, warnings: Vec<String> },
    File(SourceFile),
}

/// The files that debug information names. A relative path starts at a directory that we don't know.
fn files_of(sources: &[(u64, Spot, Source)], built: SystemTime) -> Vec<Named> {
    let frames = sources.iter().flat_map(|(_, _, source)| &source.frames);
    let paths: BTreeSet<_> = frames.filter_map(|frame| frame.file.clone()).collect();
    let named = |path| Named { path, real_path: None, deadline: Deadline::Build(built) };
    paths.into_iter().filter(|path| path.starts_with('/')).map(named).collect()
}

fn serve(inbox: Receiver<Request>, outbox: &Sender<Answer>, mut debug: DebugInfo) {
    let mut examiner = Examiner::default();
    let mut examine = |root: &Root, files: Vec<Named>| {
        for file in files.into_iter().filter_map(|named| examiner.examine(root, named)) {
            let _ = outbox.send(Answer::File(file));
        }
    };
    for request in inbox {
        match request {
            Request::Files(root, files) => examine(&root, files),
            Request::Code { module, mut origin, spots } => {
                let build = origin
                    .as_ref()
                    .and_then(|origin| Some((origin.root.clone(), origin.modified().ok()?)));
                let look_up = |(offset, spot)| {
                    Some((offset, spot, debug.source(&module, offset, spot, || origin.take())?))
                };
                let sources: Vec<_> = spots.into_iter().filter_map(look_up).collect();
                if let Some((root, built)) = build {
                    examine(&root, files_of(&sources, built));
                }
                let warnings = debug.take_warnings();
                let _ = outbox.send(Answer::Code { module, sources, warnings });
            }
        }
    }
}

pub struct DebugThread {
    requests: Sender<Request>,
    answers: Receiver<Answer>,
}

impl DebugThread {
    pub fn start(directories: Vec<PathBuf>) -> Self {
        let ((requests, inbox), (outbox, answers)) = (channel::<Request>(), channel());
        spawn_bystander(move || {
            // Reading a large file must yield to the target and to sampling. At the lowest priority
            // it would starve on a busy machine, and the recording's end waits for it.
            let _ = rustix::process::nice(NICENESS);
            serve(inbox, &outbox, DebugInfo::new(directories));
        });
        Self { requests, answers }
    }

    /// Asks which version of these files ran.
    pub fn examine(&self, (root, files): FileRequest) {
        let _ = self.requests.send(Request::Files(root, files));
    }

    /// Asks about the code that has been named since the last call, and writes what has been answered.
    pub fn exchange(&self, binaries: &Binaries, out: &mut Out<'_>) {
        for binary in binaries.all() {
            let spots = binary.take_named_spots();
            if !spots.is_empty() {
                let _ = self.requests.send(Request::Code {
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
        match self {
            Self::File(file) => out.event(Event::SourceFile(file)),
            Self::Code { module, sources, warnings } => {
                let module = Rc::new(module);
                for (offset, spot, source) in sources {
                    let at = CodeAddress { module: Rc::clone(&module), offset, spot };
                    out.event(Event::Source(at, source));
                }
                out.warn(warnings);
            }
        }
    }
}
