//! How `top` words and colours what a thread does.

use crossterm::style::Stylize;

use super::table::{Span, span};
use super::tally::ThreadState;

pub fn words(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Running => "running",
        ThreadState::WaitingForCpu => "waiting for CPU",
        ThreadState::WaitingForGvl => "waiting for GVL",
        ThreadState::BlockedWithGvl => "blocked with GVL",
        ThreadState::Blocked => "blocked",
        ThreadState::Idle => "idle",
    }
}

pub fn coloured(state: ThreadState, text: impl AsRef<str>) -> Span {
    match state {
        ThreadState::Running => span(text).dark_green(),
        ThreadState::WaitingForCpu | ThreadState::WaitingForGvl => span(text).dark_yellow(),
        ThreadState::BlockedWithGvl => span(text).red().bold(),
        ThreadState::Blocked => span(text),
        ThreadState::Idle => span(text).dim(),
    }
}
