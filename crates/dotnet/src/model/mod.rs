//! What is kept of the runtime's structures. `vm` reads them.

mod assembly;
mod body;
mod calls;
mod method;
mod section;
mod witness;

pub use self::assembly::{Assembly, Image};
pub use self::body::{Body, MapPlace, ReadyToRun, SourceMap};
pub use self::calls::{IlCall, Summary};
pub use self::method::{Method, MethodDesc, MethodError};
pub use self::section::{Contents, Section};
pub use self::witness::Witness;
