//! A lasting connection, plain or TLS, on which one thread can write while another waits to read.

use std::io::{self, Read};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::cancel::Watch;
use super::dial::STEP;
use super::{Cancel, Cause, Client, Connection, NetError, Origin, Target};
use crate::types::{host, locked};

pub struct Stream {
    pub(super) host: String,
    socket: Arc<TcpStream>,
    connection: Mutex<Connection>,
    _watch: Watch,
}

impl Client {
    /// `cancel` closes it too. Only a secure one goes through a proxy, since only that has a tunnel.
    pub fn stream(&self, host: &str, port: u16, tls: bool, cancel: &Cancel) -> Result<Stream, NetError> {
        let host = host::canonical(host).ok_or_else(|| NetError::unsent(host, Cause::Lookup))?;
        let origin = Origin { tls, target: Target { host, port } };
        let host = origin.to_string();
        let open = || {
            let proxy = self.proxies.choose(&origin)?.filter(|_| tls);
            let connection = Connection::open(&origin, proxy, &self.private, cancel)?;
            connection.set_patience(STEP).map_err(|error| Cause::from_io(&error, STEP))?;
            Ok((cancel.watch(&connection.socket)?, connection))
        };
        let (watch, connection) = open().map_err(|cause| NetError::unsent(&host, cause))?;
        Ok(Stream { host, socket: connection.socket.clone(), connection: Mutex::new(connection), _watch: watch })
    }
}

impl Stream {
    pub fn write(&self, bytes: &[u8]) -> Result<(), NetError> {
        self.connection().write_all(bytes).map_err(|error| self.broken(&error))
    }

    /// Adds to `into` what comes within `wait`, and says whether anything did.
    pub fn read(&self, into: &mut Vec<u8>, wait: Duration) -> Result<bool, NetError> {
        let (start, mut buffer, mut is_readable) = (Instant::now(), [0; 4096], false);
        loop {
            match take(&mut self.connection(), &mut buffer, is_readable) {
                Ok(0) => return Err(NetError::sent(&self.host, Cause::Ended(None))),
                Ok(length) => {
                    into.extend(&buffer[..length]);
                    return Ok(true);
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(self.broken(&error)),
            }
            // Rounded up, or a caller with a deadline would spin through its last millisecond.
            let left = wait.saturating_sub(start.elapsed()).as_micros().div_ceil(1000);
            let left = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            match poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], left) {
                Ok(0) => return Ok(false),
                ready => is_readable = ready.is_ok(),
            }
        }
    }

    fn broken(&self, error: &io::Error) -> NetError {
        match Cause::from_io(error, STEP) {
            Cause::Closed => NetError::sent(&self.host, Cause::Ended(None)),
            cause => NetError::sent(&self.host, cause),
        }
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        locked(&self.connection)
    }
}

/// Never blocks, since it holds the lock that a writer needs.
fn take(connection: &mut Connection, buffer: &mut [u8], is_readable: bool) -> io::Result<usize> {
    let mut socket = &*connection.socket;
    match &mut connection.tls {
        Some(tls) => {
            if is_readable {
                tls.read_tls(&mut socket)?;
                tls.process_new_packets().map_err(io::Error::other)?;
            }
            tls.reader().read(buffer)
        }
        None if is_readable => socket.read(buffer),
        None => Err(io::ErrorKind::WouldBlock.into()),
    }
}
