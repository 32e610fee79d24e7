//! One command's HTTP proxy. It reads the head of a request, decides on the host, and from then on only copies bytes.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::Egress;
use crate::config::Live;
use crate::net::{self, NetError, PrivateAccess, Target};
use crate::types::LocalFuture;

/// More wait in the listener's queue.
pub const MOST_CONNECTIONS: usize = 32;
pub const SETTING: &str = "[exec] allow_hosts";
/// So that one command cannot bury the owner in questions.
const MOST_QUESTIONS: usize = 16;
const MOST_HEADERS: usize = 100;
const LONGEST_HEAD: usize = 32 * 1024;
const MALFORMED: &str =
    "expected CONNECT host:port, or a request for an http:// address, with at most 100 headers in 32 KB";
/// For the head of a request.
const PATIENCE: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub struct Proxy {
    settings: Live,
    egress: Option<Rc<dyn Egress>>,
    answers: RefCell<Vec<(Target, bool)>>,
    asking: Mutex<()>,
}

pub(super) struct Request {
    pub target: Target,
    pub tunnel: bool,
    /// What to send to the host first.
    pub onward: Vec<u8>,
}

enum Refusal {
    Malformed,
    NotAllowed(Target),
    Private(Target),
    Unreachable(NetError),
}

impl Proxy {
    pub fn new(settings: Live, egress: Option<Rc<dyn Egress>>) -> Proxy {
        Proxy { settings, egress, answers: RefCell::default(), asking: Mutex::new(()) }
    }

    /// Aborting the task closes every connection, and withdraws any open question.
    pub fn serve(self, listener: std::net::TcpListener) -> io::Result<JoinHandle<()>> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let most = self.egress.as_ref().map_or(MOST_CONNECTIONS, |egress| egress.most_connections());
        Ok(spawn_local(async move {
            let mut open: Vec<LocalFuture<io::Result<()>>> = Vec::new();
            loop {
                tokio::select! {
                    accepted = listener.accept(), if open.len() < most => match accepted {
                        Ok((client, _)) => open.push(Box::pin(self.connection(client))),
                        // Out of descriptors, most likely. Trying again at once would spin.
                        Err(_) => sleep(ACCEPT_PAUSE).await,
                    },
                    _ = first_done(&mut open) => {}
                }
            }
        }))
    }

    async fn connection(&self, mut client: TcpStream) -> io::Result<()> {
        let opened = match timeout(PATIENCE, read_request(&mut client)).await?? {
            Some(request) => self.open(&request.target).await.map(|server| (server, request)),
            None => Err(Refusal::Malformed),
        };
        let (mut server, Request { tunnel, onward, .. }) = match opened {
            Ok(opened) => opened,
            Err(refusal) => {
                if let (Refusal::Private(target), Some(egress)) = (&refusal, &self.egress) {
                    egress.refused_private(target);
                }
                return refuse(client, &refusal, self.egress.as_ref().map_or(SETTING, |egress| egress.setting())).await;
            }
        };
        client.set_nodelay(true)?;
        if tunnel {
            client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
        }
        server.write_all(&onward).await?;
        drop(onward);
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    /// A name is resolved only once it is allowed, since a lookup alone carries data out.
    async fn open(&self, target: &Target) -> Result<TcpStream, Refusal> {
        let rules = self.settings.get().exec.allow_hosts.clone();
        let listed = rules.iter().any(|rule| rule.matches(&target.host, target.port));
        let only_public = !listed && self.egress.as_ref().is_some_and(|egress| egress.allows_if_public(target));
        if !listed && !only_public && !self.ask(target).await {
            return Err(Refusal::NotAllowed(target.clone()));
        }
        self.egress.iter().for_each(|egress| egress.connects(target));
        // Whoever allows a name that looks public has not agreed to where it may lead at home.
        let access = match target.looks_local() && !only_public {
            true => PrivateAccess::Any,
            false => PrivateAccess::ListedAddresses(rules.into()),
        };
        let refusal = |error: NetError| match error.is_private() {
            true => Refusal::Private(target.clone()),
            false => Refusal::Unreachable(error),
        };
        net::connect(target, access).await.map_err(refusal)
    }

    async fn ask(&self, target: &Target) -> bool {
        let answered = || self.answers.borrow().iter().find(|(asked, _)| asked == target).map(|(_, allowed)| *allowed);
        if let Some(allowed) = answered() {
            return allowed;
        }
        let _turn = self.asking.lock().await;
        match (answered(), &self.egress) {
            (Some(allowed), _) => allowed,
            (None, Some(egress)) if self.answers.borrow().len() < MOST_QUESTIONS => {
                let allowed = egress.allow(&target.host, target.port).await;
                self.answers.borrow_mut().push((target.clone(), allowed));
                allowed
            }
            (None, _) => false,
        }
    }
}

