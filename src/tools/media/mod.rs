//! The tools that look, read PDFs, speak and draw, and the files that they and the chat bring.

pub(super) mod message;
mod pdf;
mod shelf;

use std::sync::{Arc, OnceLock};

pub use message::Letter;
pub use shelf::Shelf;

use super::policy::Policy;
use super::target::{Access, Target, blocking};
use super::{Call, Failure, Outcome, Plan, Tool, Tools};
use crate::config::Settings;
use crate::model::Task;
use crate::types::{Act, Caller, FileForm, LocalFuture, ModelRef, OpenFile, Sink, text};
use crate::workspace::Workspace;

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        name: "pdf",
        description: "Read a PDF file. pages is like 3-7.",
        parameters: r#"{"type":"object","properties":{"pdf":{"type":"string"},"pages":{"type":"string"},"prompt":{"type":"string"}},"required":["pdf"]}"#,
        aliases: &[("path", "pdf"), ("pdfs", "pdf")],
        guests: true,
        plan: pdf::plan,
    },
    Tool {
        name: "image",
        description: "Ask about a picture file.",
        parameters: r#"{"type":"object","properties":{"image":{"type":"string"},"prompt":{"type":"string"}},"required":["image"]}"#,
        aliases: &[("path", "image"), ("images", "image")],
        guests: true,
        plan: image,
    },
    Tool {
        name: "image_generate",
        description: "Draw a picture and send it here.",
        parameters: r#"{"type":"object","properties":{"prompt":{"type":"string"},"size":{"type":"string"}},"required":["prompt"]}"#,
        aliases: &[],
        guests: false,
        plan: draw,
    },
    Tool {
        name: "tts",
        description: "Send text here as a voice note.",
        parameters: r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#,
        aliases: &[],
        guests: false,
        plan: speak,
    },
];

const MOST_PICTURES: usize = 8;
/// OpenAI's limit.
const LONGEST_SPEECH: usize = 4096;

/// What these tools need from above.
pub trait Services {
    /// Runs a task within the caller's budget.
    fn perform<'a>(&'a self, model: &'a ModelRef, task: Task) -> LocalFuture<'a, Result<String, String>>;
    /// Queues a letter, and waits a little to say what became of it.
    fn post(&self, letter: Letter) -> LocalFuture<'_, Result<String, String>>;
    /// The id of the message that is being answered.
    fn current_message(&self) -> Option<String>;
}

/// The setting that a tool still needs, if any. It is not offered until then.
pub(super) fn missing_setting(tool: &str, settings: &Settings) -> Option<&'static str> {
    let media = &settings.media;
    match tool {
        "image" if media.image_model.is_none() => Some("media.image_model"),
        "image_generate" if media.image_generation_model.is_none() => Some("media.image_generation_model"),
        "tts" if media.speech_model.is_none() => Some("media.speech_model"),
        "message" if settings.channels.is_empty() => Some("telegram"),
        _ => None,
    }
}

impl Tools {
    /// Opens a file to be sent, if `read` would show it to `speaker` without asking.
    pub async fn open_for(&self, speaker: &Caller, path: &str) -> Result<OpenFile, String> {
        self.readable(speaker, path).await.map_err(|failure| super::gate::describe(&Err(failure)))
    }

    /// Opens a file that was just put on the caller's shelf.
    pub fn open_saved(&self, path: &str) -> Result<OpenFile, String> {
        self.workspace.file(path).and_then(|file| OpenFile::new(path, file)).map_err(|error| error.to_string())
    }

    async fn readable(&self, caller: &Caller, path: &str) -> Result<OpenFile, Failure> {
        let settings = self.live.get();
        let policy = Policy::new(&settings.tools, caller);
        if let Some(rule) = policy.obstacle("read") {
            return Err(Failure::refused(&rule, "only files that `read` shows freely can be used."));
        }
        let target = Target::of(self, &policy, caller, path.trim_start_matches("file://"), Access::Read)?;
        let opened = Arc::new(OnceLock::new());
        let slot = opened.clone();
        let open =
            move |folder: &Workspace, path: &str| OpenFile::new(path, folder.file(path)?).map(|file| slot.set(file));
        blocking(move || target.attempt("read", open).map(|_| String::new())).await?;
        opened.get().cloned().ok_or_else(|| "The file could not be opened.".into())
    }
}

