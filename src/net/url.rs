//! Web addresses from a model, a page or a server, in the one spelling that is checked, shown and dialled.

use std::fmt;

use super::Target;
use crate::types::host;

const LONGEST: usize = 8 * 1024;

/// An `http` or `https` address, with no user name and no fragment.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub target: Target,
    whole: url::Url,
}

#[derive(Debug, thiserror::Error)]
#[error("`url` must be an http:// or https:// address of up to 8 KB, with no user name.")]
pub struct BadUrl;

impl Url {
    /// As a model or a person writes one, perhaps without its scheme.
    pub fn given(text: &str) -> Result<Self, BadUrl> {
        let text = text.trim();
        let start = text.split(['/', '?', '#']).next().unwrap_or_default();
        let is_host = !start.is_empty() && !start.ends_with(':');
        Self::parse(text).or_else(|| Self::parse(&format!("https://{text}")).filter(|_| is_host)).ok_or(BadUrl)
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::checked(url::Url::parse(text).ok()?)
    }

    /// Where a link or a redirect on this page leads, if that is on the web.
    pub fn join(&self, link: &str) -> Option<Self> {
        Self::checked(self.whole.join(link).ok()?)
    }

    fn checked(mut whole: url::Url) -> Option<Self> {
        let target = Target::of(&whole)?;
        whole.set_fragment(None);
        whole.set_host(Some(&host::bracketed(&target.host))).ok()?;
        let is_plain = matches!(whole.scheme(), "http" | "https") && !whole.authority().contains('@');
        (is_plain && whole.as_str().len() <= LONGEST).then_some(Self { target, whole })
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        self.whole.origin().ascii_serialization()
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.whole.path().rsplit('/').next().unwrap_or_default()
    }

    /// The decoded value of a parameter in the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        self.whole.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.whole.as_str())
    }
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
            (" /é x\r\ny%20 ", "http://a.example/%C3%A9%20xy%20"),
            ("https://b.example:80?x", "https://b.example:80/?x"),
        ] {
            assert_eq!(base.join(link).unwrap().to_string(), expected, "{link}");
        }
    }

    #[test]
    fn an_address_is_read_as_people_write_it_and_names_the_host_that_is_dialled() {
        for (text, expected, target) in [
            ("example.org/a", "https://example.org/a", "example.org:443"),
            ("example.org/?u=http://x", "https://example.org/?u=http://x", "example.org:443"),
            ("example.org?u=http://x", "https://example.org/?u=http://x", "example.org:443"),
            ("example.org/web/1/https://x/", "https://example.org/web/1/https://x/", "example.org:443"),
            ("example.org#http://x", "https://example.org/", "example.org:443"),
            ("nas:8123/a", "https://nas:8123/a", "nas:8123"),
            ("müller.de", "https://xn--mller-kva.de/", "xn--mller-kva.de:443"),
            ("http://MU\u{308}LLER.de./ü", "http://xn--mller-kva.de/%C3%BC", "xn--mller-kva.de:80"),
            ("пример.рф", "https://xn--e1afmkfd.xn--p1ai/", "xn--e1afmkfd.xn--p1ai:443"),
            ("例え。テスト", "https://xn--r8jz45g.xn--zckzah/", "xn--r8jz45g.xn--zckzah:443"),
            ("http://0x7f.1/", "http://127.0.0.1/", "127.0.0.1:80"),
            ("http://[::ffff:10.0.0.1]/", "http://10.0.0.1/", "10.0.0.1:80"),
            ("http://a\\@b/", "http://a/@b/", "a:80"),
        ] {
            let url = Url::given(text).unwrap();
            assert_eq!([url.to_string(), url.target.to_string()], [expected, target]);
        }
    }

    #[test]
    fn user_names_and_other_schemes_are_no_addresses() {
        let long = format!("a.org/{}", "b".repeat(LONGEST));
        let others = ["file:///etc/passwd", "/etc/passwd", "javascript:alert(1)", "mailto:a@b", "ftp://a/", "ws://a/"];
        for text in others.into_iter().chain(["http://a@b/", "http://:a@b/", "http://a:0/", "http://", "", &long]) {
            assert!(Url::given(text).is_err(), "{text}");
        }
    }
}
