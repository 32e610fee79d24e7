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
