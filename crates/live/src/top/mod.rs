//! `top`: the last few seconds of a recorder, on a screen or as plain text.

mod controls;
mod header;
mod page;
mod panes;
mod states;
mod table;
mod tally;
mod terminal;
mod window;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{
    Receiver, RecvTimeoutError, SyncSender, TryRecvError, channel, sync_channel,
};
use std::time::Duration;

use nix::sys::signal::Signal;
use stackbraid_profile::view::FrameFilter;
use stackbraid_recorder::spawn_bystander;

use self::controls::{Controls, Request};
use self::terminal::Terminal;
pub use self::terminal::is_in_foreground;
use self::window::Window;
use crate::segment::Segment;

/// Segments past this are dropped while the output holds us up.
const BACKLOG: usize = 16;
const KEY_WAIT: Duration = Duration::from_millis(50);
/// How long a terminal that has stalled may hold up our exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const PLAIN_SIZE: (usize, usize) = (132, 44);

/// Whether there is a terminal to draw on and to take keys from.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// Shows segments from a thread of its own, so that a terminal can never stall sampling.
pub struct Display {
    segments: SyncSender<Segment>,
    outcome: Receiver<io::Result<BTreeSet<String>>>,
    /// That thread has a clone for as long as it wants segments.
    interest: Arc<()>,
    is_interactive: bool,
}

impl Display {
    /// Starts that thread.
    pub fn start(filter: FrameFilter, is_interactive: bool) -> Self {
        let ((segments, inbox), (outbox, outcome)) = (sync_channel(BACKLOG), channel());
        let interest = Arc::new(());
        let held = Arc::clone(&interest);
        spawn_bystander(move || {
            let (mut window, mut controls) = (Window::new(filter), Controls::default());
            let shown = match is_interactive {
                true => interact(&inbox, &mut window, &mut controls),
                false => inbox.iter().try_for_each(|segment| {
                    window.add(segment);
                    print(&window, &controls, PLAIN_SIZE)
                }),
            };
            drop(held);
            let _ = outbox.send(shown.map(|()| window.warnings()));
        });
        Self { segments, outcome, interest, is_interactive }
    }

    /// Returns at once.
    pub fn show(&self, segment: Segment) {
        let _ = self.segments.try_send(segment);
    }

    /// Whether the user has quit, or the output has failed.
    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.interest) == 1
    }

    /// Waits until the terminal is as it was. Returns the recorder's warnings.
    pub fn finish(self, last: Segment) -> io::Result<BTreeSet<String>> {
        self.show(last);
        drop(self.segments);
        let timeout = if self.is_interactive { EXIT_TIMEOUT } else { Duration::MAX };
        self.outcome.recv_timeout(timeout).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Err(io::ErrorKind::TimedOut.into()),
            RecvTimeoutError::Disconnected => Err(io::Error::other("its thread has failed")),
        })
    }
}

fn print(window: &Window, controls: &Controls, size: (usize, usize)) -> io::Result<()> {
    let lines = page::body(window, &mut controls.clone(), size);
    let text: String = lines.iter().map(|line| table::plain(line) + "\n").collect();
    writeln!(io::stdout(), "{text}")
}

/// Ends by leaving the last screen behind as text.
fn interact(
    inbox: &Receiver<Segment>,
    window: &mut Window,
    controls: &mut Controls,
) -> io::Result<()> {
    let mut terminal = Terminal::default();
    // While the screen is paused, only what the window would still hold is worth keeping.
    let mut unseen = Window::new(window.filter());
    let mut is_stale = true;
    'screen: loop {
        loop {
            match inbox.try_recv() {
                Ok(segment) => unseen.add_untallied(segment),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => break 'screen,
            }
        }
        is_stale |= !controls.is_paused && window.take_from(&mut unseen);
        is_stale |= terminal.enter_if_in_foreground()?;
        if std::mem::take(&mut is_stale) {
            terminal.draw(|size| page::screen(window, controls, size))?;
        }
        for event in terminal.events(KEY_WAIT)? {
            is_stale = true;
            match controls.handle(&event) {
                Some(Request::NextView) => window.next_view(),
                Some(Request::Quit) => break 'screen,
                Some(Request::Interrupt) => terminal.leave_and_send(Signal::SIGINT),
                Some(Request::Suspend) => terminal.leave_and_send(Signal::SIGTSTP),
                None => {}
            }
        }
    }
    drop(terminal);
    if !controls.is_paused {
        window.take_from(&mut unseen);
    }
    let (width, height) = terminal::size();
    print(window, controls, (width, height.saturating_sub(4)))
}
