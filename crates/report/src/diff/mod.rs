//! Comparing two profiles.
