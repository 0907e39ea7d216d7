//! Who holds the memory, for people.

pub mod growth;
pub mod html;
pub mod text;
mod words;
