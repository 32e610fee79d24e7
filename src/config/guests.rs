//! `[guests]` and `[family]`: the limits on everyone who is not an owner.

use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Guests {
    pub messages_per_hour: u32,
    pub daily_tokens: u64,
}

impl Guests {
    pub(super) fn read(table: &mut Table, messages_per_hour: u32, daily_tokens: u64) -> Self {
        Self {
            messages_per_hour: table.get("messages_per_hour").unwrap_or(messages_per_hour),
            daily_tokens: table.get("daily_tokens").unwrap_or(daily_tokens),
        }
    }
}
