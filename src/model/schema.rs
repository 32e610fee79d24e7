//! Tools' schemas, put so that servers that hold a model to them let it write every argument.

use serde_json::{Map, Value, value::RawValue};

use super::dialect::{Dialect, Server};

/// What Gemini is known to take. The tools check their arguments themselves.
const PLAIN: [&str; 9] =
    ["type", "description", "enum", "required", "minimum", "maximum", "properties", "items", "anyOf"];

pub(super) fn for_server(schema: &str, dialect: &Dialect) -> serde_json::Result<Box<RawValue>> {
    let mut adapted: Value = serde_json::from_str(schema)?;
    let is_changed = adapted.as_object_mut().is_some_and(|keywords| adapt(keywords, dialect));
    // Writing a schema anew sorts its parameters, and a model does best with its author's order.
    RawValue::from_string(if is_changed { adapted.to_string() } else { schema.to_owned() })
}

/// Says whether it changed anything.
fn adapt(keywords: &mut Map<String, Value>, dialect: &Dialect) -> bool {
    let (plain, count) = (dialect.plain_schemas, keywords.len());
    if plain {
        keywords.retain(|keyword, _| PLAIN.contains(&keyword.as_str()));
    }
    let mut is_changed = keywords.len() < count;
    if let Some(Value::Array(choices)) = keywords.get("enum") {
        let are_all = |is: fn(&Value) -> bool| choices.iter().all(is);
        let kind = are_all(Value::is_string).then_some("string").or(are_all(Value::is_number).then_some("number"));
        if let Some(kind) = kind {
            is_changed |= add(keywords, "type", kind.into());
        }
        if plain && kind != Some("string") {
            is_changed |= keywords.remove("enum").is_some();
        }
    }
    for (keyword, value) in keywords {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => all.values_mut().collect(),
            ("anyOf" | "oneOf", Value::Array(all)) => all.iter_mut().collect(),
            ("items", one) => vec![one],
            _ => continue,
        };
        for parameter in inner.into_iter().filter_map(Value::as_object_mut) {
            is_changed |= adapt(parameter, dialect);
            is_changed |= open_up(parameter, dialect);
        }
    }
    is_changed
}

/// Says whether the keyword was missing.
fn add(keywords: &mut Map<String, Value>, keyword: &str, value: Value) -> bool {
    !keywords.contains_key(keyword) && keywords.insert(keyword.to_owned(), value).is_none()
}

/// An object that names no properties can come back as `{}`. Gemini has no keyword against that, so it is asked for
/// JSON in a string, which the tools take too.
fn open_up(parameter: &mut Map<String, Value>, dialect: &Dialect) -> bool {
    let has_properties = parameter.get("properties").and_then(Value::as_object).is_some_and(|all| !all.is_empty());
    if has_properties || parameter.get("type").is_none_or(|kind| kind != "object") {
        return false;
    }
    if dialect.plain_schemas {
        let said = parameter.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("A JSON object, written as a string. {said}");
        *parameter = [("type", "string"), ("description", description.trim_end())]
            .into_iter()
            .map(|(keyword, value)| (keyword.to_owned(), value.into()))
            .collect();
        return true;
    }
    !matches!(dialect.server, Server::OpenAi | Server::LlamaCpp | Server::Ollama)
        && add(parameter, "additionalProperties", true.into())
}
