//! An answer's body, unpacked and decoded as it arrives.

use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;

use encoding_rs::{Encoding, UTF_8};

use super::html::{self, Token};
use crate::net::Response;
use crate::types::text;

/// Counted after unpacking and decoding.
pub const MOST_BYTES: u64 = 32 * 1024 * 1024;
/// How much is looked at for the kind of document, and for its word on its character set.
const START: u64 = 16 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Html,
    Text,
    Binary,
}

/// Reading gives UTF-8 in whole characters, and never fails.
pub struct Body {
    pub kind: Kind,
    /// Why the text ended before the body did.
    pub cut_short: Option<io::Error>,
    source: io::Take<Box<dyn Read>>,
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
        let (kind, encoding) = describe(&content_type, &start);
        let mut source: Box<dyn Read> = Box::new(Cursor::new(start).chain(source));
        if kind != Kind::Binary {
            source = text::reader(source, encoding);
        }
        Ok(Self { kind, cut_short: None, source: source.take(MOST_BYTES) })
    }

    /// The bytes of a `Binary` one, with no bound.
    pub fn unbounded(&mut self) -> &mut dyn Read {
        self.source.get_mut()
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = match self.source.limit() {
            _ if self.cut_short.is_some() => Ok(0),
            0 => Err(io::Error::other(format!("only the first {} MiB are read", MOST_BYTES >> 20))),
            _ => self.source.read(buffer),
        };
        Ok(read.map_err(|error| self.cut_short = Some(error)).unwrap_or(0))
    }
}

fn first_bytes(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(START).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The encoding is what the header declares, or else the document. One that declares none is UTF-8.
fn describe(content_type: &str, start: &[u8]) -> (Kind, &'static Encoding) {
    let in_header = declared(content_type, "charset");
    let opening = in_header.unwrap_or(UTF_8).decode(start).0.trim_start().to_ascii_lowercase();
    let media =
        ["image/", "audio/", "video/", "font/", "application/pdf"].iter().any(|kind| content_type.starts_with(kind));
    let unlabelled = content_type.is_empty() || content_type.contains("octet-stream");
    let is_document = ["%pdf-", "{\\rtf"].iter().any(|mark| opening.starts_with(mark));
    let kind = if media && !content_type.contains("+xml") || is_document || opening.contains('\0') {
        Kind::Binary
    } else if content_type.contains("html")
        || unlabelled && ["<!doctype html", "<html"].iter().any(|tag| opening.starts_with(tag))
    {
        Kind::Html
    } else {
        Kind::Text
    };
    let in_xml = || declared(opening.strip_prefix("<?xml")?.split('>').next()?, "encoding");
    let in_document = || (kind == Kind::Html).then(|| in_meta(&opening)).flatten().or_else(in_xml);
    (kind, in_header.or_else(|| in_document().map(Encoding::output_encoding)).unwrap_or(UTF_8))
}

fn in_meta(page: &str) -> Option<&'static Encoding> {
    let mut found = None;
    html::tokenize(&mut page.as_bytes(), &mut |token| {
        if let Token::Start(tag) = token
            && tag.name == "meta"
        {
            let labelled = tag.get("charset").and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
            found = labelled.or_else(|| declared(tag.get("http-equiv").and(tag.get("content"))?, "charset"));
        }
        found.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    });
    found
}

/// The encoding that follows `key=` in `text`.
fn declared(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', ',', '?']).next()?.as_bytes())
}
