//! Walks the parsed TOML for the sections. Problems are collected on the way, so a section is one line a key and the
//! owner sees them all at once. Derived visitors would cost more binary and know no near misses.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use super::error::ValueError;
use super::error::{ConfigError, Problem, suggest};
use super::{Secret, Settings, document, paths};
use crate::types::{ModelRef, text};

/// Each costs a pass over the file, to find its line.
const MOST_PROBLEMS: usize = 100;
/// In one table. Agents, providers and the like are each checked against the others.
const MOST_NAMES: usize = 500;

/// Looks up an environment variable. A blank one counts as unset.
pub type Variables = fn(&str) -> Option<String>;

/// What reading a file leaves behind for later questions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Of the file alone.
    pub text: Secret,
    pub path: PathBuf,
    pub programs: BTreeSet<PathBuf>,
    pub secrets: Vec<(String, Secret)>,
    /// Keys of the overlay that did not fit the file.
    pub left_out: Vec<String>,
    /// A hash of each key's value.
    pub digests: BTreeMap<String, u64>,
    /// The folders that commands can write.
    pub writable: Vec<PathBuf>,
    /// The models that are in the settings with nobody having chosen them.
    pub defaults: BTreeSet<ModelRef>,
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub text: &'a str,
    pub path: &'a Path,
    pub variable: Variables,
    /// Given by `/secret`.
    pub secrets: &'a BTreeMap<String, String>,
    /// Unless the text names another.
    pub state_dir: &'a Path,
    /// The text is a proposal. Its secrets are not learned, or a model could choose what owners are not shown.
    pub rehearsal: bool,
}

pub fn parse(input: Input) -> Result<Settings, ConfigError> {
    parse_file(&File::new(input, true))
}

/// For text that the owner never sees, so that line numbers would mislead.
pub fn parse_generated(input: Input) -> Result<Settings, ConfigError> {
    parse_file(&File::new(input, false))
}

/// Reads one table, and runs and opens nothing that the rest names.
pub fn parse_section<T>(input: Input, name: &'static str, read: fn(&mut Table) -> T) -> Result<T, ConfigError> {
    let file = File::new(input, true);
    let failure = |problems| ConfigError { file: input.path.to_owned(), problems };
    let document = DeTable::parse(input.text).map_err(|error| failure(vec![file.syntax_problem(&error)]))?;
    let mut root = Table::new(&file, Some(document.get_ref()), String::new(), None);
    let section = if name.is_empty() { read(&mut root) } else { root.section(name, read) };
    let problems = file.notes.take().problems;
    if problems.is_empty() { Ok(section) } else { Err(failure(problems)) }
}

pub fn state_dir(input: Input) -> PathBuf {
    let named = parse_section(input, "", |root| root.get("state_dir"));
    named.ok().flatten().unwrap_or_else(|| input.state_dir.to_owned())
}

fn parse_file(file: &File) -> Result<Settings, ConfigError> {
    let Input { text, path, state_dir, .. } = file.input;
    let failure = |problems| ConfigError { file: path.to_owned(), problems };
    let document = DeTable::parse(text).map_err(|error| failure(vec![file.syntax_problem(&error)]))?;
    let mut root = Table::new(file, Some(document.get_ref()), String::new(), None);
    let settings = Settings::read(&mut root, state_dir.to_owned());
    root.finish();
    if let Err(message) = file.keep_private(path) {
        root.reject("", &message);
    }
    let Notes { problems, warnings, private_paths, mut record } = file.notes.take();
    if !problems.is_empty() {
        return Err(failure(problems));
    }
    (record.text, record.path) = (Secret::unlisted(text), path.to_owned());
    let settings = Settings { path: Some(path.to_owned()), warnings, private_paths, record, ..settings };
    if let Err(message) = settings.check_grants() {
        root.reject("exec", &message);
    }
    for id in settings.agents.others() {
        if let Err(message) = settings.of_agent(id).check_grants() {
            root.child("agents").reject(id, &message);
        }
    }
    let problems = file.notes.take().problems;
    if problems.is_empty() { Ok(settings) } else { Err(failure(problems)) }
}

