//! Words that are to be forgotten, and taking the sentences that hold them out of a text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::text;

const MOST: usize = 20;
const BYTES: std::ops::RangeInclusive<usize> = 3..=300;
/// From this many letters on, a phrase also matches with an ending.
const TAKES_ENDINGS: usize = 5;
/// Below this many, the ending must be short, or "Chris" would take Christmas along.
const TAKES_ANY_ENDING: usize = 8;
const SHORT_ENDING: usize = 3;
/// What keyboards type for one another. Their lengths differ, so they cannot be folded.
const ALIKE: [(&str, &str); 4] = [("’", "'"), ("'", "’"), ("İ", "i"), ("i", "İ")];
/// A sentence reaches no further than this from its phrase, since a tool's result may be one long line.
const REACH: usize = 200;
const ENDS: [&str; 10] = ["\n", ". ", "! ", "? ", "。", "！", "？", "।", "؟", "۔"];
const GAP: &str = "[forgotten]";

/// In any case, and from the start of a word.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Phrases(Vec<String>);

/// Lower case, with every letter where it was.
fn folded(text: &str) -> String {
    let lower = |c: char| c.to_lowercase().next().filter(|it| it.len_utf8() == c.len_utf8()).unwrap_or(c);
    text.chars().map(|c| if c == 'ς' { 'σ' } else { lower(c) }).collect()
}

/// Scripts that have no spaces have no edges of words either.
fn joins(one: Option<char>, other: Option<char>) -> bool {
    let is_in_word = |c: char| match c {
        '।' | '॥' => false,
        // India's scripts, with their marks.
        '\u{900}'..='\u{dff}' => true,
        // Then Georgian, Vietnamese and old Greek.
        '\0'..='\u{7ff}' | '\u{10a0}'..='\u{10ff}' | '\u{1e00}'..='\u{1fff}' => c.is_alphanumeric(),
        _ => false,
    };
    [one, other].iter().all(|c| c.is_some_and(is_in_word))
}

/// Whether `after` makes another word or number of the phrase.
fn runs_on(phrase: &str, after: &str) -> bool {
    let (letters, last, next) = (phrase.chars().count(), phrase.chars().next_back(), after.chars().next());
    let ending = after.chars().take_while(char::is_ascii_alphabetic).count();
    let is_number = [last, next].iter().all(|c| c.is_some_and(char::is_numeric));
    joins(last, next) && (is_number || letters < TAKES_ENDINGS || letters < TAKES_ANY_ENDING && ending > SHORT_ENDING)
}

impl Phrases {
    /// `None` unless there are some, and each is long enough to mean something.
    pub fn new(given: &[String]) -> Option<Self> {
        let lines = given.iter().flat_map(|phrase| phrase.lines());
        let bare = lines.map(|it| it.trim_matches(|c: char| c.is_whitespace() || "\"“”.,!?".contains(c)));
        let phrases: Vec<_> = bare.filter(|it| !it.is_empty()).map(folded).collect();
        let is_sound = |it: &String| BYTES.contains(&it.len()) && it.contains(char::is_alphanumeric);
        let mut all = phrases.clone();
        for (one, other) in ALIKE {
            all.extend(phrases.iter().filter(|it| it.contains(one)).map(|it| it.replacen(one, other, 1)));
        }
        ((1..=MOST).contains(&phrases.len()) && phrases.iter().all(is_sound)).then_some(Self(all))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a record of any shape, as it is stored.
    pub fn are_in_bytes(&self, bytes: &[u8]) -> bool {
        let text = folded(&String::from_utf8_lossy(bytes));
        self.0.iter().any(|phrase| text.contains(phrase))
    }

    pub fn are_in(&self, text: &str) -> bool {
        !self.sentences(text).is_empty()
    }

    /// Those that hold a phrase, in order and apart.
    pub fn sentences(&self, text: &str) -> Vec<Range<usize>> {
        let (text, mut found) = (folded(text), std::collections::BTreeSet::new());
        for phrase in &self.0 {
            for (at, _) in text.match_indices(phrase) {
                let (before, after) = (text::tail(&text[..at], REACH), text::head(&text[at + phrase.len()..], REACH));
                let is_escape = before.ends_with("\\n") || before.ends_with("\\t");
                if !is_escape && joins(before.chars().next_back(), phrase.chars().next()) || runs_on(phrase, after) {
                    continue;
                }
                let start = ENDS.iter().filter_map(|end| Some(before.rfind(end)? + end.len())).max().unwrap_or(0);
                let end = ENDS.iter().filter_map(|end| Some(after.find(end)? + end.trim_end().len())).min();
                let own = before[start..].trim_start_matches(['-', '*', '#', ' ']);
                found.insert((at - own.len(), at + phrase.len() + end.unwrap_or(after.len())));
            }
        }
        let mut apart: Vec<Range<usize>> = Vec::new();
        for (start, end) in found {
            match apart.last_mut().filter(|last| start <= last.end) {
                Some(last) => last.end = last.end.max(end),
                None => apart.push(start..end),
            }
        }
        apart
    }

    /// Leaves a mark for each sentence, and says whether there was any.
    pub fn erase(&self, text: &mut String) -> bool {
        self.replace(text, GAP)
    }

    fn replace(&self, text: &mut String, with: &str) -> bool {
        let sentences = self.sentences(text);
        sentences.iter().rev().for_each(|sentence| text.replace_range(sentence.clone(), with));
        !sentences.is_empty()
    }

    /// A text file without the sentences, and without the lines that they leave empty. `None` if it has none.
    pub fn erased_from_file(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let converted = text::is_utf16(bytes).then(|| text::decode(bytes));
        let bytes = Some(converted.as_ref().map_or(bytes, String::as_bytes)).filter(|bytes| !bytes.contains(&0))?;
        let (mut kept, mut has_changed) = (Vec::new(), false);
        for whole in bytes.split_inclusive(|byte| *byte == b'\n') {
            let (line, ending) = whole.split_at(whole.trim_ascii_end().len());
            let mut line = String::from_utf8_lossy(line).into_owned();
            if !self.replace(&mut line, "") {
                kept.extend(whole);
                continue;
            }
            has_changed = true;
            if line.contains(char::is_alphabetic) {
                kept.extend(line.trim_end().bytes().chain(ending.iter().copied()));
            }
        }
        has_changed.then_some(kept)
    }
}
