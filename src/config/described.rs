//! The one description of the settings: what each key means, with its kind, default and present value. The model reads
//! it, the page makes its forms from it, and questions about a change are worded by it.

#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::agents::inherited_key;
use super::document::{Document, key, quoted, within};
use super::revision::{self, FILE_ONLY};
use super::{Overlay, Settings};
use crate::types::text;

/// `keys.txt`, which the build script packs.
const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keys.deflate"));
/// A longer part of an address's path is taken for a key.
const LONGEST_WORD: usize = 11;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueKind {
    #[default]
    Text,
    Secret,
    Switch,
    Number,
    Dollars,
    /// A length of time, such as "30m".
    Time,
    Zone,
    Model,
    Host,
    Path,
    /// A web address.
    Address,
    /// Of a person or a group, as its channel spells it.
    Id,
    /// An id with its channel.
    Chat,
    Tool,
    /// A program and its arguments, as a list.
    Command,
    Choice,
}

const KINDS: [(&str, ValueKind); 15] = [
    ("text", ValueKind::Text),
    ("secret", ValueKind::Secret),
    ("switch", ValueKind::Switch),
    ("number", ValueKind::Number),
    ("dollars", ValueKind::Dollars),
    ("time", ValueKind::Time),
    ("zone", ValueKind::Zone),
    ("model", ValueKind::Model),
    ("host", ValueKind::Host),
    ("path", ValueKind::Path),
    ("address", ValueKind::Address),
    ("id", ValueKind::Id),
    ("chat", ValueKind::Chat),
    ("tool", ValueKind::Tool),
    ("command", ValueKind::Command),
];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Setting {
    /// Dotted. `*` stands for a name of the owner's choice.
    pub key: String,
    pub kind: ValueKind,
    pub is_list: bool,
    /// Each word that it takes, with what that means.
    pub choices: Vec<(String, String)>,
    /// TOML, or words in brackets. Empty if there is none.
    pub default: String,
    /// Such as "the time zone".
    pub title: String,
    /// More about it, for whoever writes its value.
    pub note: String,
    /// What setting it, turning it on or adding to it risks. It may be empty.
    pub risk: String,
    /// As TOML, if it is set or follows from other keys. A secret has none.
    pub value: Option<String>,
    pub is_set: bool,
    pub is_file_only: bool,
    /// With `{}` for the value.
    #[serde(skip)]
    pub(super) question: String,
}

/// Every key, with `*` for names.
pub(super) struct Descriptions(Vec<Setting>);

impl Descriptions {
    pub fn load() -> Self {
        let bytes = miniz_oxide::inflate::decompress_to_vec(PACKED).unwrap_or_default();
        let (text, mut all, mut tables) = (String::from_utf8_lossy(&bytes), Vec::<Setting>::new(), Vec::new());
        for line in text.lines() {
            if let Some(list) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                tables = list.split(", ").map(|table| table.split_once('=').unwrap_or((table, ""))).collect();
            } else if let Some((mark @ ("?" | "!"), words)) = line.split_once(' ') {
                for (setting, (_, subject)) in all.iter_mut().rev().zip(tables.iter().rev()) {
                    *(if mark == "?" { &mut setting.question } else { &mut setting.risk }) =
                        words.replace('$', subject);
                }
            } else {
                all.extend(tables.iter().filter_map(|(table, subject)| Setting::parse(table, subject, line)));
            }
        }
        Self(all)
    }

    /// The description of one key, whose names are worded by `name`. A secret's source counts as the secret.
    pub fn find(&self, dotted: &str, name: &dyn Fn(&str) -> String) -> Option<Setting> {
        let usual = inherited_key(dotted);
        let parts = segments(usual.as_deref().unwrap_or(dotted));
        let (setting, names) = self.0.iter().find_map(|setting| {
            let pattern = segments(&setting.key);
            let fits =
                pattern.len() == parts.len() || setting.kind == ValueKind::Secret && pattern.len() + 1 == parts.len();
            Some((setting, names_in(&pattern, &parts).filter(|_| fits)?))
        })?;
        let mut found = Setting { key: dotted.to_owned(), ..setting.clone() };
        for words in [&mut found.title, &mut found.question, &mut found.risk] {
            // In one pass, since a name may hold a star.
            let named = |at: usize| names.get(at).map_or_else(String::new, |it| name(it));
            let pieces: Vec<_> = words.split("**").map(|piece| piece.replace('*', &named(0))).collect();
            *words = pieces.join(&named(1));
        }
        if usual.is_some() {
            found.title += &format!(" (for the agent {} only)", segments(dotted).get(1).unwrap_or(&""));
            found.question.clear();
        }
        Some(found)
    }
}

impl Setting {
    fn parse(table: &str, subject: &str, line: &str) -> Option<Self> {
        let mut columns = line.split('|').map(str::trim);
        let (name, kind, default, words) = (columns.next()?, columns.next()?, columns.next()?, columns.next()?);
        let (item, (title, note)) =
            (kind.trim_start_matches("list of "), words.split_once(". ").unwrap_or((words, "")));
        let choices = item.split(", ").filter_map(|choice| choice.split_once('='));
        let key = if table.is_empty() { name.to_owned() } else { format!("{table}.{name}") };
        Some(Self {
            kind: KINDS.iter().find(|(word, _)| *word == item).map_or(ValueKind::Choice, |(_, kind)| *kind),
            is_list: item != kind,
            choices: choices.map(|(word, meaning)| (word.to_owned(), meaning.to_owned())).collect(),
            default: default.to_owned(),
            title: title.replace('$', subject),
            note: note.to_owned(),
            is_file_only: FILE_ONLY.iter().any(|outer| within(&key, outer)),
            key,
            ..Self::default()
        })
    }
}

