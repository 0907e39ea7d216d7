//! What happens while a recorder runs, and around it.

mod manual;
mod ownership;
mod readiness;
