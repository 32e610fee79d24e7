//! One request to one server, and the reading of its stream.

use std::{io::Read, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Progress, Reply, Request, Stop, Think, anthropic, chat,
    dialect::{Dialect, Extra, Server, Wire},
    draft::{Draft, Reader, broke_off},
    failure::{Class, Failure},
    fingerprint,
    history::{self, Part, Turn},
    meter::{Meter, Metered},
    ollama, responses,
    sse::Events,
};
use crate::host::task;
use crate::{
    config::{Api, Provider},
    net::{self, Body, Cancel, Method, Reach},
    types::{Assistant, Block, Message, ModelRef},
};

/// Hosted models can think for minutes without a sign.
const HOSTED_PATIENCE: Duration = Duration::from_secs(180);
/// A small board can take many minutes to load a model and read a long prompt.
const LOCAL_PATIENCE: Duration = Duration::from_secs(900);
/// For what follows a whole answer: the token counts, and the end of the body.
const LINGER: Duration = Duration::from_secs(2);
pub(super) const JSON: &str = "application/json";
const MAX_PAUSES: usize = 3;
const MAX_ERROR: u64 = 16 * 1024;

pub(super) struct Call<'a> {
    pub model: &'a ModelRef,
    pub provider: &'a Provider,
    pub key: Option<&'a str>,
    pub dialect: &'a Dialect,
    pub request: &'a Request<'a>,
    /// In tokens, for a server that lets a request choose it.
    pub window: u32,
    pub output_limit: u32,
}

/// The longest wait for the server to write something.
pub(super) fn patience(provider: &Provider) -> Duration {
    let hosted = Reach::of_url(&provider.base_url) == Reach::Internet;
    provider.timeout.unwrap_or(if hosted { HOSTED_PATIENCE } else { LOCAL_PATIENCE })
}

/// The text that the user has been shown of an answer.
pub(super) struct Preview<'a> {
    shown: String,
    progress: &'a dyn Fn(Progress),
}

impl<'a> Preview<'a> {
    pub fn new(progress: &'a dyn Fn(Progress)) -> Self {
        Self { shown: String::new(), progress }
    }

    pub fn show(&mut self, text: String) {
        if !text.starts_with(&self.shown) {
            self.shown.clear();
            (self.progress)(Progress::Restart);
        }
        if text.len() > self.shown.len() {
            (self.progress)(Progress::Text(&text[self.shown.len()..]));
        }
        self.shown = text;
    }
}

