//! How `top` words and colours what a thread does.

use crossterm::style::Stylize;

use super::table::{Span, span};
use super::tally::Doing;

pub fn words(doing: Doing) -> &'static str {
    match doing {
        Doing::Running => "running",
        Doing::WaitingForCpu => "waiting for CPU",
        Doing::WaitingForGvl => "waiting for GVL",
        Doing::BlockedWithGvl => "blocked with GVL",
        Doing::Blocked => "blocked",
    }
}

pub fn coloured(doing: Doing, text: impl AsRef<str>) -> Span {
    match doing {
        Doing::Running => span(text).dark_green(),
        Doing::WaitingForCpu | Doing::WaitingForGvl => span(text).dark_yellow(),
        Doing::BlockedWithGvl => span(text).red().bold(),
        Doing::Blocked => span(text),
    }
}
