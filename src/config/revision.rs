//! A change of settings as an owner types it or a model proposes it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::de::DeValue;

use super::ChangeError;
use super::document::{self, Document, inline, quoted, within};
use crate::types::text;

/// Root reads the overlay, which the service's user writes. So nothing in it may choose what root runs or opens.
pub(super) const FILE_ONLY: [&str; 4] = ["state_dir", "actions", "gateway.tls", "node"];
const FILE_ONLY_SECRETS: [&str; 2] = ["exec", "file"];
/// No grant of a folder is among them: it may hold a bridge's login, or code that a bridge loads.
const MILD: [&str; 7] = ["timezone", "agent", "heartbeat", "budget", "exec.allow_hosts", "media", "backup.every"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision(pub(super) Vec<Edit>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Edit {
    pub key: String,
    pub verb: Verb,
    /// As TOML.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verb {
    Set,
    /// Back to the default.
    Unset,
    /// To a list.
    Add,
    Remove,
}

impl Revision {
    /// A value that is not TOML is taken as text, so that `30m` and `openai/gpt-5` need no quotes.
    pub fn typed(verb: Verb, key: &str, value: &str) -> Result<Self, ChangeError> {
        let straight = value.replace(['“', '”', '„'], "\"").replace(['‘', '’'], "'");
        let parsed = [value, &straight].into_iter().find_map(|text| {
            let value = DeValue::parse(text).ok().filter(|value| !value.get_ref().is_datetime())?;
            Some(inline(text, &value))
        });
        if parsed.is_none() && value.starts_with(['[', '{']) {
            return Err(ChangeError::ListOrTable);
        }
        Self::of(verb, &dotted(key)?, parsed.unwrap_or_else(|| quoted(value)))
    }

    pub fn of_text(verb: Verb, key: &str, text: &str) -> Result<Self, ChangeError> {
        Self::of(verb, key, quoted(text))
    }

    /// A JSON merge patch, in which null unsets. Its names may be dotted keys.
    pub fn patch(verb: Verb, patch: &Value) -> Result<Self, ChangeError> {
        let mut revision = Self::default();
        for (name, value) in patch.as_object().filter(|keys| !keys.is_empty()).ok_or(ChangeError::EmptyPatch)? {
            revision.merge(verb, dotted(name)?, value)?;
        }
        Ok(revision)
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|edit| edit.key.as_str())
    }

    /// Whether it could give away keys or rights.
    pub fn is_grave(&self) -> bool {
        !self.keys().all(|key| MILD.iter().any(|mild| within(key, mild)))
    }

    fn merge(&mut self, verb: Verb, key: String, value: &Value) -> Result<(), ChangeError> {
        let more = match value {
            Value::Object(inner) if !inner.is_empty() => {
                let mut entries = inner.iter();
                return entries
                    .try_for_each(|(name, value)| self.merge(verb, format!("{key}.{}", document::key(name)), value));
            }
            Value::Null => Self::of(Verb::Unset, &key, String::new())?,
            _ => Self::of(verb, &key, toml_of(value))?,
        };
        self.0.extend(more.0);
        Ok(())
    }

    fn of(verb: Verb, key: &str, value: String) -> Result<Self, ChangeError> {
        let edit = |key: &str, value: &str| Edit { key: key.to_owned(), verb, value: value.to_owned() };
        let edits: Vec<_> = match verb {
            // A table is one edit for each of its keys, so that each is checked and shown.
            Verb::Set => {
                let line = Document::parse(&format!("{key} = {value}")).ok_or(ChangeError::NotToml)?;
                line.under("").map(|(key, value)| edit(key, value)).collect()
            }
            _ => vec![edit(key, &value)],
        };
        edits.iter().try_for_each(Edit::check)?;
        Ok(Self(edits))
    }
}

impl Edit {
    pub fn check(&self) -> Result<(), ChangeError> {
        // Anything but the plain spelling could hide one of the names below.
        let value = DeValue::parse(&self.value).ok();
        if dotted(&self.key)? != self.key || (value.is_none() && self.verb != Verb::Unset) {
            return Err(ChangeError::Misspelt);
        }
        if let Some(key) = FILE_ONLY.iter().find(|key| within(&self.key, key)) {
            return Err(ChangeError::FileOnly(key));
        }
        let name = self.key.rsplit('.').next().unwrap_or_default();
        if value.is_some_and(|value| names_a_source(name, value.get_ref())) {
            return Err(ChangeError::SecretSource);
        }
        Ok(())
    }

    pub fn is_relative(&self) -> bool {
        matches!(self.verb, Verb::Add | Verb::Remove)
    }

    /// What the key holds afterwards, given what it holds now. `None` is the default.
    pub fn outcome(&self, now: Option<&str>) -> Option<String> {
        let (mut list, given) = (now.map(items).unwrap_or_default(), items(&self.value));
        // Ids may be numbers or text.
        let is_given = |item: &String| given.iter().any(|other| other.trim_matches('"') == item.trim_matches('"'));
        list.retain(|item| !is_given(item));
        match self.verb {
            Verb::Set => return Some(self.value.clone()),
            Verb::Unset => return None,
            Verb::Add => list.extend(given),
            Verb::Remove => {}
        }
        Some(format!("[{}]", list.join(", ")))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let lines = self.0.iter().map(|Edit { key, verb, value }| match verb {
            Verb::Set => format!("{key} = {value}"),
            Verb::Unset => format!("{key}: back to the default"),
            Verb::Add => format!("{key}: add {value}"),
            Verb::Remove => format!("{key}: remove {value}"),
        });
        out.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// A dotted key in its one plain spelling.
pub(super) fn dotted(key: &str) -> Result<String, ChangeError> {
    let line = Document::parse(&format!("{key} = 0")).filter(|_| !key.contains(char::is_control));
    let found = line.and_then(|line| line.under("").find(|(_, value)| *value == "0").map(|(key, _)| key.to_owned()));
    found.ok_or_else(|| ChangeError::NotAKey(text::line(key, 40)))
}

fn names_a_source(name: &str, value: &DeValue) -> bool {
    match value {
        DeValue::Table(table) => table.iter().any(|(name, value)| names_a_source(name.get_ref(), value.get_ref())),
        _ if FILE_ONLY_SECRETS.contains(&name) => true,
        DeValue::Array(items) => items.iter().any(|item| names_a_source("", item.get_ref())),
        _ => false,
    }
}

/// One value without brackets is a list of one.
pub(super) fn items(toml: &str) -> Vec<String> {
    match DeValue::parse(toml).as_ref().map(|value| value.get_ref()) {
        Ok(DeValue::Array(items)) => items.iter().map(|item| inline(toml, item)).collect(),
        _ => vec![toml.to_owned()],
    }
}

pub fn toml_of(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(toml_of).collect::<Vec<_>>().join(", ")),
        Value::Object(table) => {
            let pairs = table.iter().map(|(name, value)| format!("{} = {}", document::key(name), toml_of(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_people_type_them() {
        for (typed, toml) in [
            ("30m", r#""30m""#),
            ("openai/gpt-5", r#""openai/gpt-5""#),
            ("07:30:00", r#""07:30:00""#),
            ("[“a”, ‘b’]", r#"["a", "b"]"#),
            ("-4001", "-4001"),
            ("1\n[hooks.x]", r#""1\n[hooks.x]""#),
        ] {
            assert_eq!(Revision::typed(Verb::Set, "a.b", typed).unwrap().to_string(), format!("a.b = {toml}"));
        }
    }

    #[test]
    fn every_way_to_a_bridge_is_grave() {
        let is_grave = |key| Revision::typed(Verb::Add, key, "/opt/chat/lib").unwrap().is_grave();
        assert!(["bridge.chat.command", "exec.writable", "exec.readable"].into_iter().all(is_grave));
        assert!(!is_grave("agent.fallbacks"));
    }

    #[test]
    fn nothing_can_choose_what_root_runs_or_opens() {
        for (key, value) in [
            ("state_dir", "/tmp"),
            ("'actions'.x.command", "['sh']"),
            ("telegram.token", "{ exec = ['id'] }"),
            ("telegram.token.\"file\"", "/etc/shadow"),
            ("providers.a.api_key", "['k', { file = '/etc/shadow' }]"),
            ("a = 1\nstate_dir", "/tmp"),
        ] {
            for verb in [Verb::Set, Verb::Add] {
                assert!(Revision::typed(verb, key, value).is_err(), "{key} {value}");
            }
        }
        assert!(Revision::typed(Verb::Set, "agents.a", "{ exec = { ask = 'always' } }").is_ok());
    }
}
