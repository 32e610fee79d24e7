//! What tests share: simulated disks and the checks of our parsers. It is not in the binary.

#[cfg(test)]
pub(crate) mod disk;
pub mod fuzz;
#[cfg(test)]
mod power_cuts;
#[cfg(test)]
mod year;
