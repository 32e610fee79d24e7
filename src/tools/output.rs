//! Text from outside on its way to the model: decoded, scrubbed and only then capped, so no cut leaves half a secret.

use std::hash::{DefaultHasher, Hasher};

use crate::types::redact::Scrubber;
use crate::types::text;

/// Turns bytes that arrive in arbitrary pieces into text without known secrets.
#[derive(Default)]
pub struct Decoder {
    /// The start of a character whose end has not arrived.
    partial: Vec<u8>,
    scrubber: Scrubber,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.partial.extend_from_slice(bytes);
        let unfinished = self.partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.partial.split_off(self.partial.len() - unfinished);
        let whole = std::mem::replace(&mut self.partial, rest);
        self.scrubber.push(&String::from_utf8_lossy(&whole))
    }

    pub fn finish(&mut self) -> String {
        let Self { partial, mut scrubber } = std::mem::take(self);
        scrubber.push(&String::from_utf8_lossy(&partial)) + &scrubber.finish()
    }
}

/// Each end of a long output keeps this much.
const END: usize = 16 * 1024;

/// Both ends of a stream of any length.
pub struct Output {
    head: String,
    tail: String,
    total: u64,
    /// What each end keeps.
    end: usize,
    checksum: Option<DefaultHasher>,
}

impl Default for Output {
    fn default() -> Self {
        Self { head: String::new(), tail: String::new(), total: 0, end: END, checksum: None }
    }
}

impl Output {
    /// Keeps `room` bytes, and shows any change beyond them by a checksum.
    pub fn to_compare(room: usize) -> Self {
        Self { end: room / 2, checksum: Some(DefaultHasher::new()), ..Self::default() }
    }

    pub fn push(&mut self, text: &str) {
        let end = self.end;
        self.total += text.len() as u64;
        self.checksum.iter_mut().for_each(|checksum| checksum.write(text.as_bytes()));
        let fits = if self.tail.is_empty() { text::head(text, end - self.head.len()) } else { "" };
        self.head.push_str(fits);
        self.tail.push_str(text::tail(&text[fits.len()..], end + 4));
        // Trimming late keeps the copying in proportion to the output.
        if self.tail.len() > 2 * end || text.len() - fits.len() > end {
            self.tail.drain(..self.tail.len() - text::tail(&self.tail, end).len());
        }
    }

    /// At most `room` bytes, if that is enough for the note on what was left out.
    pub fn show(&self, room: usize) -> String {
        let kept = format!("{}{}", self.head, self.tail);
        let whole = self.total == kept.len() as u64;
        if whole && kept.len() <= room {
            return kept;
        }
        let half = room.saturating_sub(120) / 2;
        let (start, end) = if whole { (&kept, &kept) } else { (&self.head, &self.tail) };
        let (start, end) = (text::head(start, half), text::tail(end, half));
        let missing = self.total - (start.len() + end.len()) as u64;
        let rest = match &self.checksum {
            Some(checksum) => {
                format!("That is too much to compare. Their checksum is {:08x}.", checksum.finish() >> 32)
            }
            None => "To see them, send the output to a file and read or grep that.".to_owned(),
        };
        format!("{start}\n[{missing} bytes left out. {rest}]\n{end}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::redact;

    #[test]
    fn characters_and_secrets_survive_any_split() {
        redact::learn("output-sécret-0123456789");
        let bytes = "é→ output-sécret-0123456789 🦀".as_bytes();
        for size in 1..bytes.len() {
            let mut decoder = Decoder::default();
            let text = bytes.chunks(size).map(|chunk| decoder.push(chunk)).collect::<String>() + &decoder.finish();
            assert!(text.starts_with("é→ ") && text.ends_with(" 🦀") && !text.contains("cret-0"), "{text}");
        }
    }

    #[test]
    fn both_ends_are_kept_and_the_rest_is_counted() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (mut output, mut all) = (Output::default(), String::new());
            for piece in 0..random.usize(1..9) {
                let most = random.choice([9, 900, 9000]).unwrap();
                let text = format!("é{piece}→").repeat(random.usize(..most));
                output.push(&text);
                all += &text;
                assert!(output.head.len() + output.tail.len() <= 3 * END);
            }
            let room = random.usize(200..60_000);
            let shown = output.show(room);
            assert!(shown.len() <= room);
            let Some((start, rest)) = shown.split_once("\n[") else {
                assert_eq!(shown, all);
                continue;
            };
            let (note, end) = rest.split_once("]\n").unwrap();
            assert!(all.starts_with(start) && all.ends_with(end) && !start.is_empty() && !end.is_empty());
            assert!(note.starts_with(&format!("{} bytes", all.len() - start.len() - end.len())));
        }
    }
}
