//! What callers send to the port. Fields that peaclaw has no use for are ignored, and any field may be null.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::http::Refusal;
use crate::gateway::Upload;
use crate::types::{MAIN_AGENT, SessionKey};

/// Text that counts as absent if it is blank.
#[derive(Default, Deserialize)]
pub struct Word(Option<String>);

impl Word {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref().map(str::trim).filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &'static str) -> Result<&str, Refusal> {
        self.get().ok_or(Refusal::Missing(name))
    }
}

/// `/hooks/wake` and `/hooks/agent`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub text: Word,
    pub message: Word,
    pub name: Word,
    pub session_key: Word,
    pub agent_id: Word,
    pub to: Option<Chat>,
    pub deliver: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Chat {
    Id(i64),
    Named(Word),
}

/// `/tools/invoke`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Invocation {
    pub tool: Word,
    pub action: Word,
    pub args: Option<Map<String, Value>>,
    pub session_key: Word,
}

/// Chat Completions and Responses.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub model: Word,
    pub user: Word,
    pub instructions: Word,
    pub previous_response_id: Word,
    #[serde(alias = "input")]
    pub messages: Option<TextOr<Message>>,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    pub tool_choice: Value,
}

#[derive(Deserialize)]
pub struct StreamOptions {
    pub include_usage: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum TextOr<T> {
    Text(String),
    List(Vec<T>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub role: Word,
    pub content: Option<TextOr<Part>>,
}

#[derive(Deserialize)]
pub struct Part {
    pub text: Option<String>,
    image_url: Option<Picture>,
    /// Chat Completions nests what Responses has at the top.
    file: Option<Box<Part>>,
    filename: Option<String>,
    file_data: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Picture {
    Bare(String),
    Nested { url: String },
}

impl Part {
    pub fn upload(&self) -> Result<Upload, Refusal> {
        let file = self.file.as_deref().unwrap_or(self);
        let picture = self.image_url.as_ref().map(|(Picture::Bare(url) | Picture::Nested { url })| url.as_str());
        upload(file.filename.as_deref(), picture.or(file.file_data.as_deref()))
    }
}

/// A request on the WebSocket.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub id: Word,
    pub method: Word,
    params: Value,
}

impl Frame {
    /// Their shape depends on the method. What is no object counts as none.
    pub fn take_params(&mut self) -> Map<String, Value> {
        self.params.as_object_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// A null counts as absent.
pub fn read<T: DeserializeOwned>(mut params: Map<String, Value>) -> Result<T, Refusal> {
    params.retain(|_, value| !value.is_null());
    Ok(serde_json::from_value(params.into())?)
}

/// The parameters of every operator's method but those of jobs, which are the `cron` tool's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Params {
    pub key: Word,
    pub session_key: Word,
    pub agent_id: Word,
    pub message: Word,
    pub attachments: Option<Vec<Attachment>>,
    pub idempotency_key: Word,
    pub run_id: Word,
    pub limit: Option<u64>,
    pub search: Word,
    pub id: Word,
    pub decision: Word,
}

impl Params {
    pub fn session(&self) -> SessionKey {
        let key = self.session_key.get().or(self.key.get()).unwrap_or("main");
        SessionKey::typed(self.agent_id.get().unwrap_or(MAIN_AGENT), key)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    file_name: Option<String>,
    content: Option<String>,
}

impl Attachment {
    pub fn upload(&self) -> Result<Upload, Refusal> {
        upload(self.file_name.as_deref(), self.content.as_deref())
    }
}

/// From base64, bare or in a `data:` address. No other address is fetched.
fn upload(name: Option<&str>, content: Option<&str>) -> Result<Upload, Refusal> {
    let data = content.map(|content| content.split_once(";base64,").map_or(content, |(_, data)| data));
    let bytes = data.and_then(|data| BASE64_STANDARD.decode(data).ok());
    let bytes =
        bytes.ok_or(Refusal::Invalid("A file must come as base64 or a data: address. I fetch none from elsewhere."))?;
    Ok(Upload { name: name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or("file").to_owned(), bytes })
}