impl Call<'_> {
    pub fn think(&self) -> Think {
        let Dialect { wire, skip_thinking, tools_bar_thinking, refused_levels, .. } = self.dialect;
        let is_barred = *tools_bar_thinking && *wire == Wire::Chat && !self.request.tools.is_empty();
        let mut think = if *skip_thinking || is_barred { Think::Off } else { self.request.think };
        while think != Think::Default && refused_levels.contains(&think) {
            think = think.nearest();
        }
        think
    }

    /// OpenAI sends requests with the same key to the same cache.
    pub fn cache_key(&self) -> Option<String> {
        let is_read = self.dialect.server == Server::OpenAi && self.dialect.takes(Extra::CacheHints);
        is_read.then(|| format!("{:x}", fingerprint(self.request.cache_key)))
    }

    /// `paused` is the start of an answer for the model to go on with.
    pub fn body(&self, paused: &[Block]) -> Result<Vec<u8>, Failure> {
        let mut turns = history::mend(self);
        let resumed = paused.iter().filter_map(|block| match block {
            Block::Text(text) => Some(Part::Text(text.trim_end())),
            Block::Thinking(thinking) => Some(Part::Thinking(thinking)),
            Block::Call(_) => None,
        });
        turns.extend((!paused.is_empty()).then(|| Turn::Assistant(resumed.collect())));
        let body = match self.dialect.wire {
            Wire::Chat => chat::body(self, &turns),
            Wire::Responses => responses::body(self, &turns),
            Wire::Anthropic => anthropic::body(self, &turns),
            Wire::Ollama => ollama::body(self, &turns),
        };
        body.map_err(|error| Failure::new(Class::Unusable, &format!("a tool's schema is not JSON ({error})")))
    }

    pub async fn run(
        &self,
        client: &net::Client,
        meter: &dyn Meter,
        preview: &mut Preview<'_>,
    ) -> Result<Reply, Failure> {
        let (mut blocks, mut pauses) = (Vec::new(), 0);
        loop {
            let body = self.body(&blocks)?;
            let sent = body.len();
            let body = self.dialect.vision.body(body, self.request.messages);
            let mut metered = Metered { meter, model: self.model, charge: Some(Draft::default().charge(sent)) };
            // After a pause, what came before it stays on show.
            let show = &mut |text| {
                if pauses == 0 {
                    preview.show(text)
                }
            };
            let streamed =
                self.stream(client, body, show, &mut |draft| metered.charge = Some(draft.charge(sent))).await;
            let mut draft = streamed.inspect_err(|failure| metered.failed(failure))?;
            self.notice_cut_prompt(&draft, sent);
            blocks.append(&mut draft.take_blocks(self.request.tools));
            if !draft.paused || pauses == MAX_PAUSES || blocks.iter().any(|block| matches!(block, Block::Call(_))) {
                let reply = self.judge(blocks, if draft.paused { Some(Stop::Length) } else { draft.stop })?;
                preview.show(reply.message.text());
                return Ok(reply);
            }
            pauses += 1;
        }
    }

    fn notice_cut_prompt(&self, draft: &Draft, sent: usize) {
        let is_ollama = (self.dialect.server, self.dialect.wire) == (Server::Ollama, Wire::Chat);
        if is_ollama && (1..sent as u64 / 8).contains(&draft.usage.prompt()) {
            tracing::warn!(
                model = %self.model,
                "Ollama seems to have cut the prompt; raise OLLAMA_CONTEXT_LENGTH or lower context_tokens"
            );
        }
    }

    pub fn judge(&self, blocks: Vec<Block>, stop: Option<Stop>) -> Result<Reply, Failure> {
        // That is how LM Studio says that the prompt does not fit.
        let mute_overflow = self.dialect.server == Server::LmStudio && blocks.is_empty();
        let is_empty = blocks.iter().all(|block| matches!(block, Block::Thinking(_)));
        let last_step = self.request.messages.iter().rfind(|message| !matches!(message, Message::User(_)));
        let after_results = matches!(last_step, Some(Message::ToolResult(_)));
        let stop = match stop {
            None if mute_overflow => return Err(Failure::new(Class::Overflow(None), "an empty stream")),
            None => return Err(broke_off()),
            Some(Stop::Length) if is_empty => {
                let remedy =
                    "thought for so long that it had no room to answer. Lower /think, or raise max_output_tokens";
                return Err(Failure::new(Class::OnlyThought, remedy));
            }
            Some(Stop::Done) if is_empty && !after_results => {
                let class = if mute_overflow { Class::Overflow(None) } else { Class::NoAnswer };
                return Err(Failure::new(class, "the answer was empty"));
            }
            Some(stop) => stop,
        };
        Ok(Reply { message: Assistant { model: self.model.clone(), blocks }, stop })
    }

    fn endpoint(&self) -> Endpoint {
        let at = |path| Endpoint::new(self.provider, self.key.filter(|_| !self.dialect.google_key), path, JSON);
        let mut endpoint = match self.dialect.wire {
            Wire::Chat => at("/chat/completions"),
            Wire::Responses => at("/responses"),
            Wire::Anthropic => at("/v1/messages"),
            Wire::Ollama => at("").beside_v1("/api/chat"),
        };
        let google_key = self.key.filter(|_| self.dialect.google_key);
        endpoint.headers.extend(google_key.map(|key| ("x-goog-api-key".to_owned(), key.to_owned())));
        endpoint
    }

    async fn stream(
        &self,
        client: &net::Client,
        body: Body,
        show: &mut dyn FnMut(String),
        grown: &mut dyn FnMut(&Draft),
    ) -> Result<Draft, Failure> {
        let patience = patience(self.provider);
        let (sender, mut pieces) = mpsc::channel(4);
        let cancel = Cancel::default();
        let guard = cancel.on_drop();
        let (client, endpoint) = (client.clone(), self.endpoint());
        task::blocking(move || {
            let response = endpoint.send(&client, Method::Post, &body, patience + LINGER, &cancel);
            drop(body);
            if let Err(failure) = response.and_then(|response| forward(response, &sender)) {
                let _ = sender.blocking_send(Err(failure));
            }
        });

        let mut stream = Stream::new(self.dialect.wire);
        let mut previewed = 0;
        let mut deadline = Instant::now() + patience;
        while !stream.draft.closed {
            let before = (stream.draft.size, stream.draft.stop);
            let piece = timeout_at(deadline, pieces.recv()).await.unwrap_or_else(|_| {
                let stalled = format!("it wrote nothing for {} s", patience.as_secs());
                Some(Err(Failure::new(Class::Outage, &stalled)))
            });
            match piece {
                Some(Ok(bytes)) => {
                    let pushed = stream.push(&bytes);
                    grown(&stream.draft);
                    pushed?;
                }
                Some(Err(failure)) if stream.draft.stop.is_none() => return Err(failure),
                _ => break,
            }
            // Each look reads all the text, so a long answer is looked at less often.
            if stream.draft.size > previewed + previewed / 256 {
                previewed = stream.draft.size;
                show(stream.draft.preview(self.request.tools));
            }
            if (stream.draft.size, stream.draft.stop) != before {
                deadline = Instant::now() + if stream.draft.stop.is_some() { LINGER } else { patience };
            }
        }
        // The connection can be kept only once the body has ended, and the user need not wait for that.
        tokio::spawn(timeout(LINGER, async move {
            while pieces.recv().await.is_some() {}
            drop(guard);
        }));
        stream.finish()?;
        grown(&stream.draft);
        Ok(stream.draft)
    }
}

