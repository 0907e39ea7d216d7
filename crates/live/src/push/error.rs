//! Why pushing can't begin.

/// Why pushing can't begin. No message repeats a credential.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(super) String);
