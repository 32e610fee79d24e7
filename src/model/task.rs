//! Single jobs for one named model: reading files, transcribing, speaking and drawing. No other model stands in.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use base64::{engine::general_purpose::STANDARD, read::DecoderReader};
use serde_json::{Value, json};

use super::call::{Endpoint, JSON};
use super::failure::{Class, Failure};
use super::{ModelError, Models, Request, Think, routes};
use crate::host::task;
use crate::net::{self, Body, Cancel};
use crate::types::{Enclosure, Message, ModelRef, OpenFile, Sight, Sink, Usage, text};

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

type Taker = Box<dyn FnOnce(net::Response) -> Result<String, String> + Send>;

impl Models {
    /// The text that the task gave, or the path of the file that it made. An error is a sentence for the user.
    pub async fn perform(&self, model: &ModelRef, task: Task) -> Result<(String, Usage), String> {
        let json = |value: Value| (Body::from(value.to_string().into_bytes()), JSON.to_owned());
        let (path, body, output, take): (_, _, _, Taker) = match task {
            Task::Read { prompt, files } => return self.read(model, prompt, files).await,
            Task::Transcribe(file) => {
                let form = Body::form(&[("model", model.name.clone())], "file", &file);
                ("/audio/transcriptions", form, file.size.div_ceil(1000), Box::new(transcript))
            }
            Task::Speak { text, voice, sink } => {
                let body = json!({"model": model.name, "input": text, "voice": voice, "response_format": "opus"});
                ("/audio/speech", json(body), text.len() as u64, Box::new(|mut response| sink(&mut response)))
            }
            Task::Draw { prompt, size, sink } => {
                let mut body = json!({"model": model.name, "prompt": prompt});
                // These answer in no other way, and refuse to be asked.
                if !model.name.starts_with("gpt-image") {
                    body["response_format"] = "b64_json".into();
                }
                if let Some(size) = size {
                    body["size"] = size.into();
                }
                ("/images/generations", json(body), PICTURE_TOKENS, Box::new(|response| picture(response, sink)))
            }
        };
        let text = self.call_endpoint(model, path, body, take).await.map_err(|failure| failure.sentence(model))?;
        Ok((text, Usage { output, ..Usage::default() }))
    }

    async fn read(&self, model: &ModelRef, prompt: String, files: Vec<OpenFile>) -> Result<(String, Usage), String> {
        if self.is_blind(model) && files.iter().any(|file| file.format.is_picture()) {
            return Err(format!("{model} cannot see pictures."));
        }
        // A name of its own, so that a refusal of this file is not held against another.
        let enclose = |file: OpenFile| {
            let path = text::random_code(8);
            Enclosure { path, bytes: file.size, sight: Sight::Shown, file: Some(file) }
        };
        let messages = &[Message::User(prompt), Message::Enclosed(files.into_iter().map(enclose).collect())];
        let request = Request { system: "", tools: &[], messages, fresh_from: 0, cache_key: "", think: Think::Default };
        let mut own = routes(&self.settings.get(), model);
        own.retain(|route| route.model == *model);
        let reply = self.complete_by(own, model, &request, &|_| {}).await.map_err(|error| match error {
            ModelError::Failed(why) => why.to_string(),
            ModelError::Overflow { .. } => format!("That is more than {model} can take at once."),
        })?;
        Ok((reply.message.text(), reply.usage))
    }

    /// Tries each key, and once more after an outage. Dropping the future closes its connection.
    async fn call_endpoint(
        &self,
        model: &ModelRef,
        path: &str,
        (body, kind): (Body, String),
        take: Taker,
    ) -> Result<String, Failure> {
        let settings = self.settings.get();
        let provider =
            settings.providers.get(&model.provider).ok_or(Failure::new(Class::Unusable, "no such provider"))?;
        let keys = provider.api_keys.iter().map(|key| Some(key.expose()));
        let keys = keys.chain(provider.api_keys.is_empty().then_some(None));
        let endpoints: Vec<_> = keys.map(|key| Endpoint::new(provider, key, path, &kind)).collect();
        let (client, cancel, patience) = (self.client.clone(), Cancel::default(), provider.timeout.unwrap_or(PATIENCE));
        let _guard = cancel.on_drop();
        let work = move || {
            let mut last = Failure::new(Class::Key, "there is none");
            for endpoint in &endpoints {
                let send = || endpoint.send(&client, net::Method::Post, &body, patience, &cancel);
                let passing = |failure: &Failure| matches!(failure.class, Class::Outage | Class::Busy);
                match send().or_else(|failure| if passing(&failure) { send() } else { Err(failure) }) {
                    Ok(response) => return take(response).map_err(|why| Failure::new(Class::Unusable, &why)),
                    Err(failure) if matches!(failure.class, Class::Key | Class::RateLimit | Class::Billing) => {
                        last = failure
                    }
                    Err(failure) => return Err(failure),
                }
            }
            Err(last)
        };
        task::blocking(work).await.unwrap_or_else(|error| Err(Failure::new(Class::Outage, &error.to_string())))
    }
}

fn transcript(response: net::Response) -> Result<String, String> {
    let answer = response.bytes(LONGEST_TRANSCRIPT).map_err(|error| error.to_string())?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    Ok(answer["text"].as_str().ok_or("its answer holds no transcript; check base_url")?.trim().to_owned())
}

/// Decodes the first `b64_json` of an answer as it arrives.
fn picture(response: impl Read, sink: Sink) -> Result<String, String> {
    const FIELD: &[u8] = b"b64_json\"";
    let mut answer = BufReader::new(response);
    // Only the quote that ends the field's name can end a piece with it, and the next one opens its value.
    let (mut piece, mut head) = (Vec::new(), (&mut answer).take(1 << 20));
    let mut next = |piece: &mut Vec<u8>| {
        piece.clear();
        head.read_until(b'"', piece).map_err(|error| error.to_string())
    };
    while next(&mut piece)? > 0 && piece != FIELD {}
    next(&mut piece)?;
    if !piece.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b":\"") {
        return Err("its answer holds no picture in base64".to_owned());
    }
    sink(&mut DecoderReader::new(StringContent(answer), &STANDARD))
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
                source.read_to_end(&mut bytes).map(|_| format!("{bytes:?}")).map_err(|error| error.to_string())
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
