//! Removing secrets from text: the values that the settings named, and whatever looks like a key.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use super::locked;

pub const MASK: &str = "[redacted]";
/// Local servers take placeholders such as `ollama` for a key, and removing those would mangle ordinary text.
const SHORTEST: usize = 8;
const PLACEHOLDERS: &str =
    "anything whatever placeholder lm-studio lmstudio not-needed no-key-needed llama.cpp llamacpp";
/// Every reload can add values.
const MOST: usize = 256;
const KEY_PREFIXES: &[&str] = &[
    "sk-",
    "sk_",
    "gsk_",
    "xai-",
    "pplx-",
    "AIza",
    "AQ.",
    "csk-",
    "tgp_v1_",
    "hf_",
    "npm_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "xapp-",
];

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());
static LEARNED: AtomicU32 = AtomicU32::new(0);

/// Adds a value to those that this process removes.
pub fn learn(secret: &str) {
    let is_placeholder = PLACEHOLDERS.split(' ').any(|word| word.eq_ignore_ascii_case(secret));
    if secret.len() < SHORTEST || is_placeholder || MASK.contains(secret) {
        return;
    }
    let mut known = locked(&KNOWN);
    // Tool arguments and hooks' input are scrubbed as JSON.
    for form in [secret.to_owned(), secret.replace('\\', "\\\\").replace('"', "\\\"")] {
        match known.iter().position(|old| *old == form) {
            Some(place) => drop(known.remove(place)),
            None => _ = LEARNED.fetch_add(1, Ordering::Relaxed),
        }
        if known.len() == MOST {
            known.remove(0);
        }
        known.push(form);
    }
}

/// How many values have become known. While that stands still, a text that held none holds none.
pub fn learned() -> u32 {
    LEARNED.load(Ordering::Relaxed)
}

/// For a value that is void now.
pub fn forget(secret: &str) {
    locked(&KNOWN).retain(|known| known != secret);
}