/// The file being read.
pub struct File<'a> {
    pub(super) input: Input<'a>,
    pub variable: Variables,
    numbered: bool,
    notes: RefCell<Notes>,
}

#[derive(Default)]
struct Notes {
    problems: Vec<Problem>,
    warnings: Vec<String>,
    private_paths: Vec<PathBuf>,
    record: Record,
}

impl<'a> File<'a> {
    fn new(input: Input<'a>, numbered: bool) -> Self {
        Self { input, variable: input.variable, numbered, notes: RefCell::default() }
    }

    /// A variable that holds a secret. Only these can be given from the chat, or it could choose root's `PATH`.
    pub fn secret_variable(&self, name: &str) -> Option<String> {
        self.input.secrets.get(name).cloned().or_else(|| (self.variable)(name))
    }

    pub fn folder(&self) -> &Path {
        self.input.path.parent().unwrap_or(self.input.path)
    }

    pub fn resolve(&self, path: &str) -> Result<PathBuf, ValueError> {
        paths::resolve(path, self.folder(), self.variable)
    }

    pub fn add_writable(&self, folders: &[PathBuf]) {
        self.notes.borrow_mut().record.writable.extend_from_slice(folders);
    }

    pub fn note_default(&self, model: &ModelRef) {
        self.notes.borrow_mut().record.defaults.insert(model.clone());
    }

    pub fn refuse_writable(&self, path: &Path) -> Result<(), ValueError> {
        if paths::passes_through(path, &self.notes.borrow().record.writable) {
            return Err(ValueError::Writable(path.to_owned()));
        }
        Ok(())
    }

    pub fn runs_unconfined(&self, path: &Path) -> Result<(), ValueError> {
        if path.is_file() {
            self.notes.borrow_mut().record.programs.insert(path.to_owned());
        }
        self.refuse_writable(path)
    }

    pub fn keep_private(&self, path: &Path) -> Result<(), ValueError> {
        self.notes.borrow_mut().private_paths.push(path.to_owned());
        self.refuse_writable(path)
    }

    fn line(&self, offset: usize) -> Option<usize> {
        self.numbered.then(|| self.input.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1)
    }

    fn complain(&self, offset: Option<usize>, key: &str, message: &str, is_unknown_key: bool) {
        if self.notes.borrow().problems.len() == MOST_PROBLEMS {
            return;
        }
        let problem =
            Problem { is_unknown_key, ..Problem::new(offset.and_then(|offset| self.line(offset)), key, message) };
        let problems = &mut self.notes.borrow_mut().problems;
        // A key is read again for each agent that inherits it.
        let inherited = |known: &Problem| known.line == problem.line && known.message == problem.message;
        if !(problems.contains(&problem) || key.starts_with("agents") && problems.iter().any(inherited)) {
            problems.insert(problems.partition_point(|earlier| earlier.line <= problem.line), problem);
        }
    }

    fn warn(&self, offset: Option<usize>, key: &str, message: &str) {
        let problem = Problem::new(offset.and_then(|offset| self.line(offset)), key, message);
        self.notes.borrow_mut().warnings.push(problem.describe(self.input.path));
    }

