//! Single jobs for one named model: reading files, transcribing, speaking and drawing. No fallback stands in.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use base64::{engine::general_purpose::STANDARD, read::DecoderReader};
use serde::{Deserialize, Serialize};

use super::call::{Endpoint, JSON};
use super::failure::{Class, Failure, Failures};
use super::meter::Metered;
use super::succession::Search;
use super::{Charge, Meter, ModelError, Models, Request, Stop, Think, routes};
use crate::config::ModelKind;
use crate::host::task;
use crate::net::{self, Body, Cancel};
use crate::types::{AttachedFile, Audience, Message, ModelRef, OpenFile, Presentation, Sink, Usage, text};

/// A small board takes minutes over a long recording, and says nothing meanwhile.
const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST_TRANSCRIPT: usize = 1 << 20;
/// These endpoints count no tokens. So that a budget still bounds them, a picture counts as about what one costs.
const PICTURE_TOKENS: u64 = 4000;

pub enum Task {
    /// Pictures, or a PDF.
    Read {
        prompt: String,
        files: Vec<OpenFile>,
    },
    Transcribe(OpenFile),
    Speak {
        text: String,
        voice: String,
        sink: Sink,
    },
    Draw {
        prompt: String,
        size: Option<String>,
        sink: Sink,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("{0} cannot see pictures.")]
    Blind(ModelRef),
    #[error("That is more than {0} can take at once.")]
    TooMuch(ModelRef),
    #[error(transparent)]
    Failed(Failures),
}

#[derive(Serialize)]
struct Speech<'a> {
    model: &'a str,
    input: &'a str,
    voice: &'a str,
    response_format: &'static str,
}

#[derive(Serialize)]
struct Drawing<'a> {
    model: &'a str,
    prompt: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<&'a str>,
}

#[derive(Deserialize)]
struct Transcript {
    text: String,
}

/// A body with its content type.
type Content = (Body, String);

fn json(value: &impl Serialize) -> Content {
    (serde_json::to_vec(value).unwrap_or_default().into(), JSON.to_owned())
}

fn unusable(why: impl ToString) -> Failure {
    Failure::new(Class::Unusable, &why.to_string())
}

/// A task that has an endpoint of its own.
struct Job<'a> {
    kind: ModelKind,
    path: &'static str,
    /// For the model of this name.
    content: &'a dyn Fn(&str) -> Content,
    tokens: u64,
}

type ReadAnswer = Box<dyn FnOnce(net::Response) -> Result<String, Failure> + Send>;

impl Models {
    /// The text that the task gave, or the path of the file that it made.
    pub async fn perform(
        &self,
        model: &ModelRef,
        task: Task,
        audience: Audience,
        meter: &dyn Meter,
    ) -> Result<String, TaskError> {
        let model = self.in_place_of(model);
        match task {
            Task::Read { prompt, files } => self.read(&model, prompt, files, audience, meter).await,
            Task::Transcribe(file) => {
                let content = &|model: &str| Body::form(&[("model", model.to_owned())], "file", &file);
                let (path, tokens) = ("/audio/transcriptions", file.size.div_ceil(1000));
                self.run(
                    model,
                    Job { kind: ModelKind::Transcription, path, content, tokens },
                    meter,
                    Box::new(transcript),
                )
                .await
            }
            Task::Speak { text, voice, sink } => {
                let content =
                    &|model: &str| json(&Speech { model, input: &text, voice: &voice, response_format: "opus" });
                let job = Job { kind: ModelKind::Speech, path: "/audio/speech", content, tokens: text.len() as u64 };
                self.run(model, job, meter, Box::new(|mut response| sink(&mut response).map_err(unusable))).await
            }
            Task::Draw { prompt, size, sink } => {
                let content = &|model: &str| {
                    // These answer in no other way, and refuse to be asked.
                    let response_format = (!model.starts_with("gpt-image")).then_some("b64_json");
                    json(&Drawing { model, prompt: &prompt, response_format, size: size.as_deref() })
                };
                let job =
                    Job { kind: ModelKind::Drawing, path: "/images/generations", content, tokens: PICTURE_TOKENS };
                self.run(model, job, meter, Box::new(|response| picture(response, sink))).await
            }
        }
    }

    /// Dropping the future closes its connection.
    async fn run(
        &self,
        mut model: ModelRef,
        job: Job<'_>,
        meter: &dyn Meter,
        read: ReadAnswer,
    ) -> Result<String, TaskError> {
        let (cancel, mut search) = (Cancel::default(), Search::new(job.kind));
        let _guard = cancel.on_drop();
        let answer = loop {
            let charge = Some(Charge::of(Usage { output: job.tokens, ..Usage::default() }));
            let mut metered = Metered { meter, model: &model, charge };
            let posted = self.post(&model, &job, cancel.clone()).await.inspect_err(|failure| metered.failed(failure));
            drop(metered);
            match posted {
                Ok(response) => break blocking(move || read(response)).await,
                Err(mut failure) => match search.after(self, &model, &mut failure).await {
                    Some(successor) => model = successor,
                    None => break Err(failure),
                },
            }
        };
        let text = answer.map_err(|failure| TaskError::Failed(Failures::one(&model, failure)))?;
        search.answered(&self.settings.get(), &model);
        Ok(text)
    }

