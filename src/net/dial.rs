//! From a name to a connected socket, whichever address family works today.

use std::{
    collections::VecDeque,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs},
    os::fd::AsFd,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::{Cancel, Cause, Reach, mdns};

/// For each step of making a connection: the look-up, TCP, a proxy's answer, a TLS message.
pub(super) const STEP: Duration = Duration::from_secs(8);
/// The head start of one address over the next, and the longest that a cancel goes unnoticed here.
const STAGGER: Duration = Duration::from_millis(200);
const MAX_ADDRESSES: usize = 8;
pub(super) const SMALL_STACK: usize = 256 * 1024;

/// Asks afresh. The families alternate, starting with the one that the system prefers.
pub(super) fn look_up(host: &str, port: u16, cancel: &Cancel) -> Result<Vec<SocketAddr>, Cause> {
    if let Some(addresses) = known(host, port) {
        return Ok(addresses);
    }
    match ask_the_system(host, port, cancel) {
        Err(Cause::Lookup) if host.ends_with(".local") => {
            Ok(mdns::look_up(host, cancel)?.into_iter().map(|ip| (ip, port).into()).collect())
        }
        outcome => outcome,
    }
}

/// The addresses of a host that needs no asking.
fn known(host: &str, port: u16) -> Option<Vec<SocketAddr>> {
    let loopback = || vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    match host.parse::<IpAddr>() {
        Ok(ip) => Some(vec![(ip, port).into()]),
        Err(_) => (Reach::of_host(host) == Reach::Loopback).then(loopback),
    }
}

fn ask_the_system(host: &str, port: u16, cancel: &Cancel) -> Result<Vec<SocketAddr>, Cause> {
    // The C library's resolver has no deadline and cannot be interrupted, so it gets a thread that we can walk away from.
    let (sender, answer) = mpsc::channel();
    let name = (host.to_owned(), port);
    let asking = thread::Builder::new().stack_size(SMALL_STACK).spawn(move || {
        let _ = sender.send(name.to_socket_addrs().map(Iterator::collect).unwrap_or_default());
    });
    asking.map_err(|error| Cause::Connect(error.kind()))?;
    let start = Instant::now();
    while start.elapsed() < STEP {
        cancel.check()?;
        match answer.recv_timeout(STAGGER).map(alternate) {
            Ok(addresses) if !addresses.is_empty() => return Ok(addresses),
            Err(RecvTimeoutError::Timeout) => {}
            _ => break,
        }
    }
    Err(Cause::Lookup)
}

fn alternate(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let mut ordered: Vec<SocketAddr> = Vec::new();
    while !addresses.is_empty() && ordered.len() < MAX_ADDRESSES {
        let last = ordered.last().map(SocketAddr::is_ipv4);
        let other_family = addresses.iter().position(|address| Some(address.is_ipv4()) != last);
        ordered.push(addresses.remove(other_family.unwrap_or(0)));
    }
    ordered
}

/// Starts each address a little after the one before. The winner is a blocking socket.
pub(super) fn race(addresses: &[SocketAddr], cancel: &Cancel) -> Result<TcpStream, Cause> {
    let mut waiting: VecDeque<_> = addresses.iter().copied().take(MAX_ADDRESSES).collect();
    let mut running: Vec<Socket> = Vec::new();
    let mut failure = None;
    let start = Instant::now();
    while start.elapsed() < STEP {
        cancel.check()?;
        let outcome = match waiting.pop_front().map(begin) {
            Some(Err(error)) => Err(error),
            None if running.is_empty() => return Err(Cause::Connect(failure.unwrap_or(io::ErrorKind::NotFound))),
            begun => {
                running.extend(begun.and_then(Result::ok));
                let Some(index) = first_settled(&running) else { continue };
                finish(running.remove(index))
            }
        };
        match outcome {
            Ok(stream) => return Ok(stream),
            // A refusal says more than the other family's "unreachable".
            Err(_) if failure == Some(io::ErrorKind::ConnectionRefused) => {}
            Err(error) => failure = Some(error.kind()),
        }
    }
    Err(Cause::Connect(io::ErrorKind::TimedOut))
}

fn begin(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(Errno::EINPROGRESS as i32) => Err(error),
        _ => Ok(socket),
    }
}

/// Waits up to `STAGGER` for an attempt to succeed or fail.
fn first_settled(sockets: &[Socket]) -> Option<usize> {
    let mut polled: Vec<_> = sockets.iter().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLOUT)).collect();
    poll(&mut polled, PollTimeout::try_from(STAGGER).ok()?).ok()?;
    polled.iter().position(|socket| socket.any() == Some(true))
}

fn finish(socket: Socket) -> io::Result<TcpStream> {
    if let Some(error) = socket.take_error()? {
        return Err(error);
    }
    socket.set_nonblocking(false)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket.into())
}

/// Has the kernel find a peer that vanished, or that a router forgot, without waking us. It probes after `quiet`, and
/// gives up once the peer has left something unanswered for `dead`.
pub(super) fn keep_alive(socket: SockRef, quiet: Duration, dead: Duration) -> io::Result<()> {
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(quiet).with_interval(Duration::from_secs(10)))?;
    socket.set_tcp_user_timeout(Some(dead))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// An address that neither accepts nor refuses, for as long as the sockets are held: its queue is full.
    fn black_hole() -> (SocketAddr, Socket, TcpStream) {
        let listener = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        listener.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        listener.listen(0).unwrap();
        let address = listener.local_addr().unwrap().as_socket().unwrap();
        (address, listener, TcpStream::connect(address).unwrap())
    }

    #[test]
    fn f7_a_dead_address_does_not_hold_up_a_live_one() {
        let (dead, _listener, _filler) = black_hole();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let live = listener.local_addr().unwrap();
        for addresses in [[dead, live], [live, dead]] {
            assert_eq!(race(&addresses, &Cancel::default()).unwrap().peer_addr().unwrap(), live);
        }
    }

    #[test]
    fn a_cancel_ends_a_dial() {
        let (dead, _listener, _filler) = black_hole();
        let cancel = Cancel::default();
        let guard = cancel.on_drop();
        let dialling = thread::spawn(move || race(&[dead], &cancel));
        thread::sleep(STAGGER);
        drop(guard);
        assert!(matches!(dialling.join().unwrap(), Err(Cause::Cancelled)));
    }

    #[test]
    fn f7_families_alternate_even_when_one_has_many_addresses() {
        let six = (1..20).map(|n| SocketAddr::from((Ipv6Addr::from_bits(n), 1)));
        let ordered = alternate(six.chain([SocketAddr::from((Ipv4Addr::LOCALHOST, 1))]).collect());
        let families: Vec<_> = ordered.iter().map(SocketAddr::is_ipv4).collect();
        assert_eq!(families, [false, true, false, false, false, false, false, false]);
    }

    #[test]
    fn localhost_is_both_families_and_a_literal_is_itself() {
        let found = |host| look_up(host, 80, &Cancel::default()).unwrap();
        assert_eq!(found("localhost"), ["127.0.0.1:80".parse().unwrap(), "[::1]:80".parse().unwrap()]);
        assert_eq!(found("::1"), ["[::1]:80".parse().unwrap()]);
    }
}
