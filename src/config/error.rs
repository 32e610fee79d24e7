//! What is wrong with a settings file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::Serialize;

use crate::types::{redact, text};

/// Enough to fix in one go, and short enough for a chat message.
const MOST_SHOWN: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    pub file: PathBuf,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
    #[serde(skip)]
    pub(super) is_unknown_key: bool,
}

/// What is wrong with one key's value. It never quotes the value, which might be a secret on the wrong line.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("unknown {what}; {hint}")]
    Unknown { what: &'static str, hint: String },
    #[error("{}", text::GARBLED)]
    Garbled,
    #[error("this host has no time zone database; install tzdata")]
    NoZones,
    #[error("HOME is not set; write the path in full")]
    NoHome,
    #[error("the model can write {0}; move it out of the workspace and the writable folders")]
    Writable(PathBuf),
    #[error("`{key}` under [exec] cannot grant {path}: {fault}")]
    Grant { key: &'static str, path: PathBuf, fault: String },
    #[error("the secret is empty; fill it in or remove the key")]
    EmptySecret,
    #[error("the secret has several lines; it must stand alone")]
    SeveralLines,
    #[error(r#"variables are not expanded in text; write {{ env = "NAME" }}"#)]
    Unexpanded,
    #[error("the environment variable {0} is not set")]
    UnsetVariable(String),
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("the program is not on PATH; give its full path, and each argument as a string of its own")]
    NotOnPath,
    #[error("{0} gave no secret: {1}")]
    ProgramFailed(PathBuf, io::Error),
}

/// Why a change from the chat was not made.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(r#"A list is written like ["a", "b"] or [1, 2], and a table like {{ name = "a" }}."#)]
    ListOrTable,
    #[error("expected an object with keys")]
    EmptyPatch,
    #[error("That value cannot be written as TOML.")]
    NotToml,
    #[error("That is not a key and a value.")]
    Misspelt,
    #[error("{0} is not a key. One looks like agent.model.")]
    NotAKey(String),
    #[error("`{0}` can be changed only in the settings file.")]
    FileOnly(&'static str),
    #[error("A secret from a file or a program can be set only in the settings file. Use /secret.")]
    SecretSource,
    #[error("{0} is a secret. The owner gives it with /secret {0} VALUE.")]
    Secret(String),
    #[error("No grant was made: {0}.")]
    IdleGrant(String),
    #[error("The changes made from the chat may take 32 KB in all. Put this in the settings file.")]
    TooMuch,
    #[error("{}", .0.without_places())]
    Unusable(#[from] ConfigError),
    #[error("I could not save that: {0}.")]
    NotSaved(io::Error),
}

impl ChangeError {
    /// What the reader said, if it did not know a key.
    pub fn unknown_key(&self) -> Option<String> {
        let Self::Unusable(error) = self else { return None };
        error.problems.iter().find(|problem| problem.is_unknown_key).map(Problem::without_place)
    }
}

impl Problem {
    /// Messages do not quote values. They are scrubbed as well, since a key may have been pasted where a name goes.
    pub(super) fn new(line: Option<usize>, key: &str, message: &str) -> Self {
        let clean = |words: &str| text::line(&redact::scrub(words), 400);
        Self { line, key: (!key.is_empty()).then(|| clean(key)), message: clean(message), is_unknown_key: false }
    }

    fn without_place(&self) -> String {
        format!("{}: {}", self.key.as_deref().unwrap_or("settings"), self.message)
    }

    /// As compilers put it: `FILE:LINE: KEY: MESSAGE`.
    pub(super) fn describe(&self, file: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!(" {key}:")).unwrap_or_default();
        format!("{}{line}:{key} {}", file.display(), self.message)
    }
}

impl ConfigError {
    /// For someone who never sees the file.
    pub fn without_places(&self) -> String {
        self.problems.iter().take(5).map(Problem::without_place).collect::<Vec<_>>().join(". ")
    }

    pub(super) fn whole_file(file: &Path, message: &str) -> Self {
        Self { file: file.to_owned(), problems: vec![Problem::new(None, "", message)] }
    }
}

impl std::error::Error for ConfigError {}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().take(MOST_SHOWN).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "\n" }, problem.describe(&self.file))?;
        }
        match self.problems.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

/// The candidate that `word` is probably a slip for.
pub(super) fn near_miss<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let plain = |word: &str| text::head(word, 64).to_lowercase().replace(['_', '-', '.'], "");
    let word = plain(word);
    let scored = candidates.iter().map(|candidate| {
        let name = plain(candidate);
        let distance = strsim::osa_distance(&word, &name);
        let part = word.len() >= 3 && name.len() >= 3 && (name.contains(&word) || word.contains(&name));
        (distance, part || distance <= name.len().div_ceil(4), *candidate)
    });
    scored.filter(|(_, close, _)| *close).min_by_key(|(distance, ..)| *distance).map(|(.., candidate)| candidate)
}

/// The near miss as a question, or else all the candidates.
pub(super) fn suggest(word: &str, candidates: &[&str]) -> String {
    match near_miss(word, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None => {
            let once = candidates.iter().enumerate().filter(|(at, name)| !candidates[..*at].contains(name));
            format!("the choices are {}", once.map(|(_, name)| *name).collect::<Vec<_>>().join(", "))
        }
    }
}
