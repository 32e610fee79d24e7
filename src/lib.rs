//! peaclaw is a program, not a library: [`main`] is all that this crate exports.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
