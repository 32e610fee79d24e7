//! Changes made from the chat. They lie over the settings file, which is never rewritten.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::agents::inherited_key;
use super::document::{Document, overlap, quoted, within};
use super::reader::{self, Input};
use super::revision::{self, Edit, Revision, Verb};
use super::{ChangeError, ConfigError, Secret, Settings, paths, source};
use crate::host::disk;
use crate::types::{Address, text};

pub(super) const NAME: &str = "overlay.json";
const UNDO_STEPS: usize = 10;
const LARGEST_LAYER: usize = 32 * 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overlay {
    now: Layer,
    /// Oldest first.
    earlier: Vec<Layer>,
    /// Who must be reached with these settings for them to stay.
    pub on_trial: Option<Address>,
    /// The fingerprint of the message that last changed it.
    pub cause: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Layer {
    entries: Vec<Entry>,
    /// They stand in for environment variables.
    secrets: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    edit: Edit,
    /// A fingerprint of what the file said at the time. Once the file says something else, it has the last word.
    over: u64,
}

impl Overlay {
    fn read(state_dir: &Path) -> io::Result<Self> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file = match File::options().read(true).custom_flags(flags.bits()).open(state_dir.join(NAME)) {
            Err(_) if !state_dir.join(NAME).exists() => return Ok(Self::default()),
            opened => opened?,
        };
        let text = paths::read_text(file, ((UNDO_STEPS + 2) * LARGEST_LAYER) as u64)?;
        serde_json::from_str(&text).map_err(|_| io::Error::other("it is damaged"))
    }

    /// Without the entries that are not in force.
    pub fn of(settings: &Settings) -> Self {
        let (mut overlay, file) = (Self::read(&settings.state_dir).unwrap_or_default(), settings.file());
        overlay.now.entries.retain(|entry| entry.holds(&file) && !settings.record.left_out.contains(&entry.edit.key));
        overlay
    }

    pub fn save(&self, state_dir: &Path) -> Result<(), ChangeError> {
        let json = serde_json::to_vec(self).unwrap_or_default();
        disk::write(&state_dir.join(NAME), disk::PRIVATE, &json).map_err(ChangeError::NotSaved)
    }

    pub fn revised(mut self, settings: &Settings, revision: &Revision) -> Self {
        self.keep_for_undo();
        self.apply(&settings.file(), revision);
        self
    }

    /// `name` is a variable's name, or the dotted key of a secret.
    pub fn with_secret(mut self, settings: &Settings, name: &str, secret: &Secret) -> Result<Self, ChangeError> {
        self.keep_for_undo();
        let variable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
        self.now.secrets.insert(variable.clone(), secret.expose().to_owned());
        if name.contains('.') {
            let reference = format!("{{env = {}}}", quoted(&variable));
            self.apply(&settings.file(), &Revision::typed(Verb::Set, name, &reference)?);
        }
        Ok(self)
    }

    pub fn without_secret(mut self, variable: &str) -> Self {
        self.now.secrets.remove(variable);
        self
    }

    /// Takes the value of `variable` away from every other name that the chat gave it.
    pub fn with_only_holder(mut self, variable: &str) -> Self {
        let Layer { entries, secrets } = &mut self.now;
        let value = secrets.get(variable).cloned();
        for (name, _) in secrets.extract_if(.., |name, held| name != variable && Some(&*held) == value.as_ref()) {
            entries.retain(|entry| entry.edit.value != quoted(&name));
        }
        self
    }

    /// It tells these changes from others, and is too short to tell anything of a secret among them.
    pub fn mark(&self) -> String {
        format!("{:04x}", text::fingerprint(&serde_json::to_string(&self.now).unwrap_or_default()) & 0xffff)
    }

    pub fn undone(mut self) -> Option<Self> {
        Some(Self { now: self.earlier.pop()?, earlier: self.earlier, ..Self::default() })
    }

    pub fn without_secrets(self, settings: &Settings) -> Self {
        let entries = self.now.entries.into_iter().filter(|entry| {
            let key = &entry.edit.key;
            !settings.is_secret(key.strip_suffix(".env").unwrap_or(key))
        });
        Self { now: Layer { entries: entries.collect(), ..Layer::default() }, ..Self::default() }
    }

    pub(super) fn applied(&self, settings: &Settings) -> Document {
        self.now.over(&settings.file())
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.now.secrets.keys().map(String::as_str)
    }

    /// The settings that this overlay gives in place of the one that `settings` has.
    pub fn settle(&self, settings: &Settings) -> Result<Settings, ChangeError> {
        self.parse(settings, false)
    }

    /// Checks a revision that no owner has approved yet.
    pub fn rehearse(settings: &Settings, revision: &Revision) -> Result<(), ChangeError> {
        let revised = Self::of(settings).revised(settings, revision).parse(settings, true)?;
        if let Some(idle) = revised.idle_grants().iter().find(|idle| !idle.is_in(settings)) {
            return Err(ChangeError::IdleGrant(idle.sentence()));
        }
        match revision.0.iter().find(|edit| edit.verb != Verb::Unset && revised.is_secret(&edit.key)) {
            Some(Edit { key, .. }) => Err(ChangeError::Secret(key.clone())),
            None => Ok(()),
        }
    }

    fn parse(&self, settings: &Settings, rehearsal: bool) -> Result<Settings, ChangeError> {
        if serde_json::to_vec(&self.now).is_ok_and(|json| json.len() > LARGEST_LAYER) {
            return Err(ChangeError::TooMuch);
        }
        let input = Input {
            text: settings.record.text.expose(),
            path: &settings.record.path,
            variable: source::variable,
            secrets: &BTreeMap::new(),
            state_dir: &settings.state_dir,
            rehearsal,
        };
        let revised = self.now.parse(input)?;
        Ok(Settings { path: settings.path.clone(), ..revised })
    }

    fn keep_for_undo(&mut self) {
        self.earlier.push(self.now.clone());
        self.earlier.drain(..self.earlier.len().saturating_sub(UNDO_STEPS));
    }

    fn apply(&mut self, file: &Document, revision: &Revision) {
        for edit in &revision.0 {
            let (key, document) = (edit.key.clone(), self.now.over(file));
            let over = fingerprint(file, &key);
            // It stays a change to the inherited list, so that the agent goes on following that list.
            if edit.is_relative() && inherited_key(&key).is_some() && value_of(&self.now.set_over(file), &key).is_none()
            {
                self.now
                    .entries
                    .retain(|it| !it.edit.is_relative() || it.edit.key != key || it.edit.value != edit.value);
                self.now.entries.push(Entry { edit: edit.clone(), over });
                continue;
            }
            let value = edit.outcome(value_of(&document, &key));
            let verb = if value.is_some() { Verb::Set } else { Verb::Unset };
            self.now.entries.retain(|entry| !within(&entry.edit.key, &key));
            self.now.entries.push(Entry { edit: Edit { key, verb, value: value.unwrap_or_default() }, over });
        }
    }
}

