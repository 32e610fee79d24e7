//! The part of a URL that decides which connection carries it.

use std::{fmt, net::IpAddr};

use ureq::http::Uri;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub tls: bool,
    /// In lower case, and without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Origin {
    pub fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let tls = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let written = uri.host()?;
        // `Uri` reads a port that is out of range as no port at all, and a key must not go to another one.
        let port = match uri.authority()?.as_str().rsplit('@').next()?.strip_prefix(written)? {
            "" => default_port(tls),
            port => port.strip_prefix(':')?.parse().ok()?,
        };
        let host = written.trim_matches(['[', ']']).to_ascii_lowercase();
        (!host.is_empty()).then_some(Self { tls, host, port })
    }

    /// `host:port`, as HTTP writes it.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.port == default_port(self.tls) { f.write_str(&self.host) } else { f.write_str(&self.authority()) }
    }
}

/// How far away a host is, going by how it is written. Nothing is looked up, so this is no security check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Loopback,
    Home,
    Internet,
}

impl Reach {
    pub fn of_url(url: &str) -> Self {
        Origin::parse(url).map_or(Self::Internet, |origin| Self::of_host(&origin.host))
    }

    pub(super) fn of_host(host: &str) -> Self {
        match host.parse::<IpAddr>().map(|ip| ip.to_canonical()) {
            Ok(ip) if ip.is_loopback() || ip.is_unspecified() => Self::Loopback,
            // 100.64.0.0/10 is where mesh VPNs put the owner's other machines.
            Ok(IpAddr::V4(ip)) if ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]) => Self::Home,
            Ok(IpAddr::V6(ip)) if ip.is_unique_local() => Self::Home,
            Ok(_) => Self::Internet,
            Err(_) => match host.rsplit_once('.') {
                None if host == "localhost" => Self::Loopback,
                Some((_, "localhost")) => Self::Loopback,
                None | Some((_, "local" | "lan" | "home" | "internal" | "arpa")) => Self::Home,
                Some(_) => Self::Internet,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_host_and_port_or_nothing() {
        let shown = |url| Origin::parse(url).map(|origin| origin.authority());
        assert_eq!(shown("https://me:pw@Example.org/a?b").unwrap(), "example.org:443");
        assert_eq!(shown("http://[::1]:8080/v1").unwrap(), "[::1]:8080");
        for bad in ["example.org/v1", "ftp://example.org", "http://", "http://a:99999/", "http://a/b c", ""] {
            assert_eq!(shown(bad), None, "{bad}");
        }
    }

    #[test]
    fn reach_follows_the_written_host() {
        for (reach, hosts) in [
            (Reach::Loopback, ["localhost", "a.localhost", "127.8.0.1", "[::1]"]),
            (Reach::Home, ["192.168.1.9", "desktop", "nas.local", "[fd00::1]"]),
            (Reach::Internet, ["example.org", "203.0.113.1", "localhost.example.org", "[2001:db8::1]"]),
        ] {
            for host in hosts {
                assert_eq!(Reach::of_url(&format!("http://{host}:1/v1")), reach, "{host}");
            }
        }
    }
}
