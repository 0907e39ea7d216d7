//! `top`, `diff`, the flight recorder and pushing.
