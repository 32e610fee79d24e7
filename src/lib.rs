//! peaclaw: a personal AI assistant as an appliance. The library exists for the binary, and offers nothing else.

mod agent;
mod api;
mod care;
mod channel;
mod cli;
mod config;
mod disk;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gateway;
mod host;
#[cfg(feature = "memory")]
mod memory;
mod model;
mod net;
mod sandbox;
#[cfg(feature = "schedule")]
mod schedule;
#[cfg(feature = "skills")]
mod skills;
mod store;
mod tools;
mod types;
mod workspace;

use std::process::ExitCode;

// Without it, the fuzzer's build compiles only the parsers.
#[cfg(not(fuzzing))]
pub fn main() -> ExitCode {
    sandbox::launcher().unwrap_or_else(cli::main)
}
