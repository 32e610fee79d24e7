//! Files to and from Telegram, as streams.

use std::io::Read;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::{Api, Failure};
use crate::channel::Fault;
use crate::net::{Body, Cancel};
use crate::types::{FileForm, Format, OpenFile};

const LARGEST_UPLOAD: u64 = 50 << 20;
const LARGEST_PHOTO: u64 = 10 << 20;
/// Telegram works on a large file for a while before it answers.
const SILENCE: Duration = Duration::from_secs(120);

pub fn download(api: &Api, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
    let fault = |failure: Failure| match failure {
        _ if failure.is(400, "too big") => Fault::Refused("Telegram gives bots no file over 20 MB".to_owned()),
        Failure::Api { status: 400, .. } => Fault::Refused(failure.explain()),
        _ => failure.in_receiving(),
    };
    let file = api.call("getFile", &json!({"file_id": handle}), SILENCE, cancel).map_err(fault)?;
    let file: Value = serde_json::from_str(&file).unwrap_or_default();
    let path = file["file_path"].as_str().ok_or_else(|| fault(Failure::Foreign(200)))?;
    Ok(Box::new(api.download(path, SILENCE, cancel).map_err(fault)?))
}

pub fn upload(api: &Api, to: &Value, file: Option<&OpenFile>, form: FileForm) -> Result<String, Failure> {
    let Some(file) = file.filter(|file| (1..=LARGEST_UPLOAD).contains(&file.size)) else {
        return Err(Failure::Unfit("Telegram takes neither an empty file nor one over 50 MB"));
    };
    let field =
        |(name, value): (_, &Value)| (String::as_str(name), value.as_str().map_or(value.to_string(), Into::into));
    let fields: Vec<(&str, String)> = to.as_object().into_iter().flatten().map(field).collect();
    let send = |method, file_field| api.upload(method, Body::form(&fields, file_field, file), SILENCE);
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
