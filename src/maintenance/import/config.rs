//! `openclaw.json` with its includes, variables and references to secrets resolved.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{ImportError, Report, locate, read_json, read_text};
use crate::types::text;

const DEEPEST_INCLUDE: u32 = 10;
/// Ten files that each include the next ten times would never be done.
const MOST_INCLUDES: u32 = 200;

/// A value that is left behind.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unresolved {
    #[error("The secret {id} ({kind}) could not be read. Give it with /secret.")]
    Secret { id: String, kind: String },
    #[error("What uses the variable {0}, which is not set.")]
    Variable(String),
    #[error("A value in the settings or in .env: {}.", text::GARBLED)]
    Garbled,
}

/// What is carried over is taken out, so that what remains can be listed.
pub struct Config {
    pub json: Value,
    /// From `.env` and the `env` key.
    pub variables: BTreeMap<String, String>,
}

impl Config {
    pub fn read(home: &Path, report: &mut Report) -> Result<Self, ImportError> {
        let file = Some(home.join("openclaw.json")).filter(|file| file.exists());
        let file = file.ok_or_else(|| ImportError::NoSettings(home.to_owned()))?;
        let mut json = included(&file, 0, &mut 0)?;
        let mut variables = BTreeMap::new();
        for (name, value) in [entries(take(&mut json, "env.vars")), entries(take(&mut json, "env"))].concat() {
            variables.extend(value.as_str().map(|value| (name, value.to_owned())));
        }
        variables.extend(read_text(&home.join(".env"))?.lines().filter_map(assignment));
        if !variables.is_empty() {
            let names = variables.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            report.leave(format!("Any of these variables that no setting, provider or skill uses: {names}."));
        }
        let secrets = take(&mut json, "secrets");
        let config = Self { json: Value::Null, variables };
        config.resolve(&mut json, &|reference| from_file(home, &secrets, reference), report);
        Ok(Self { json, ..config })
    }

    pub fn take(&mut self, dotted: &str) -> Value {
        take(&mut self.json, dotted)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().or_else(|| self.variables.get(name).cloned()).filter(|value| !value.is_empty())
    }

    /// What cannot be resolved becomes null.
    pub fn resolve(&self, value: &mut Value, from_file: &dyn Fn(&Value) -> Option<String>, report: &mut Report) {
        let resolved = match (value["source"].as_str().zip(value["id"].as_str()), &*value) {
            (Some((source @ ("env" | "file" | "exec" | "store"), id)), _) => {
                let secret = match source {
                    "env" => self.variable(id),
                    "file" => from_file(value),
                    _ => None,
                };
                secret.ok_or_else(|| Unresolved::Secret { id: id.to_owned(), kind: source.to_owned() })
            }
            (_, Value::String(text)) => self.expand(text),
            _ => return children(value).into_iter().for_each(|inner| self.resolve(inner, from_file, report)),
        };
        let resolved = resolved.and_then(|it| match text::is_garbled(&it) {
            true => Err(Unresolved::Garbled),
            false => Ok(it),
        });
        *value = resolved.map_err(|why| report.leave(why.to_string())).map_or(Value::Null, Value::from);
    }

    pub(super) fn expand(&self, mut rest: &str) -> Result<String, Unresolved> {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            let (name, rest_of_it) = after.split_at(after.find(['}', '$']).unwrap_or(0));
            let named = rest_of_it.strip_prefix('}').filter(|_| is_variable(name) && !before.ends_with('$'));
            let Some(after) = named else {
                text.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
                rest = after;
                continue;
            };
            let value = self.variable(name).ok_or_else(|| Unresolved::Variable(name.to_owned()))?;
            text.extend([before, &value]);
            rest = after;
        }
        Ok(text + rest)
    }
}

pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

pub(super) fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let value = value.trim();
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next()?,
        _ => value.split(" #").next()?.trim(),
    };
    (!name.starts_with('#')).then(|| (name.trim().to_owned(), value.to_owned()))
}

fn from_file(home: &Path, secrets: &Value, reference: &Value) -> Option<String> {
    let name = reference["provider"].as_str().or(secrets["defaults"]["file"].as_str()).unwrap_or("default");
    let provider = &secrets["providers"][name];
    let path = locate(home, provider["path"].as_str()?);
    match provider["mode"] == "singleValue" {
        true => read_text(&path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
        false => Some(read_json(&path).ok()?.pointer(reference["id"].as_str()?)?.as_str()?.to_owned()),
    }
}

fn included(file: &Path, depth: u32, count: &mut u32) -> Result<Value, ImportError> {
    *count += 1;
    if *count > MOST_INCLUDES {
        return Err(ImportError::TooManyIncludes(file.to_owned(), MOST_INCLUDES));
    } else if depth > DEEPEST_INCLUDE || !file.exists() {
        return Err(ImportError::BadInclude(file.to_owned()));
    }
    let mut value = read_json(file)?;
    include(&mut value, file, depth, count).map(|()| value)
}

fn include(value: &mut Value, file: &Path, depth: u32, count: &mut u32) -> Result<(), ImportError> {
    let names = items(take(value, "$include"));
    children(value).into_iter().try_for_each(|inner| include(inner, file, depth, count))?;
    let mut all = Value::Null;
    for name in names.iter().filter_map(Value::as_str) {
        merge(&mut all, included(&file.with_file_name("").join(name), depth + 1, count)?);
    }
    if !all.is_null() {
        entries(value.take()).into_iter().for_each(|entry| merge(&mut all, Value::from_iter([entry])));
        *value = all;
    }
    Ok(())
}

pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(table) => table.values_mut().collect(),
        Value::Array(list) => list.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// Null if it is absent.
pub fn take(value: &mut Value, dotted: &str) -> Value {
    let taken = match dotted.split_once('.') {
        Some((name, rest)) => value.get_mut(name).map(|inner| take(inner, rest)),
        None => value.as_object_mut().and_then(|table| table.remove(dotted)),
    };
    taken.unwrap_or_default()
}

pub fn entries(value: Value) -> Vec<(String, Value)> {
    if let Value::Object(table) = value { table.into_iter().collect() } else { Vec::new() }
}

/// A single value is a list of one.
pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

/// Text without stray spaces, or a number as text.
pub fn word(value: &Value) -> Option<String> {
    let number = || value.is_number().then(|| value.to_string().trim_end_matches(".0").to_owned());
    value.as_str().map(|text| text.trim().to_owned()).or_else(number)
}

/// One of a few words, which a person may have typed in any case.
pub fn choice(value: &Value) -> Option<String> {
    word(value).map(|word| word.to_lowercase())
}

/// Reports what is left in `value`, down to `depth` levels.
pub fn leftovers(path: &str, value: &Value, depth: u32, report: &mut Report) {
    match value {
        Value::Object(table) if depth > 0 => {
            for (name, inner) in table {
                leftovers(format!("{path}.{name}").trim_start_matches('.'), inner, depth - 1, report);
            }
        }
        _ if is_empty(value) => {}
        _ => report.leave(format!("The setting {path}.")),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(table) => table.values().all(is_empty),
        Value::Array(list) => list.iter().all(is_empty),
        other => other.is_null(),
    }
}
