//! peaclaw: a personal AI assistant as an appliance. The library exists for the binary, and offers nothing else.

mod agent;
mod api;
mod appliance;
mod channel;
mod cli;
mod config;
mod gateway;
mod home;
mod host;
mod maintenance;
mod memory;
mod model;
mod net;
mod sandbox;
mod schedule;
mod signin;
mod skills;
mod store;
#[cfg(any(test, fuzzing))]
pub mod testing;
mod tools;
mod types;
mod undo;
mod workspace;

use std::process::ExitCode;

// Without it, the fuzzer's build compiles only the parsers.
#[cfg(not(fuzzing))]
pub fn main() -> ExitCode {
    sandbox::launcher().unwrap_or_else(cli::main)
}
