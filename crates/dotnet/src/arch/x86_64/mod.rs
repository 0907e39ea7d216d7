//! Managed code on x86-64.

mod listing;
mod search;
mod unwind;

pub use listing::{LONGEST_STUB, Listing, MAX_FOLLOWED, Operand, Transfer, leave_stub};
pub use search::{direct_transfers, references};
pub use unwind::{LONGEST_EPILOGUE, LONGEST_UNWIND_INFO, Rule, STUB_PUSHES};
