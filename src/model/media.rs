//! The requests that hear, speak and draw. Most servers take OpenAI's form, and some providers have one of their own.

use std::io::{self, BufRead, BufReader, Read};

use base64::{engine::general_purpose::STANDARD, read::DecoderReader};
use serde_json::{Value, json};

use super::call::{Endpoint, JSON};
use super::failure::{Class, Failure};
use crate::config::{BuiltIn, Provider, Secret};
use crate::net::{self, Body};
use crate::types::{OpenFile, Sink, text};

const LONGEST_TRANSCRIPT: usize = 1 << 20;
/// Google's own API, which lies beside its imitation of OpenAI's.
const INTERACTIONS: &str = "/interactions";
const READ_ALOUD: &str = "Read the user's message aloud word for word, in its language. Never answer it or add to it.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Usual,
    Gemini,
    Mistral,
    OpenRouter,
    Xai,
}

pub(super) struct MediaRequest {
    path: &'static str,
    pub body: Body,
    content_type: String,
}

impl MediaRequest {
    fn json(path: &'static str, value: &Value) -> Self {
        Self { path, body: value.to_string().into_bytes().into(), content_type: JSON.to_owned() }
    }

    pub fn endpoint(&self, provider: &Provider, key: Option<&Secret>) -> Endpoint {
        if self.path != INTERACTIONS {
            return Endpoint::new(provider, key.map(Secret::expose), self.path, &self.content_type);
        }
        let mut native =
            Provider { base_url: provider.base_url.trim_end_matches("/openai").to_owned(), ..provider.clone() };
        native.headers.extend(key.map(|key| ("x-goog-api-key".to_owned(), key.clone())));
        Endpoint::new(&native, None, self.path, &self.content_type)
    }
}

impl Style {
    /// Another server under a provider's name has the usual one.
    pub fn of(name: &str, provider: &Provider) -> Self {
        match BuiltIn::named(name).filter(|row| row.is_at(&provider.base_url)).map(|row| row.name) {
            Some("gemini") => Self::Gemini,
            Some("mistral") => Self::Mistral,
            Some("openrouter") => Self::OpenRouter,
            Some("xai") => Self::Xai,
            _ => Self::Usual,
        }
    }

    pub fn hearing(self, model: &str, file: &OpenFile) -> MediaRequest {
        if self == Self::Gemini {
            let mark = text::random_code(32);
            let audio = json!({"type": "audio", "data": mark, "mime_type": file.format.mime()});
            let request = json!({"model": model, "input": [audio], "store": false}).to_string();
            let body = Body::spliced(&request, &mark, vec![file.clone()]);
            return MediaRequest { path: INTERACTIONS, body, content_type: JSON.to_owned() };
        }
        let (body, content_type) = Body::form(&[("model", model.to_owned())], "file", file);
        MediaRequest { path: if self == Self::Xai { "/stt" } else { "/audio/transcriptions" }, body, content_type }
    }

    pub fn speech(self, model: &str, words: &str, voice: Option<&str>) -> MediaRequest {
        let voice = voice.unwrap_or(match self {
            Self::Gemini => "Kore",
            _ if model.contains("voxtral") => "en_paul_neutral",
            _ => "alloy",
        });
        if self == Self::Gemini {
            let (format, voices) = (json!({"type": "audio", "mime_type": "audio/ogg_opus"}), json!([{"voice": voice}]));
            let mut request = json!({"model": model, "input": words, "response_format": format, "store": false});
            request["generation_config"]["speech_config"] = voices;
            return MediaRequest::json(INTERACTIONS, &request);
        }
        // OpenAI's models for /audio/speech all end in January 2027.
        if model.starts_with("gpt-audio") {
            let messages = json!([{"role": "system", "content": READ_ALOUD}, {"role": "user", "content": words}]);
            let audio = json!({"voice": voice, "format": "opus"});
            let request =
                json!({"model": model, "modalities": ["text", "audio"], "audio": audio, "messages": messages});
            return MediaRequest::json("/chat/completions", &request);
        }
        let format = if self == Self::OpenRouter { "mp3" } else { "opus" };
        let mut request = json!({"model": model, "input": words, "response_format": format});
        request[if self == Self::Mistral { "voice_id" } else { "voice" }] = voice.into();
        MediaRequest::json("/audio/speech", &request)
    }

    pub fn drawing(self, model: &str, prompt: &str, size: Option<&str>) -> MediaRequest {
        let mut request = json!({"model": model, "prompt": prompt});
        // These answer in no other way, and refuse to be asked.
        if !model.contains("gpt-image") {
            request["response_format"] = "b64_json".into();
        }
        if let Some(size) = size.filter(|_| !matches!(self, Self::Gemini | Self::Xai)) {
            request["size"] = size.into();
        }
        MediaRequest::json(if self == Self::OpenRouter { "/images" } else { "/images/generations" }, &request)
    }
}

pub(super) fn unusable(why: impl ToString) -> Failure {
    Failure::new(Class::Unusable, &why.to_string())
}

pub(super) fn transcript(response: net::Response) -> Result<String, Failure> {
    let answer: Value =
        serde_json::from_slice(&response.bytes(LONGEST_TRANSCRIPT).map_err(unusable)?).unwrap_or_default();
    let of_steps = |steps: &Vec<Value>| {
        let parts = steps.iter().filter_map(|step| step["content"].as_array()).flatten();
        parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join(" ")
    };
    let words = answer["text"].as_str().map(str::to_owned).or_else(|| answer["steps"].as_array().map(of_steps));
    Ok(words.ok_or_else(|| unusable("its answer holds no transcript; check base_url"))?.trim().to_owned())
}

pub(super) fn sound(mut response: net::Response, sink: Sink) -> Result<String, Failure> {
    match response.header("content-type").is_some_and(|kind| kind.starts_with(JSON)) {
        true => embedded(&mut response, &["data", "audio_data"], sink),
        false => sink(&mut response).map_err(unusable),
    }
}

pub(super) fn picture(answer: &mut dyn Read, sink: Sink) -> Result<String, Failure> {
    embedded(answer, &["b64_json"], sink)
}

/// Decodes the first of these fields of a JSON answer as it arrives.
fn embedded(answer: &mut dyn Read, fields: &[&str], sink: Sink) -> Result<String, Failure> {
    let mut answer = BufReader::new(answer);
    // Only the quote that ends the field's name can end a piece with it, and the next one opens its value.
    let (mut piece, mut head) = (Vec::new(), (&mut answer).take(1 << 20));
    let mut next = |piece: &mut Vec<u8>| {
        piece.clear();
        head.read_until(b'"', piece).map_err(unusable)
    };
    while next(&mut piece)? > 0 && fields.iter().all(|field| piece.strip_suffix(b"\"") != Some(field.as_bytes())) {}
    next(&mut piece)?;
    if !piece.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b":\"") {
        return Err(unusable("its answer holds no file in base64"));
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
            picture(&mut answer.as_bytes(), Box::new(sink)).ok()
        };
        let whole = Some("[255, 255, 1, 2]".to_owned());
        assert_eq!(decoded(r#"{"data":[{"b64_json":"//8BAg=="}]}"#), whole);
        assert_eq!(decoded(r#"{"data": [{"prompt": "a \"b64_json\"", "b64_json" : "\/\/8BAg==", "x": 1}]}"#), whole);
        for none in [r#"{"data":[{"url":"x"}]}"#, r#"{"b64_json":null,"url":"AAAA"}"#, r#"{"b64_json":"AAAA"#, ""] {
            assert_eq!(decoded(none), None, "{none}");
        }
    }
}
