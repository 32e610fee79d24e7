//! `[approvals]`: asking the owner.

use std::time::Duration;

use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Approvals {
    /// A question that is not answered within this counts as denied.
    pub expire: Duration,
}

impl Approvals {
    pub(super) fn read(table: &mut Table) -> Self {
        Self { expire: table.get("expire").unwrap_or(Duration::from_secs(30 * 60)) }
    }
}
