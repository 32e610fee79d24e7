//! The arguments that a tool's schema wants repeated as HTTP headers, by `x-mcp-header`, for whatever routes its calls.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::error::McpError;

const KEYWORD: &str = "x-mcp-header";

/// By the header's name, the JSON pointer of its argument.
#[derive(Default)]
pub struct HeaderArguments(BTreeMap<String, String>);

impl HeaderArguments {
    pub fn of(schema: &Value) -> Result<Self, McpError> {
        let mut found = Self::default();
        found.collect(schema, Some("")).map(|()| found)
    }

    /// `pointer` is absent where the way here is more than `properties`, and so leads to no one argument.
    fn collect(&mut self, schema: &Value, pointer: Option<&str>) -> Result<(), McpError> {
        if let Some(name) = schema.get(KEYWORD) {
            let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
            let name = name.as_str().filter(|name| !name.is_empty() && name.bytes().all(is_token));
            let is_plain = matches!(schema["type"].as_str(), Some("string" | "integer" | "boolean"));
            let (name, pointer) = name.zip(pointer).filter(|_| is_plain).ok_or(McpError::InvalidHeaders)?;
            if self.0.insert(format!("mcp-param-{}", name.to_ascii_lowercase()), pointer.to_owned()).is_some() {
                return Err(McpError::InvalidHeaders);
            }
        }
        schema.as_array().into_iter().flatten().try_for_each(|inner| self.collect(inner, None))?;
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "properties" => {
                    for (name, property) in inner.as_object().into_iter().flatten() {
                        let step = name.replace('~', "~0").replace('/', "~1");
                        self.collect(property, pointer.map(|pointer| format!("{pointer}/{step}")).as_deref())?;
                    }
                }
                "default" | "const" | "enum" | "examples" => {}
                _ => self.collect(inner, None)?,
            }
        }
        Ok(())
    }

    pub fn headers(&self, arguments: &Value) -> Vec<(String, String)> {
        let header = |(name, pointer): (&String, &String)| match arguments.pointer(pointer)? {
            Value::String(text) => Some((name.clone(), header_value(text))),
            value @ (Value::Number(_) | Value::Bool(_)) => Some((name.clone(), value.to_string())),
            _ => None,
        };
        self.0.iter().filter_map(header).collect()
    }
}

/// Text that a header would not carry unchanged goes in base64.
pub fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    if is_plain && !text.starts_with("=?base64?") {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_argument_stays_one_header_however_it_is_nested_or_spelled() {
        let marked = |name| json!({"type": "string", KEYWORD: name});
        let schema = json!({"properties": {"a/b": {"properties": {"c": marked("Deep")}}, "d": marked("Unset")}});
        let headers = HeaderArguments::of(&schema).unwrap().headers(&json!({"a/b": {"c": "x\r\ny"}, "d": null}));
        assert_eq!(headers, [("mcp-param-deep".to_owned(), "=?base64?eA0KeQ==?=".to_owned())]);
        for property in [json!({"items": marked("A")}), json!({"anyOf": [marked("A")]}), marked("A: b")] {
            assert!(HeaderArguments::of(&json!({"properties": {"a": property}})).is_err(), "{property}");
        }
    }
}
