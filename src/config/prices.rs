//! `[providers.NAME.prices]`: what a model costs, where the built-in table is silent or wrong.

use super::reader::{Field, Table, Value, ValueError};
use crate::types::Usage;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Price {
    /// In US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let prompt = usage.input as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write;
        (prompt + usage.output as f64 * self.output) / 1e6
    }

    fn read(table: &mut Table) -> Self {
        for key in ["input", "output"].into_iter().filter(|key| !table.has(key)) {
            table.reject(key, "a price needs this key, in US dollars for a million tokens");
        }
        let mut rate = |key, default| table.get(key).map_or(default, |Dollars(rate)| rate);
        let input = rate("input", 0.0);
        Self {
            input,
            output: rate("output", 0.0),
            cache_read: rate("cache_read", input),
            cache_write: rate("cache_write", input),
        }
    }
}

pub struct Dollars(pub f64);

impl Field for Dollars {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let written = value.toml.as_float().map(|number| number.as_str()).or_else(|| value.text());
        let number = value.integer().map(|whole| whole as f64).or_else(|| written?.parse().ok());
        let amount = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
        Ok(Self(amount.ok_or(ValueError::Expected("US dollars as a number, such as 0.25"))?))
    }
}

/// By the model's name.
pub(super) fn read(table: &mut Table) -> Vec<(String, Price)> {
    table.names().into_iter().map(|name| (name.to_owned(), table.section(name, Price::read))).collect()
}
