//! Where a connection goes, and which addresses are private.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use crate::types::host;

/// A host, in its canonical spelling, and a port.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host: String,
    pub port: u16,
}

impl Target {
    pub fn parse(authority: &str, default_port: Option<u16>) -> Option<Target> {
        let (host, port) = host::and_port(authority)?;
        Some(Target { host, port: port.or(default_port)? })
    }

    pub fn of(url: &url::Url) -> Option<Target> {
        let port = url.port_or_known_default().filter(|port| *port != 0)?;
        Some(Target { host: host::canonical(url.host_str()?)?, port })
    }

    /// Whether it is written like another machine on the home network.
    pub fn is_at_home(&self) -> bool {
        Reach::of_host(&self.host) == Reach::Home
    }

    /// Whether a person who reads it can tell that it may be a device at home.
    pub fn looks_local(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok() || Reach::of_host(&self.host) != Reach::Internet
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", host::bracketed(&self.host), self.port)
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
        let target = url::Url::parse(url).ok().and_then(|url| Target::of(&url));
        target.map_or(Self::Internet, |target| Self::of_host(&target.host))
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
                // No public name ends so.
                None | Some((_, "local" | "lan" | "home" | "internal")) => Self::Home,
                Some(_) if host.ends_with(".home.arpa") => Self::Home,
                Some(_) => Self::Internet,
            },
        }
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18..=19, ..]
        ),
        IpAddr::V6(address) => {
            let embedded =
                |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
            match address.segments() {
                // NAT64 and 6to4 lead to the IPv4 address inside them.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
                [first, ..] => first & 0xe000 == 0x2000,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_has_one_spelling() {
        for (authority, spelling) in [
            ("Example.COM.:443", "example.com:443"),
            ("example.com", "example.com:80"),
            ("É.com", "xn--9ca.com:80"),
            ("[FD00:0::1]", "[fd00::1]:80"),
            ("[::ffff:10.0.0.1]:22", "10.0.0.1:22"),
        ] {
            assert_eq!(Target::parse(authority, Some(80)).unwrap().to_string(), spelling);
        }
        let disguises = ["2130706433", "0x7f.1", "127.1", "010.0.0.1", "good.com@evil.com", "a\nb", "a b"];
        for authority in disguises.into_iter().chain(["", ":80", "a:0", "a:70000", "a..b", "::1", "[a]", "[::1"]) {
            assert_eq!(Target::parse(authority, Some(80)), None, "{authority}");
        }
        assert_eq!(Target::parse("example.com", None), None);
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

    #[test]
    fn private_addresses_are_known_in_every_form() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.1.1 224.0.0.1 \
                       255.255.255.255 :: ::1 fd00::1 fe80::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:101::1";
        for address in private.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.5", "172.32.0.1", "100.128.0.1", "2001:db8::1", "64:ff9b::cb00:7105"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
