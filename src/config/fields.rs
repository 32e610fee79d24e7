//! The types that keys have, each taking the forms that people write.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::reader::{Field, Value};
use crate::types::ModelRef;

impl Field for String {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(value.text().ok_or("expected text in quotes")?.to_owned())
    }
}

impl Field for bool {
    fn read(value: &Value) -> Result<Self, String> {
        let quoted = || value.text()?.to_ascii_lowercase().parse().ok();
        Ok(value.toml.as_bool().or_else(quoted).ok_or("expected true or false")?)
    }
}

impl Field for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(value.integer().and_then(|number| number.try_into().ok()).ok_or("expected a whole number, 0 or more")?)
    }
}

impl Field for u32 {
    fn read(value: &Value) -> Result<Self, String> {
        u64::read(value)?.try_into().map_err(|_| format!("expected a number up to {}", Self::MAX))
    }
}

impl Field for std::num::NonZeroU32 {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(Self::new(u32::read(value)?).ok_or("expected 1 or more; leave the key out for the default")?)
    }
}

/// Absolute, under `~`, or relative to the settings file.
impl Field for PathBuf {
    fn read(value: &Value) -> Result<Self, String> {
        value.file.resolve(value.text().ok_or("expected a path in quotes")?)
    }
}

impl Field for Duration {
    fn read(value: &Value) -> Result<Self, String> {
        let expected = r#"expected a time with its unit, such as "45s", "30m", "1h30m" or "2d", of at most ten years"#;
        Ok(value.text().and_then(duration).ok_or(expected)?)
    }
}

pub fn duration(text: &str) -> Option<Duration> {
    // The bound keeps every deadline that is computed from a setting from overflowing.
    const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);
    let text = text.to_ascii_lowercase().replace(' ', "");
    let (mut rest, mut total) = (text.as_str(), 0u64);
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let milliseconds = match unit {
            "ms" => 1,
            "s" | "sec" | "second" | "seconds" => 1000,
            "m" | "min" | "minute" | "minutes" => 60_000,
            "h" | "hour" | "hours" => 3_600_000,
            "d" | "day" | "days" => 86_400_000,
            _ => return None,
        };
        total = total.checked_add(number.parse::<u64>().ok()?.checked_mul(milliseconds)?)?;
        if after.is_empty() {
            return Some(Duration::from_millis(total)).filter(|total| *total <= LONGEST);
        }
        rest = after;
    }
}

impl Field for TimeZone {
    fn read(value: &Value) -> Result<Self, String> {
        let name = value.text().unwrap_or_default().replace(' ', "_");
        Self::get(&name).map_err(|_| {
            if jiff::tz::db().is_definitively_empty() {
                "this host has no time zone database; install tzdata".into()
            } else {
                r#"unknown time zone; expected a name such as "Europe/Berlin" or "UTC""#.into()
            }
        })
    }
}

impl Field for ModelRef {
    fn read(value: &Value) -> Result<Self, String> {
        Ok(value.text().and_then(Self::parse).ok_or(r#"expected "provider/model", such as "ollama/qwen3""#)?)
    }
}

/// An HTTP address that paths are appended to, so it has no trailing slash.
pub struct Url(pub String);

impl Field for Url {
    fn read(value: &Value) -> Result<Self, String> {
        let expected = r#"expected an address such as "http://192.168.1.20:8080/v1", with no user name or query"#;
        Ok(value.text().and_then(Self::parse).ok_or(expected)?)
    }
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (scheme, rest) = (scheme.to_ascii_lowercase(), rest.trim_end_matches('/'));
        let plain = rest.bytes().all(|b| b.is_ascii_graphic() && !b"?#\"<>\\".contains(&b));
        let host = HostRule::parse(rest.split('/').next()?)?;
        (plain && !host.subdomains && ["http", "https"].contains(&scheme.as_str()))
            .then(|| Self(format!("{scheme}://{rest}")))
    }
}

/// `host`, `host:port` or `*.domain`. Without a port, every port matches.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    host: String,
    subdomains: bool,
    port: Option<u16>,
}

impl HostRule {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let subdomains = host.starts_with("*.");
        let host = canonical_host(host.strip_prefix("*.").unwrap_or(host));
        let is_label =
            |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        let valid = host.split('.').all(is_label) || !subdomains && host.parse::<Ipv6Addr>().is_ok();
        (valid && port != Some(0)).then_some(Self { host, subdomains, port })
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        let host = canonical_host(host);
        let below = || host.strip_suffix(&self.host).is_some_and(|start| start.ends_with('.'));
        let named = if self.subdomains { host.parse::<IpAddr>().is_err() && below() } else { host == self.host };
        named && self.port.is_none_or(|allowed| allowed == port)
    }
}

fn canonical_host(host: &str) -> String {
    let host = host.strip_suffix('.').unwrap_or(host);
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    match bare.parse::<Ipv6Addr>() {
        Ok(address) => address.to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            host if self.subdomains => write!(f, "*.{host}")?,
            host if host.contains(':') => write!(f, "[{host}]")?,
            host => f.write_str(host)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Field for HostRule {
    fn read(value: &Value) -> Result<Self, String> {
        let expected = r#"expected "host", "host:port" or "*.domain", with no http:// and no path"#;
        Ok(value.text().and_then(Self::parse).ok_or(expected)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_have_a_bound() {
        for (text, seconds) in [("30m", 1800), ("1h30m", 5400), ("2 Days", 172_800), ("0s", 0), ("2000ms", 2)] {
            assert_eq!(duration(text), Some(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "30", "m", "1h30", "-5m", "1.5h", "5é", "99999d", "18446744073709551615d"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn a_host_rule_matches_what_it_names_and_no_more() {
        for (rule, host, port, matches) in [
            ("Example.com", "EXAMPLE.com.", 22, true),
            ("example.com", "a.example.com", 443, false),
            ("example.com:443", "example.com", 80, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "badexample.com", 443, false),
            ("*.example.com", "example.com", 443, false),
            ("*.0.1", "10.0.0.1", 80, false),
            ("[fd00:0::1]:8123", "fd00::1", 8123, true),
            ("fd00::1", "[fd00::1]", 1, true),
        ] {
            assert_eq!(HostRule::parse(rule).unwrap().matches(host, port), matches, "{rule} {host}");
        }
        for rule in
            ["", "*", "*.", "a..b", "https://example.com", "example.com/", "a:0", "a:99999", "me@a", "[a]", "*.[::1]"]
        {
            assert_eq!(HostRule::parse(rule), None, "{rule}");
        }
    }
}
