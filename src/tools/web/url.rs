//! Web addresses, in the one spelling that is checked, shown and dialled. The `url` crate would add its Unicode tables.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::net::Target;

const UNSAFE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');
const LONGEST: usize = 8 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    tls: bool,
    pub target: Target,
    /// From the first slash, with the query and without the fragment.
    path: String,
}

impl Url {
    /// As a model writes one, perhaps without its scheme.
    pub fn given(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        Self::parse(text).or_else(|| Self::parse(&format!("https://{text}")).filter(|_| !text.contains("://"))).ok_or(
            "`url` must be an http:// or https:// address of up to 8 KB, with a host in plain ASCII and no user name.",
        )
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let tls = scheme.eq_ignore_ascii_case("https");
        if !(tls || scheme.eq_ignore_ascii_case("http")) || text.len() > LONGEST {
            return None;
        }
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Some(Self { tls, target: Target::parse(authority, Some(usual_port(tls)))?, path: tidy(path) })
    }

    /// Where a link or a redirect on this page leads, if that is on the web.
    pub fn join(&self, link: &str) -> Option<Self> {
        let link = link.trim();
        let path = self.path.split('?').next()?;
        let has_scheme = link.split(['/', '?', '#']).next()?.contains(':');
        let origin = self.origin();
        Self::parse(&match link.chars().next() {
            _ if has_scheme => link.to_owned(),
            _ if link.starts_with("//") => format!("{}:{link}", self.scheme()),
            None | Some('#') => self.to_string(),
            Some('/') => format!("{origin}{link}"),
            Some('?') => format!("{origin}{path}{link}"),
            Some(_) => format!("{origin}{}/{link}", path.rsplit_once('/')?.0),
        })
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        let (scheme, authority) = (self.scheme(), self.target.to_string());
        let usual = format!(":{}", usual_port(self.tls));
        format!("{scheme}://{}", authority.strip_suffix(&usual).unwrap_or(&authority))
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.path.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
    }

    fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path)
    }
}

fn usual_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

fn tidy(rest: &str) -> String {
    let rest = rest.split('#').next().unwrap_or_default();
    let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let mut segments = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        segments.push("");
    }
    utf8_percent_encode(&format!("/{}{query}", segments.join("/")), UNSAFE).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_as_in_a_browser() {
        let base = Url::parse("HTTP://A.example:80/b/c/d?q#f").unwrap();
        for (link, expected) in [
            ("g", "http://a.example/b/c/g"),
            ("../g/./h/..", "http://a.example/b/g/"),
            ("../../../g", "http://a.example/g"),
            ("?y=a:b/../c", "http://a.example/b/c/d?y=a:b/../c"),
            ("#top", "http://a.example/b/c/d?q"),
            ("//[::1]:8080", "http://[::1]:8080/"),
            (" /é x\r\ny%20 ", "http://a.example/%C3%A9%20x%0D%0Ay%20"),
            ("https://b.example:80?x", "https://b.example:80/?x"),
        ] {
            assert_eq!(base.join(link).unwrap().to_string(), expected, "{link}");
        }
    }

    #[test]
    fn disguised_hosts_and_other_schemes_are_no_addresses() {
        assert_eq!(Url::given("example.org/a").unwrap().to_string(), "https://example.org/a");
        for text in [
            "file:///etc/passwd",
            "javascript:alert(1)",
            "http://a@b/",
            "http://a\\@b/",
            "http://0x7f.1/",
            "http://",
            "",
        ] {
            assert!(Url::given(text).is_err(), "{text}");
        }
    }
}