    async fn read(
        &self,
        model: &ModelRef,
        prompt: String,
        files: Vec<OpenFile>,
        audience: Audience,
        meter: &dyn Meter,
    ) -> Result<String, TaskError> {
        if self.is_blind(model) && files.iter().any(|file| file.format.is_picture()) {
            return Err(TaskError::Blind(model.clone()));
        }
        // A name of its own, so that a refusal of this file is not held against another.
        let enclose = |file: OpenFile| {
            let path = text::random_code(8);
            AttachedFile { path, bytes: file.size, presentation: Presentation::Shown, file: Some(file) }
        };
        let messages = &[Message::User(prompt), Message::Attached(files.into_iter().map(enclose).collect())];
        let request =
            Request { system: "", tools: &[], messages, fresh_from: 0, cache_key: "", think: Think::Default, audience };
        let mut own = routes(&self.settings.get(), model, audience);
        own.retain(|route| route.model == *model);
        let reply = self.complete_by(own, model, &request, meter, &|_| {}).await.map_err(|error| match error {
            ModelError::Failed(why) => TaskError::Failed(why),
            ModelError::Overflow { .. } => TaskError::TooMuch(model.clone()),
        })?;
        Ok(reply.message.text()
            + if reply.stop == Stop::Length { "\n[Cut short at the model's output limit.]" } else { "" })
    }

    /// Tries each key, and once more after an outage.
    async fn post(&self, model: &ModelRef, job: &Job<'_>, cancel: Cancel) -> Result<net::Response, Failure> {
        let settings = self.settings.get();
        let provider = settings.providers.get(&model.provider).ok_or(unusable("no such provider"))?;
        let (body, content_type) = (job.content)(&model.name);
        let keys = provider.api_keys.iter().map(|key| Some(key.expose()));
        let keys = keys.chain(provider.api_keys.is_empty().then_some(None));
        let endpoints: Vec<_> = keys.map(|key| Endpoint::new(provider, key, job.path, &content_type)).collect();
        let (client, patience) = (self.client.clone(), provider.timeout.unwrap_or(PATIENCE));
        blocking(move || {
            let mut last = Failure::new(Class::Key, "there is none");
            for endpoint in &endpoints {
                let send = || endpoint.send(&client, net::Method::Post, &body, patience, &cancel);
                let passing = |failure: &Failure| matches!(failure.class, Class::Outage | Class::Busy);
                match send().or_else(|failure| if passing(&failure) { send() } else { Err(failure) }) {
                    Err(failure) if matches!(failure.class, Class::Key | Class::RateLimit | Class::Billing) => {
                        last = failure
                    }
                    outcome => return outcome,
                }
            }
            Err(last)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Result<T, Failure> {
    task::blocking(work).await.map_err(|error| Failure::new(Class::Outage, &error.to_string()))?
}

fn transcript(response: net::Response) -> Result<String, Failure> {
    let answer = serde_json::from_slice(&response.bytes(LONGEST_TRANSCRIPT).map_err(unusable)?);
    let Transcript { text } = answer.map_err(|_| unusable("its answer holds no transcript; check base_url"))?;
    Ok(text.trim().to_owned())
}

/// Decodes the first `b64_json` of an answer as it arrives.
fn picture(response: impl Read, sink: Sink) -> Result<String, Failure> {
    const FIELD: &[u8] = b"b64_json\"";
    let mut answer = BufReader::new(response);
    // Only the quote that ends the field's name can end a piece with it, and the next one opens its value.
    let (mut piece, mut head) = (Vec::new(), (&mut answer).take(1 << 20));
    let mut next = |piece: &mut Vec<u8>| {
        piece.clear();
        head.read_until(b'"', piece).map_err(unusable)
    };
    while next(&mut piece)? > 0 && piece != FIELD {}
    next(&mut piece)?;
    if !piece.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b":\"") {
        return Err(unusable("its answer holds no picture in base64"));
    }
    sink(&mut DecoderReader::new(StringContent(answer), &STANDARD)).map_err(unusable)
}

/// The rest of a JSON string of base64, in which only a slash can be escaped.
struct StringContent<R>(BufReader<R>);

impl<R: Read> Read for StringContent<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.fill_buf()?.starts_with(b"\\") {
            self.0.consume(1);
        }
        let ready = self.0.fill_buf()?;
        if ready.is_empty() {
            return Err(io::Error::other("the answer broke off"));
        }
        let length = ready.iter().take(buffer.len()).take_while(|byte| !b"\"\\".contains(byte)).count();
        self.0.read(&mut buffer[..length])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_is_found_in_an_answer_however_it_is_written() {
        let decoded = |answer: &str| {
            let sink = |source: &mut dyn Read| {
                let mut bytes = Vec::new();
                source.read_to_end(&mut bytes).map(|_| format!("{bytes:?}"))
            };
            picture(answer.as_bytes(), Box::new(sink)).ok()
        };
        let whole = Some("[255, 255, 1, 2]".to_owned());
        assert_eq!(decoded(r#"{"data":[{"b64_json":"//8BAg=="}]}"#), whole);
        assert_eq!(decoded(r#"{"data": [{"prompt": "a \"b64_json\"", "b64_json" : "\/\/8BAg==", "x": 1}]}"#), whole);
        for none in [r#"{"data":[{"url":"x"}]}"#, r#"{"b64_json":null,"url":"AAAA"}"#, r#"{"b64_json":"AAAA"#, ""] {
            assert_eq!(decoded(none), None, "{none}");
        }
    }
}
