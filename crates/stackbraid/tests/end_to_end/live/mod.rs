//! What happens while a recorder runs, and around it.

mod diff;
mod flight;
mod format;
mod manual;
mod ownership;
mod progress;
mod push;
mod pyroscope;
pub mod readiness;
mod tmux;
mod top;
