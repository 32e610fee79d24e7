//! Finding the web addresses that stand whole in a text.

use crate::net::Url;

/// No page that fits a model's window has more.
const MOST: usize = 5000;

/// What counts as an address.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    WithScheme,
    /// `example.org/a` too.
    WithPath,
    /// `example.org` too.
    Loose,
}

pub fn addresses(text: &str, spelling: Spelling) -> Vec<Url> {
    // As JSON, XML and Markdown have them.
    let text = text.replace("\\/", "/").replace("&amp;", "&").replace("](", " ");
    let words = text.split(|c: char| c.is_whitespace() || "<>\"`\\“”«»，。、（）「」".contains(c));
    words.filter_map(|word| address(word, spelling)).take(MOST).collect()
}

fn address(word: &str, spelling: Spelling) -> Option<Url> {
    let lower = word.to_ascii_lowercase();
    if let Some(start) = ["http://", "https://"].into_iter().filter_map(|scheme| lower.find(scheme)).min() {
        return Url::parse(without_punctuation(&word[start..]));
    }
    let word = without_punctuation(word.trim_start_matches(|c: char| !c.is_alphanumeric()));
    let (_, ending) = word.split(['/', '?', '#', ':']).next()?.rsplit_once('.')?;
    let is_host = ending.len() > 1 && ending.chars().all(char::is_alphabetic);
    let counts = spelling == Spelling::Loose || spelling == Spelling::WithPath && word.contains(['/', '?']);
    // What is known with this scheme is known with both.
    (is_host && counts).then(|| Url::parse(&format!("http://{word}")))?
}

/// Up to a bracket that it did not open, and without the end of its sentence.
fn without_punctuation(word: &str) -> &str {
    let mut depth = 0;
    let end = word.find(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth < 0
    });
    word[..end.unwrap_or(word.len())].trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '\'', '…'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_however_it_is_set_in_its_text() {
        for (text, expected) in [
            ("See https://a.example/x.", "https://a.example/x"),
            ("(at HTTP://a.example/Pea_(plant)), or", "http://a.example/Pea_(plant)"),
            ("[https://a.example/](https://b.example/?c=1&amp;d)", "https://a.example/ https://b.example/?c=1&d"),
            (r#"{"u":"https:\/\/a.example\/Moore's\nmore"}"#, "https://a.example/Moore's"),
            ("**www.a.example**, 'b.example/c'", "http://www.a.example/ http://b.example/c"),
            ("看https://a.example/x。好", "https://a.example/x"),
            ("https://a.example/?to=https://b.example/", "https://a.example/?to=https://b.example/"),
            ("me@a.example, 3.50, e.g. this", ""),
        ] {
            let found: Vec<_> = addresses(text, Spelling::Loose).iter().map(Url::to_string).collect();
            assert_eq!(found.join(" "), expected, "{text}");
        }
        let count = |spelling| addresses("run.py a.example/b http://c.example", spelling).len();
        assert_eq!([Spelling::WithScheme, Spelling::WithPath, Spelling::Loose].map(count), [1, 2, 3]);
    }
}
