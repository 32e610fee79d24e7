//! Looking after an installation.

#[cfg(feature = "appliance")]
pub mod appliance;
pub mod audit;
