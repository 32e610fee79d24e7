//! Hosts in the one spelling that is shown to the owner, matched and resolved: lower case, Punycode for other
//! alphabets, no final dot and no brackets.

use std::net::Ipv6Addr;

use url::Host;

const LONGEST_NAME: usize = 253;

pub fn canonical(written: &str) -> Option<String> {
    if let Ok(address) = written.parse::<Ipv6Addr>() {
        return Some(address.to_canonical().to_string());
    }
    let written = written.strip_suffix('.').unwrap_or(written);
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    match Host::parse(written).ok()? {
        Host::Ipv6(address) => Some(address.to_canonical().to_string()),
        // A resolver reads `2130706433` and `0x7f.1` as addresses, which a person would not.
        Host::Ipv4(address) => Some(address.to_string()).filter(|plain| plain == written),
        Host::Domain(name) => (name.len() <= LONGEST_NAME && name.split('.').all(is_label)).then_some(name),
    }
}

/// Reads `host` or `host:port`, with an IPv6 address in brackets.
pub fn and_port(authority: &str) -> Option<(String, Option<u16>)> {
    match authority.rsplit_once(':') {
        Some((host, _)) if host.contains(':') && !host.starts_with('[') => None,
        Some((host, port)) if !port.ends_with(']') => {
            Some((canonical(host)?, Some(port.parse().ok().filter(|port| *port != 0)?)))
        }
        _ => Some((canonical(authority)?, None)),
    }
}

/// As it is written before a port.
pub fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}
