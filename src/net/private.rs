//! The one rule for keeping a connection out of private networks. The addresses that were checked are the ones dialled,
//! so a name cannot change its answer in between.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;

use tokio::sync::{Semaphore, oneshot};

use super::dial::{SMALL_STACK, look_up, race};
use super::{Cancel, Cause, NetError, Reach, Target, is_public};
use crate::config::HostRule;

/// The private addresses that a connection may go to.
#[derive(Clone)]
pub enum PrivateAccess {
    /// For a host from the settings.
    Any,
    /// Those that a rule names, and wherever a name leads that a rule names.
    Listed(Arc<[HostRule]>),
    /// Only those that a rule names as an address.
    ListedAddresses(Arc<[HostRule]>),
}

/// A connection for the runtime. It is made on a thread of its own, so that a dead host holds up no other work.
pub async fn connect(target: &Target, access: PrivateAccess) -> Result<tokio::net::TcpStream, NetError> {
    // With a dead name server each name keeps two threads for seconds. An address does not wait behind those.
    static NAMES: Semaphore = Semaphore::const_new(32);
    let is_known = target.host.parse::<IpAddr>().is_ok() || Reach::of_host(&target.host) == Reach::Loopback;
    let _turn = if is_known { None } else { NAMES.acquire().await.ok() };
    let (cancel, (sender, outcome), to) = (Cancel::default(), oneshot::channel(), target.clone());
    let _guard = cancel.on_drop();
    let connected = async {
        let failed = |error: std::io::Error| Cause::Connect(error.kind());
        let dial = move || drop(sender.send(access.dial(&to, &cancel)));
        thread::Builder::new().stack_size(SMALL_STACK).spawn(dial).map_err(failed)?;
        let socket = outcome.await.map_err(|_| Cause::Cancelled)??;
        socket.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(socket)).map_err(failed)
    };
    connected.await.map_err(|cause| NetError::unsent(&target.to_string(), cause))
}

impl PrivateAccess {
    pub(super) fn dial(&self, target: &Target, cancel: &Cancel) -> Result<TcpStream, Cause> {
        let mut addresses = self.look_up(target, cancel)?;
        addresses.retain(|address| self.admits(target, address));
        if addresses.is_empty() {
            return Err(Cause::Private);
        }
        let socket = race(&addresses, cancel)?;
        // This host's own public address is as private as its loopback.
        match (socket.local_addr(), socket.peer_addr()) {
            (Ok(ours), Ok(theirs)) if ours.ip() != theirs.ip() || self.excepts(target, &theirs) => Ok(socket),
            (Ok(_), Ok(_)) => Err(Cause::Private),
            (Err(error), _) | (_, Err(error)) => Err(Cause::Connect(error.kind())),
        }
    }

    /// A proxy does its own look-up, and may be the only one that can. So this refuses what it can see to be private.
    pub(super) fn check_before_proxy(&self, target: &Target, cancel: &Cancel) -> Result<(), Cause> {
        if self.trusts_name(target) {
            return Ok(());
        }
        match self.look_up(target, cancel) {
            Ok(addresses) if addresses.iter().all(|address| self.admits(target, address)) => Ok(()),
            Err(Cause::Lookup) if Reach::of_host(&target.host) == Reach::Internet => Ok(()),
            Err(Cause::Cancelled) => Err(Cause::Cancelled),
            _ => Err(Cause::Private),
        }
    }

    /// Whether a name exists at home is private too, so one that no rule names is not looked up.
    fn look_up(&self, target: &Target, cancel: &Cancel) -> Result<Vec<SocketAddr>, Cause> {
        if Reach::of_host(&target.host) != Reach::Internet && !self.lists(&target.host, target.port) {
            return Err(Cause::Private);
        }
        look_up(&target.host, target.port, cancel)
    }

    fn admits(&self, target: &Target, address: &SocketAddr) -> bool {
        is_public(address.ip()) || self.excepts(target, address)
    }

    fn excepts(&self, target: &Target, address: &SocketAddr) -> bool {
        self.trusts_name(target) || self.lists(&address.ip().to_string(), target.port)
    }

    fn trusts_name(&self, target: &Target) -> bool {
        !matches!(self, Self::ListedAddresses(_)) && self.lists(&target.host, target.port)
    }

    fn lists(&self, host: &str, port: u16) -> bool {
        match self {
            Self::Any => true,
            Self::Listed(rules) | Self::ListedAddresses(rules) => rules.iter().any(|rule| rule.matches(host, port)),
        }
    }
}