impl Entry {
    fn holds(&self, file: &Document) -> bool {
        self.over == fingerprint(file, &self.edit.key) && self.edit.check().is_ok()
    }
}

impl Layer {
    fn over(&self, file: &Document) -> Document {
        let mut document = self.set_over(file);
        for Entry { edit, .. } in self.entries.iter().filter(|entry| entry.edit.is_relative() && entry.holds(file)) {
            let now = value_of(&document, &edit.key).or_else(|| value_of(&document, &inherited_key(&edit.key)?));
            edit.outcome(now).into_iter().for_each(|list| document.set(&edit.key, list));
        }
        document
    }

    /// Without the changes to inherited lists.
    fn set_over(&self, file: &Document) -> Document {
        let mut document = file.clone();
        for Entry { edit, .. } in self.entries.iter().filter(|entry| !entry.edit.is_relative() && entry.holds(file)) {
            match edit.outcome(None) {
                Some(value) => document.set(&edit.key, value),
                None => document.remove(&edit.key),
            }
        }
        document
    }

    fn parse(&self, input: Input) -> Result<Settings, ConfigError> {
        let input = Input { secrets: &self.secrets, ..input };
        self.secrets.values().for_each(|secret| drop(Secret::new(secret)));
        let Some(file) = Document::parse(input.text).filter(|_| !self.entries.is_empty()) else {
            return reader::parse(input);
        };
        let mut settings = reader::parse_generated(Input { text: &self.over(&file).to_string(), ..input })?;
        settings.record.text = Secret::unlisted(input.text);
        Ok(settings)
    }
}

