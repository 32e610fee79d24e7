//! Looking after an installation.

pub mod audit;
pub mod backup;
pub mod doctor;
pub mod import;
mod tree;

/// Names the file in an error.
pub fn about(path: &std::path::Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}