fn route(model: &Option<ModelRef>) -> Result<&ModelRef, Failure> {
    model.as_ref().ok_or_else(|| "No model is set for this under [media].".into())
}

/// Refuses a parameter of OpenClaw's that we lack, where going on without it would do something else than was asked.
fn unsupported(call: &Call, name: &str, instead: &str) -> Result<(), Failure> {
    match call.arguments.spelled(name).filter(|value| value != "[]") {
        Some(_) => Err(format!("`{name}` is not supported: {instead}.").into()),
        None => Ok(()),
    }
}

fn image<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let (model, paths) = (route(&call.settings.media.image_model)?, call.arguments.texts("image")?);
    let prompt =
        call.arguments.optional_text("prompt")?.unwrap_or("Describe this, and copy any text in it.").to_owned();
    if !(1..=MOST_PICTURES).contains(&paths.len()) {
        return Err(format!("Give `image`: the path of a picture, or a list of up to {MOST_PICTURES}.").into());
    }
    Ok(Plan::look(async move {
        let mut files = Vec::new();
        for path in paths {
            let file = Some(call.tools.readable(call.caller, path).await?).filter(OpenFile::can_be_shown);
            let unfit =
                || format!("{} is not a JPEG, PNG, GIF or WebP picture of up to 3.7 MB.", text::line(path, 200));
            files.push(file.ok_or_else(unfit)?);
        }
        Ok(call.host.services()?.perform(model, Task::Read { prompt, files }).await?)
    }))
}

fn draw<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    for name in ["image", "images"] {
        unsupported(call, name, "a picture is drawn from `prompt` alone, and none can be edited")?;
    }
    if call.arguments.number("count")? > Some(1) {
        return Err("`count` over 1 is not supported: call once for each picture.".into());
    }
    let (model, prompt) =
        (route(&call.settings.media.image_generation_model)?, call.arguments.text("prompt")?.to_owned());
    let size = call.arguments.optional_text("size")?.filter(|size| !size.is_empty()).map(str::to_owned);
    let task = |sink| Task::Draw { prompt, size, sink };
    Ok(Plan::change(make(call, model, "picture.png", FileForm::Natural, Box::new(task))))
}

fn speak<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let (model, text) = (route(&call.settings.media.speech_model)?, call.arguments.text("text")?.trim().to_owned());
    if !(1..=LONGEST_SPEECH).contains(&text.chars().count()) {
        return Err(
            format!("`text` must have from 1 to {LONGEST_SPEECH} characters. Send a longer one in parts.").into()
        );
    }
    let task = |sink| Task::Speak { text, voice: call.settings.media.voice.clone(), sink };
    Ok(Plan::change(make(call, model, "speech.ogg", FileForm::Voice, Box::new(task))))
}

/// Has a model make a file, and sends it to the caller's chat if there is one.
async fn make(
    call: &Call<'_>,
    model: &ModelRef,
    name: &str,
    form: FileForm,
    task: Box<dyn FnOnce(Sink) -> Task + '_>,
) -> Outcome {
    let (shelf, services) = (call.tools.shelf(call.caller)?, call.host.services()?);
    let saved = services.perform(model, task(shelf.sink(shelf::MADE, name, &text::random_code(8))?)).await?;
    let path = shelf.as_seen(&saved).to_owned();
    let act = Act::File { speaker: Box::new(call.caller.clone()), path: path.clone(), form };
    let (Ok(fate) | Err(fate)) = services.post(Letter::of(call.caller.address.clone(), act)).await;
    Ok(format!("Saved as {path}. {fate}"))
}
