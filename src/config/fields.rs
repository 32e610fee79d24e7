//! The types that keys have, each taking the forms that people write.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::reader::{Field, Value, ValueError};
use crate::types::{ModelRef, host, zone};

impl Field for String {
    fn read(value: &Value) -> Result<Self, ValueError> {
        Ok(value.text().ok_or(ValueError::Expected("text in quotes"))?.to_owned())
    }
}

impl Field for bool {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let quoted = || value.text()?.to_ascii_lowercase().parse().ok();
        value.toml.as_bool().or_else(quoted).ok_or(ValueError::Expected("true or false"))
    }
}

impl Field for u64 {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value
            .integer()
            .and_then(|number| number.try_into().ok())
            .ok_or(ValueError::Expected("a whole number, 0 or more"))
    }
}

impl Field for u32 {
    fn read(value: &Value) -> Result<Self, ValueError> {
        u64::read(value)?.try_into().map_err(|_| ValueError::Expected("a number up to 4294967295"))
    }
}

impl Field for std::num::NonZeroU32 {
    fn read(value: &Value) -> Result<Self, ValueError> {
        Self::new(u32::read(value)?).ok_or(ValueError::Expected("1 or more; leave the key out for the default"))
    }
}

/// Absolute, under `~`, or relative to the settings file.
impl Field for PathBuf {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.file.resolve(value.text().ok_or(ValueError::Expected("a path in quotes"))?)
    }
}

impl Field for Duration {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let expected = r#"a time with its unit, such as "45s", "30m", "1.5h" or "2d", of at most ten years"#;
        value.text_as(duration, expected)
    }
}

pub fn duration(text: &str) -> Option<Duration> {
    // The bound keeps every deadline that is computed from a setting from overflowing.
    const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);
    // humantime panics on a sum of exactly 2^64 seconds, which takes more digits than this.
    const MOST_DIGITS: usize = 16;
    let text = text.to_ascii_lowercase();
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
    // Months and years have no fixed length.
    let is_fixed = !text.contains("month") && !text.replace("day", "").contains('y');
    (is_short && is_fixed && text.contains(char::is_alphabetic))
        .then(|| humantime::parse_duration(&text).ok())?
        .filter(|total| *total <= LONGEST)
}

impl Field for TimeZone {
    fn read(value: &Value) -> Result<Self, ValueError> {
        zone::named(value.text().unwrap_or_default()).ok_or_else(|| {
            if zone::none_are_known() {
                ValueError::NoZones
            } else {
                ValueError::Unknown {
                    what: "time zone",
                    hint: r#"expected a name such as "Europe/Berlin" or "UTC""#.into(),
                }
            }
        })
    }
}

impl Field for ModelRef {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.text_as(Self::parse, r#""provider/model", such as "ollama/qwen3""#)
    }
}

/// An HTTP address that paths are appended to, so it has no trailing slash.
pub struct Url(pub String);

impl Field for Url {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let expected = r#"an address such as "http://192.168.1.20:8080/v1", with no user name or query"#;
        value.text_as(Self::parse, expected)
    }
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let is_plain = host::and_port(url.authority()).is_some() && url.query().or(url.fragment()).is_none();
        (is_plain && !text.contains(char::is_whitespace)).then(|| Self(url.as_str().trim_end_matches('/').to_owned()))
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
        let domain = text.strip_prefix("*.");
        let (host, port) = match text.parse::<Ipv6Addr>() {
            Ok(_) => (host::canonical(text)?, None),
            Err(_) => host::and_port(domain.unwrap_or(text))?,
        };
        let subdomains = domain.is_some();
        (!subdomains || host.parse::<IpAddr>().is_err()).then_some(Self { host, subdomains, port })
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        let Some(host) = host::canonical(host) else { return false };
        let below = || host.strip_suffix(&self.host).is_some_and(|start| start.ends_with('.'));
        let named = if self.subdomains { below() } else { host == self.host };
        named && self.port.is_none_or(|allowed| allowed == port)
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, host::bracketed(&self.host))?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Field for HostRule {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let expected = r#""host", "host:port" or "*.domain", with no http:// and no path"#;
        value.text_as(Self::parse, expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_have_a_bound() {
        let whole = [("30m", 1800), ("1h30m", 5400), ("2 Days", 172_800), ("0s", 0), ("2000ms", 2), ("1M", 60)];
        let weeks = [("1w", 604_800), ("2 weeks 1d", 1_296_000), ("2 hrs 5 mins", 7500)];
        let fractions = [("1.5h", 5400), ("0.5 days", 43_200), ("2.25m", 135), ("1.5w", 907_200)];
        for (text, seconds) in whole.into_iter().chain(weeks).chain(fractions) {
            assert_eq!(duration(text), Some(Duration::from_secs(seconds)), "{text}");
        }
        let huge = ["99999d", "18446744073709551615d", "18446744073709551615s 1000ms"];
        for text in ["", "0", "30", "m", "1h30", "-5m", "1.h", "5é", "1 month", "2y"].into_iter().chain(huge) {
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
            ("*.müller.de", "www.xn--mller-kva.de", 443, true),
            ("[fd00:0::1]:8123", "fd00::1", 8123, true),
            ("fd00::1", "[fd00::1]", 1, true),
        ] {
            assert_eq!(HostRule::parse(rule).unwrap().matches(host, port), matches, "{rule} {host}");
        }
        for rule in [
            "",
            "*",
            "*.",
            "a..b",
            "https://example.com",
            "example.com/",
            "a:0",
            "a:99999",
            "me@a",
            "[a]",
            "*.[::1]",
            "*.0.1",
            "0::.",
        ] {
            assert_eq!(HostRule::parse(rule), None, "{rule}");
        }
    }
}
