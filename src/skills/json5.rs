//! JSON5 as a JSON value. The json5 crate reads it, and has no limit of its own on depth.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// As serde_json allows.
const DEEPEST: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} is not valid JSON5")]
pub struct Invalid {
    line: usize,
}

pub fn parse(text: &str) -> Result<Value, Invalid> {
    let line = |error: json5::Error| error.position().map_or(text.lines().count(), |at| at.line + 1);
    json5::from_str(text).map(|Document(value)| value).map_err(|error| Invalid { line: line(error) })
}

struct Document(Value);

impl<'de> serde::Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Depth(0).deserialize(source).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Depth(usize);

impl<'de> DeserializeSeed<'de> for Depth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        if self.0 > DEEPEST { Err(Error::custom("too deep")) } else { source.deserialize_any(Self(self.0 + 1)) }
    }
}

impl<'de> Visitor<'de> for Depth {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// To JavaScript, which these files are written for, `5.e4` is as whole a number as `50000`.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if value as i64 as f64 == value { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key()? {
            map.insert(key, entries.next_value_seed(self)?);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_liberty_is_understood_and_a_mistake_is_placed() {
        let text = "// a\n{ $a: 'it\\'s \"//x\"\\x41\\\n.', /** b */ 'c': [+1, -.5, 2., 0x1F, NaN, true, null,], }";
        assert_eq!(parse(text), Ok(json!({"$a": "it's \"//x\"A.", "c": [1, -0.5, 2, 31, null, true, null]})));
        assert_eq!(parse("{a /* b */ : 1}"), Ok(json!({"a": 1})));
        assert_eq!(parse("{\n/*\n*/a: oops\n}").unwrap_err().to_string(), "line 3 is not valid JSON5");
    }

    #[test]
    fn a_number_is_read_in_every_form() {
        let numbers = parse("[5.e4, 5e4, +5.0E+4, .5e5, -5.e-1, -0x10, 0XfF, 9007199254740993, -Infinity]");
        assert_eq!(numbers, Ok(json!([50000, 50000, 50000, 50000, -0.5, -16, 255, 9_007_199_254_740_993_u64, null])));
    }

    #[test]
    fn depth_has_a_limit() {
        assert!(parse(&("[".repeat(100) + &"]".repeat(100))).is_ok());
        for opening in ["[", "{a:", "[']',"] {
            assert!(parse(&opening.repeat(100_000)).is_err());
        }
    }
}
