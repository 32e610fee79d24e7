//! Settings that grow a key at a time, so that one which peaclaw refuses costs only itself.

use serde_json::Value;

use super::Report;
use crate::config::{Document, Source, toml_of};

pub struct Draft<'a> {
    source: &'a Source,
    present: Document,
    document: Document,
    added: Vec<String>,
    pub report: &'a mut Report,
}

impl<'a> Draft<'a> {
    pub fn new(source: &'a Source, present: Document, report: &'a mut Report) -> Self {
        Self { source, document: present.clone(), present, added: Vec::new(), report }
    }

    /// Null is no value.
    pub fn set(&mut self, key: &str, value: Value) {
        self.set_all(&[(key.to_owned(), value)]);
    }

    /// Keys that are valid only together.
    pub fn set_all(&mut self, entries: &[(String, Value)]) {
        let (mut next, mut keys) = (self.document.clone(), Vec::new());
        for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
            let (toml, present) = (toml_of(value), self.present.under(key).next());
            match present {
                None => {
                    next.set(key, toml);
                    keys.push(key.clone());
                }
                Some((_, present)) if present == toml || value.is_object() => {}
                Some(_) => self.report.leave(format!("{key}: your settings give it another value already.")),
            }
        }
        if !keys.is_empty() && self.accepts(&next, &keys.join(", ")) {
            self.document = next;
            self.added.append(&mut keys);
        }
    }

    /// Each item is tried by itself, so that one unknown name does not lose a whole list of denials.
    pub fn list(&mut self, key: &str, mut items: Vec<Value>) {
        items.retain(|item| {
            let mut next = self.document.clone();
            next.set(key, format!("[{}]", toml_of(item)));
            self.accepts(&next, &format!("{item} in {key}"))
        });
        self.set(key, if items.is_empty() { Value::Null } else { items.into() });
    }

    pub fn has(&self, key: &str) -> bool {
        self.document.under(key).next().is_some()
    }

    pub fn finish(self) -> Document {
        if !self.added.is_empty() {
            self.report.carry(format!("Settings: {}.", self.added.join(", ")));
        }
        self.document
    }

    fn accepts(&mut self, document: &Document, what: &str) -> bool {
        let parsed = self.source.parse(&document.to_string());
        parsed.map_err(|error| self.report.leave(format!("{what}: {}", error.without_places()))).is_ok()
    }
}
