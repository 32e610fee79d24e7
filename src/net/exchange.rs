//! One request and its answer: a connection lent to a ureq agent that lives no longer than they do.
//!
//! The buffers belong to the exchange, so a kept connection holds none.

use std::{
    fmt, io,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use ureq::{
    Agent, SendBody,
    config::Config,
    http::{self, Uri},
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport},
    },
};

use super::{Body, Cancel, Cause, Connection, NetError, Origin, Pool, Response, cancel::Watch};

const MAX_HEAD: usize = 20 * 1024;
const OUTPUT_BUFFER: usize = 8 * 1024;
/// A request up to this size leaves in one write.
const BATCH: usize = 32 * 1024;

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    Config::builder()
        .proxy(None)
        .http_status_as_error(false)
        .max_redirects(0)
        .max_response_header_size(MAX_HEAD)
        .user_agent(concat!("peaclaw/", env!("CARGO_PKG_VERSION")))
        .build()
});

pub(super) struct Exchange {
    /// None once it is back in the pool.
    lent: Option<(Connection, Watch)>,
    origin: Origin,
    pool: Arc<Pool>,
    cancel: Cancel,
    silence: Duration,
    buffers: LazyBuffers,
    /// The end of the request always waits here until ureq asks for the answer.
    unwritten: Vec<u8>,
    sent: bool,
    /// The server hung up before it had the whole request. It may have said why, as a proxy does of a large one.
    is_cut_off: bool,
    /// A proxy that forwards plain HTTP needs the whole URL in the request line.
    needs_whole_url: bool,
}

impl Exchange {
    pub fn new(
        connection: Connection,
        pool: Arc<Pool>,
        silence: Duration,
        cancel: &Cancel,
        forwarded: bool,
    ) -> Result<Self, NetError> {
        let origin = connection.origin.clone();
        let unsent = |cause| NetError::unsent(&origin.to_string(), cause);
        connection.set_patience(silence).map_err(|error| unsent(Cause::Broken(error.kind())))?;
        let watch = cancel.watch(&connection.socket).map_err(unsent)?;
        Ok(Self {
            lent: Some((connection, watch)),
            origin,
            pool,
            cancel: cancel.clone(),
            silence,
            buffers: LazyBuffers::new(MAX_HEAD + 1, OUTPUT_BUFFER),
            unwritten: Vec::new(),
            sent: false,
            is_cut_off: false,
            needs_whole_url: forwarded,
        })
    }

    pub fn run(self, mut message: http::Request<()>, body: &Body) -> Result<Response, NetError> {
        let host = self.origin.to_string();
        let agent = Agent::with_parts(CONFIG.clone(), Lender(Mutex::new(Some(self))), NoLookUp);
        let optional = matches!(*message.method(), http::Method::GET | http::Method::HEAD | http::Method::DELETE);
        let answer = if optional && body.length() == 0 {
            agent.run(message)
        } else {
            // Some servers refuse a request that comes in chunks.
            message.headers_mut().insert(http::header::CONTENT_LENGTH, body.length().into());
            let mut reader = body.reader();
            agent.run(http::Request::from_parts(message.into_parts().0, SendBody::from_reader(&mut reader)))
        };
        let (head, body) = answer.map_err(|error| NetError::from_ureq(&host, error))?.into_parts();
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.into_reader(),
            host,
            _agent: agent,
        })
    }

    fn connection(lent: &mut Option<(Connection, Watch)>) -> io::Result<&mut Connection> {
        lent.as_mut().map(|(connection, _)| connection).ok_or(io::ErrorKind::NotConnected.into())
    }

    fn write(&mut self) -> io::Result<()> {
        let (bytes, connection) = (std::mem::take(&mut self.unwritten), Self::connection(&mut self.lent)?);
        match if self.is_cut_off { Ok(()) } else { connection.write_all(&bytes) } {
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
                self.is_cut_off = true;
                connection.abandon_writes()
            }
            written => written,
        }
    }

    /// A cancel looks like the end of the stream, which must not pass for the end of a body.
    fn checked<T>(&self, outcome: io::Result<T>) -> Result<T, ureq::Error> {
        let outcome = self.cancel.check().and(outcome.map_err(|error| Cause::from_io(&error, self.silence)));
        let error = if self.sent { NetError::sent } else { NetError::unsent };
        outcome.map_err(|cause| ureq::Error::Other(Box::new(error(&self.origin.to_string(), cause))))
    }
}

impl Transport for Exchange {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        if amount > 0 && self.unwritten.len() + amount > BATCH {
            let written = self.write();
            self.checked(written)?;
        }
        let mut output = &self.buffers.output()[..amount];
        if std::mem::take(&mut self.needs_whole_url) {
            let (method, rest) = output.split_at(output.iter().position(|byte| *byte == b'/').unwrap_or(0));
            self.unwritten = [method, b"http://", self.origin.target.to_string().as_bytes()].concat();
            output = rest;
        }
        self.unwritten.extend_from_slice(output);
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        if !self.sent {
            let written = self.write();
            self.sent = written.is_ok() && !self.is_cut_off;
            self.checked(written)?;
        }
        let read = Self::connection(&mut self.lent).and_then(|from| from.read(self.buffers.input_append_buf()));
        let is_unanswered = self.is_cut_off && matches!(read, Ok(0));
        let amount = self.checked(if is_unanswered { Err(io::ErrorKind::BrokenPipe.into()) } else { read })?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// ureq asks this only of a connection whose answer is complete and that may be used again.
    fn is_open(&mut self) -> bool {
        if let Some((connection, watch)) = self.lent.take().filter(|_| !self.is_cut_off) {
            drop(watch);
            self.pool.keep(connection);
        }
        false
    }

    fn is_tls(&self) -> bool {
        self.origin.tls
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.origin, f)
    }
}

#[derive(Debug)]
struct Lender(Mutex<Option<Exchange>>);

impl Connector for Lender {
    type Out = Exchange;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<Exchange>, ureq::Error> {
        Ok(self.0.lock().ok().and_then(|mut exchange| exchange.take()))
    }
}

#[derive(Debug)]
struct NoLookUp;

impl Resolver for NoLookUp {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}
