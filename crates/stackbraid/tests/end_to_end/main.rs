//! Runs the real program on real Rubies. `scripts/test` installs them.

mod attaching;
mod bad_input;
mod containers;
mod cores;
mod damage;
mod doctor;
mod dotnet;
mod formats;
mod gc;
mod harm;
mod hidden_frames;
mod limits;
mod live;
mod names;
mod order;
mod page;
mod processes;
mod real_programs;
mod recordings;
mod reports;
mod rights;
mod secrets;
mod stacks;
mod support;
mod threads;
mod waiting;
