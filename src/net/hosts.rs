//! Which addresses are private, for whatever connects on the model's word.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Endings that no public name has, so that whoever allows one knows that it is at home.
const LOCAL_ENDINGS: [&str; 6] = [".localhost", ".local", ".lan", ".home", ".home.arpa", ".internal"];

/// A host and port in the one spelling that is shown to the owner, matched and resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host: String,
    pub port: u16,
}

impl Target {
    pub fn parse(authority: &str, default_port: Option<u16>) -> Option<Target> {
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, default_port?),
        };
        let host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_canonical().to_string(),
            None => {
                let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
                (host.parse::<Ipv4Addr>().is_ok() || is_name(&host)).then_some(host)?
            }
        };
        (port != 0).then_some(Target { host, port })
    }

    /// Whether a person who reads it can tell that it may be a device at home.
    pub fn looks_local(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
            || !self.host.contains('.')
            || LOCAL_ENDINGS.iter().any(|ending| self.host.ends_with(ending))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Target { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The resolver would read `2130706433` and `0x7f.1` as addresses, which a person would not.
fn is_name(host: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let ends_in_word = host.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()));
    host.len() <= 253 && host.split('.').all(is_label) && ends_in_word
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
            ("[FD00:0::1]", "[fd00::1]:80"),
            ("[::ffff:10.0.0.1]:22", "10.0.0.1:22"),
        ] {
            assert_eq!(Target::parse(authority, Some(80)).unwrap().to_string(), spelling);
        }
        let disguises = ["2130706433", "0x7f.1", "127.1", "010.0.0.1", "good.com@evil.com", "a\nb", "é.com", "a b"];
        for authority in disguises.into_iter().chain(["", ":80", "a:0", "a:70000", "a..b", "::1", "[a]", "[::1"]) {
            assert_eq!(Target::parse(authority, Some(80)), None, "{authority}");
        }
        assert_eq!(Target::parse("example.com", None), None);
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
