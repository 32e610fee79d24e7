//! Updates that Telegram brings to us, on a host that has an address. A proxy in front of us speaks TLS.
//!
//! A call is answered only when the gateway asks for what follows it, so Telegram repeats whatever was not committed.

use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use ring::digest::{Digest, SHA256, digest};
use serde::Deserialize;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::api::Api;
use super::{GRACE, UPDATE_KINDS, locked};
use crate::channel::{Fault, json};
use crate::config;
use crate::net::Cancel;
use crate::types::{redact, text};

const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";
const LONGEST_UPDATE: usize = 1 << 20;
/// Beyond this many the oldest is closed, so that idle callers cannot lock Telegram out.
const CONNECTIONS: usize = 16;
const CALL_TIME: Duration = Duration::from_secs(60);

/// An update, and the way to say that it is committed.
type Call = (String, oneshot::Sender<()>);

#[derive(Default, Deserialize)]
struct WebhookInfo {
    url: String,
    pending_update_count: u64,
    last_error_message: Option<String>,
}

pub struct Webhook {
    settings: config::channels::telegram::Webhook,
    secret: String,
    runtime: Handle,
    server: OnceLock<AbortHandle>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: Option<mpsc::Receiver<Call>>,
    registered: bool,
    /// The last call, under the cursor that confirms it.
    open: Option<(String, oneshot::Sender<()>)>,
}

impl Webhook {
    /// On the runtime's thread.
    pub fn new(settings: &config::channels::telegram::Webhook) -> Self {
        let secret = settings.secret.as_ref().map_or_else(|| text::random_code(32), |given| given.expose().to_owned());
        redact::learn(&secret);
        let (server, state) = Default::default();
        Self { settings: settings.clone(), secret, runtime: Handle::current(), server, state }
    }

    pub fn close(&self) {
        self.server.get().inspect(|server| server.abort());
    }

    /// The next update with its cursor, if one comes within `patience`.
    pub fn next(
        &self,
        api: &Api,
        cursor: Option<&str>,
        patience: Duration,
        closed: &Cancel,
    ) -> Result<Option<(String, String)>, Fault> {
        let mut state = locked(&self.state);
        if let Some((_, committed)) = state.open.take().filter(|(own, _)| cursor == Some(own)) {
            let _ = committed.send(());
        }
        if state.calls.is_none() {
            state.calls = Some(self.listen()?);
        }
        if !state.registered {
            self.register(api, closed)?;
            state.registered = true;
            return Ok(None);
        }
        match state.calls.as_ref().map_or(Err(RecvTimeoutError::Disconnected), |calls| calls.recv_timeout(patience)) {
            Ok((update, committed)) => {
                let cursor = text::random_code(8);
                state.open = Some((cursor.clone(), committed));
                Ok(Some((update, cursor)))
            }
            Err(RecvTimeoutError::Timeout) => self.check(api, &mut state, closed).map(|()| None),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Unavailable("the webhook is closed".to_owned())),
        }
    }

    fn listen(&self) -> Result<mpsc::Receiver<Call>, Fault> {
        let (address, _inside) = (self.settings.listen, self.runtime.enter());
        let bound = std::net::TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        let listener = bound.map_err(|error| {
            Fault::Unavailable(format!("cannot listen on {address}: {error}; check listen under [telegram.webhook]"))
        })?;
        let (sender, calls) = mpsc::sync_channel(CONNECTIONS);
        let server = self.runtime.spawn(accept(listener, digest(&SHA256, self.secret.as_bytes()), sender));
        let _ = self.server.set(server.abort_handle());
        Ok(calls)
    }

    fn register(&self, api: &Api, closed: &Cancel) -> Result<(), Fault> {
        // One connection keeps the updates in order.
        let params = json!({
            "url": self.settings.url, "secret_token": self.secret, "max_connections": 1, "allowed_updates": UPDATE_KINDS,
        });
        api.call("setWebhook", &params, GRACE, closed).map(drop).map_err(|failure| failure.in_receiving())
    }

    /// Silence may mean that Telegram cannot reach us, or that another program has taken the bot.
    fn check(&self, api: &Api, state: &mut State, closed: &Cancel) -> Result<(), Fault> {
        let info = api.call("getWebhookInfo", &json!({}), GRACE, closed).map_err(|failure| failure.in_receiving())?;
        let info: WebhookInfo = json::parse(&info);
        state.registered = info.url == self.settings.url;
        match info.last_error_message.filter(|_| info.pending_update_count != 0) {
            Some(why) => Err(Fault::Unavailable(format!(
                "Telegram cannot reach the webhook: {}; check its url, and the proxy in front of it",
                text::line(&why, 200)
            ))),
            None => Ok(()),
        }
    }
}

/// The port may have been opened just after `close`.
impl Drop for Webhook {
    fn drop(&mut self) {
        self.close();
    }
}

async fn accept(listener: TcpListener, secret: Digest, calls: mpsc::SyncSender<Call>) {
    let mut connections = std::collections::VecDeque::<Connection>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        connections.retain(|connection| !connection.0.is_finished());
        connections.truncate(CONNECTIONS - 1);
        connections.push_front(Connection(tokio::spawn(serve(stream, secret, calls.clone())).abort_handle()));
    }
}

/// Dropping it closes it.
struct Connection(AbortHandle);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn serve(stream: TcpStream, secret: Digest, calls: mpsc::SyncSender<Call>) {
    let service = hyper::service::service_fn(|request| async {
        let mut response = Response::new(Empty::<Bytes>::new());
        *response.status_mut() = take(request, secret, &calls).await;
        Ok::<_, Infallible>(response)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    let connection = builder.keep_alive(false).max_buf_size(32 << 10).serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(CALL_TIME, connection).await;
}

async fn take(request: hyper::Request<Incoming>, secret: Digest, calls: &mpsc::SyncSender<Call>) -> StatusCode {
    // Comparing digests takes no time that tells anything.
    let given = request.headers().get(SECRET_HEADER).map(|value| digest(&SHA256, value.as_bytes()));
    if given.is_none_or(|given| given.as_ref() != secret.as_ref()) {
        return StatusCode::UNAUTHORIZED;
    }
    let Ok(body) = Limited::new(request.into_body(), LONGEST_UPDATE).collect().await else {
        return StatusCode::PAYLOAD_TOO_LARGE;
    };
    let (committed, wait) = oneshot::channel();
    let _ = calls.try_send((String::from_utf8_lossy(&body.to_bytes()).into_owned(), committed));
    if wait.await.is_ok() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
