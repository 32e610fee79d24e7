use super::proxy::{Request, understand};
use crate::net::Target;
use crate::testing::fuzz::check::{Check, text};

pub const CHECKS: &[Check] = &[Check {
    name: "proxy-request",
    run: request,
    samples: &[
        b"POST http://u:p@a.org:81/b?c HTTP/1.1\r\nHost: d.org\r\nProxy-Authorization: e\r\nContent-Length: 1\r\n\r\nf",
        b"CONNECT [::1]:443 HTTP/1.0\n\n\x16\x03",
    ],
}];

/// The host is sent one request that names no other host, and then the client's bytes.
fn request(bytes: &[u8]) -> Option<()> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(bytes).ok()? else { return None };
    let Request { target, tunnel, onward } = understand(&head, &bytes[length..])?;
    let sent = onward.strip_suffix(&bytes[length..]).unwrap();
    assert_eq!(tunnel, sent.is_empty());
    if !tunnel {
        let mut headers = [httparse::EMPTY_HEADER; 102];
        let mut head = httparse::Request::new(&mut headers);
        assert_eq!(head.parse(sent), Ok(httparse::Status::Complete(sent.len())));
        let named = |name| head.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        let hosts: Vec<_> = named("host").map(|header| Target::parse(&text(header.value), Some(80))).collect();
        assert_eq!((hosts, named("proxy-authorization").count()), (vec![Some(target)], 0));
        assert!(head.path?.starts_with('/'));
    }
    Some(())
}
