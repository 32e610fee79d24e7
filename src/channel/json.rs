//! Reading a service's JSON into structs, so that one odd field costs no message.
//!
//! A field that is missing, null or of another type reads as empty: "", 0, false, no items, or a struct of those. An
//! `Option` is `None` only if it is missing or null. Fields are found by position, so `alias` and `flatten` do not work.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

pub fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(Lenient(value)).unwrap_or_default()
}

pub fn parse<T: DeserializeOwned + Default>(bytes: &[u8]) -> T {
    read(&value(bytes).unwrap_or_default())
}

/// A program that cuts a text can leave half a character, which must not cost the message.
pub fn value(bytes: &[u8]) -> Result<Value, Error> {
    let is_first_half = |json: &[u8], at: usize| match json.get(at..at + 6)? {
        [b'\\', b'u', b'd' | b'D', digit, ..] if *digit >= b'8' => Some(digit.to_ascii_lowercase() < b'c'),
        _ => None,
    };
    let (mut json, mut at) = (bytes.to_vec(), 0);
    while let Some(byte) = json.get(at) {
        at += match (is_first_half(&json, at), is_first_half(&json, at + 6)) {
            (Some(true), Some(false)) => 12,
            (Some(_), _) => {
                json[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            (None, _) => 1 + usize::from(*byte == b'\\'),
        };
    }
    serde_json::from_str(&String::from_utf8_lossy(&json))
}

/// The fields of all these objects in one, without those that are null.
pub fn object(parts: &[&Value]) -> Value {
    let fields = parts.iter().filter_map(|part| part.as_object()).flatten();
    fields.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// A text that was read, unless it is empty.
pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

#[derive(Clone, Copy)]
struct Lenient<'a>(&'a Value);

type Names = &'static [&'static str];

impl<'de> IntoDeserializer<'de, Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u128 f32 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.0.as_u64().unwrap_or_default())
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.0.as_f64().unwrap_or_default())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.0.as_array().into_iter().flatten().map(Lenient)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.0.as_object().into_iter().flatten();
        visitor.visit_map(MapDeserializer::new(entries.map(|(key, value)| (key.as_str(), Lenient(value)))))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.fields(fields))
    }

    /// For names, with `#[serde(other)]` on one variant.
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(self.0.as_str().unwrap_or_default().into_deserializer())
    }
}

impl<'a> Lenient<'a> {
    /// Apart from its caller, so that it is compiled once and not for each struct.
    fn fields(self, names: Names) -> SeqDeserializer<impl Iterator<Item = Self>, Error> {
        SeqDeserializer::new(names.iter().map(move |name| Lenient(&self.0[name])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    struct Node {
        #[serde(rename = "m.name")]
        name: String,
        count: u64,
        next: Option<Box<Node>>,
        all: Vec<Node>,
    }

    #[test]
    fn an_odd_field_costs_only_itself() {
        let named = |name: &str| Node { name: name.into(), ..Node::default() };
        let json =
            br#"{"m.name":"a\ud83d","count":"x","next":null,"all":[7,{"m.name":"\ud83d\ude00","all":{}}],"new":1}"#;
        assert_eq!(parse::<Node>(json), Node { all: vec![named(""), named("😀")], ..named("a\u{fffd}") });
        assert_eq!(parse::<Node>(b"<html>"), Node::default());
    }
}
