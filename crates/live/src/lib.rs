//! What consumes a running recorder.

#![forbid(unsafe_code)]
