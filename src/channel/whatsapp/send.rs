//! The gateway's posts as messages.

use serde_json::json;

use super::{Creator, WhatsApp};
use crate::channel::{CallError, Fault, Post, locked};
use crate::types::{Act, FileForm, Format, OpenFile, text};

const LARGEST_FILE: u64 = 16 << 20;
const LARGEST_PHOTO: u64 = 5 << 20;
const ANY_FILE: &str = "application/octet-stream";
/// The kinds of document that WhatsApp knows, by their endings.
const DOCUMENTS: [(&str, &str); 8] = [
    (".pdf", "application/pdf"),
    (".txt", "text/plain"),
    (".doc", "application/msword"),
    (".xls", "application/vnd.ms-excel"),
    (".ppt", "application/vnd.ms-powerpoint"),
    (".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    (".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    (".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
];

impl WhatsApp {
    /// Gives the id of the message.
    pub(super) fn post(&self, post: &Post) -> Result<String, CallError> {
        match (&post.act, &post.file) {
            (Act::Say { reply_to, .. }, _) => self.say(&post.text, reply_to.as_deref()),
            (Act::File { form, .. }, Some(file)) => self.send_file(post.key, file, *form),
            _ => Err(CallError::refused(
                "WhatsApp lets me send only text and files: no edit, deletion, reaction or poll.",
            )),
        }
    }

    fn creator(&self) -> Result<String, CallError> {
        match &locked(&self.chat).creator {
            Creator::Known(id) => Ok(id.clone()),
            Creator::NotLookedFor => Err(CallError::unavailable("I have not heard from WhatsApp yet")),
            Creator::HasNotWritten => Err(Fault::Away("My owner has to write to me on WhatsApp first".into()).into()),
        }
    }

    fn say(&self, words: &str, reply_to: Option<&str>) -> Result<String, CallError> {
        // Without `preview_url` no link is fetched, in which a fooled model could leak data with nobody clicking.
        let (to, content) = (self.creator()?, json!({ "body": words }));
        let sent = match self.api.send(&to, "text", &content, reply_to) {
            // It refuses the whole message over a quotation that it does not know.
            Err(error) if error.is_refusal() && reply_to.is_some() => self.api.send(&to, "text", &content, None),
            sent => sent,
        }?;
        if !sent.message.is_empty() {
            self.keep_for_quoting(&sent.message, words);
        }
        Ok(sent.message)
    }

    fn send_file(&self, key: u64, file: &OpenFile, form: FileForm) -> Result<String, CallError> {
        let kind = match file.format {
            _ if file.size == 0 => return Err(CallError::refused("WhatsApp takes no empty file.")),
            _ if file.size > LARGEST_FILE => return Err(CallError::refused("WhatsApp takes no file over 16 MB.")),
            _ if form == FileForm::Document => None,
            Format::Jpeg | Format::Png if file.size <= LARGEST_PHOTO => Some("image"),
            Format::Ogg | Format::Mp3 => Some("audio"),
            Format::Mp4 => Some("video"),
            _ => None,
        };
        // It is particular about codecs and sizes, but takes anything as a document.
        let played = kind.map(|kind| self.send_as(key, file, kind, file.format.mime()));
        played.filter(|sent| !sent.as_ref().is_err_and(CallError::is_refusal)).unwrap_or_else(|| {
            let name = file.name.to_lowercase();
            let known = DOCUMENTS.iter().find(|(ending, _)| name.ends_with(ending));
            self.send_as(key, file, "document", known.map_or(ANY_FILE, |(_, media_type)| media_type))
        })
    }

    fn send_as(&self, key: u64, file: &OpenFile, kind: &str, media_type: &str) -> Result<String, CallError> {
        let (to, upload) = (self.creator()?, format!("{key} {kind} {} {}", file.size, file.name));
        let mut content = json!({"id": self.uploads.get_or_fetch(&upload, &|| self.api.upload(file, media_type))?});
        if kind == "document" {
            content["filename"] = text::line(&file.name, 255).into();
        }
        let sent = self.api.send(&to, kind, &content, None)?;
        self.uploads.remove(&upload);
        Ok(sent.message)
    }
}
