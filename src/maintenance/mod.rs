//! Looking after an installation.

pub mod audit;
pub mod backup;
pub mod doctor;
pub mod import;
mod tree;
