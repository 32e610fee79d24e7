//! A scripted model behind each wire API, which refuses what the real services refuse.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::stream::{self, ToolCall};
use super::{Api, Exchange, Gate, Request, Scheme, Server, wait_for};

#[derive(Clone, Default)]
pub struct Reply {
    text: String,
    calls: Vec<(String, Value)>,
    raw: Option<Vec<Vec<u8>>>,
    first_event: Option<String>,
    error: Option<(u16, String)>,
    headers: Vec<(String, String)>,
    before: Option<Gate>,
    midway: Option<Gate>,
    cut: bool,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn exec(command: &str) -> Self {
        Self::call("exec", json!({"command": command}))
    }

    /// The exact bytes of the stream, one HTTP chunk a piece.
    pub fn raw(pieces: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { raw: Some(pieces.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// An HTTP error with `message` in the usual envelope.
    pub fn error(status: u16, message: &str) -> Self {
        Self::status(status, &json!({"type": "error", "error": {"message": message}}).to_string())
    }

    /// Any status and body.
    pub fn status(status: u16, body: &str) -> Self {
        Self { error: Some((status, body.to_owned())), ..Self::default() }
    }

    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.to_owned(), arguments));
        self
    }

    /// Begins the stream with one more event.
    pub fn after_event(self, event: &Value) -> Self {
        Self { first_event: Some(format!("data: {event}\n\n")), ..self }
    }

    /// A header for an error, such as `retry-after`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sends nothing until the gate opens.
    pub fn held(self, gate: &Gate) -> Self {
        Self { before: Some(gate.clone()), ..self }
    }

    /// Sends half of the stream, and the rest when the gate opens.
    pub fn held_midway(self, gate: &Gate) -> Self {
        Self { midway: Some(gate.clone()), ..self }
    }

    /// Drops the link after half of the stream.
    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }
}

/// Answers each `ping-X` with `pong-X.`. For `run-X` it first has `exec` echo `out-X`. A group's context gets no answer.
pub fn pong(request: &Request) -> Reply {
    let said = request.said.rsplit("[End of context]").next().unwrap_or_default();
    let tags = |prefix: &str| -> Vec<&str> {
        let rests = said.split(prefix).skip(1);
        rests.filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
    };
    if let Some(tag) = tags("run-").last().filter(|_| request.tools.iter().any(|tool| tool == "exec")) {
        return match request.results.last() {
            None => Reply::exec(&format!("echo out-{tag}")),
            Some(result) if result.contains(&format!("out-{tag}")) => Reply::text(format!("pong-{tag}.")),
            Some(_) => Reply::text(format!("failed-{tag}.")),
        };
    }
    let pongs: Vec<_> = tags("ping-").iter().map(|tag| format!("pong-{tag}.")).collect();
    Reply::text(if pongs.is_empty() { "ok".to_owned() } else { pongs.join(" ") })
}

type Brain = dyn Fn(&Request) -> Reply + Send + Sync;

pub struct Model {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

struct State {
    brain: Arc<Brain>,
    script: VecDeque<Reply>,
    window: usize,
    requests: Vec<Request>,
    refused: Vec<String>,
    clerk: Arc<Brain>,
    chores: Vec<Request>,
}

impl Model {
    pub fn new(scheme: Scheme) -> Self {
        let (script, requests, refused, chores) = Default::default();
        let (brain, clerk) = (Arc::new(pong), Arc::new(|_: &Request| Reply::text("NO_REPLY")));
        let state = Arc::new(Mutex::new(State { brain, script, window: usize::MAX, requests, refused, clerk, chores }));
        let served = state.clone();
        Self { server: Server::new(scheme, move |exchange| handle(&served, exchange)), state }
    }

    /// Another way in, for the requests that `admit` lets through.
    pub fn front(&self, scheme: Scheme, admit: impl Fn(&mut Exchange) -> bool + Send + Sync + 'static) -> Server {
        let state = self.state.clone();
        Server::new(scheme, move |exchange| {
            if admit(exchange) {
                handle(&state, exchange);
            }
        })
    }

