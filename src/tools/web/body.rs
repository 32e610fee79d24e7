//! An answer's body as characters, unpacked and decoded as it arrives.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, WINDOWS_1252};

use crate::net::Response;

/// Counted after unpacking.
pub const MOST_BYTES: u64 = 32 * 1024 * 1024;
/// How much is looked at to tell the kind and the character set.
const START: u64 = 16 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Html,
    Text,
    Binary,
}

pub struct Body {
    pub kind: Kind,
    /// Why the characters ended before the body did.
    pub cut_short: Option<String>,
    source: io::Take<Box<dyn Read>>,
    /// `None` at the end.
    decoder: Option<Decoder>,
    text: String,
    at: usize,
}

impl Body {
    pub fn open(response: Response) -> io::Result<Self> {
        let content_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let gzipped = response.header("content-encoding").is_some_and(|coding| coding.contains("gzip"));
        let mut source: Box<dyn Read> = Box::new(response);
        let mut start = first_bytes(&mut source)?;
        if gzipped && !start.is_empty() {
            source = Box::new(flate2::read::GzDecoder::new(Cursor::new(start).chain(source)));
            start = first_bytes(&mut source)?;
        }
        let (kind, encoding) = sniff(&content_type, &start);
        let source: Box<dyn Read> = Box::new(Cursor::new(start).chain(source));
        let (source, decoder) = (source.take(MOST_BYTES), Some(encoding.new_decoder()));
        Ok(Self { kind, cut_short: None, source, decoder, text: String::new(), at: 0 })
    }

    /// The bytes themselves, with no bound, if no character has been taken.
    pub fn bytes(&mut self) -> &mut dyn Read {
        self.source.get_mut()
    }

    fn refill(&mut self) -> Option<()> {
        let (decoder, mut bytes) = (self.decoder.as_mut()?, [0; 4096]);
        let length = self.source.read(&mut bytes).unwrap_or_else(|error| {
            self.cut_short = Some(error.to_string());
            0
        });
        let mut decoded = vec![0; decoder.max_utf8_buffer_length(length)?];
        let (_, _, written, _) = decoder.decode_to_utf8(&bytes[..length], &mut decoded, length == 0);
        decoded.truncate(written);
        (self.text, self.at) = (String::from_utf8(decoded).ok()?, 0);
        if length == 0 {
            self.decoder = None;
            if self.source.limit() == 0 {
                self.cut_short = Some(format!("only the first {} MiB are read", MOST_BYTES >> 20));
            }
        }
        Some(())
    }
}

impl Iterator for Body {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        loop {
            if let Some(c) = self.text[self.at..].chars().next() {
                self.at += c.len_utf8();
                return Some(c);
            }
            self.refill()?;
        }
    }
}

fn first_bytes(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(START).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A byte-order mark decides, then the header, then the document's own word, then whether it reads as UTF-8.
pub(super) fn sniff(content_type: &str, start: &[u8]) -> (Kind, &'static Encoding) {
    let opening = String::from_utf8_lossy(start).to_ascii_lowercase();
    let opening = opening.trim_start_matches('\u{feff}').trim_start();
    let stated = Encoding::for_bom(start).map(|(encoding, _)| encoding).or_else(|| named(content_type, "charset"));
    let is_wide = stated.is_some_and(|encoding| !encoding.is_ascii_compatible());
    let media =
        ["image/", "audio/", "video/", "font/", "application/pdf"].iter().any(|kind| content_type.starts_with(kind));
    let unlabelled = content_type.is_empty() || content_type.contains("octet-stream");
    let kind =
        if media && !content_type.contains("+xml") || opening.starts_with("%pdf-") || !is_wide && start.contains(&0) {
            Kind::Binary
        } else if content_type.contains("html")
            || unlabelled && ["<!doctype html", "<html"].iter().any(|tag| opening.starts_with(tag))
        {
            Kind::Html
        } else {
            Kind::Text
        };
    let declared = opening.split('<').find_map(|tag| match tag.split_once(char::is_whitespace)?.0 {
        "meta" if kind == Kind::Html => named(tag, "charset"),
        "?xml" => named(tag, "encoding"),
        _ => None,
    });
    // The last character may be cut in two.
    let is_utf8 = str::from_utf8(start).map_or_else(|error| error.error_len().is_none(), |_| true);
    let guessed = if is_utf8 { UTF_8 } else { WINDOWS_1252 };
    (kind, stated.or(declared.map(Encoding::output_encoding)).unwrap_or(guessed))
}

fn named(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', '>', '/', '?']).next()?.as_bytes())
}
