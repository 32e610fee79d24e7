//! Changing a text file and nothing else about it: its encoding, its line endings and the keys that the model was not
//! shown all stay.

use std::fs::File;
use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::line_endings;
use crate::types::redact::{self, MASK};
use crate::types::text;

/// The largest file that is changed in memory.
const MAX_EDIT: u64 = 1024 * 1024;
pub const NOT_UTF_8: &str = "is not UTF-8. One from Windows or Excel is most often Windows-1252: give read, edit or \
    write encoding=\"windows-1252\", or use iconv";

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("there is no encoding \"{0}\". Some are utf-8, windows-1252, shift_jis and utf-16le")]
    UnknownEncoding(String),
    #[error("it is over 1 MiB. Use a command such as sed")]
    TooLarge,
    #[error("it {NOT_UTF_8}. It is unchanged")]
    NotUtf8,
    #[error("it is not all {}, so saving it would change other letters too. It is unchanged", .0.name())]
    NotAll(&'static Encoding),
    #[error("the new text has a character that {} lacks. It is unchanged", .0.name())]
    Lacks(&'static Encoding),
    #[error(
        "it holds a key that you see only as {MASK}, and this would lose it. It is unchanged. Keep that line exactly \
         as you read it, or use edit on other text, or sed"
    )]
    LosesKey,
}

impl From<TextError> for io::Error {
    fn from(error: TextError) -> Self {
        Self::other(error)
    }
}

pub fn encoding(label: Option<&str>) -> Result<Option<&'static Encoding>, TextError> {
    let named = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or(TextError::UnknownEncoding(text::line(label, 40)))
    };
    label.filter(|label| !label.is_empty()).map(named).transpose()
}

/// How a file's text is saved.
pub struct Form {
    encoding: &'static Encoding,
    /// Its byte-order mark, if it has one.
    mark: Vec<u8>,
}

impl Form {
    pub fn plain(encoding: &'static Encoding) -> Self {
        Self { encoding, mark: Vec::new() }
    }

    /// A file's text, if saving that gives the very same bytes. A byte-order mark counts for more than `encoding`.
    fn read(bytes: &[u8], encoding: Option<&'static Encoding>) -> Result<(String, Self), TextError> {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        let (form, text) = (Self { encoding, mark: bytes[..mark].to_vec() }, &bytes[mark..]);
        let text = encoding.decode_without_bom_handling(text).0.into_owned();
        match form.save(&text) {
            Ok(saved) if saved == bytes => Ok((text, form)),
            _ if encoding == UTF_8 => Err(TextError::NotUtf8),
            _ => Err(TextError::NotAll(encoding)),
        }
    }

    pub fn save(&self, text: &str) -> Result<Vec<u8>, TextError> {
        let mut bytes = self.mark.clone();
        // `encoding_rs` reads UTF-16, and does not write it.
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            let (encoded, _, false) = self.encoding.encode(text) else { return Err(TextError::Lacks(self.encoding)) };
            bytes.extend_from_slice(&encoded);
        }
        Ok(bytes)
    }
}

fn start_of(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_EDIT + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// A whole file, to be changed and saved again.
pub fn load(file: File, encoding: Option<&'static Encoding>) -> io::Result<(String, Form)> {
    let bytes = start_of(file)?;
    if bytes.len() as u64 > MAX_EDIT {
        return Err(TextError::TooLarge.into());
    }
    Ok(Form::read(&bytes, encoding)?)
}

/// What `write` saves in place of `old`, and a remark for the model. An `encoding` asks for just that, and for the line
/// endings that `content` has unless the file is in that encoding already.
pub fn replacement(
    old: Option<File>,
    content: &str,
    encoding: Option<&'static Encoding>,
) -> io::Result<(Vec<u8>, String)> {
    let bytes = old.map(start_of).transpose()?.unwrap_or_default();
    let is_large = bytes.len() as u64 > MAX_EDIT;
    let is_text = !is_large && (text::is_utf16(&bytes) || !bytes.contains(&0) || encoding.is_some());
    let (old, mut form) = match is_text.then(|| Form::read(&bytes, encoding)) {
        Some(Ok(read)) => read,
        Some(Err(error)) if encoding.is_none() || content.contains(char::REPLACEMENT_CHARACTER) => {
            return Err(error.into());
        }
        None if is_large && content.contains(MASK) => return Err(TextError::LosesKey.into()),
        _ => (String::from_utf8_lossy(&bytes).into_owned(), Form::plain(encoding.unwrap_or(UTF_8))),
    };
    let is_as_given = encoding.is_some_and(|asked| asked == UTF_8 || asked != form.encoding);
    if let Some(asked) = encoding.filter(|_| is_as_given) {
        form = Form::plain(asked);
    }
    let content = if form.mark.is_empty() { content } else { content.trim_start_matches('\u{feff}') };
    let mut text = with_keys(&old, content)?;
    let mut remark = remark_on_stand_ins(&old, &text).to_owned();

    let kept = (is_text && !is_as_given && old.contains("\r\n")).then(|| line_endings::carry_over(&old, &text, "\n"));
    let differs = kept.as_ref().is_some_and(|kept| *kept != text);
    text = kept.unwrap_or(text);
    if differs || !form.mark.is_empty() {
        remark += " It keeps its encoding and line endings; encoding=\"utf-8\" would save it just as given.";
    }
    Ok((form.save(&text)?, remark))
}

/// For a text that has gained what a model may have been shown in place of something else.
pub fn remark_on_stand_ins(old: &str, new: &str) -> &'static str {
    let gains = |stand_in| new.matches(stand_in).count() > old.matches(stand_in).count();
    if gains(MASK) {
        " It holds the word [redacted], not the key that you saw so. To copy a file with a key, use cp."
    } else if gains("\u{fffd}") {
        " It holds \u{fffd}, not the letters that you saw so. Read their file with its encoding."
    } else {
        ""
    }
}

/// Puts the keys back in the lines that are as the model saw them.
fn with_keys(old: &str, new: &str) -> Result<String, TextError> {
    if redact::scrub_known(old) == old {
        return Ok(new.to_owned());
    }
    let mut originals = std::collections::BTreeMap::new();
    for line in old.lines() {
        let seen = redact::scrub_known(line);
        if seen.contains(MASK) && originals.insert(seen, line).is_some_and(|other| other != line) {
            // Two keys that look alike could change places.
            return Err(TextError::LosesKey);
        }
    }
    let mut text = String::new();
    for whole in new.split_inclusive('\n') {
        let line = whole.trim_end_matches(['\r', '\n']);
        text.extend([originals.get(line).copied().unwrap_or(line), &whole[line.len()..]]);
    }
    if redact::loses_known(old, &text) || text.matches(MASK).count() > old.matches(MASK).count() {
        return Err(TextError::LosesKey);
    }
    Ok(text)
}
