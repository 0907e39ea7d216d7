//! The line that says how a recording is going. It never moves the cursor or changes a mode, so a
//! command can write to the same terminal, and nothing is left to restore if we are killed.

use std::io::{self, IsTerminal, StderrLock, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use stackbraid_live::top::is_in_foreground;
use stackbraid_profile::text::counted;
use stackbraid_recorder::spawn_bystander;

const DRAW_EVERY: Duration = Duration::from_millis(500);

/// The column at which the line stands, counted from 1; 0 while there is none.
static COLUMN: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Counts {
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    is_over: AtomicBool,
}

/// Shows the line until it is dropped, if standard error is a terminal.
pub struct Progress(Arc<Counts>);

fn write_at(column: usize, text: &str, out: &mut StderrLock<'_>) {
    // In one piece: save the cursor, go to the column, erase from there, write, and go back.
    let _ = out.write_all(format!("\x1b7\x1b[{column}G\x1b[K{text}\x1b8").as_bytes());
}

/// Makes room for a message.
pub fn erase(out: &mut StderrLock<'_>) {
    if let column @ 1.. = COLUMN.swap(0, Relaxed) {
        write_at(column, "", out);
    }
}

fn describe(counts: &Counts, elapsed: Duration, duration: Option<Duration>) -> String {
    let clock = |time: Duration| format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60);
    let of = duration.map(|duration| format!(" of {}", clock(duration))).unwrap_or_default();
    let samples = counted(counts.samples.load(Relaxed), "sample", "samples");
    let lost = match counts.lost.load(Relaxed) {
        0 => String::new(),
        lost => format!(", {lost} lost"),
    };
    format!("recording {}{of}, {samples}{lost}", clock(elapsed))
}

impl Progress {
    /// Beside a command's own output, the line keeps to the right margin.
    pub fn show(counts: Arc<Counts>, duration: Option<Duration>, is_beside_command: bool) -> Self {
        let (progress, began) = (Self(Arc::clone(&counts)), Instant::now());
        if !io::stderr().is_terminal()
            || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb")
        {
            return progress;
        }
        // A terminal can hold up whoever writes to it.
        spawn_bystander(move || {
            loop {
                std::thread::sleep(DRAW_EVERY);
                let (mut out, text) =
                    (io::stderr().lock(), describe(&counts, began.elapsed(), duration));
                if counts.is_over.load(Relaxed) {
                    return;
                }
                let size = rustix::termios::tcgetwinsize(&out).ok().filter(|size| size.ws_col > 0);
                let room =
                    size.map_or(80, |size| usize::from(size.ws_col)).saturating_sub(text.len());
                if room > 0 && is_in_foreground(&out) {
                    let column = if is_beside_command { room } else { 1 };
                    erase(&mut out);
                    write_at(column, &text, &mut out);
                    COLUMN.store(column, Relaxed);
                }
            }
        });
        progress
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
        erase(&mut io::stderr().lock());
    }
}