/// From the bytes of a body to a draft.
pub(super) struct Stream {
    events: Events,
    /// Each line is an event's JSON, with nothing round it.
    bare_lines: bool,
    reader: Box<dyn Reader>,
    pub draft: Draft,
}

impl Stream {
    pub fn new(wire: Wire) -> Self {
        let reader: Box<dyn Reader> = match wire {
            Wire::Chat => Box::new(chat::Chunks::default()),
            Wire::Responses => Box::new(responses::Events::default()),
            Wire::Anthropic => Box::new(anthropic::Events::default()),
            Wire::Ollama => Box::new(ollama::Lines::default()),
        };
        let mut stream =
            Self { events: Events::default(), bare_lines: wire == Wire::Ollama, reader, draft: Draft::default() };
        if stream.bare_lines {
            stream.push(b"\n").ok();
        }
        stream
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let Self { events, bare_lines, reader, draft } = self;
        let handle = &mut |data: &str| read(reader.as_mut(), data, draft);
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            events.push(line, handle)?;
            if *bare_lines && line.ends_with(b"\n") {
                events.push(b"\ndata:", handle)?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<(), Failure> {
        let Self { events, reader, draft, .. } = self;
        let rest = events.finish(&mut |data| read(reader.as_mut(), data, draft));
        reader.finish(draft);
        // Half a line of token counts does not spoil a whole answer.
        if draft.stop.is_some() { Ok(()) } else { rest }
    }
}

fn read(reader: &mut dyn Reader, data: &str, draft: &mut Draft) -> Result<(), Failure> {
    if draft.closed {
        return Ok(());
    }
    Failure::in_event(data).map_or_else(|| reader.event(data, draft), Err)
}

fn forward(mut response: net::Response, sender: &mpsc::Sender<Result<Vec<u8>, Failure>>) -> Result<(), Failure> {
    let mut buffer = [0; 8 * 1024];
    loop {
        let length = response.read(&mut buffer).map_err(|error| Failure::new(Class::Outage, &error.to_string()))?;
        if length == 0 || sender.blocking_send(Ok(buffer[..length].to_vec())).is_err() {
            return Ok(());
        }
    }
}

pub(super) struct Endpoint {
    url: String,
    headers: Vec<(String, String)>,
}

impl Endpoint {
    pub fn new(provider: &Provider, key: Option<&str>, path: &str, content_type: &str) -> Self {
        let mut headers = vec![("content-type", content_type.to_owned())];
        match provider.api {
            Api::OpenAi | Api::OpenAiResponses => {
                headers.extend(key.map(|key| ("authorization", format!("Bearer {key}"))))
            }
            Api::Anthropic => {
                headers.push(("anthropic-version", "2023-06-01".to_owned()));
                headers.extend(key.map(|key| ("x-api-key", key.to_owned())));
            }
        }
        headers.retain(|(ours, _)| provider.headers.iter().all(|(set, _)| set != ours));
        let set = provider.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(set).collect();
        Self { url: format!("{}{path}", provider.base_url), headers }
    }

    /// For a server whose own API lies beside the `/v1` of its imitation of OpenAI's.
    pub fn beside_v1(self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url.trim_end_matches("/v1")), ..self }
    }

