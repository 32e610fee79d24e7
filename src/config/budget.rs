//! `[budget]`: what all calls to models together may use in a day.

use super::prices::Dollars;
use super::reader::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub daily_tokens: Option<u64>,
    pub daily_usd: Option<f64>,
}

impl Budget {
    pub(super) fn read(table: &mut Table) -> Self {
        Self { daily_tokens: table.get("daily_tokens"), daily_usd: table.get("daily_usd").map(|Dollars(usd)| usd) }
    }
}
