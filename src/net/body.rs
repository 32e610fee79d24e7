//! A request's body. Files in it are read as they are sent, so its size costs no memory.

use std::io::{self, Read};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::types::{OpenFile, text};

#[derive(Default)]
pub struct Body(Vec<Piece>);

enum Piece {
    Bytes(Vec<u8>),
    File(OpenFile),
    Base64(OpenFile),
    Streamed(u64, Source),
}

/// Gives the bytes from their start, each time that they are sent.
type Source = Box<dyn Fn() -> Box<dyn Read> + Send + Sync>;

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self(vec![Piece::Bytes(bytes)])
    }
}

impl Body {
    pub(super) fn length(&self) -> u64 {
        let length = |piece: &Piece| match piece {
            Piece::Bytes(bytes) => bytes.len() as u64,
            Piece::File(file) => file.size,
            Piece::Base64(file) => file.size.div_ceil(3) * 4,
            Piece::Streamed(length, _) => *length,
        };
        self.0.iter().map(length).sum()
    }

    pub(super) fn reader(&self) -> Box<dyn Read + '_> {
        Box::new(Pieces { current: Box::new(io::empty()), rest: self.0.iter() })
    }
}

impl Body {
    /// `json` with each `mark` in it replaced by the next of `files`, in base64.
    pub fn spliced(json: &str, mark: &str, mut files: Vec<OpenFile>) -> Self {
        let mut pieces = Vec::new();
        files.reverse();
        for stretch in json.split(mark) {
            pieces.push(Piece::Bytes(stretch.into()));
            pieces.extend(files.pop().map(Piece::Base64));
        }
        Self(pieces)
    }

    pub fn file(file: &OpenFile) -> Self {
        Self(vec![Piece::File(file.clone())])
    }

    pub fn streamed(length: u64, source: Source) -> Self {
        Self(vec![Piece::Streamed(length, source)])
    }

    /// A form with one file, and its content type.
    pub fn form(fields: &[(&str, String)], file_field: &str, file: &OpenFile) -> (Self, String) {
        Self::form_as(fields, file_field, file, file.format.mime())
    }

    pub fn form_as(fields: &[(&str, String)], file_field: &str, file: &OpenFile, media_type: &str) -> (Self, String) {
        let boundary = text::random_code(32);
        let part = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
        let mut head: String =
            fields.iter().map(|(name, value)| format!("{part}\"{name}\"\r\n\r\n{value}\r\n")).collect();
        let name = text::line(&file.name, 255).replace(['"', '\\'], "_");
        head += &format!("{part}\"{file_field}\"; filename=\"{name}\"\r\nContent-Type: {media_type}\r\n\r\n");
        let tail = format!("\r\n--{boundary}--\r\n");
        let pieces = vec![Piece::Bytes(head.into()), Piece::File(file.clone()), Piece::Bytes(tail.into())];
        (Self(pieces), format!("multipart/form-data; boundary={boundary}"))
    }
}

struct Pieces<'a> {
    current: Box<dyn Read + 'a>,
    rest: std::slice::Iter<'a, Piece>,
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            self.current = match self.rest.next() {
                None => return Ok(0),
                Some(Piece::Bytes(bytes)) => Box::new(bytes.as_slice()),
                Some(Piece::File(file)) => file.reader(),
                Some(Piece::Streamed(_, source)) => source(),
                Some(Piece::Base64(file)) => {
                    Box::new(Encoder { source: file.reader(), encoded: io::Cursor::default() })
                }
            };
        }
    }
}

struct Encoder {
    source: Box<dyn Read + Send>,
    encoded: io::Cursor<String>,
}

impl Read for Encoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        /// A multiple of three, so that only the last block is padded.
        const BLOCK: u64 = 3 * 4096;
        if self.encoded.position() == self.encoded.get_ref().len() as u64 {
            let mut block = Vec::new();
            self.source.by_ref().take(BLOCK).read_to_end(&mut block)?;
            self.encoded = io::Cursor::new(STANDARD.encode(block));
        }
        self.encoded.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn files_of_any_size_are_spliced_in_at_the_promised_length() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [0, 1, 2, 3, 12_287, 12_288, 12_289, 100_000] {
            let bytes: Vec<u8> = (0..size).map(|_| random.u8(..)).collect();
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            let open = OpenFile::new("f", file.try_clone().unwrap()).unwrap();
            let (body, mut sent) = (Body::spliced("a@b@c", "@", vec![open.clone(), open]), String::new());
            body.reader().read_to_string(&mut sent).unwrap();
            assert_eq!(sent, format!("a{0}b{0}c", STANDARD.encode(&bytes)));
            assert_eq!(body.length(), sent.len() as u64);

            file.set_len(size / 2).unwrap();
            assert_eq!(body.reader().read_to_string(&mut sent).is_ok(), size == 0, "a file that shrank");
        }
    }
}