impl Setting {
    /// What the model may know of an address or a program, whose query, path or arguments may hold a key.
    pub(super) fn less_keys(&self, toml: &str) -> Option<String> {
        let address = toml.trim_matches(['"', '\'']);
        match self.kind {
            ValueKind::Command => Some(format!("[{}, …]", revision::items(toml).first().map_or("", String::as_str))),
            ValueKind::Address => {
                let parts = address.split(['?', '#']).next().unwrap_or_default().split('/').enumerate();
                // The third part is the host.
                let words = parts.take_while(|(place, part)| *place < 3 || part.len() <= LONGEST_WORD);
                let kept = words.map(|(_, part)| part).collect::<Vec<_>>().join("/");
                Some(if kept == address { kept } else { kept + "/…" })
            }
            _ => None,
        }
    }
}

/// One line, for the model.
impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.key)?;
        match &self.value {
            None if self.is_set => out.write_str(" is set")?,
            None => {}
            Some(value) => write!(out, " = {}", self.less_keys(value).unwrap_or_else(|| text::line(value, 600)))?,
        }
        let choices: Vec<_> = self.choices.iter().map(|(word, meaning)| format!("\"{word}\": {meaning}")).collect();
        let kind = KINDS.iter().find(|(_, kind)| *kind == self.kind).map_or(choices.join(", "), |it| it.0.to_owned());
        write!(out, " [{}{kind}", if self.is_list { "list of " } else { "" })?;
        if !self.default.is_empty() {
            write!(out, "; default {}", self.default)?;
        }
        write!(out, "{}]: {}.", if self.is_file_only { "; only in the file" } else { "" }, self.title)?;
        if self.note.is_empty() { Ok(()) } else { write!(out, " {}.", self.note) }
    }
}

impl Settings {
    /// Every key, in an order fit for reading. One in a table of names comes with `*`, and then for each name in use.
    pub fn described(&self) -> Vec<Setting> {
        let (descriptions, document) = (Descriptions::load(), self.in_force());
        let written: Vec<_> = document.under("").map(|(key, _)| segments(key)).collect();
        let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
        let mut add = |key: String| {
            let Some(mut setting) = descriptions.find(&key, &|name| name.trim_matches('"').to_owned()) else { return };
            let value = document.under(&key).next().map(|(_, value)| value.to_owned());
            (setting.is_set, setting.value) = (value.is_some(), value.filter(|_| setting.kind != ValueKind::Secret));
            all.extend(seen.insert(key).then_some(setting));
        };
        for Setting { key, .. } in &descriptions.0 {
            add(key.clone());
            let pattern = segments(key);
            let Some(last_name) = pattern.iter().rposition(|part| *part == "*") else { continue };
            let (table, rest) = pattern.split_at(last_name + 1);
            // Among the names of webhooks is the key `token`.
            let is_named = |parts: &&Vec<&str>| names_in(table, parts).is_some() && parts.len() > table.len();
            let is_whole = |parts: &&Vec<&str>| rest.is_empty() && names_in(table, parts).is_some();
            for parts in written.iter().filter(|parts| is_named(parts) || is_whole(parts)) {
                add([&parts[..table.len()], rest].concat().join("."));
            }
        }
        document.under("agents").for_each(|(key, _)| add(key.to_owned()));
        all
    }

    /// The description of one key, without its value.
    pub fn description(dotted: &str) -> Option<Setting> {
        Descriptions::load().find(dotted, &str::to_owned)
    }

    /// What the file and the chat have set, and what follows from that and from the environment.
    pub(super) fn in_force(&self) -> Document {
        let mut document = Overlay::of(self).applied(self);
        let media = &self.media;
        let models = [
            ("agent.model", &self.agent.model),
            ("media.transcription_model", &media.transcription_model),
            ("media.speech_model", &media.speech_model),
            ("media.image_generation_model", &media.image_generation_model),
        ];
        for (key, model) in models {
            model.iter().for_each(|model| document.set_text(key, &model.to_string()));
        }
        self.timezone
            .iana_name()
            .filter(|_| self.knows_timezone)
            .into_iter()
            .for_each(|zone| document.set_text("timezone", zone));
        for (name, _) in self.providers.iter().filter(|(_, provider)| !provider.api_keys.is_empty()) {
            document.set(&format!("providers.{}.api_key", key(name)), quoted(""));
        }
        document
    }
}

/// What stands for the stars of `pattern`, if `parts` begin with it.
fn names_in<'a>(pattern: &[&str], parts: &[&'a str]) -> Option<Vec<&'a str>> {
    let pairs = || pattern.iter().zip(parts);
    let fits = parts.len() >= pattern.len() && pairs().all(|(wanted, part)| *wanted == "*" || wanted == part);
    fits.then(|| pairs().filter(|(wanted, _)| **wanted == "*").map(|(_, part)| *part).collect())
}

/// The names of a dotted key in its plain spelling, each with its quotes.
fn segments(dotted: &str) -> Vec<&str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends_name = |c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == '.' && !is_quoted
    };
    dotted.split(ends_name).collect()
}
