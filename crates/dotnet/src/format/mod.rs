//! The formats of ECMA-335 and of CoreCLR, as far as stacks need them. Nothing here does I/O.

pub mod il;
pub mod metadata;
pub mod names;
pub mod native_map;
pub mod pdb;
pub mod pe;
mod reader;
mod schema;
pub mod signature;

pub use reader::Reader;
pub use schema::Table;
