//! What a process is called in our output.

use crate::Process;

impl Process {
    /// Its program, or with `values` its whole command line; `None` once it has exited.
    pub fn title(self, values: bool) -> Option<String> {
        let line = self.text("cmdline");
        let words: Vec<_> = line.split('\0').take(if values { usize::MAX } else { 1 }).collect();
        Some(words.join(" ").trim_end().to_owned()).filter(|title| !title.is_empty())
    }
}
