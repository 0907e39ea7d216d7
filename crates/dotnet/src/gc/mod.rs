//! The garbage collector. The descriptor of .NET 10 says nothing of it, so its own accessors are
//! interpreted. `src/coreclr/gc/gcinterface.h` declares them.

mod accessors;
mod collections;
mod figures;
mod functions;
mod ledger;
mod records;

pub use self::accessors::Accessors;
pub use self::collections::Collections;
pub use self::figures::read as figures;
pub use self::functions::Functions;
