//! The tools that look, read documents, speak and draw, and the files that they and the chat bring.

mod document;
mod folder;
pub(super) mod message;
mod parser;
mod pdf;

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
pub use folder::{MADE, MediaFolder, Surplus};
pub use message::ChatAction;
pub use parser::DocumentError;

use super::blocking::on_disk;
use super::target::{Access, Target};
use super::{Call, Failure, HostError, Outcome, Plan, Tool, ToolRequest, Tools};
use crate::model::{Meter, Task};
use crate::types::arguments::{JsonText, OneOrMore, arguments, given};
use crate::types::{Act, Caller, FileForm, LocalFuture, ModelRef, OpenFile, Sink, text};

pub(super) const TOOLS: &[Tool] = &[
    Tool::new::<pdf::ReadPdf>("pdf", "Read a PDF file. pages is like 3-7.").for_guests(),
    Tool::new::<Look>("image", "Ask about a picture file.")
        .for_guests()
        .needs(|_, settings| settings.media.image_model.is_none().then_some("media.image_model")),
    Tool::new::<Draw>("image_generate", "Draw a picture and send it here.")
        .needs(|_, settings| settings.media.image_generation_model.is_none().then_some("media.image_generation_model")),
    Tool::new::<Speak>("tts", "Send text here as a voice note.")
        .needs(|_, settings| settings.media.speech_model.is_none().then_some("media.speech_model")),
];

arguments! {
    struct Look { image | images | path: OneOrMore, prompt: Option<String> }
}

arguments! {
    struct Draw { prompt: String, size: Option<String> } rare { image | images: Option<JsonText>, count: Option<u64> }
}

arguments! {
    struct Speak { text: String }
}

const DESCRIBE: &str = "Describe this picture fully, and copy any text in it. Say so if any text overlaps, is cut off or \
                        cannot be read.";
const MOST_PICTURES: usize = 8;
/// OpenAI's limit.
const LONGEST_SPEECH: usize = 4096;

/// What these tools need from above.
pub trait Services {
    /// Runs a task within the caller's budget.
    fn perform<'a>(&'a self, model: &'a ModelRef, task: Task) -> LocalFuture<'a, Result<String, HostError>>;
    /// For a tool that calls a model by itself.
    fn meter_for_tools(&self) -> Box<dyn Meter + '_>;
    /// Queues an action, and waits a little to say what became of it.
    fn post(&self, action: ChatAction) -> LocalFuture<'_, Result<String, HostError>>;
    /// The id of the message that is being answered.
    fn current_message(&self) -> Option<String>;
}

impl Tools {
    /// Opens a file that was just put in the caller's media folder.
    pub fn open_saved(&self, path: &str) -> io::Result<OpenFile> {
        OpenFile::new(path, self.workspace.file(path)?)
    }

    /// Opens a file to be used or sent, if `read` would show it to `caller` without asking.
    pub async fn open_for(&self, caller: &Caller, path: &str) -> Result<OpenFile, Failure> {
        let target = self.freely_read(caller, path)?;
        on_disk(move || target.attempt("read", |folder, path| OpenFile::new(path, folder.file(path)?))).await
    }

    /// The same for the names in a folder.
    pub async fn list_for(&self, caller: &Caller, path: &str) -> Result<Vec<String>, Failure> {
        let target = self.freely_read(caller, path)?;
        on_disk(move || target.attempt("read", |folder, path| folder.list(path, 2000))).await
    }

    fn freely_read(&self, caller: &Caller, path: &str) -> Result<Target, Failure> {
        let settings = self.live.get();
        let policy = self.policy(&settings, caller);
        if let Some(rule) = policy.obstacle("read") {
            return Err(Failure::refused(&rule, "only files that `read` shows freely can be used."));
        }
        Target::of(self, &policy, caller, path.trim_start_matches("file://"), Access::Read)
    }
}

fn route(model: &Option<ModelRef>) -> Result<&ModelRef, Failure> {
    model.as_ref().ok_or_else(|| "No model is set up for this. The gateway tool can propose one, under `media`.".into())
}

