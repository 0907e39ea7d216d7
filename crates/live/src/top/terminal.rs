//! Taking the terminal over, and giving it back.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event};
use crossterm::style::PrintStyledContent;
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, killpg};

use super::table::Line;

/// Time for a signal that we have sent ourselves to take effect.
const SIGNAL_GRACE: Duration = Duration::from_millis(500);

/// Gives the terminal back when it is dropped, also by a panic.
#[derive(Default)]
pub struct Terminal {
    is_entered: bool,
    left: Option<Instant>,
}

/// Whether we may draw on this terminal: it is ours, and we are not a job in its background.
pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    // Our group is 0 if its leader is outside our PID namespace, which rustix's type can't hold.
    let ours = nix::unistd::getpgrp().as_raw();
    rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| group.as_raw_pid() == ours)
}

/// Columns and rows.
pub fn size() -> (usize, usize) {
    let size = terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0);
    size.map_or((80, 24), |size| (size.columns.into(), size.rows.into()))
}

impl Terminal {
    /// Says whether the screen has just become ours.
    pub fn enter_if_in_foreground(&mut self) -> io::Result<bool> {
        let has_just_left = self.left.is_some_and(|left| left.elapsed() < SIGNAL_GRACE);
        if self.is_entered || has_just_left || !is_in_foreground(io::stdin()) {
            return Ok(false);
        }
        terminal::enable_raw_mode()?;
        self.is_entered = true;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(true)
    }

    fn leave(&mut self) {
        if std::mem::take(&mut self.is_entered) {
            let _ = execute!(
                io::stdout(),
                cursor::Show,
                terminal::EnableLineWrap,
                terminal::LeaveAlternateScreen
            );
            let _ = terminal::disable_raw_mode();
            self.left = Some(Instant::now());
        }
    }

    /// Does what the terminal would have done for a key, had it not been in raw mode.
    pub fn leave_and_send(&mut self, signal: Signal) {
        self.leave();
        let _ = killpg(nix::unistd::getpgrp(), signal);
    }

    pub fn draw(&self, lines: impl FnOnce((usize, usize)) -> Vec<Line>) -> io::Result<()> {
        if !self.is_entered {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for (line, row) in lines(size()).into_iter().zip(0..) {
            queue!(bytes, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            line.into_iter().try_for_each(|span| queue!(bytes, PrintStyledContent(span)))?;
        }
        let mut out = io::stdout().lock();
        out.write_all(&bytes).and_then(|()| out.flush())
    }

    /// Waits this long at most for keys and changes of size.
    pub fn events(&self, wait: Duration) -> io::Result<Vec<Event>> {
        let mut events = Vec::new();
        if !self.is_entered {
            std::thread::sleep(wait);
            return Ok(events);
        }
        // crossterm would read a terminal that has hung up for ever.
        let input = io::stdin();
        let mut waited = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
        let _ = ppoll(&mut waited, Some(wait.into()), None);
        if waited[0].revents().is_some_and(|flags| flags.contains(PollFlags::POLLHUP)) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        while event::poll(Duration::ZERO)? {
            events.push(event::read()?);
        }
        Ok(events)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}
