//! The usual proxy variables, and the tunnel through such a proxy.

use std::{
    io::{Read, Write},
    net::{IpAddr, TcpStream},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use ureq::http::HeaderValue;

use super::{Cause, Origin, Reach, Target, dial::STEP};

const MAX_HEAD: usize = 8 * 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum ProxyFault {
    #[error("{0} must look like http://host:port")]
    Variable(&'static str),
    #[error("{0} does not answer")]
    Silent(String),
    #[error("it wants a valid user name and password in its URL")]
    Login,
    #[error("it answered {0}")]
    Status(u16),
    #[error("it did not answer in HTTP")]
    NotHttp,
}

pub(super) struct Proxy {
    pub origin: Origin,
    pub authorization: Option<HeaderValue>,
}

/// A variable that cannot be used is an error: going around the proxy is not ours to decide.
type Choice = Option<Result<Proxy, &'static str>>;

pub(super) struct Proxies {
    http: Choice,
    https: Choice,
    exempt: Vec<String>,
}

impl Proxies {
    pub fn read(environment: &dyn Fn(&str) -> Option<String>) -> Self {
        let value = |name: &str| {
            let set = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
            set(&name.to_ascii_lowercase()).or_else(|| set(name))
        };
        let choice =
            |name| [name, "ALL_PROXY"].into_iter().find_map(|name| Some(Proxy::parse(value(name)?.trim()).ok_or(name)));
        let exempt = value("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
        Self {
            http: choice("HTTP_PROXY"),
            https: choice("HTTPS_PROXY"),
            exempt: exempt.split([',', ' ']).filter(|rule| !rule.is_empty()).map(str::to_owned).collect(),
        }
    }

    pub fn choose(&self, origin: &Origin) -> Result<Option<&Proxy>, Cause> {
        let target = &origin.target;
        if Reach::of_host(&target.host) == Reach::Loopback || self.exempt.iter().any(|rule| exempts(rule, target)) {
            return Ok(None);
        }
        let choice = if origin.tls { &self.https } else { &self.http };
        let proxy = choice.as_ref().map(Result::as_ref).transpose();
        proxy.map_err(|variable| Cause::Proxy(ProxyFault::Variable(variable)))
    }
}

fn exempts(rule: &str, target: &Target) -> bool {
    if let Ok(network) = rule.parse::<IpNet>() {
        return target.host.parse::<IpAddr>().is_ok_and(|host| network.contains(&host));
    }
    let domain = rule.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
    let within = |name: &str| name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    rule == "*" || rule == target.to_string() || within(&target.host) || within(&target.to_string())
}

impl Proxy {
    fn parse(text: &str) -> Option<Self> {
        let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let (url, origin) = Origin::of_url(&text, ["http", "https"]).ok().filter(|(_, origin)| !origin.tls)?;
        let authorization = url.authority().rsplit_once('@').and_then(|_| {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let plain: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
            HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(plain))).ok()
        });
        Some(Self { origin, authorization })
    }

    /// Asks the proxy on `socket` to join it to `target`.
    pub fn tunnel(&self, mut socket: &TcpStream, target: &Target) -> Result<(), Cause> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(credentials) = self.authorization.as_ref().and_then(|value| value.to_str().ok()) {
            request += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        let broken = |error| Cause::from_io(&error, STEP);
        socket.write_all((request + "\r\n").as_bytes()).map_err(broken)?;
        // A byte at a time, since what follows the head belongs to TLS.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD {
            let mut byte = [0];
            socket.read_exact(&mut byte).map_err(broken)?;
            head.extend(byte);
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut answer = httparse::Response::new(&mut headers);
        match answer.parse(&head).ok().and(answer.code) {
            Some(200..300) => Ok(()),
            Some(407) => Err(Cause::Proxy(ProxyFault::Login)),
            status => Err(Cause::Proxy(status.map_or(ProxyFault::NotHttp, ProxyFault::Status))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(variables: &[(&str, &str)], url: &str) -> Result<Option<String>, Cause> {
        let proxies = Proxies::read(&|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()));
        let (_, origin) = Origin::of_url(url, ["http", "https"]).unwrap();
        Ok(proxies.choose(&origin)?.map(|proxy| proxy.origin.target.to_string()))
    }

    #[test]
    fn each_scheme_has_its_variable_and_loopback_has_none() {
        let variables = [("https_proxy", "secure:1"), ("ALL_PROXY", "http://u:p@any:2/"), ("HTTP_PROXY", " ")];
        assert_eq!(route(&variables, "https://example.org").unwrap().unwrap(), "secure:1");
        assert_eq!(route(&variables, "http://example.org").unwrap().unwrap(), "any:2");
        for url in ["http://localhost:1", "https://127.0.0.1", "http://[::1]"] {
            assert_eq!(route(&variables, url).unwrap(), None);
        }
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        let variables = [("ALL_PROXY", "proxy:1"), ("NO_PROXY", ".a.test, b.test:81,192.168.0.0/16,fd00::/8")];
        for direct in ["a.test", "x.a.test", "b.test:81", "192.168.7.1", "[fd12::1]"] {
            assert_eq!(route(&variables, &format!("http://{direct}")).unwrap(), None, "{direct}");
        }
        for proxied in ["xa.test", "b.test", "192.169.0.1", "[2001:db8::1]"] {
            assert!(route(&variables, &format!("http://{proxied}")).unwrap().is_some(), "{proxied}");
        }
    }

    #[test]
    fn a_proxy_we_cannot_use_is_an_error_and_not_a_direct_connection() {
        let outcome = route(&[("ALL_PROXY", "socks5://proxy:1080")], "https://example.org");
        assert!(matches!(outcome, Err(Cause::Proxy(ProxyFault::Variable("ALL_PROXY")))));
    }
}
