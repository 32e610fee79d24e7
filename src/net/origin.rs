//! The part of a URL that decides which connection carries it.

use std::fmt;

use url::Url;

use super::{Cause, NetError, Target};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Origin {
    pub tls: bool,
    pub target: Target,
}

impl Origin {
    /// `schemes` are the plain one and the secure one.
    pub fn of_url(text: &str, schemes: [&str; 2]) -> Result<(Url, Self), NetError> {
        let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()));
        let origin =
            url.as_ref().and_then(|url| Some(Self { tls: url.scheme() == schemes[1], target: Target::of(url)? }));
        url.zip(origin).ok_or_else(|| NetError::unsent("the server", Cause::Url))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usual_port = if self.tls { 443 } else { 80 };
        if self.target.port == usual_port { f.write_str(&self.target.host) } else { self.target.fmt(f) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_host_and_port_or_nothing() {
        let shown = |url| Origin::of_url(url, ["http", "https"]).ok().map(|(_, origin)| origin.target.to_string());
        assert_eq!(shown("https://me:pw@Example.org/a?b").unwrap(), "example.org:443");
        assert_eq!(shown("http://[::1]:8080/v1").unwrap(), "[::1]:8080");
        assert_eq!(shown("http://müller.de/b c").unwrap(), "xn--mller-kva.de:80");
        for bad in ["example.org/v1", "ftp://example.org", "http://", "http://a:99999/", "http://a b/c", ""] {
            assert_eq!(shown(bad), None, "{bad}");
        }
    }
}
