//! Serving the control socket.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Call, ROUTE, with_short_path};
use crate::gateway::{Event, Gateway, Watcher};

const CONNECTIONS: usize = 32;
const REQUEST_BYTES: usize = 1 << 20;

pub struct Server {
    path: PathBuf,
    listener: UnixListener,
    connections: JoinSet<()>,
}

impl Server {
    /// Only the holder of the lock may call this, since it replaces any socket that is there.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(path);
        let listener = with_short_path(path, |path| UnixListener::bind(path))?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { path: path.to_owned(), listener, connections: JoinSet::new() })
    }

    /// Takes one connection, or sees one end. Safe to cancel.
    pub async fn step(&mut self, gateway: &Gateway) {
        tokio::select! {
            accepted = self.listener.accept(), if self.connections.len() < CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(self.connections.spawn_local(serve(gateway.clone(), stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept on the control socket");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = self.connections.join_next() => {}
        }
    }

    pub fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn serve(gateway: Gateway, stream: UnixStream) {
    // The socket's mode says the same, but anything that runs as our user can change a mode.
    let ours = nix::unistd::geteuid().as_raw();
    if !stream.peer_cred().is_ok_and(|peer| peer.uid() == ours || peer.uid() == 0) {
        return;
    }
    let service = hyper::service::service_fn(|request| respond(&gateway, request));
    let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a control connection broke");
    }
}

async fn respond(gateway: &Gateway, request: hyper::Request<Incoming>) -> Result<Response<Events>, Infallible> {
    let (watcher, events) = Watcher::new();
    let mut response = Response::new(Events(Some(events)));
    match read_call(request).await {
        Ok(call) => gateway.control(call.request, call.json, watcher),
        Err((status, why)) => {
            *response.status_mut() = status;
            watcher.tell(Event::Failed(why));
        }
    }
    Ok(response)
}

async fn read_call(request: hyper::Request<Incoming>) -> Result<Call, (StatusCode, String)> {
    if request.method() != Method::POST || request.uri().path() != ROUTE {
        return Err((StatusCode::NOT_FOUND, format!("The only route is POST {ROUTE}.")));
    }
    let too_large = |_| (StatusCode::PAYLOAD_TOO_LARGE, "The message is over 1 MB. Put it in a workspace file.".into());
    let body = Limited::new(request.into_body(), REQUEST_BYTES).collect().await.map_err(too_large)?;
    serde_json::from_slice(&body.to_bytes()).map_err(|error| {
        let why = format!("The gateway did not understand that ({error}). If peaclaw was upgraded, restart it.");
        (StatusCode::BAD_REQUEST, why)
    })
}

struct Events(Option<mpsc::UnboundedReceiver<Event>>);

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(events) = &mut self.0 else { return Poll::Ready(None) };
        let event = ready!(events.poll_recv(context));
        if event.is_none() {
            self.0 = None;
        }
        let mut line = serde_json::to_vec(&event).unwrap_or_default();
        line.push(b'\n');
        Poll::Ready(Some(Ok(Frame::data(line.into()))))
    }
}
