//! `[guests]`: the limits on everyone who is not an owner.

use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Guests {
    pub messages_per_hour: u32,
    pub daily_tokens: u64,
}

impl Guests {
    pub(super) fn read(table: &mut Table) -> Self {
        Self {
            messages_per_hour: table.get("messages_per_hour").unwrap_or(60),
            daily_tokens: table.get("daily_tokens").unwrap_or(200_000),
        }
    }
}
