//! Mentions that a service writes as keys in the text, with the names beside it.

/// Puts `@name` for each key, the longest where several fit. It is one pass, or names that hold keys would multiply.
pub fn with_names(mut rest: &str, mentions: &[(String, String)]) -> String {
    const MOST_MENTIONS: usize = 200;
    let mut text = String::new();
    while let Some(next) = rest.chars().next() {
        let fitting = mentions.iter().take(MOST_MENTIONS).filter(|(key, _)| !key.is_empty() && rest.starts_with(key));
        let (length, shown) = match fitting.max_by_key(|(key, _)| key.len()) {
            Some((key, name)) => (key.len(), ["@", name]),
            None => (next.len_utf8(), ["", &rest[..next.len_utf8()]]),
        };
        text.extend(shown);
        rest = &rest[length..];
    }
    text
}
