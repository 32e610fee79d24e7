//! A call's arguments. Names are put in one spelling first, so hooks and owners see the very values that a tool reads.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Failure;
use crate::types::text;

#[derive(Serialize)]
pub struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn parse(json: &str, aliases: &[(&str, &str)]) -> Result<Self, Failure> {
        Self::respell(Self::verbatim(json)?.0, aliases)
    }

    pub fn verbatim(json: &str) -> Result<Self, Failure> {
        let json = if json.trim().is_empty() { "{}" } else { json };
        let value = serde_json::from_str(json).map_err(|error| {
            format!("The arguments are not valid JSON ({error}). If they were cut off, send less at a time.")
        })?;
        match unquote(value) {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err("The arguments must be a JSON object.".into()),
        }
    }

    fn respell(fields: Map<String, Value>, aliases: &[(&str, &str)]) -> Result<Self, Failure> {
        let mut respelled = Map::new();
        for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            let key = camel_case(&key);
            let name = aliases.iter().find(|(alias, _)| *alias == key).map_or(key.as_str(), |(_, name)| name);
            let value =
                match if ["edits", "env", "headers", "options"].contains(&name) { unquote(value) } else { value } {
                    Value::Array(items) => {
                        let item = |item| match item {
                            Value::Object(fields) => Self::respell(fields, aliases).map(|item| Value::Object(item.0)),
                            other => Ok(other),
                        };
                        Value::Array(items.into_iter().map(item).collect::<Result<_, _>>()?)
                    }
                    other => other,
                };
            if respelled.get(name).is_some_and(|earlier| *earlier != value) {
                return Err(format!("`{}` is given twice, with different values.", text::line(name, 64)).into());
            }
            respelled.insert(name.to_owned(), value);
        }
        Ok(Self(respelled))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> Result<&str, Failure> {
        self.optional_text(name)?.ok_or_else(|| format!("`{name}` is missing.").into())
    }

    /// Given as JSON, or as text that holds JSON.
    pub fn json(&self, name: &str) -> Result<Value, Failure> {
        match self.0.get(name) {
            Some(Value::String(text)) => serde_json::from_str(text).ok(),
            other => other.cloned(),
        }
        .ok_or_else(|| format!("`{name}` must be JSON.").into())
    }

    pub fn optional_text(&self, name: &str) -> Result<Option<&str>, Failure> {
        self.0.get(name).map(|value| value.as_str().ok_or_else(|| wrong(name, "a string"))).transpose()
    }

    /// Some models write `10.0`. A fraction is rounded up.
    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        Ok(self.fraction(name)?.map(|number| number.ceil() as u64))
    }

    /// Small models write numbers as strings.
    pub fn fraction(&self, name: &str) -> Result<Option<f64>, Failure> {
        let read = |value: &Value| match unquote(value.clone()).as_f64() {
            Some(number) if number >= 0.0 => Ok(number),
            _ => Err(wrong(name, "a number, and not negative")),
        };
        self.0.get(name).map(read).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, Failure> {
        self.0
            .get(name)
            .map_or(Ok(false), |value| unquote(value.clone()).as_bool().ok_or_else(|| wrong(name, "true or false")))
    }

    /// A value of any shape.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.0.get(name).cloned().map(unquote)
    }

    /// An id or the like, which a model may write as a number. Empty counts as not given.
    pub fn spelled(&self, name: &str) -> Option<String> {
        let value = self.0.get(name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned()))
            .filter(|it| !it.is_empty())
    }

    /// One string, or a list of them.
    pub fn texts(&self, name: &str) -> Result<Vec<&str>, Failure> {
        let Some(value) = self.0.get(name) else { return Ok(Vec::new()) };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(|item| item.as_str().ok_or_else(|| wrong(name, "a string, or a list of strings"))).collect()
    }

    /// Text as it is, and any other value as JSON.
    pub fn text_or_json(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// An object of names and values.
    pub fn pairs(&self, name: &str) -> Result<Vec<(String, String)>, Failure> {
        let Some(value) = self.0.get(name) else { return Ok(Vec::new()) };
        let pair = |(key, value): (&String, &Value)| {
            (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        Ok(value.as_object().ok_or_else(|| wrong(name, "an object"))?.iter().map(pair).collect())
    }

    /// A list of objects.
    pub fn list(&self, name: &str) -> Result<Vec<Self>, Failure> {
        let Some(value) = self.0.get(name) else { return Ok(Vec::new()) };
        let items =
            value.as_array().and_then(|items| items.iter().map(|item| item.as_object().cloned().map(Self)).collect());
        items.ok_or_else(|| wrong(name, "a list of objects"))
    }
}

fn wrong(name: &str, expected: &str) -> Failure {
    format!("`{name}` must be {expected}.").into()
}

/// Some models put JSON inside a string.
fn unquote(value: Value) -> Value {
    value.as_str().and_then(|inner| serde_json::from_str(inner).ok()).unwrap_or(value)
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALIASES: &[(&str, &str)] = &[("filePath", "path"), ("oldString", "oldText")];

    #[test]
    fn names_come_out_in_one_spelling_and_variables_keep_theirs() {
        let json = r#"{"file_path":"a","edits":"[{\"old_string\":\"b\"}]","env":{"A_B":1},"limit":null}"#;
        let arguments = Arguments::parse(json, ALIASES).unwrap();
        assert_eq!(arguments.to_json(), r#"{"edits":[{"oldText":"b"}],"env":{"A_B":1},"path":"a"}"#);
        assert_eq!(arguments.pairs("env").unwrap(), [("A_B".into(), "1".into())]);
    }

    #[test]
    fn an_alias_cannot_hide_a_second_value() {
        assert!(Arguments::parse(r#"{"path":"shown","file_path":"used"}"#, ALIASES).is_err());
        assert!(Arguments::parse(r#"{"path":"same","file_path":"same"}"#, ALIASES).is_ok());
    }

    #[test]
    fn quoted_values_are_understood() {
        let arguments = Arguments::parse(r#""{\"a\":\"7\",\"b\":0.5,\"c\":\"true\",\"d\":-1}""#, &[]).unwrap();
        assert_eq!((arguments.number("a"), arguments.number("b")), (Ok(Some(7)), Ok(Some(1))));
        assert_eq!(arguments.flag("c"), Ok(true));
        assert!(arguments.number("d").is_err() && arguments.text("b").is_err());
    }
}