/// `None` if it is not a request for a proxy.
async fn read_request(client: &mut TcpStream) -> io::Result<Option<Request>> {
    let mut bytes = Vec::with_capacity(1024);
    while bytes.len() < LONGEST_HEAD && client.read_buf(&mut bytes).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&bytes) {
            Ok(httparse::Status::Complete(length)) => return Ok(understand(&head, &bytes[length..])),
            Ok(httparse::Status::Partial) => {}
            Err(_) => break,
        }
    }
    Ok(None)
}

pub(super) fn understand(head: &httparse::Request, rest: &[u8]) -> Option<Request> {
    let (method, address) = (head.method?, head.path?);
    if method == "CONNECT" {
        return Some(Request { target: Target::parse(address, None)?, tunnel: true, onward: rest.to_vec() });
    }
    let url = address.strip_prefix("http://")?;
    let (authority, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
    let authority = authority.rsplit('@').next()?;
    let (target, slash) = (Target::parse(authority, Some(80))?, if path.starts_with('/') { "" } else { "/" });
    // One request a connection, since the client's next one may be for another host.
    let start =
        format!("{method} {slash}{path} HTTP/1.{}\r\nHost: {authority}\r\nConnection: close\r\n", head.version?);
    let mut onward = start.into_bytes();
    let ours = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
    for header in head.headers.iter().filter(|header| !ours.iter().any(|name| header.name.eq_ignore_ascii_case(name))) {
        onward.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    onward.extend([b"\r\n", rest].concat());
    Some(Request { target, tunnel: false, onward })
}

async fn refuse(mut client: TcpStream, refusal: &Refusal, setting: &str) -> io::Result<()> {
    let (status, reason) = match refusal {
        Refusal::Malformed => (400, MALFORMED.to_owned()),
        Refusal::NotAllowed(target) => (403, format!("{target} is not in {setting}, and the owner has not allowed it")),
        Refusal::Private(target) => (403, format!("{target} leads to a private address that is not in {setting}")),
        Refusal::Unreachable(error) => (502, format!("could not reach the host: {error}")),
    };
    // The reason is in the status line too, since that is all that most programs show of a refused tunnel.
    let body = format!("peaclaw: {reason}\n");
    let head = format!("HTTP/1.1 {status} {reason}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes()).await?;
    client.shutdown().await?;
    // Closing with an upload unread would reset the connection, and the reason would be lost.
    let discard = async { while client.read(&mut [0; 1024]).await.is_ok_and(|length| length > 0) {} };
    Ok(timeout(PATIENCE, discard).await?)
}

/// Drives all the futures until one ends, and takes that one out. With none, it waits for ever.
async fn first_done<T>(futures: &mut Vec<LocalFuture<'_, T>>) -> T {
    std::future::poll_fn(|context| {
        for (index, future) in futures.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = future.as_mut().poll(context) {
                drop(futures.swap_remove(index));
                return Poll::Ready(outcome);
            }
        }
        Poll::Pending
    })
    .await
}
