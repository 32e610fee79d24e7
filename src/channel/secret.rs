//! Knowing a message that carries a secret, so that no one quotes it, stores it or shows it to a model.

use crate::config::BuiltIn;
use crate::signin::Callback;
use crate::types::text::first_word;

/// Whether `text` is `/secret` or `/wifi` with something after it, or a slip for that, or has a key for models or the
/// address that ends a sign-in.
pub fn holds_secret(text: &str) -> bool {
    Callback::find(text).is_some() || gives_secret(text)
}

/// Under a bare `/secret`, it is the file that holds one.
pub fn comes_with_secret(text: &str, has_files: bool) -> bool {
    holds_secret(text) || has_files && gives_secret(&format!("{text} file"))
}

fn gives_secret(text: &str) -> bool {
    let mut text = text.trim();
    // The channel's marks, such as `[Edited to read:]`, are lines of their own.
    while let Some((_, rest)) = text.split_once('\n').filter(|(line, _)| line.starts_with('[') && line.ends_with(']')) {
        text = rest.trim_start();
    }
    while text.starts_with('@') {
        text = first_word(text).1;
    }
    let Some(text) = text.strip_prefix('/') else { return BuiltIn::key_in(text).is_some() };
    let Some((word, _)) = text.trim_start().split_once(|c: char| c.is_whitespace() || c == ':') else { return false };
    let name = word.split('@').next().unwrap_or_default().to_lowercase();
    // One letter from `wifi` is `wiki`, which may be a skill.
    ["wifi", "wi-fi"].contains(&name.as_str()) || name.len() < 8 && strsim::osa_distance(&name, "secret") <= 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_hold_a_secret_and_sentences_do_not() {
        for slip in ["/Secret: K v", "/secert K=v", "@a_bot /wifi a b", "[Forwarded from A]\n/secret@b_bot K v"] {
            assert!(holds_secret(slip), "{slip}");
        }
        for other in ["/secret ", "/wiki Rome", "/secrets/a is full", "what does /secret do?", "@", "[]\n", ""] {
            assert!(!holds_secret(other), "{other}");
        }
    }
}
