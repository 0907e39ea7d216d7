//! The keys, and what they have chosen.

use crossterm::event::{Event, KeyCode, KeyModifiers};

const PAGE_ROWS: usize = 15;

/// A table of the screen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Endpoints,
    Functions,
    Waits,
    Threads,
}

/// What a key asks of something else than the controls.
pub enum Request {
    NextView,
    Quit,
    Interrupt,
    Suspend,
}

#[derive(Clone, Default)]
pub struct Controls {
    pub sorts_by_total: bool,
    pub is_paused: bool,
    /// The table that has the screen to itself.
    pub only: Option<Pane>,
    /// How far the main table is scrolled.
    pub skipped: usize,
}

impl Controls {
    pub fn handle(&mut self, event: &Event) -> Option<Request> {
        let key = event.as_key_press_event()?;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c') if has_control => return Some(Request::Interrupt),
            KeyCode::Char('z') if has_control => return Some(Request::Suspend),
            KeyCode::Char('q') => return Some(Request::Quit),
            KeyCode::Char('v') => return Some(Request::NextView),
            KeyCode::Char('s') => (self.sorts_by_total, self.skipped) = (!self.sorts_by_total, 0),
            KeyCode::Char('p' | ' ') => self.is_paused ^= true,
            KeyCode::Char('t') | KeyCode::Tab => {
                self.skipped = 0;
                self.only = match self.only {
                    None => Some(Pane::Functions),
                    Some(Pane::Functions) => Some(Pane::Waits),
                    Some(Pane::Waits) => Some(Pane::Threads),
                    Some(Pane::Threads) => Some(Pane::Endpoints),
                    Some(Pane::Endpoints) => None,
                }
            }
            KeyCode::Down | KeyCode::Char('j') => self.skipped += 1,
            KeyCode::Up | KeyCode::Char('k') => self.skipped = self.skipped.saturating_sub(1),
            KeyCode::PageDown => self.skipped += PAGE_ROWS,
            KeyCode::PageUp => self.skipped = self.skipped.saturating_sub(PAGE_ROWS),
            KeyCode::Home => self.skipped = 0,
            _ => {}
        }
        None
    }
}
