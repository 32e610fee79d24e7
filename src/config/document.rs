//! Settings that can be changed key by key and written out again. The crate's own writer would add more to the
//! binary than all of this.

use std::collections::BTreeMap;
use std::fmt;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Each value as TOML, by its dotted key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document(BTreeMap<String, String>);

impl Document {
    pub fn parse(text: &str) -> Option<Self> {
        let mut document = Self::default();
        document.flatten(text, "", DeTable::parse(text).ok()?.get_ref());
        Some(document)
    }

    /// The value at `key`, if that is a string.
    pub fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.0.get(key)?).ok()
    }

    pub fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, quoted(text));
    }

    pub fn set(&mut self, key: &str, toml: String) {
        self.remove(key);
        self.0.insert(key.to_owned(), toml);
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|other, _| !overlap(key, other));
    }

    /// The entries at and under `key`. An empty key stands for all.
    pub fn under(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        entries.filter(move |(other, _)| key.is_empty() || within(other, key))
    }

    fn flatten(&mut self, text: &str, prefix: &str, table: &DeTable) {
        for (name, value) in table {
            let dotted = format!("{prefix}{}", key(name.get_ref()));
            match value.get_ref().as_table() {
                Some(inner) if !inner.is_empty() => self.flatten(text, &format!("{dotted}."), inner),
                _ => drop(self.0.insert(dotted, inline(text, value))),
            }
        }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut sections = BTreeMap::<&str, String>::new();
        for (dotted, value) in &self.0 {
            let (section, key) = dotted.split_once('.').filter(|_| !dotted.starts_with('"')).unwrap_or(("", dotted));
            *sections.entry(section).or_default() += &format!("{key} = {value}\n");
        }
        sections.iter().try_for_each(|(section, lines)| match *section {
            "" => out.write_str(lines),
            _ => write!(out, "\n[{section}]\n{lines}"),
        })
    }
}

pub(super) fn within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether one dotted key is, or is under, the other.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    within(one, other) || within(other, one)
}

pub(super) fn inline(text: &str, value: &Spanned<DeValue>) -> String {
    match value.get_ref() {
        DeValue::String(string) => quoted(string),
        DeValue::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| inline(text, item)).collect();
            format!("[{}]", items.join(", "))
        }
        DeValue::Table(table) => {
            let pairs = table.iter().map(|(name, item)| format!("{} = {}", key(name.get_ref()), inline(text, item)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        _ => text.get(value.span()).unwrap_or_default().to_owned(),
    }
}

pub fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if bare { name.to_owned() } else { quoted(name) }
}

/// A JSON string is a TOML string, but for one character.
pub fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default().replace('\u{7f}', "\\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_means_the_same_when_written_again() {
        let text = r#"
            timezone = 'a\b'
            "x.y" = 1
            [gateway]
            [telegram]
            token = { file = "x" }
            allow_from = [1_001, -2]
            [providers."a.b"]
            [[hooks]]
            command = ["say", """two
            lines\u007f"""]
            on = { start = true }
        "#;
        let again = Document::parse(text).unwrap().to_string();
        assert_eq!(again.parse::<toml::Table>().unwrap(), text.parse::<toml::Table>().unwrap());
    }

    #[test]
    fn a_value_replaces_another_form_of_itself() {
        let mut document = Document::parse("[telegram]\ntoken = { env = 'A' }\n[providers.lan]").unwrap();
        document.set_text("telegram.token", "a\"\n[exec]");
        document.set_text("providers.lan.api_key", "k");
        let expected = "telegram.token = \"a\\\"\\n[exec]\"\nproviders.lan.api_key = 'k'";
        assert_eq!(document.to_string().parse::<toml::Table>().unwrap(), expected.parse().unwrap());
    }
}
