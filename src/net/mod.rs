//! The one HTTP client. Every call blocks, so it belongs on the blocking pool.
//!
//! ureq speaks the protocol. Connections are made and kept here, because only their owner can close one from another
//! thread and know whether a request left. Redirects are never followed, so credentials go to the named host alone.

mod body;
mod cancel;
mod connection;
mod dial;
mod error;
mod exchange;
mod frames;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/net.rs"]
pub mod fuzz;
mod hosts;
mod mdns;
mod origin;
pub mod pinned;
mod private;
mod proxy;
mod socket;
pub mod sse;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod url;
pub mod websocket;

use std::{
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use ureq::http::{self, HeaderMap, Uri};

pub use body::Body;
pub use cancel::Cancel;
use connection::{Connection, Pool};
use error::Cause;
pub use error::{NetError, Step};
use exchange::Exchange;
pub use hosts::{Reach, Target, is_public};
use origin::Origin;
pub use private::{PrivateAccess, connect};
use proxy::Proxies;
pub use tls::provider as tls_provider;
pub use {self::url::BadUrl, self::url::Url, socket::Socket, stream::Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    /// Any other, by its name in capitals.
    Named(&'static str),
}

pub struct Request<'a> {
    pub method: Method,
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
    /// The longest wait for the next byte of the answer.
    pub silence: Duration,
}

#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    proxies: Arc<Proxies>,
    private: PrivateAccess,
}

impl Client {
    pub fn new() -> Self {
        Self::with_proxies(Proxies::read(&|name| std::env::var(name).ok()))
    }

    fn with_proxies(proxies: Proxies) -> Self {
        Self { pool: Arc::default(), proxies: Arc::new(proxies), private: PrivateAccess::Any }
    }

    /// A client for addresses that the model chose. It shares no connection with this one, and reaches a private
    /// address only where a rule names it.
    pub fn public_only(&self, exceptions: Vec<crate::config::HostRule>) -> Self {
        Self { pool: Arc::default(), proxies: self.proxies.clone(), private: PrivateAccess::Listed(exceptions.into()) }
    }

    /// Closes the idle connections, so that the next request makes a new one.
    pub fn forget_connections(&self) {
        self.pool.clear();
    }

    /// Any status is `Ok`. The body is still to be read, and `cancel` covers that too.
    pub fn send(&self, request: &Request, cancel: &Cancel) -> Result<Response, NetError> {
        self.send_body(request, &request.body.to_vec().into(), cancel)
    }

    /// Like `send`, with `body` in place of the request's own.
    pub fn send_body(&self, request: &Request, body: &Body, cancel: &Cancel) -> Result<Response, NetError> {
        let (url, origin) = Origin::of_url(request.url, ["http", "https"])?;
        let unsent = |cause| NetError::unsent(&origin.to_string(), cause);
        let proxy = self.proxies.choose(&origin).map_err(unsent)?;
        let exchange = |connection| {
            let mut message = message(request, &url).map_err(unsent)?;
            let forwarder = proxy.filter(|_| !origin.tls);
            if let Some(credentials) = forwarder.and_then(|proxy| proxy.authorization.clone()) {
                message.headers_mut().insert(http::header::PROXY_AUTHORIZATION, credentials);
            }
            Exchange::new(connection, self.pool.clone(), request.silence, cancel, forwarder.is_some())?
                .run(message, body)
        };
        if let Some(kept) = self.pool.take(&origin) {
            match exchange(kept) {
                // The server may have closed it just as we wrote. Repeat that only where it can do no harm.
                Err(error) if error.is_disconnection() && (request.method == Method::Get || !error.maybe_sent()) => {}
                outcome => return outcome,
            }
        }
        exchange(Connection::open(&origin, proxy, &self.private, cancel).map_err(unsent)?)
    }
}

fn message(request: &Request, url: &::url::Url) -> Result<http::Request<()>, Cause> {
    let method = match request.method {
        Method::Get => http::Method::GET,
        Method::Post => http::Method::POST,
        Method::Named(name) => name.parse().map_err(|_| Cause::Header)?,
    };
    let mut builder = http::Request::builder().method(method).uri(url.as_str().parse::<Uri>().map_err(|_| Cause::Url)?);
    for (name, value) in request.headers {
        builder = builder.header(*name, *value);
    }
    builder.body(()).map_err(|_| Cause::Header)
}

/// Read it to its end and the connection is kept for the next request. Drop it sooner and the connection closes.
pub struct Response {
    pub status: u16,
    headers: HeaderMap,
    body: ureq::BodyReader<'static>,
    host: String,
    /// ureq offers a finished connection for reuse only while its agent lives.
    _agent: ureq::Agent,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The whole body, or an error if it is longer than `cap`.
    pub fn bytes(mut self, cap: usize) -> Result<Vec<u8>, NetError> {
        let mut bytes = Vec::new();
        let read = self.body.by_ref().take((cap as u64).saturating_add(1)).read_to_end(&mut bytes);
        read.map_err(|error| NetError::from_ureq(&self.host, error.into()))?;
        if bytes.len() > cap { Err(NetError::sent(&self.host, Cause::TooLong(cap))) } else { Ok(bytes) }
    }
}

/// An error reads like a `NetError`.
impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer).map_err(|error| io::Error::other(NetError::from_ureq(&self.host, error.into())))
    }
}
