//! What a wait is for, in reports and in snapshots.

use serde::Serialize;
use stackbraid_profile::Descriptor;

#[derive(Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum WaitsFor<'a> {
    Socket { peer: &'a str },
    File { path: &'a str },
    Pipe { path: &'a str },
}

impl<'a> From<&'a Descriptor> for WaitsFor<'a> {
    fn from(descriptor: &'a Descriptor) -> Self {
        match descriptor {
            Descriptor::Socket(peer) => Self::Socket { peer },
            Descriptor::File(path) => Self::File { path },
            Descriptor::Pipe(path) => Self::Pipe { path },
        }
    }
}