/// The file with its overlay. A change that no longer fits, after an edit or an upgrade, is left out and named.
pub(super) fn load(input: Input) -> Result<Settings, ConfigError> {
    let state_dir = reader::state_dir(input);
    let (mut layer, mut trouble) = match Overlay::read(&state_dir) {
        Ok(overlay) => (overlay.now, None),
        Err(error) => (Layer::default(), Some(format!("{}: {error}", state_dir.join(NAME).display()))),
    };
    let (mut left_out, mut first_error) = (Vec::new(), None);
    loop {
        let error = match layer.parse(input) {
            Ok(mut settings) => {
                (settings.overlay_problem, settings.record.left_out) = (trouble, left_out);
                return Ok(settings);
            }
            Err(mut error) if layer.entries.is_empty() => {
                // What is wrong only for lack of the overlay is no mistake in the file.
                let was_wrong = |key: &Option<String>| {
                    first_error
                        .as_ref()
                        .is_none_or(|first: &ConfigError| first.problems.iter().any(|it| it.key == *key))
                };
                if error.problems.iter().any(|problem| was_wrong(&problem.key)) {
                    error.problems.retain(|problem| was_wrong(&problem.key));
                }
                return Err(error);
            }
            Err(error) => error,
        };
        let mut keys = error.problems.iter().filter_map(|problem| problem.key.as_deref());
        let blamed = keys.find_map(|key| layer.entries.iter().rposition(|entry| overlap(&entry.edit.key, key)));
        let dropped = layer.entries.drain(blamed.map_or(0..layer.entries.len(), |index| index..index + 1));
        left_out.extend(dropped.map(|entry| entry.edit.key));
        trouble.get_or_insert(error.without_places());
        first_error.get_or_insert(error);
    }
}

fn value_of<'a>(document: &'a Document, key: &str) -> Option<&'a str> {
    document.under("").find(|(found, _)| *found == key).map(|(_, value)| value)
}

fn fingerprint(file: &Document, key: &str) -> u64 {
    let around = file.under("").filter(|(other, value)| overlap(other, key) && *value != "{}");
    text::fingerprint(&around.map(|(key, value)| format!("{key}={value}\n")).collect::<String>())
}

impl Settings {
    pub const FROM_THE_CHAT: &str = "  # from the chat";

    /// What is set at and under a dotted key, less any secret.
    pub fn show(&self, key: &str) -> Result<String, ChangeError> {
        let key = if key.is_empty() { String::new() } else { revision::dotted(key)? };
        let (layer, mut shown) = (Overlay::of(self).now, String::new());
        for (key, value) in layer.over(&self.file()).under(&key) {
            let value = if self.is_secret(key) { "(secret)" } else { value };
            let from_chat = layer.entries.iter().any(|entry| entry.edit.key == key);
            writeln!(shown, "{key} = {value}{}", if from_chat { Self::FROM_THE_CHAT } else { "" }).ok();
        }
        Ok(shown.trim_end().to_owned())
    }

    fn is_secret(&self, key: &str) -> bool {
        let key = key.replace('"', "");
        self.record.secrets.iter().any(|(other, _)| *other == key)
    }

    fn file(&self) -> Document {
        Document::parse(self.record.text.expose()).unwrap_or_default()
    }
}
