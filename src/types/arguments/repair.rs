//! A model's slips. One that has a single possible meaning, going by the schema, is read that way. A value that fits is
//! never touched, and one that cannot be repaired is left for its reader to refuse.

use serde_json::{Map, Value};

use super::{ArgumentError, Property, Schema, mended};
use crate::types::text;

/// Beyond 2^53, a float no longer holds the digits that were written.
const LARGEST_EXACT: f64 = 9_007_199_254_740_992.0;

impl Schema {
    /// Fails only if one parameter is given two values, under two of its names.
    pub fn repair(&self, value: Value) -> Result<Value, ArgumentError> {
        let value = match (self, value) {
            (Self::Object { properties, others }, Value::Object(given)) => {
                return repair_object(properties, others.as_deref(), given);
            }
            (Self::List(item), Value::Array(items)) => return items.into_iter().map(|it| item.repair(it)).collect(),
            (Self::AnyOf(all), value) => return Ok(repair_any_of(all, value)),
            (_, value) if self.accepts(&value) => return Ok(value),
            (_, value) => value,
        };
        let meant = match (self, &value, unquote(value.clone())) {
            (Self::Object { .. }, _, object @ Value::Object(_)) | (Self::List(_), _, object @ Value::Array(_)) => {
                return self.repair(object);
            }
            // Such text may be one item or several.
            (Self::List(_), Value::String(text), Value::String(_)) if text.contains([',', '\n', '[']) => None,
            (Self::List(_), ..) => Some(self.repair(vec![value.clone()].into())?),
            (_, Value::Array(items), _) if items.len() == 1 => Some(self.repair(items[0].clone())?),
            (Self::Boolean, ..) => boolean(&value),
            (Self::Integer | Self::Number, ..) => number(&value),
            (Self::Text, ..) => spelled(&value).map(Value::from),
            (Self::Choice { words, .. }, ..) => spelled(&value)
                .and_then(|given| only(words.iter().filter(|word| alike(word, &given))).map(|it| it.as_str().into())),
            _ => None,
        };
        Ok(meant.filter(|meant| self.accepts(meant)).unwrap_or(value))
    }

    fn accepts(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _)
            | (Self::Null, Value::Null)
            | (Self::Boolean, Value::Bool(_))
            | (Self::Number, Value::Number(_))
            | (Self::Text, Value::String(_)) => true,
            (Self::Integer, Value::Number(number)) => !number.is_f64(),
            (Self::Choice { words, .. }, Value::String(word)) => words.contains(word),
            (Self::List(item), Value::Array(items)) => items.iter().all(|it| item.accepts(it)),
            (Self::Object { properties, .. }, Value::Object(given)) => properties
                .iter()
                .all(|it| given.get(&it.name).map_or(!it.is_required, |value| it.schema.accepts(value))),
            (Self::AnyOf(all), _) => all.iter().any(|one| one.accepts(value)),
            _ => false,
        }
    }
}

fn repair_object(
    properties: &[Property],
    others: Option<&Schema>,
    given: Map<String, Value>,
) -> Result<Value, ArgumentError> {
    let is_blank = |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
    let mut repaired = Map::new();
    for (key, value) in given {
        let answers = |it: &&Property| alike(&it.name, &key) || it.aliases.iter().any(|alias| alike(alias, &key));
        let named = properties.iter().find(|it| it.name == key).or_else(|| only(properties.iter().filter(answers)));
        let Some(Property { name, schema, .. }) = named else {
            if let Some(others) = others {
                repaired.insert(key, others.repair(value)?);
            }
            continue;
        };
        // These are how models leave a parameter out. Only a server's own schema can give null a meaning.
        if (value.is_null() && others.is_none()) || ((is_blank(&value) || value == "null") && !schema.accepts(&value)) {
            continue;
        }
        let value = schema.repair(value)?;
        match repaired.get(name) {
            Some(_) if is_blank(&value) => {}
            Some(earlier) if *earlier != value && !is_blank(earlier) => {
                return Err(ArgumentError::Twice(text::line(name, 64)));
            }
            _ => drop(repaired.insert(name.clone(), value)),
        }
    }
    Ok(repaired.into())
}

/// A value is repaired only if every alternative that can make sense of it agrees.
fn repair_any_of(all: &[Schema], value: Value) -> Value {
    if all.iter().any(|one| one.accepts(&value)) {
        return value;
    }
    let meanings = all.iter().filter_map(|one| one.repair(value.clone()).ok().filter(|meant| one.accepts(meant)));
    let mut meanings: Vec<Value> = meanings.collect();
    meanings.dedup();
    only(meanings.into_iter()).unwrap_or(value)
}

/// The JSON that a string holds, however often it was quoted. Anything else stays as it is.
pub fn unquote(mut value: Value) -> Value {
    let read = |inner: &str| serde_json::from_str(mended(inner).as_deref().unwrap_or(inner)).ok();
    while let Some(inner) = value.as_str().and_then(read) {
        value = inner;
    }
    value
}

fn boolean(value: &Value) -> Option<Value> {
    match spelled(value)?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true.into()),
        "false" | "no" | "0" => Some(false.into()),
        _ => None,
    }
}

fn number(value: &Value) -> Option<Value> {
    let digits = spelled(value)?;
    let digits = digits.trim();
    let whole = digits.parse::<i64>().map(Value::from).or_else(|_| digits.parse::<u64>().map(Value::from));
    whole.ok().or_else(|| {
        let number = digits.parse::<f64>().ok().filter(|number| number.abs() < LARGEST_EXACT)?;
        Some(if number.fract() == 0.0 { (number as i64).into() } else { number.into() })
    })
}

/// A single value as text.
fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() && number.as_f64()?.abs() >= LARGEST_EXACT => None,
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Whether two names differ only in case, and in what stands between their words.
fn alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        // A leading sign has a meaning of its own, as in the sort order `-date`.
        let kept =
            name.trim_start_matches(' ').bytes().enumerate().filter(|(at, byte)| *at == 0 || !b"_- ".contains(byte));
        kept.map(|(_, byte)| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}
