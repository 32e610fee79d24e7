//! A file on its way to a model or a chat. It is read in pieces, and nothing but its first bytes is looked at.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Saves a stream, and gives the file's path. It blocks.
pub type Sink = Box<dyn FnOnce(&mut dyn Read) -> io::Result<String> + Send>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Jpeg,
    Png,
    Gif,
    Webp,
    Pdf,
    Rtf,
    /// A zip, or its like from before 2007: what an office's files are, among others.
    Container,
    Ogg,
    Mp3,
    Mp4,
    Other,
}

impl Format {
    /// Names and declared types are the sender's choice, and a model refuses a picture under the wrong type.
    fn of(start: &[u8]) -> Self {
        match start {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'G', b'I', b'F', b'8', ..] => Self::Gif,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::Webp,
            [b'%', b'P', b'D', b'F', b'-', ..] => Self::Pdf,
            [b'{', b'\\', b'r', b't', b'f', ..] => Self::Rtf,
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Container,
            [b'O', b'g', b'g', b'S', ..] => Self::Ogg,
            [b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xfb | 0xf3, ..] => Self::Mp3,
            [_, _, _, _, b'f', b't', b'y', b'p', b'i', b's', b'o', ..]
            | [_, _, _, _, b'f', b't', b'y', b'p', b'm', b'p', b'4', ..] => Self::Mp4,
            _ => Self::Other,
        }
    }

    pub fn is_picture(self) -> bool {
        matches!(self, Self::Jpeg | Self::Png | Self::Gif | Self::Webp)
    }

    pub fn mime(self) -> &'static str {
        match self {
            Self::Jpeg => "image/jpeg",
            Self::Png => "image/png",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
            Self::Ogg => "audio/ogg",
            Self::Mp3 => "audio/mpeg",
            Self::Mp4 => "video/mp4",
            Self::Rtf | Self::Container | Self::Other => "application/octet-stream",
        }
    }
}

#[derive(Clone, Debug)]
pub struct OpenFile {
    /// Without its folders.
    pub name: String,
    pub size: u64,
    pub format: Format,
    file: Arc<File>,
}

impl PartialEq for OpenFile {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }
}

impl OpenFile {
    /// Anthropic takes 5 MB of base64, and the others more.
    pub const LARGEST_PICTURE: u64 = 3_750_000;

    pub fn new(path: &str, file: File) -> io::Result<Self> {
        let mut start = [0; 12];
        let length = file.read_at(&mut start, 0)?;
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Self { name, size: file.metadata()?.len(), format: Format::of(&start[..length]), file: Arc::new(file) })
    }

    /// Whether models take it as a picture.
    pub fn can_be_shown(&self) -> bool {
        self.format.is_picture() && self.size <= Self::LARGEST_PICTURE
    }

    /// Only a parser can tell what a container holds.
    pub fn may_be_document(&self) -> bool {
        matches!(self.format, Format::Pdf | Format::Rtf | Format::Container) && !self.name.ends_with(".zip")
    }

    /// Gives exactly `size` bytes or an error, since a request names its length before it sends them.
    pub fn reader(&self) -> Box<dyn Read + Send> {
        Box::new(Reader { of: self.clone(), at: 0 })
    }
}

struct Reader {
    of: OpenFile,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.of.size - self.at).min(buffer.len() as u64) as usize;
        let length = self.of.file.read_at(&mut buffer[..wanted], self.at)?;
        self.at += length as u64;
        if length == 0 && wanted > 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(length) }
    }
}
