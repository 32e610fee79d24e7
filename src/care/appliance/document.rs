//! A settings file that can be changed key by key and written out again. The crate's own writer would add more to
//! the binary than all of this.

use std::collections::BTreeMap;
use std::fmt;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Each value as TOML, by its section and its dotted key there. Keys above the first section have the section "".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document(BTreeMap<String, BTreeMap<String, String>>);

impl Document {
    pub fn parse(text: &str) -> Option<Document> {
        let mut document = Document::default();
        for (name, value) in DeTable::parse(text).ok()?.get_ref() {
            let name = key(name.get_ref());
            match value.get_ref().as_table() {
                Some(table) => flatten(text, "", table, document.0.entry(name).or_default()),
                None => drop(document.0.entry(String::new()).or_default().insert(name, inline(text, value))),
            }
        }
        Some(document)
    }

    pub fn set(&mut self, section: &str, key: &str, text: &str) {
        self.remove(section, key);
        self.0.entry(section.to_owned()).or_default().insert(key.to_owned(), quoted(text));
    }

    /// Takes out the key with whatever is inside it, and its section if nothing else is there.
    pub fn remove(&mut self, section: &str, key: &str) {
        let inside = |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'));
        let Some(entries) = self.0.get_mut(section) else { return };
        entries.retain(|other, _| other != key && !inside(other, key) && !inside(key, other));
        if entries.is_empty() {
            self.0.remove(section);
        }
    }

    pub fn has_section(&self, section: &str) -> bool {
        self.0.contains_key(section)
    }
}

impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "# Rewritten, without comments, when the boot partition gives a new setting.")?;
        for (section, entries) in &self.0 {
            if !section.is_empty() {
                writeln!(out, "\n[{section}]")?;
            }
            entries.iter().try_for_each(|(key, value)| writeln!(out, "{key} = {value}"))?;
        }
        Ok(())
    }
}

fn flatten(text: &str, prefix: &str, table: &DeTable, entries: &mut BTreeMap<String, String>) {
    for (name, value) in table {
        let dotted = format!("{prefix}{}", key(name.get_ref()));
        match value.get_ref().as_table() {
            Some(inner) if !inner.is_empty() => flatten(text, &format!("{dotted}."), inner, entries),
            _ => drop(entries.insert(dotted, inline(text, value))),
        }
    }
}

fn inline(text: &str, value: &Spanned<DeValue>) -> String {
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

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if bare { name.to_owned() } else { quoted(name) }
}

/// A JSON string is a TOML string, but for one character.
fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default().replace('\u{7f}', "\\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_means_the_same_when_written_again() {
        let text = r#"
            timezone = 'a\b'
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
        document.set("telegram", "token", "a\"\n[exec]");
        document.set("providers", "lan.api_key", "k");
        let expected = "telegram.token = \"a\\\"\\n[exec]\"\nproviders.lan.api_key = 'k'";
        assert_eq!(document.to_string().parse::<toml::Table>().unwrap(), expected.parse().unwrap());
    }
}
