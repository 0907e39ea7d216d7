//! What `stackbraid snapshot` prints.

mod columns;
mod overview;
mod printer;
mod text;
mod words;

pub use printer::Printer;