    fn syntax_problem(&self, error: &toml::de::Error) -> Problem {
        let line = error.span().and_then(|span| self.line(span.start));
        let source = line.and_then(|line| self.input.text.lines().nth(line - 1)).unwrap_or_default();
        let is_key = |key: &&str| key.len() <= 24 && key.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        let key = source.split_once('=').map(|(key, _)| key.trim()).filter(is_key).unwrap_or_default();
        let hint = if text::is_garbled(source) {
            "; save the file as UTF-8"
        } else if source.contains(['“', '”', '„', '‘', '’']) {
            "; use straight quotes (\"), not curly ones"
        } else if source.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
            "; the line holds an invisible character, so type it afresh"
        } else if source.starts_with("```") {
            "; remove the ``` lines that came along with the copy"
        } else if key.is_empty() || source.contains(['"', '\'']) {
            ""
        } else if source.contains('[') {
            "; a list has commas between its items, and text goes in \"quotes\""
        } else {
            "; text goes in \"quotes\""
        };
        Problem::new(line, key, &format!("not valid TOML: {}{hint}", error.message()))
    }
}

/// A type that a key can have.
pub trait Field: Sized {
    fn read(value: &Value) -> Result<Self, ValueError>;
}

pub struct Value<'a> {
    pub file: &'a File<'a>,
    pub toml: &'a DeValue<'a>,
    key: String,
    offset: usize,
}

impl<'a> Value<'a> {
    /// Without the spaces that come along when pasting.
    pub fn text(&self) -> Option<&'a str> {
        self.toml.as_str().map(str::trim)
    }

    /// `expected` completes "expected ...".
    pub fn text_as<T>(&self, parse: impl FnOnce(&str) -> Option<T>, expected: &'static str) -> Result<T, ValueError> {
        self.text().and_then(parse).ok_or(ValueError::Expected(expected))
    }

    /// Written with or without quotes.
    pub fn integer(&self) -> Option<i64> {
        match self.toml {
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok(),
            _ => self.text()?.parse().ok(),
        }
    }

    /// For enums.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ValueError> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let word = self.text().unwrap_or_default();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found
            .map(|(_, choice)| *choice)
            .ok_or_else(|| ValueError::Unknown { what: "value", hint: suggest(word, &names) })
    }

    /// Counts `content` as part of this key's value, for `Settings::changed_keys`.
    pub fn digest(&self, content: &str) {
        let digests = &mut self.file.notes.borrow_mut().record.digests;
        let digest = digests.entry(self.key.clone()).or_default();
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(*digest);
        hasher.write(content.as_bytes());
        *digest = hasher.finish();
    }

    pub fn mark_secret(&self, secret: &Secret) {
        self.file.notes.borrow_mut().record.secrets.push((self.key.clone(), secret.clone()));
    }

    fn new(file: &'a File<'a>, key: String, toml: &'a Spanned<DeValue<'a>>) -> Self {
        Self { file, toml: toml.get_ref(), key, offset: toml.span().start }
    }

    fn parse<T: Field>(&self) -> Option<T> {
        let read = if self.text().is_some_and(text::is_garbled) { Err(ValueError::Garbled) } else { T::read(self) };
        read.map_err(|error| self.file.complain(Some(self.offset), &self.key, &error.to_string(), false)).ok()
    }
}

/// One table. Any key that its section does not ask for is an error.
pub struct Table<'a> {
    pub file: &'a File<'a>,
    entries: Option<&'a DeTable<'a>>,
    /// Where a key is looked for if `entries` lacks it.
    inherited: Option<&'a DeTable<'a>>,
    name: String,
    offset: Option<usize>,
    asked: Vec<&'a str>,
}

impl<'a> Table<'a> {
    /// `None` if the key is absent or wrong. A wrong one fails the whole file, so any default will do.
    pub fn get<T: Field>(&mut self, key: &'a str) -> Option<T> {
        #[cfg(test)]
        self.note_asked::<T>(key, false);
        self.value(key)?.parse()
    }

    /// A list, or one value without brackets.
    pub fn list<T: Field>(&mut self, key: &'a str) -> Vec<T> {
        #[cfg(test)]
        self.note_asked::<T>(key, true);
        self.items(key).iter().filter_map(Value::parse).collect()
    }

