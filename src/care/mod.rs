//! Looking after an installation.

#[cfg(feature = "appliance")]
pub mod appliance;
pub mod audit;
#[cfg(feature = "care")]
pub mod backup;
#[cfg(feature = "care")]
pub mod doctor;
#[cfg(feature = "import")]
pub mod import;
#[cfg(feature = "care")]
mod tree;

/// Names the file in an error.
#[cfg(any(feature = "appliance", feature = "import"))]
fn about(path: &std::path::Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}
