//! Why a request failed, in words for the owner. A URL's path can hold a token, so only the host is ever named.

use std::{fmt, io, time::Duration};

use super::proxy::ProxyFault;
use super::tls::{ClockFault, TlsFault};

#[derive(Debug)]
pub struct NetError {
    host: String,
    cause: Cause,
    maybe_sent: bool,
}

#[derive(Debug)]
pub(super) enum Cause {
    Url,
    Header,
    Cancelled,
    Lookup,
    Connect(io::ErrorKind),
    Private,
    Proxy(ProxyFault),
    Tls(TlsFault),
    Clock(ClockFault),
    Silent(Duration),
    Closed,
    Broken(io::ErrorKind),
    NotHttp,
    NotWebSocket,
    /// The other end of a lasting connection ended it, with a WebSocket's code if it gave one.
    Ended(Option<u16>),
    NoUpgrade(u16),
    TooLong(usize),
}

impl Cause {
    /// For a failed read or write on a socket whose time-out is `wait`.
    pub(super) fn from_io(error: &io::Error, wait: Duration) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof, WouldBlock};
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            return super::tls::explain(error);
        }
        match error.kind() {
            WouldBlock => Self::Silent(wait),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => Self::Closed,
            kind => Self::Broken(kind),
        }
    }
}

/// How far a request got.
pub enum Step {
    Lookup,
    Tls,
    Clock,
    Other,
}

impl NetError {
    /// False only if the server surely did not get the whole request, so that sending it again repeats nothing.
    pub fn maybe_sent(&self) -> bool {
        self.maybe_sent
    }

    /// Whether trying again soon is pointless, because a setting or the server's certificate is wrong.
    pub fn is_lasting(&self) -> bool {
        matches!(self.cause, Cause::Url | Cause::Header | Cause::Tls(_))
    }

    /// Whether the address was refused for being private.
    pub fn is_private(&self) -> bool {
        matches!(self.cause, Cause::Private)
    }

    pub fn step(&self) -> Step {
        match self.cause {
            Cause::Lookup => Step::Lookup,
            Cause::Tls(_) => Step::Tls,
            Cause::Clock(_) => Step::Clock,
            _ => Step::Other,
        }
    }

    /// What a WebSocket was closed with.
    pub fn close_code(&self) -> Option<u16> {
        if let Cause::Ended(code) = self.cause { code } else { None }
    }

    pub(super) fn is_disconnection(&self) -> bool {
        matches!(self.cause, Cause::Closed | Cause::Broken(_))
    }

    pub(super) fn unsent(host: &str, cause: Cause) -> Self {
        Self { host: host.to_owned(), cause, maybe_sent: false }
    }

    pub(super) fn sent(host: &str, cause: Cause) -> Self {
        Self { host: host.to_owned(), cause, maybe_sent: true }
    }

    pub(super) fn from_ureq(host: &str, error: ureq::Error) -> Self {
        match error {
            ureq::Error::Other(ours) => ours.downcast().map_or_else(|_| Self::sent(host, Cause::NotHttp), |ours| *ours),
            ureq::Error::Io(_) | ureq::Error::BodyStalled => Self::sent(host, Cause::Closed),
            _ => Self::sent(host, Cause::NotHttp),
        }
    }
}

impl fmt::Display for NetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = &self.host;
        match &self.cause {
            Cause::Url => f.write_str("the address is not a valid http:// or https:// URL"),
            Cause::Header => write!(f, "a key or header for {host} holds a character that HTTP does not allow"),
            Cause::Cancelled => write!(f, "the request to {host} was cancelled"),
            Cause::Lookup => write!(f, "cannot look up {host}: the network is down or the name is wrong"),
            Cause::Connect(kind) => write!(f, "cannot connect to {host}: {kind}"),
            Cause::Private => write!(f, "{host} is a private address, or leads to one"),
            Cause::Proxy(why) => write!(f, "cannot reach {host} through the proxy: {why}"),
            Cause::Tls(why) => write!(f, "no secure connection to {host}: {why}"),
            Cause::Clock(why) => write!(f, "no secure connection to {host}: {why}"),
            Cause::Silent(wait) => write!(f, "{host} sent nothing for {} s", wait.as_secs()),
            Cause::Closed => write!(f, "{host} closed the connection before its answer was complete"),
            Cause::Broken(kind) => write!(f, "the connection to {host} broke: {kind}"),
            Cause::NotHttp => write!(f, "{host} did not answer in valid HTTP"),
            Cause::NotWebSocket => write!(f, "{host} did not keep to the WebSocket protocol"),
            Cause::Ended(None) => write!(f, "{host} closed the connection"),
            Cause::Ended(Some(code)) => write!(f, "{host} closed the connection, with the code {code}"),
            Cause::NoUpgrade(status) => write!(f, "{host} refused a WebSocket (HTTP {status})"),
            Cause::TooLong(cap) => write!(f, "the answer from {host} is longer than {cap} bytes"),
        }
    }
}

impl std::error::Error for NetError {}