    /// An absent table reads as an empty one.
    pub fn section<T>(&mut self, key: &'a str, read: impl FnOnce(&mut Table<'a>) -> T) -> T {
        let mut table = self.child(key);
        let section = read(&mut table);
        table.finish();
        section
    }

    /// The keys that are there, for a table whose names are the owner's choice.
    pub fn names(&self) -> Vec<&'a str> {
        self.entries.into_iter().flatten().map(|(key, _)| key.get_ref().as_ref()).collect()
    }

    pub fn is_present(&self) -> bool {
        self.entries.is_some()
    }

    pub fn has(&self, key: &str) -> bool {
        self.find(key).is_some()
    }

    /// Fails the file, pointing at the key, or at the table if the key is absent.
    pub fn reject(&self, key: &str, why: &(impl Display + ?Sized)) {
        self.file.complain(self.offset_of(key), &self.dotted(key), &why.to_string(), false);
    }

    pub fn warn(&self, key: &str, message: &str) {
        self.file.warn(self.offset_of(key), &self.dotted(key), message);
    }

    /// From now on, a key that is absent is taken from `usual`.
    pub(super) fn or(&mut self, usual: &Self) -> &mut Self {
        self.inherited = usual.entries;
        self
    }

    fn new(file: &'a File<'a>, entries: Option<&'a DeTable<'a>>, name: String, offset: Option<usize>) -> Self {
        Self { file, entries, inherited: None, name, offset, asked: Vec::new() }
    }

    #[cfg(test)]
    fn note_asked<T>(&self, key: &str, is_list: bool) {
        let kind = (std::any::type_name::<T>(), is_list);
        super::described::tests::ASKED.with_borrow_mut(|asked| asked.insert(self.dotted(key), kind));
    }

    fn find(&self, key: &str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.entries.into_iter().chain(self.inherited).find_map(|entries| entries.get(key))
    }

    fn offset_of(&self, key: &str) -> Option<usize> {
        self.find(key).map(|value| value.span().start).or(self.offset)
    }

    fn dotted(&self, key: &str) -> String {
        if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) }
    }

    fn value(&mut self, key: &'a str) -> Option<Value<'a>> {
        self.asked.push(key);
        let toml = self.find(key)?;
        let value = Value::new(self.file, self.dotted(key), toml);
        // Not as it is spelt, since a change from the chat spells the whole file anew.
        value.digest(&document::inline(self.file.input.text, toml));
        Some(value)
    }

    fn items(&mut self, key: &'a str) -> Vec<Value<'a>> {
        let Some(value) = self.value(key) else { return Vec::new() };
        match value.toml {
            DeValue::Array(items) => items.iter().map(|item| Value::new(self.file, value.key.clone(), item)).collect(),
            _ => vec![value],
        }
    }

    /// Unlike `section`, it does not check for unknown keys.
    pub(super) fn child(&mut self, key: &'a str) -> Self {
        self.asked.push(key);
        let mut entries = self.find(key).and_then(|value| value.get_ref().as_table());
        if self.has(key) && entries.is_none() {
            self.reject(key, &format!("expected a table, with its keys under the line [{}]", self.dotted(key)));
        } else if entries.take_if(|entries| entries.len() > MOST_NAMES).is_some() {
            self.reject(key, &format!("a table can have {MOST_NAMES} keys at most"));
        }
        Self::new(self.file, entries, self.dotted(key), self.offset_of(key))
    }

    fn finish(&self) {
        for key in self.names().into_iter().filter(|key| !self.asked.contains(key)) {
            // The commonest slip in TOML is a key under the wrong heading, which no near miss would explain.
            let hint = match key {
                "state_dir" | "timezone" => "it belongs above the first [table]".into(),
                "model" | "fallbacks" => "it belongs under [agent]".into(),
                "api_key" | "base_url" => "it belongs under [providers.NAME]".into(),
                _ => suggest(key, &self.asked),
            };
            self.file.complain(self.offset_of(key), &self.dotted(key), &format!("unknown key; {hint}"), true);
        }
    }
}
