//! ssh's `ProxyCommand`: joins standard input and output to a tunnel through the proxy, as `nc -X connect` would.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::os::fd::AsFd;

use super::RoleError;
use crate::types::host;

pub fn run(arguments: &[String]) -> Result<(), RoleError> {
    let [host, port] = arguments else { return Err(RoleError::Usage("a host and a port")) };
    let target = format!("{}:{port}", host::bracketed(host));
    tunnel(&target).map_err(|error| RoleError::Tunnel(target, error))
}

fn tunnel(target: &str) -> io::Result<()> {
    let mut to_proxy = TcpStream::connect((Ipv4Addr::LOCALHOST, super::launcher::PROXY_PORT))?;
    to_proxy.set_nodelay(true)?;
    to_proxy.write_all(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes())?;
    let mut from_proxy = BufReader::new(to_proxy.try_clone()?);
    let mut head = String::new();
    while from_proxy.read_line(&mut head)? > "\r\n".len() {}
    if !head.starts_with("HTTP/1.1 200") {
        let mut reason = String::new();
        from_proxy.read_to_string(&mut reason)?;
        return Err(io::Error::other(reason.trim()));
    }
    std::thread::Builder::new().spawn(move || {
        let _ = pump(&mut io::stdin(), &mut to_proxy);
        let _ = to_proxy.shutdown(Shutdown::Write);
    })?;
    // Not `stdout()` itself, which holds bytes back until a line ends.
    pump(&mut from_proxy, &mut File::from(io::stdout().as_fd().try_clone_to_owned()?))
}

fn pump(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(from, to).map(drop)
}
