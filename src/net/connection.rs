//! An open connection, plain or TLS, and the few that are kept between requests.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    os::fd::AsFd,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustls::ClientConnection;

use super::{
    Cancel, Cause, Origin, PrivateAccess,
    dial::{STEP, keep_alive},
    proxy::{Proxy, ProxyFault},
    tls,
};
use crate::types::locked;

const MAX_KEPT: usize = 6;
/// Old connections are dropped at the next request, since a timer would wake an idle process.
const MAX_IDLE: Duration = Duration::from_secs(300);

pub(super) struct Connection {
    pub origin: Origin,
    pub socket: Arc<TcpStream>,
    pub tls: Option<Box<ClientConnection>>,
}

impl Connection {
    pub fn open(
        origin: &Origin,
        proxy: Option<&Proxy>,
        private: &PrivateAccess,
        cancel: &Cancel,
    ) -> Result<Self, Cause> {
        let first_hop = proxy.map_or(origin, |proxy| &proxy.origin);
        let dialled = if proxy.is_some() {
            private.check_before_proxy(&origin.target, cancel)?;
            PrivateAccess::Any.dial(&first_hop.target, cancel)
        } else {
            private.dial(&origin.target, cancel)
        };
        let socket = dialled.map_err(|cause| match cause {
            Cause::Lookup | Cause::Connect(_) if proxy.is_some() => {
                Cause::Proxy(ProxyFault::Silent(first_hop.to_string()))
            }
            cause => cause,
        })?;
        // Emulators may lack these options.
        let _ = keep_alive((&socket).into(), Duration::from_secs(60), Duration::from_secs(20));
        let mut connection = Self { origin: origin.clone(), socket: Arc::new(socket), tls: None };
        if origin.tls {
            let _watch = cancel.watch(&connection.socket)?;
            let secured = connection.secure(proxy);
            cancel.check().and(secured)?;
        }
        Ok(connection)
    }

    fn secure(&mut self, proxy: Option<&Proxy>) -> Result<(), Cause> {
        let broken = |error| Cause::from_io(&error, STEP);
        self.set_patience(STEP).map_err(broken)?;
        if let Some(proxy) = proxy {
            proxy.tunnel(&self.socket, &self.origin.target)?;
        }
        let tls = self.tls.insert(Box::new(tls::start(&self.origin.target.host)?));
        while tls.is_handshaking() {
            tls.complete_io(&mut &*self.socket).map_err(broken)?;
        }
        Ok(())
    }

    pub fn set_patience(&self, wait: Duration) -> io::Result<()> {
        let wait = Some(wait.max(Duration::from_millis(1)));
        self.socket.set_read_timeout(wait)?;
        self.socket.set_write_timeout(wait)
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut socket = &*self.socket;
        let Some(tls) = &mut self.tls else { return socket.write_all(bytes) };
        let mut stream = rustls::Stream::new(&mut **tls, &mut socket);
        stream.write_all(bytes)?;
        stream.flush()
    }

    /// After a failed write, or TLS would try it again before each read.
    pub fn abandon_writes(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut io::sink())?;
        }
        Ok(())
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut socket = &*self.socket;
        loop {
            let read = match &mut self.tls {
                Some(tls) => rustls::Stream::new(&mut **tls, &mut socket).read(buffer),
                None => socket.read(buffer),
            };
            match read {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Many servers close without TLS's goodbye. HTTP's own framing tells whether the body was whole.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(0),
                read => return read,
            }
        }
    }

    /// Between requests a server has nothing to say but goodbye.
    fn is_quiet(&self) -> bool {
        poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
    }
}

#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<(Instant, Connection)>>);

impl Pool {
    /// The most recently used connection to `origin` that is still open.
    pub fn take(&self, origin: &Origin) -> Option<Connection> {
        let mut kept = self.kept();
        kept.retain(|(since, connection)| since.elapsed() < MAX_IDLE && connection.is_quiet());
        let index = kept.iter().rposition(|(_, connection)| connection.origin == *origin)?;
        Some(kept.remove(index).1)
    }

    pub fn keep(&self, connection: Connection) {
        let mut kept = self.kept();
        if kept.len() == MAX_KEPT {
            kept.remove(0);
        }
        kept.push((Instant::now(), connection));
    }

    pub fn clear(&self) {
        self.kept().clear();
    }

    fn kept(&self) -> MutexGuard<'_, Vec<(Instant, Connection)>> {
        locked(&self.0)
    }
}