    /// Replaces [`pong`] as the source of replies.
    pub fn set_brain(&self, brain: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state().brain = Arc::new(brain);
    }

    /// Answers the calls that are made between conversations. They come at any moment, so they take nothing from the
    /// script, and are listed by [`Self::chores`] alone.
    pub fn set_clerk(&self, clerk: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state().clerk = Arc::new(clerk);
    }

    pub fn chores(&self) -> Vec<Request> {
        self.state().chores.clone()
    }

    /// The next replies, in order. The brain takes over after them.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state().script.extend(replies);
    }

    /// A request of more tokens than this overflows.
    pub fn set_window(&self, tokens: usize) {
        self.state().window = tokens;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// The request with this index, once it has come.
    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        wait_for(|| self.state().requests.get(index).cloned())
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model was never called")
    }

    /// Why requests were malformed. A [`Rig`](super::Rig) fails its test if any are left at the end.
    pub fn take_refused(&self) -> Vec<String> {
        std::mem::take(&mut self.state().refused)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn handle(state: &Mutex<State>, exchange: &mut Exchange) {
    let api = match (exchange.method.as_str(), exchange.path.split('?').next().unwrap_or_default()) {
        ("POST", "/v1/chat/completions") => Api::OpenAi,
        ("POST", "/v1/responses") => Api::Responses,
        ("POST", "/v1/messages") => Api::Anthropic,
        ("GET", "/v1/models") => return exchange.answer_json(200, &json!({"object": "list", "data": [{"id": "sim"}]})),
        _ => return exchange.answer_json(404, &json!({"error": {"message": "no such route"}})),
    };
    let request = Request::read(api, exchange);
    let mut state = state.lock().unwrap();
    let is_chore = request.system.contains("records, between its conversations");
    (if is_chore { &mut state.chores } else { &mut state.requests }).push(request.clone());
    let (number, brain) = (state.requests.len(), if is_chore { &state.clerk } else { &state.brain }.clone());
    let decided = state.refusal(&request).or_else(|| if is_chore { None } else { state.script.pop_front() });
    drop(state);
    let reply = decided.unwrap_or_else(|| brain(&request));
    if !play(reply, &request, number, exchange) {
        request.abandoned.store(true, SeqCst);
    }
}

impl State {
    fn refusal(&mut self, request: &Request) -> Option<Reply> {
        let (tokens, window) = (request.tokens(), self.window);
        let message = match (request.flaw(), request.api) {
            (Some(flaw), _) => {
                self.refused.push(flaw.clone());
                flaw
            }
            _ if tokens <= window => return None,
            (None, Api::Anthropic) => format!("prompt is too long: {tokens} tokens > {window} maximum"),
            (None, Api::OpenAi | Api::Responses) => format!(
                "This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
            ),
        };
        let error = json!({"type": "invalid_request_error", "message": message});
        Some(Reply::status(400, &json!({"type": "error", "error": error}).to_string()))
    }
}

/// False if the client left while the reply was held.
fn play(reply: Reply, request: &Request, number: usize, exchange: &mut Exchange) -> bool {
    if reply.before.is_some_and(|gate| !gate.pass(|| exchange.client_gone())) {
        return false;
    }
    if let Some((status, body)) = &reply.error {
        exchange.answer(*status, &reply.headers, body);
        return true;
    }
    let calls = reply.calls.iter().enumerate().map(|(index, (name, arguments))| ToolCall {
        id: format!("call_{number}_{index}"),
        name,
        arguments: arguments.to_string(),
    });
    let pieces = reply.raw.unwrap_or_else(|| stream::events(request, &reply.text, &calls.collect::<Vec<_>>()));
    let (first, second) = pieces.split_at(pieces.len() / 2);
    exchange.start_events();
    exchange.send_piece(reply.first_event.unwrap_or_default().as_bytes());
    first.iter().for_each(|piece| exchange.send_piece(piece));
    if reply.midway.is_some_and(|gate| !gate.pass(|| exchange.client_gone())) {
        return false;
    }
    if !reply.cut {
        second.iter().for_each(|piece| exchange.send_piece(piece));
        exchange.end_events();
    }
    true
}
