//! What is wrong with a settings file.

use std::fmt;
use std::path::{Path, PathBuf};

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
}

impl Problem {
    /// Messages do not quote values. They are scrubbed as well, since a key may have been pasted where a name goes.
    pub(super) fn new(line: Option<usize>, key: &str, message: &str) -> Self {
        let clean = |words: &str| text::line(&redact::scrub(words), 400);
        Self { line, key: (!key.is_empty()).then(|| clean(key)), message: clean(message) }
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
        let line = |problem: &Problem| format!("{}: {}", problem.key.as_deref().unwrap_or("settings"), problem.message);
        self.problems.iter().take(5).map(line).collect::<Vec<_>>().join(". ")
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
