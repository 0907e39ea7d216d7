//! What `stackbraid snapshot` prints.

mod columns;
mod printer;
mod text;

pub use printer::Printer;
