//! The line that a long report shows on a terminal.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A report that is done sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(300);
const WRITING_STEP: u64 = 1 << 18;

/// It is erased when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// When it will appear, until it has.
    due: Option<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, due: Some(Instant::now() + PATIENCE) }
    }

    fn say(&mut self, message: String) {
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_message(message);
    }

    /// Takes the line away while something else is written.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    /// Follows the reading of a file. `work` is how many bytes will be read in all.
    pub fn reading<R>(&mut self, name: String, input: R, work: u64) -> Reading<'_, R> {
        Reading { progress: self, name, input, work, done: 0 }
    }

    /// Follows the writing of a file.
    pub fn writing<'a>(&'a mut self, name: String, output: &'a mut dyn Write) -> Writing<'a> {
        Writing { progress: self, name, output, done: 0 }
    }
}

pub struct Reading<'a, R> {
    progress: &'a mut Progress,
    name: String,
    input: R,
    work: u64,
    done: u64,
}

impl<R: Read> Read for Reading<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let percent = (self.done * 100 / self.work.max(1)).min(100);
        self.progress.say(format!("reading {}: {percent}%", self.name));
        self.input.read(buffer).inspect(|&count| self.done += count as u64)
    }
}

impl<R: Seek> Seek for Reading<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.input.seek(position)
    }
}

pub struct Writing<'a> {
    progress: &'a mut Progress,
    name: String,
    output: &'a mut dyn Write,
    done: u64,
}

impl Write for Writing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.output.write(bytes)?;
        self.done += count as u64;
        if self.done % WRITING_STEP < count as u64 {
            self.progress.say(format!("writing {}: {}", self.name, HumanBytes(self.done)));
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
