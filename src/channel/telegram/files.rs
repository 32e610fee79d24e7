//! Files to and from Telegram, as streams.

use std::io::Read;

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Failure};
use crate::channel::http::{self, FILE_SILENCE};
use crate::channel::{CallError, json};
use crate::net::{Body, Cancel};
use crate::types::{FileForm, Format, OpenFile};

const LARGEST_UPLOAD: u64 = 50 << 20;
const LARGEST_PHOTO: u64 = 10 << 20;

#[derive(Default, Deserialize)]
struct File {
    file_path: Option<String>,
}

pub fn download(api: &Api, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, CallError> {
    let file: File = match api.call("getFile", &json!({"file_id": handle}), FILE_SILENCE, cancel) {
        Err(failure) if failure.is(400, "too big") => Err(Failure::Unfit("Telegram gives bots no file over 20 MB")),
        found => found.map(|file| json::parse(&file)),
    }?;
    let response = api.download(&file.file_path.ok_or(Failure::Foreign(200))?, cancel)?;
    Ok(http::file(response, "Telegram does not give it out")?)
}

pub fn upload(api: &Api, to: &Value, file: Option<&OpenFile>, form: FileForm) -> Result<Vec<u8>, Failure> {
    let Some(file) = file.filter(|file| (1..=LARGEST_UPLOAD).contains(&file.size)) else {
        return Err(Failure::Unfit("Telegram takes neither an empty file nor one over 50 MB"));
    };
    let field =
        |(name, value): (_, &Value)| (String::as_str(name), value.as_str().map_or(value.to_string(), Into::into));
    let fields: Vec<(&str, String)> = to.as_object().into_iter().flatten().map(field).collect();
    let send = |method, file_field| api.upload(method, Body::form(&fields, file_field, file));
    let natural = match (form, file.format) {
        (FileForm::Document, _) => None,
        (FileForm::Voice, Format::Ogg | Format::Mp3) => Some(("sendVoice", "voice")),
        (_, Format::Jpeg | Format::Png | Format::Webp) if file.size <= LARGEST_PHOTO => Some(("sendPhoto", "photo")),
        (_, Format::Mp3) => Some(("sendAudio", "audio")),
        (_, Format::Mp4) => Some(("sendVideo", "video")),
        _ => None,
    };
    match natural.map(|(method, file_field)| send(method, file_field)) {
        // A photo may be too long and narrow, and a user may have turned voice notes off.
        None | Some(Err(Failure::Api { status: 400, .. })) => send("sendDocument", "document"),
        Some(outcome) => outcome,
    }
}
