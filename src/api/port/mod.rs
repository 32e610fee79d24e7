//! The one TCP port, open only while the settings have `[gateway]`.

mod assets;
mod chat;
mod events;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/port.rs"]
pub mod fuzz;
mod guard;
mod handshake;
mod hooks;
mod http;
mod methods;
mod node;
mod openai;
mod page;
mod requests;
mod routes;
mod run;
mod socket;
mod tls;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::config;
use crate::gateway::{PortApi, Request};
use crate::host::task;
use crate::net::websocket::Stream;

const CONNECTIONS: usize = 64;
const HEAD_BYTES: usize = 16 << 10;
/// For a TLS handshake, for a request's head, and for a WebSocket's first request.
const GREETING_TIME: Duration = Duration::from_secs(10);
/// A client that takes none of what it is sent for this long is dropped.
const STALL_TIME: Duration = Duration::from_secs(60);
const BIND_PAUSE: Duration = Duration::from_secs(5);

struct Port {
    gateway: PortApi,
    settings: config::Port,
    lockouts: RefCell<guard::Lockouts>,
    /// The latest runs that were started over a WebSocket, so that a request which is repeated starts no other.
    runs: RefCell<VecDeque<String>>,
}

/// One connection.
struct Visit {
    port: Rc<Port>,
    peer: IpAddr,
    /// Whether it has shown that it is an owner's, or a paired node or device.
    known: Cell<bool>,
    upgrade: Cell<Option<(OnUpgrade, guard::Visitor)>>,
}

/// Dropping it ends it.
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Follows the settings for ever. A change to `[gateway]` closes every connection, so that an old token opens nothing.
pub async fn serve(gateway: PortApi) {
    let mut news = gateway.news();
    loop {
        let settings = gateway.settings().port.clone();
        let changed = async { while news.changed().await.is_ok() && gateway.settings().port == settings {} };
        match settings.clone() {
            None => changed.await,
            Some(settings) => {
                let port =
                    Port { gateway: gateway.clone(), settings, lockouts: RefCell::default(), runs: RefCell::default() };
                tokio::select! {
                    () = changed => {}
                    () = listen(Rc::new(port)) => {}
                }
            }
        }
    }
}

async fn listen(port: Rc<Port>) {
    let listener = bind(&port).await;
    let mut visits = VecDeque::<(Rc<Visit>, Task)>::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        visits.retain(|(_, task)| !task.0.is_finished());
        if visits.len() >= CONNECTIONS {
            // The oldest stranger gives way, so that idle connections cannot keep an owner out.
            let Some(oldest) = visits.iter().position(|(visit, _)| !visit.known.get()) else { continue };
            visits.remove(oldest);
        }
        let peer = peer.ip().to_canonical();
        let visit = Rc::new(Visit { port: port.clone(), peer, known: Cell::new(false), upgrade: Cell::new(None) });
        let served = visit.clone();
        let task = task::spawn(async move {
            if let Err(error) = attend(served, stream).await {
                tracing::debug!(%error, %peer, "a connection to the port ended");
            }
        });
        visits.push_back((visit, Task(task)));
    }
}

/// Tries until it works, since the address may come up later. The owners are told at the second failure.
async fn bind(port: &Port) -> TcpListener {
    let (address, mut failures) = (port.settings.listen, 0_u64);
    loop {
        let bound = TcpListener::bind(address).await;
        let bound = port.settings.tls.as_ref().map(tls::config).transpose().and(bound);
        match bound {
            Ok(listener) => {
                tracing::info!(%address, tls = port.settings.is_encrypted(), "the port is open");
                return listener;
            }
            Err(error) if failures == 1 => {
                let why = format!("I cannot open the port {address}: {error}. Check [gateway]. I will keep trying.");
                tracing::error!("{why}");
                let _ = run::report(&port.gateway, Request::Notify(why)).await;
            }
            Err(_) => {}
        }
        failures += 1;
        tokio::time::sleep(BIND_PAUSE).await;
    }
}

async fn attend(visit: Rc<Visit>, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIME))?;
    let stream: Box<dyn Stream> = match tokio::time::timeout(GREETING_TIME, tls::greet(&visit.port, stream)).await?? {
        tls::Greeted::Web(stream) => stream,
        tls::Greeted::Node(stream) => return visit.port.gateway.attend_node(stream, visit.peer, &visit.known).await,
    };
    let service = hyper::service::service_fn(|request| {
        let visit = visit.clone();
        Box::pin(async move { Ok::<_, Infallible>(routes::respond(&visit, request).await) })
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(GREETING_TIME).max_buf_size(HEAD_BYTES);
    builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await.map_err(io::Error::other)?;
    let Some((upgrade, visitor)) = visit.upgrade.take() else { return Ok(()) };
    let stream = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
    socket::attend(&visit, visitor, Box::new(stream)).await
}
