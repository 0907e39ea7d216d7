//! Opening the files that programs map, and collecting warnings about them.

use std::fs::File;
use std::io;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use stackbraid_process::{Mapping, Root};
use stackbraid_unwind::{Binaries, Binary};

/// Opens the files that programs map, each once.
#[derive(Default)]
pub struct Loader {
    /// Those that it has opened.
    pub binaries: Binaries,
    vdso: Option<Rc<Binary>>,
    reported: FxHashSet<String>,
    /// What the user has not yet been told.
    pub warnings: Vec<String>,
}

impl Loader {
    /// The binary behind a mapping. `open` gives its file, and `root` is where its links lead.
    pub fn load(
        &mut self,
        mapping: &Mapping,
        root: impl FnOnce() -> Root,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Rc<Binary>> {
        if mapping.is_vdso()
            && let Some(vdso) = &self.vdso
        {
            return Ok(Rc::clone(vdso));
        }
        let binary =
            self.binaries.get(open()?, mapping.path.to_string_lossy().into_owned(), root())?;
        if mapping.is_vdso() {
            self.vdso = Some(Rc::clone(&binary));
        }
        Ok(binary)
    }

    /// Says a thing once, however many processes it is true of.
    pub fn warn(&mut self, warning: String) {
        if self.reported.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }
}