/// Removes known values and the usual key patterns.
pub fn scrub(text: &str) -> String {
    let text = scrub_known(text);
    let mut clean = String::with_capacity(text.len());
    let mut rest = text.as_str();
    while let Some(next) = rest.chars().next() {
        if let Some(length) = key_length(&clean, rest) {
            clean.push_str(MASK);
            rest = &rest[length..];
        } else {
            clean.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    clean
}

/// Removes known values only, for text that must otherwise stay exact.
pub fn scrub_known(text: &str) -> String {
    if holds_known(text) { mask_known(text, false).0 } else { text.to_owned() }
}

pub fn holds_known(text: &str) -> bool {
    locked(&KNOWN).iter().any(|secret| text.contains(secret))
}

/// `scrub_known` in place, for text that seldom needs it. Says whether it did.
pub fn mask(text: &mut String) -> bool {
    let holds = holds_known(text);
    if holds {
        *text = scrub_known(text);
    }
    holds
}

/// Whether a known value stands in `old`, and not in `new`.
pub fn loses_known(old: &str, new: &str) -> bool {
    locked(&KNOWN).iter().any(|secret| old.contains(secret) && !new.contains(secret))
}

/// Removes known values from a stream, even when a chunk ends in the middle of one.
#[derive(Default)]
pub struct Scrubber {
    held: String,
}

impl Scrubber {
    /// Returns what is safe to pass on. An ending that could start a secret waits for the next chunk.
    pub fn push(&mut self, chunk: &str) -> String {
        let text = std::mem::take(&mut self.held) + chunk;
        let (clean, held) = mask_known(&text, true);
        held.clone_into(&mut self.held);
        clean
    }

    pub fn finish(self) -> String {
        scrub_known(&self.held)
    }
}

/// Returns the masked text, and the ending that cannot be judged before `more` arrives.
fn mask_known(mut rest: &str, more: bool) -> (String, &str) {
    let known = locked(&KNOWN);
    let mut clean = String::with_capacity(rest.len());
    while let Some(next) = rest.chars().next() {
        let first = rest.as_bytes().first();
        let candidates = known.iter().filter(|secret| secret.as_bytes().first() == first);
        if more && candidates.clone().any(|secret| secret.len() > rest.len() && secret.starts_with(rest)) {
            break;
        }
        if let Some(length) = candidates.filter(|secret| rest.starts_with(*secret)).map(String::len).max() {
            clean.push_str(MASK);
            rest = &rest[length..];
        } else {
            clean.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    (clean, rest)
}

/// The length of the key at the start of `text`, if there is one.
fn key_length(before: &str, text: &str) -> Option<usize> {
    let last = before.bytes().next_back().unwrap_or(b' ');
    if text.starts_with("-----BEGIN ") {
        private_key_length(text)
    } else if before.ends_with("Bearer ") {
        random_length(text, b"-_.~+/=")
    } else if !last.is_ascii_digit() && text.starts_with(|c: char| c.is_ascii_digit()) {
        bot_token_length(text)
    } else if last.is_ascii_alphanumeric() || b"-_".contains(&last) {
        None
    } else {
        let prefix = KEY_PREFIXES.iter().find(|prefix| text.starts_with(**prefix))?;
        Some(prefix.len() + random_length(&text[prefix.len()..], b"-_")?)
    }
}

/// The length of a run that is too long, and too mixed, to be words.
fn random_length(text: &str, punctuation: &[u8]) -> Option<usize> {
    let length = text.bytes().take_while(|b| b.is_ascii_alphanumeric() || punctuation.contains(b)).count();
    let mixed = text.bytes().take(length).any(|b| b.is_ascii_digit() || b.is_ascii_uppercase());
    (length >= 18 && mixed).then_some(length)
}

/// Telegram's form: the bot's id, a colon and 35 characters.
fn bot_token_length(text: &str) -> Option<usize> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let length = random_length(text[digits..].strip_prefix(':')?, b"-_")?;
    (digits >= 6 && length >= 30).then_some(digits + 1 + length)
}

fn private_key_length(text: &str) -> Option<usize> {
    const END: &str = "PRIVATE KEY-----";
    let body = super::text::head(text, 40).find(END)? + END.len();
    // Output that was cut short has no closing line.
    let unclosed = || text[body..].bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+/=\r\n".contains(b)).count();
    Some(body + text[body..].find(END).map_or_else(unclosed, |at| at + END.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_values_go_and_placeholders_stay() {
        learn("known-välue-1");
        learn("known-välue-1-longer");
        learn("ollama");
        assert_eq!(scrub_known("a known-välue-1-longer, ollama, known-välue-1"), "a [redacted], ollama, [redacted]");
    }

    #[test]
    fn a_secret_is_removed_wherever_the_chunks_break() {
        learn("split-sécret-0123");
        let text: Vec<char> = "x split-split-sécret-0123 é split-sécret-0123 split-sé".chars().collect();
        for size in 1..text.len() {
            let mut scrubber = Scrubber::default();
            let clean: String = text.chunks(size).map(|chunk| scrubber.push(&String::from_iter(chunk))).collect();
            assert_eq!(clean + &scrubber.finish(), "x split-[redacted] é [redacted] split-sé");
        }
    }

    #[test]
    fn the_usual_patterns_go() {
        let random = "A1b2C3d4".repeat(4);
        let armour = |word| format!("-----{word} OPENSSH PRIVATE KEY-----");
        for (text, clean) in [
            (format!("key=sk-ant-{random}."), "key=[redacted]."),
            (format!("GET /bot1234567:{random}/getMe"), "GET /bot[redacted]/getMe"),
            (format!("Authorization: Bearer {random}=\n"), "Authorization: Bearer [redacted]\n"),
            (format!("a {}\n{random}\n{} b", armour("BEGIN"), armour("END")), "a [redacted] b"),
            (format!("{}\n{random}\n[cut]", armour("BEGIN")), "[redacted][cut]"),
        ] {
            assert_eq!(scrub(&text), clean);
        }
    }

    #[test]
    fn ordinary_text_stays() {
        let text = "task-0123456789012345678901 sk-learn-is-a-library-for-python 123456:12 Bearer of news é \
                    agent:main:telegram:group:-1001234567:topic:5 -----BEGIN CERTIFICATE-----";
        assert_eq!(scrub(text), text);
    }
}
