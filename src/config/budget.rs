//! `[budget]`: what all calls to models together may use in a day, and how far work may go on by itself.

use super::prices::Dollars;
use super::reader::{Field, Table, Value, ValueError};

const USUAL_USD: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub daily_tokens: Option<u64>,
    pub daily_usd: Option<f64>,
    /// The turns that one message, or one run of a job, may lead to before an owner is asked.
    pub max_follow_ups: u32,
}

struct DollarLimit(Option<f64>);

impl Field for DollarLimit {
    fn read(value: &Value) -> Result<Self, ValueError> {
        if value.text() == Some("unlimited") {
            return Ok(Self(None));
        }
        let expected = ValueError::Expected(r#"US dollars as a number, such as 2.50, or "unlimited""#);
        Dollars::read(value).map(|Dollars(usd)| Self(Some(usd))).map_err(|_| expected)
    }
}

impl Budget {
    pub(super) fn read(table: &mut Table) -> Self {
        let daily_tokens = table.get("daily_tokens");
        // Whoever has set a limit in tokens has chosen their own.
        let usual = daily_tokens.is_none().then_some(USUAL_USD);
        Self {
            daily_tokens,
            daily_usd: table.get("daily_usd").map_or(usual, |DollarLimit(usd)| usd),
            max_follow_ups: table.get("max_follow_ups").unwrap_or(10),
        }
    }
}
