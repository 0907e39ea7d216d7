//! CRuby 3.1 to 4.0, read from outside: finding the VM, its threads and its control frames, and
//! braiding those with the machine's frames.

#![forbid(unsafe_code)]

mod accessors;
mod braid;
mod collector;
mod control;
mod engine;
mod facts;
mod fibers;
mod layout;
mod names;
mod objects;
mod plan;
mod reading;
mod rendering;
mod reuse;
mod runtime;
mod tags;
mod threads;
mod vm;
mod x86_64;

pub use runtime::Ruby;
