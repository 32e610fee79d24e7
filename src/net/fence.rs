//! Keeping a request out of private networks. The addresses that were checked are the ones dialled, so a name cannot
//! change its answer in between.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use super::dial::{look_up, race};
use super::{Cancel, Cause, Origin, Reach, is_public};
use crate::config::HostRule;

/// The private hosts that may be reached. `None` is no fence at all, for addresses from the settings.
#[derive(Clone, Default)]
pub(super) struct Fence(pub Option<Arc<[HostRule]>>);

impl Fence {
    pub fn dial(&self, origin: &Origin, cancel: &Cancel) -> Result<TcpStream, Cause> {
        let mut addresses = self.look_up(origin, cancel)?;
        addresses.retain(|address| self.admits(origin, address));
        if addresses.is_empty() {
            return Err(Cause::Private);
        }
        let socket = race(&addresses, cancel)?;
        // This host's own public address is as private as its loopback.
        match (socket.local_addr(), socket.peer_addr()) {
            (Ok(ours), Ok(theirs)) if ours.ip() == theirs.ip() && !self.excepts(origin, &theirs) => Err(Cause::Private),
            _ => Ok(socket),
        }
    }

    /// A proxy does its own look-up, and may be the only one that can. So this refuses what it can see to be private.
    pub fn check_before_proxy(&self, origin: &Origin, cancel: &Cancel) -> Result<(), Cause> {
        if self.names(&origin.host, origin.port) {
            return Ok(());
        }
        match self.look_up(origin, cancel) {
            Ok(addresses) if addresses.iter().all(|address| self.admits(origin, address)) => Ok(()),
            Err(Cause::Lookup) if Reach::of_host(&origin.host) == Reach::Internet => Ok(()),
            Err(Cause::Cancelled) => Err(Cause::Cancelled),
            _ => Err(Cause::Private),
        }
    }

    /// Whether a name exists at home is private too, so one that no rule could admit is not looked up.
    fn look_up(&self, origin: &Origin, cancel: &Cancel) -> Result<Vec<SocketAddr>, Cause> {
        if Reach::of_host(&origin.host) != Reach::Internet && !self.names(&origin.host, origin.port) {
            return Err(Cause::Private);
        }
        look_up(&origin.host, origin.port, cancel)
    }

    fn admits(&self, origin: &Origin, address: &SocketAddr) -> bool {
        is_public(address.ip()) || self.excepts(origin, address)
    }

    fn excepts(&self, origin: &Origin, address: &SocketAddr) -> bool {
        self.names(&origin.host, origin.port) || self.names(&address.ip().to_string(), origin.port)
    }

    fn names(&self, host: &str, port: u16) -> bool {
        self.0.as_ref().is_none_or(|rules| rules.iter().any(|rule| rule.matches(host, port)))
    }
}