    /// Blocks. Only a success is `Ok`.
    pub fn send(
        &self,
        client: &net::Client,
        method: Method,
        body: &Body,
        silence: Duration,
        cancel: &Cancel,
    ) -> Result<net::Response, Failure> {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let request = net::Request { method, url: &self.url, headers: &headers, body: &[], silence };
        let response = client.send_body(&request, body, cancel)?;
        match response.status {
            200..300 => Ok(response),
            300..400 => {
                let place = response.header("location").unwrap_or("another address");
                let mut failure = Failure::new(Class::Unusable, &format!("it redirects to {place}. Correct base_url"));
                failure.status = Some(response.status);
                Err(failure)
            }
            status => {
                let retry_after = retry_after(&|name| response.header(name));
                let mut said = Vec::new();
                // Part of the reason is better than none.
                let _ = response.take(MAX_ERROR).read_to_end(&mut said);
                let mut failure = Failure::from_body(Some(status), &String::from_utf8_lossy(&said));
                failure.retry_after = retry_after.or(failure.retry_after);
                Err(failure)
            }
        }
    }
}

/// A date is measured from the server's own, since our clock may be wrong.
fn retry_after<'a>(header: &dyn Fn(&str) -> Option<&'a str>) -> Option<Duration> {
    let number = |name| Duration::try_from_secs_f64(header(name)?.trim().parse().ok()?).ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    let until_date =
        || date("retry-after")?.duration_since(date("date").unwrap_or_else(std::time::SystemTime::now)).ok();
    number("retry-after-ms").map(|wait| wait / 1000).or_else(|| number("retry-after")).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_of_its_forms() {
        let read = |headers: &[(&str, &'static str)]| {
            retry_after(&|name| headers.iter().find(|header| header.0 == name).map(|header| header.1))
                .map(|wait| wait.as_millis())
        };
        assert_eq!(read(&[("retry-after", "7")]), Some(7000));
        assert_eq!(read(&[("retry-after", "2"), ("retry-after-ms", "1500")]), Some(1500));
        let dates = [("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), ("date", "Sun, 06 Nov 1994 08:49:27 GMT")];
        assert_eq!(read(&dates), Some(10_000));
        for nonsense in ["-1", "NaN", "1e99", "soon"] {
            assert_eq!(read(&[("retry-after", nonsense)]), None);
        }
    }
}
