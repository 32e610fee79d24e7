//! Text to search terms.

use std::borrow::Cow;

use frostem::{Algorithm, Stemmer};
use unicode_normalization::char::decompose_canonical;

use super::disk::hash;
use crate::types::text;

/// Longer words are told apart by their start.
const WORD_BYTES: usize = 64;
const QUESTION_TERMS: usize = 256;

/// The words that make a sentence a question without saying what it is about. They are indexed all the same.
const FILLER: &str = "a about am an and any are as at be been but by can could d did do does for from had has have \
    he her him his how i if in into is it its ll m me my of on or our re s she should so some t that the their them \
    there these they this those to us ve was we were what when where which who whom whose why will with would you your";

/// Visits each word's term, in order.
pub fn terms(text: &str, found: &mut dyn FnMut(u64)) {
    split(text, &mut |word| found(term(word)));
}

/// The distinct terms worth looking up: all but the filler, or the filler if there is nothing else.
pub fn question(text: &str) -> Vec<u64> {
    let (mut topic, mut filler) = (Vec::new(), Vec::new());
    split(text, &mut |word| {
        let list = if is_filler(word) { &mut filler } else { &mut topic };
        let term = term(word);
        if list.len() < QUESTION_TERMS && !list.contains(&term) {
            list.push(term);
        }
    });
    if topic.is_empty() { filler } else { topic }
}

pub fn is_filler(word: &str) -> bool {
    text::has_word(FILLER, word)
}

pub fn term(word: &str) -> u64 {
    hash(stem(word).as_bytes())
}

pub fn stem(word: &str) -> Cow<'_, str> {
    if word.len() > 2 && word.is_ascii() { Stemmer::new(Algorithm::English).stem(regular(word)) } else { word.into() }
}

/// "When did we buy it?" is answered by "we bought it", which no stemmer relates.
fn regular(word: &str) -> &str {
    match word {
        "began" | "begun" => "begin",
        "broke" | "broken" => "break",
        "brought" => "bring",
        "built" => "build",
        "bought" => "buy",
        "caught" => "catch",
        "children" => "child",
        "chose" | "chosen" => "choose",
        "came" => "come",
        "drank" => "drink",
        "drove" | "driven" => "drive",
        "ate" | "eaten" => "eat",
        "felt" => "feel",
        "found" => "find",
        "flew" | "flown" => "fly",
        "got" => "get",
        "gave" | "given" => "give",
        "went" | "gone" => "go",
        "grew" | "grown" => "grow",
        "heard" => "hear",
        "hid" | "hidden" => "hide",
        "kept" => "keep",
        "lent" => "lend",
        "lost" => "lose",
        "made" => "make",
        "met" => "meet",
        "paid" => "pay",
        "ran" => "run",
        "saw" | "seen" => "see",
        "sold" => "sell",
        "sent" => "send",
        "slept" => "sleep",
        "spoke" | "spoken" => "speak",
        "spent" => "spend",
        "took" | "taken" => "take",
        "taught" => "teach",
        "thought" => "think",
        "wore" | "worn" => "wear",
        "wrote" | "written" => "write",
        _ => word,
    }
}

/// Marks the passages in which this person spoke. No word can be taken for it.
pub fn speaker(id: &str) -> u64 {
    hash(format!("by {}", id.to_lowercase()).as_bytes())
}

/// Finds words, in lower case and without accents. Scripts that have no spaces give each pair of neighbours instead,
/// and each ideograph alone too, since one can be a whole word.
pub fn split(text: &str, found: &mut dyn FnMut(&str)) {
    let mut word = String::new();
    let mut previous = None;
    for c in text.chars().chain([' ']) {
        let unspaced = !c.is_ascii() && is_unspaced(c);
        if c.is_ascii_alphanumeric() {
            if word.len() < WORD_BYTES {
                word.push(c.to_ascii_lowercase());
            }
        } else if !c.is_ascii() && !unspaced && (c.is_alphanumeric() || is_accent(c)) {
            if word.len() < WORD_BYTES {
                fold(c, &mut word);
            }
        } else if !word.is_empty() {
            found(&word);
            word.clear();
        }
        if unspaced {
            if let Some(previous) = previous {
                found(&String::from_iter([previous, c]));
            }
            if is_ideograph(c) {
                found(c.encode_utf8(&mut [0; 4]));
            }
        }
        previous = unspaced.then_some(c);
    }
}

fn fold(c: char, word: &mut String) {
    for lower in c.to_lowercase() {
        decompose_canonical(lower, |part| match part {
            'ß' => word.push_str("ss"),
            'æ' => word.push_str("ae"),
            'œ' => word.push_str("oe"),
            'ø' => word.push('o'),
            'ł' => word.push('l'),
            'đ' => word.push('d'),
            'ı' => word.push('i'),
            'ς' => word.push('σ'),
            // Full-width letters and digits, as Japanese keyboards type them.
            '０'..='ｚ' => word.extend(char::from_u32(u32::from(part) - 0xfee0)),
            _ if is_accent(part) => {}
            _ => word.push(part),
        });
    }
}

/// Combining accents, and the optional vowel marks of Hebrew and Arabic.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{5c1}'..='\u{5c2}' | '\u{64b}'..='\u{65f}')
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Ideographs, kana and Thai; and Hangul, whose words carry their particles.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '々' | 'ぁ'..='ゟ' | 'ァ'..='ヺ' | 'ー' | 'ｦ'..='ﾟ' | '가'..='힣' | '\u{e01}'..='\u{e4e}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        let mut words = Vec::new();
        split(text, &mut |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn case_accents_and_endings_do_not_matter() {
        for (one, other) in [
            ("Running connections", "runs connected"),
            ("bought went children", "buying go child"),
            ("Café Zürich Łódź Straße", "cafe zurich lodz strasse"),
            ("cafe\u{301}s", "CAFÉ"),
            ("Việt İzmir", "viet izmir"),
            ("ΟΔΌΣ ёлка", "οδος елка"),
            ("ＷｉＦｉ６", "wifi6"),
        ] {
            assert_eq!(question(one), question(other), "{one}");
        }
        assert_ne!(question("cat"), question("car"));
    }

    #[test]
    fn scripts_without_spaces_give_pairs() {
        assert_eq!(words("我的猫wifi"), ["我", "我的", "的", "的猫", "猫", "wifi"]);
        assert_eq!(words("ラーメン、東京"), ["ラー", "ーメ", "メン", "東", "東京", "京"]);
    }

    #[test]
    fn a_question_loses_its_filler_unless_that_is_all() {
        assert_eq!(question("What is the name of my dentist's dentist?"), question("name dentist"));
        assert_eq!(question("The Who").len(), 2);
        assert!(question("?! …").is_empty());
    }
}
