//! What a process is called in our output.

use crate::Process;

impl Process {
    /// Its command line; `None` once it has exited.
    pub fn title(self) -> Option<String> {
        let title = self.text("cmdline").replace('\0', " ");
        Some(title.trim_end().to_owned()).filter(|title| !title.is_empty())
    }
}
