//! Taking the arguments out of a recording that holds whole command lines unasked.
//!
//! Such a recording has the words joined by spaces, so `echo secret` looks like `worker 3`. A Ruby's
//! command line is known by its first word, so any other title of a Ruby is its own. But a fork that
//! runs another program is still listed as a Ruby, so the samples must bear that out.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::recording::Record;
use crate::{Event, Process, Thread, ThreadKey, title};

/// What happened in which order, by the number of its record.
#[derive(Default)]
pub struct CommandLines {
    records: u64,
    titled: FxHashMap<u32, (String, u64)>,
    last_in_ruby: FxHashMap<ThreadKey, u64>,
}

impl CommandLines {
    pub fn note(&mut self, record: &Record) {
        self.records += 1;
        match record {
            Record::Sample(sample, _) if sample.activity.holds_gvl.is_some() => {
                self.last_in_ruby.insert(sample.thread, self.records);
            }
            Record::Event(Event::Process(Process { key, title, .. }))
                if self.titled.get(key).is_none_or(|(known, _)| known != title) =>
            {
                self.titled.insert(*key, (title.clone(), self.records));
            }
            _ => {}
        }
    }

    pub fn remove_arguments(
        &self,
        processes: &mut BTreeMap<u32, Process>,
        threads: &BTreeMap<ThreadKey, Thread>,
    ) {
        let (mut last_in_ruby, mut main_threads) = (FxHashMap::default(), FxHashMap::default());
        for thread in threads.values() {
            let last = last_in_ruby.entry(thread.process).or_insert(0);
            *last = self.last_in_ruby.get(&thread.key).copied().unwrap_or(0).max(*last);
            if processes.get(&thread.process).is_some_and(|process| thread.tid == Some(process.pid))
            {
                main_threads.insert(thread.process, thread.name.as_str());
            }
        }
        for (key, process) in processes {
            let has_run_ruby_since = last_in_ruby
                .get(key)
                .zip(self.titled.get(key))
                .is_some_and(|(last, (_, titled))| last > titled);
            // `exec` names the thread after the program, and Ruby calls its own `main`.
            let is_other_program =
                main_threads.get(key).is_some_and(|name| process.title.starts_with(name));
            process.title = if has_run_ruby_since && !is_other_program {
                title::of_own_title(&process.title)
            } else {
                title::of_command(&process.title)
            };
        }
    }
}
