//! Each observer accounts for one side of a process, and knows nothing of the others.

mod allocations;
mod cpu_time;
mod gc;
mod growth;
mod time;
mod title;

pub use cpu_time::CpuTime;
pub use gc::{Gc, GcWanted};
pub use growth::Growth;
pub use time::Time;
pub use title::Title;
