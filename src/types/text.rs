//! Text as people save it, and cutting it to size.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Whether `c` is a vowel sign or the like on the end of `before`. Hindi, Thai and others cannot be read without them.
pub fn is_mark_on(before: &str, c: char) -> bool {
    // From Hebrew to Burmese, and Khmer less its two invisible vowels. `escape_debug` spares a mark after a letter.
    matches!(c, '\u{591}'..='\u{109f}' | '\u{17b6}'..='\u{17dd}')
        && before.ends_with(|last: char| !last.is_ascii())
        && format!("a{c}").escape_debug().count() == 2
}

/// A file's text: UTF-8 unless a byte-order mark declares otherwise, with any line ending made `\n`.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// A stream as UTF-8, from `encoding` unless a byte-order mark declares otherwise. Line endings stay.
pub fn reader<'a>(source: Box<dyn Read + 'a>, encoding: &'static Encoding) -> Box<dyn Read + 'a> {
    Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).strip_bom(true).build(source))
}

/// Whether a file that starts so declares itself UTF-16.
pub fn is_utf16(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8)
}

pub const GARBLED: &str = "it has a character that cannot be read. Save the file as UTF-8";

/// Whether `decode` met bytes of an encoding that was not declared.
pub fn is_garbled(text: &str) -> bool {
    text.contains([char::REPLACEMENT_CHARACTER, '\0'])
}

/// The longest start of `text` within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The longest end of `text` within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text` within about `bytes`, keeping both ends, since an error is usually at the last one.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let room = bytes.saturating_sub(40);
    let (start, end) = (head(text, room * 7 / 10), tail(text, room * 3 / 10));
    format!("{start}\n[{} bytes left out]\n{end}", text.len() - start.len() - end.len())
}

/// One short line, for a list or a log.
pub fn line(text: &str, bytes: usize) -> String {
    let start = head(text.trim(), bytes);
    let line: String = start.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if start.len() < text.trim().len() { line + "…" } else { line }
}

/// Whether `word` is one of a list that has spaces between its words.
pub fn has_word(list: &str, word: &str) -> bool {
    // Most words are nowhere in it, and searching costs far less than splitting.
    list.contains(word) && list.split(' ').any(|known| known == word)
}

/// Tells texts apart, and is the same in every version (FNV-1a). No defence against a chosen collision.
pub fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Letters and digits that are hard to mistake for each other, from the kernel's randomness.
pub fn random_code(length: usize) -> String {
    let mut bytes = vec![0; length];
    // Every kernel that can run us has the call, and it waits rather than fails.
    while getrandom::fill(&mut bytes).is_err() {}
    code(&bytes)
}

/// Five bits of each byte, as such letters and digits.
pub fn code(bytes: &[u8]) -> String {
    const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

pub fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let text = "a = \"é\"\r\nb = 2\r\n";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            text.as_bytes().to_vec(),
            [b"\xef\xbb\xbf", text.as_bytes()].concat(),
            [&[0xff, 0xfe][..], &little].concat(),
            [&[0xfe, 0xff][..], &big].concat(),
        ] {
            assert_eq!(decode(&bytes), "a = \"é\"\nb = 2\n");
            assert_eq!(std::io::read_to_string(reader(Box::new(&bytes[..]), UTF_8)).unwrap(), text);
        }
        for undeclared in [little, big, b"a\0b\0".to_vec(), b"caf\xe9".to_vec()] {
            assert!(is_garbled(&decode(&undeclared)));
        }
    }

    #[test]
    fn clipping_keeps_both_ends_and_the_bound() {
        let text = format!("start{}end", "é".repeat(500));
        for bytes in 60..200 {
            let clipped = clip(&text, bytes);
            assert!(clipped.len() <= bytes && clipped.starts_with("start") && clipped.ends_with("end"), "{clipped}");
        }
    }
}
