//! Vectors from an OpenAI-style embeddings endpoint.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;

use crate::config::Settings;
use crate::model::{Charge, Meter};
use crate::net::{Cancel, Client, Method, NetError, Request};
use crate::types::{ModelRef, Usage, locked, redact, text};

/// Texts in one request.
pub const BATCH: usize = 16;
/// Enough for a local server to load its model.
const SILENCE: Duration = Duration::from_secs(20);
const ANSWER_BYTES: usize = 2 << 20;
/// What is sent of each text to a server that refused them whole: few enough tokens for any model.
const SHORT_BYTES: usize = 240;

#[derive(Debug, thiserror::Error)]
pub enum EmbedError {
    #[error("it answered {status}: {reason}")]
    Refused { status: u16, reason: String },
    #[error("its answer is not one vector for each text")]
    Unusable,
    #[error(transparent)]
    Network(#[from] NetError),
}

pub struct Embedder {
    pub model: ModelRef,
    url: String,
    headers: Vec<(String, String)>,
    client: Client,
    cancel: Cancel,
    /// The tokens of each request so far.
    sent: Arc<Mutex<Vec<u64>>>,
}

/// Counts an embedder's requests when it is dropped, so that those of a search which is stopped count too.
pub struct Bill<'a> {
    meter: &'a dyn Meter,
    model: ModelRef,
    sent: Arc<Mutex<Vec<u64>>>,
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        let sent = std::mem::take(&mut *locked(&self.sent));
        for input in sent {
            let charge = Charge::of(Usage { input, ..Usage::default() });
            self.meter.count(&self.model, Charge { is_embedding: true, ..charge });
        }
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Counts {
    total_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Embedding {
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Embedder {
    pub fn new(settings: &Settings, client: &Client, cancel: &Cancel) -> Option<Self> {
        let model = settings.memory.embeddings.clone()?;
        let provider = settings.providers.get(&model.provider)?;
        let url = format!("{}/embeddings", provider.base_url);
        let authorization = provider.api_keys.first().map(|key| format!("Bearer {}", key.expose()));
        let mut headers: Vec<_> =
            provider.headers.iter().map(|(name, it)| (name.clone(), it.expose().into())).collect();
        if headers.iter().all(|(name, _)| name != "authorization") {
            headers.extend(authorization.map(|value| ("authorization".to_owned(), value)));
        }
        Some(Self { model, url, headers, client: client.clone(), cancel: cancel.clone(), sent: Arc::default() })
    }

    pub fn bill<'a>(&self, meter: &'a dyn Meter) -> Bill<'a> {
        Bill { meter, model: self.model.clone(), sent: self.sent.clone() }
    }

    /// Puts the server's count in place of our estimate of the last request.
    fn correct(&self, tokens: u64) {
        locked(&self.sent).last_mut().into_iter().for_each(|estimate| *estimate = tokens);
    }

    /// A packed vector for each text.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<u8>>, EmbedError> {
        let (mut status, mut body) = self.post(texts, usize::MAX)?;
        // Some servers refuse a text that is too long for the model, where others cut it.
        if matches!(status, 400 | 413 | 422 | 500) && texts.iter().any(|text| text.len() > SHORT_BYTES) {
            (status, body) = self.post(texts, SHORT_BYTES)?;
        }
        if status != 200 {
            let reason = text::line(&redact::scrub(&String::from_utf8_lossy(&body)), 160);
            return Err(EmbedError::Refused { status, reason });
        }
        let answer: Answer = serde_json::from_slice(&body).map_err(|_| EmbedError::Unusable)?;
        answer.usage.and_then(|usage| usage.total_tokens).filter(|it| *it > 0).inspect(|it| self.correct(*it));
        let mut vectors = vec![Vec::new(); texts.len()];
        for (position, item) in answer.data.iter().enumerate() {
            *vectors.get_mut(item.index.unwrap_or(position)).ok_or(EmbedError::Unusable)? = pack(&item.embedding);
        }
        if vectors.iter().any(Vec::is_empty) { Err(EmbedError::Unusable) } else { Ok(vectors) }
    }

    fn post(&self, texts: &[String], cap: usize) -> Result<(u16, Vec<u8>), EmbedError> {
        let input: Vec<String> = texts.iter().map(|it| text::head(&redact::scrub(it), cap).to_owned()).collect();
        let body = serde_json::json!({ "model": self.model.name, "input": input }).to_string();
        let mut headers = vec![("Content-Type", "application/json")];
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let request = Request {
            method: Method::Post,
            url: &self.url,
            headers: &headers,
            body: body.as_bytes(),
            silence: SILENCE,
        };
        locked(&self.sent).push(body.len().div_ceil(4) as u64);
        let response = self.client.send(&request, &self.cancel).inspect_err(|error| {
            locked(&self.sent).pop_if(|_| !error.maybe_sent());
        })?;
        if response.status != 200 {
            self.correct(0);
        }
        Ok((response.status, response.bytes(ANSWER_BYTES)?))
    }
}

/// A byte for each dimension, then the factor that makes their length 1.
fn pack(vector: &[f32]) -> Vec<u8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let mut packed: Vec<u8> = vector.iter().map(|value| (value / largest * 127.0).round() as i8 as u8).collect();
    if !packed.is_empty() {
        let factor = 1.0 / (dot(&packed, &packed).max(1) as f32).sqrt();
        packed.extend(factor.to_le_bytes());
    }
    packed
}

/// The cosine of two packed vectors.
pub fn similarity(one: &[u8], other: &[u8]) -> f32 {
    match (one.split_last_chunk(), other.split_last_chunk()) {
        (Some((one, first)), Some((other, second))) if one.len() == other.len() => {
            dot(one, other) as f32 * f32::from_le_bytes(*first) * f32::from_le_bytes(*second)
        }
        _ => 0.0,
    }
}

fn dot(one: &[u8], other: &[u8]) -> i32 {
    one.iter().zip(other).fold(0, |sum, (one, other)| sum.wrapping_add(i32::from(*one as i8) * i32::from(*other as i8)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_keeps_the_cosine() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let one: Vec<f32> = (0..384).map(|_| random.f32() - 0.5).collect();
            let noise = random.f32() * 4.0;
            let other: Vec<f32> = one.iter().map(|value| 9.0 * (value + noise * (random.f32() - 0.5))).collect();
            let dot = |one: &[f32], other: &[f32]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f32>();
            let exact = dot(&one, &other) / (dot(&one, &one) * dot(&other, &other)).sqrt();
            assert!((similarity(&pack(&one), &pack(&other)) - exact).abs() < 0.002);
        }
        assert_eq!(similarity(&pack(&[0.0, 0.0]), &pack(&[1.0, 0.0])), 0.0);
        assert_eq!(similarity(&pack(&[1.0]), &pack(&[1.0, 0.0])), 0.0);
    }
}