/// Refuses a parameter of OpenClaw's that we lack, where going on without it would do something else than was asked.
fn unsupported(name: &str, value: &Option<JsonText>, instead: &str) -> Result<(), Failure> {
    match value.as_ref().filter(|value| !["", "[]"].contains(&value.0.trim())) {
        Some(_) => Err(format!("`{name}` is not supported: {instead}.").into()),
        None => Ok(()),
    }
}

impl ToolRequest for Look {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let (model, paths) = (route(&call.settings.media.image_model)?, self.image.0);
        let prompt = given(&self.prompt).unwrap_or("Describe this, and copy any text in it.").to_owned();
        if !(1..=MOST_PICTURES).contains(&paths.len()) {
            return Err(format!("Give `image`: the path of a picture, or a list of up to {MOST_PICTURES}.").into());
        }
        Ok(Plan::look(async move {
            let mut files = Vec::new();
            for path in &paths {
                let file = Some(call.tools.open_for(call.caller, path).await?).filter(OpenFile::can_be_shown);
                let unfit =
                    || format!("{} is not a JPEG, PNG, GIF or WebP picture of up to 3.7 MB.", text::line(path, 200));
                files.push(file.ok_or_else(unfit)?);
            }
            Ok(call.host.services()?.perform(model, Task::Read { prompt, files }).await?)
        }))
    }
}

/// What `read` gives for a picture. So the model can check one that it made, with nothing set up.
pub(super) async fn describe(call: &Call<'_>, picture: OpenFile) -> Outcome {
    let model = call.settings.media.image_model.as_ref().or(call.settings.agent.model.as_ref());
    let task = Task::Read { prompt: DESCRIBE.to_owned(), files: vec![picture] };
    let seen = call.host.services()?.perform(model.ok_or("No model is set.")?, task).await?;
    Ok(format!("[A picture, as a model sees it]\n{seen}"))
}

impl ToolRequest for Draw {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        unsupported("image", &self.image, "a picture is drawn from `prompt` alone, and none can be edited")?;
        if self.count > Some(1) {
            return Err("`count` over 1 is not supported: call once for each picture.".into());
        }
        let (model, prompt) = (route(&call.settings.media.image_generation_model)?, self.prompt);
        let size = given(&self.size).map(str::to_owned);
        let task = |sink| Task::Draw { prompt, size, sink };
        Ok(Plan::change(make(call, model, "picture.png", FileForm::Natural, Box::new(task))))
    }
}

impl ToolRequest for Speak {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let (model, text) = (route(&call.settings.media.speech_model)?, self.text.trim().to_owned());
        if !(1..=LONGEST_SPEECH).contains(&text.chars().count()) {
            return Err(
                format!("`text` must have from 1 to {LONGEST_SPEECH} characters. Send a longer one in parts.").into()
            );
        }
        let task = |sink| Task::Speak { text, voice: call.settings.media.voice.clone(), sink };
        Ok(Plan::change(make(call, model, "speech.ogg", FileForm::Voice, Box::new(task))))
    }
}

/// Has a model make a file, and sends it to the caller's chat if there is one.
async fn make(
    call: &Call<'_>,
    model: &ModelRef,
    name: &str,
    form: FileForm,
    task: Box<dyn FnOnce(Sink) -> Task + '_>,
) -> Outcome {
    let (media, services) = (call.tools.media_folder(call.caller)?, call.host.services()?);
    let saved = services.perform(model, task(media.sink(MADE, name, &text::random_code(8))?)).await?;
    let path = media.as_seen(&saved).to_owned();
    let act = Act::File { speaker: Box::new(call.caller.clone()), path: path.clone(), form };
    let fate =
        services.post(ChatAction::of(call.caller.address.clone(), act)).await.unwrap_or_else(|why| why.to_string());
    Ok(format!("Saved as {path}. {fate}"))
}

/// Puts a picture or another file with the caller's media, and says where.
pub(super) async fn capture(call: &Call<'_>, media_type: &str, base64: &str) -> Outcome {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "A file came that is not valid base64.")?;
    let (media, media_type) = (call.tools.media_folder(call.caller)?, media_type.to_owned());
    on_disk(move || {
        let path = media.receive("capture", &media_type, &mut bytes.as_slice())?;
        Ok(format!("Saved as {}", media.as_seen(&path)))
    })
    .await
}
