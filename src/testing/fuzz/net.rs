use super::{Origin, Target, Url, mdns, sse};
use crate::testing::fuzz::check::{Check, pieces, text};

pub const CHECKS: &[Check] = &[
    Check {
        name: "mdns",
        run: answer,
        samples: &[b"ID\x84\0\0\x01\0\x01\0\0\0\0\x02pi\x05local\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\x78\0\x04\x0a\0\0\x07"],
    },
    Check { name: "host", run: host, samples: &[b"A.example.org.:8080", b"[::ffff:10.0.0.1]", b"192.168.1.1"] },
    Check { name: "url", run: url, samples: &[b"HTTPS://A.org:8443/b/../c d?e=<f>#g", b"../a/./b?c", b"//[::1]/%zz"] },
    Check {
        name: "events",
        run: events,
        samples: &[b": hi\r\nid: 1\r\nretry: 5\r\ndata: {}\r\n\r\nevent: message\ndata: [1,\ndata: 2]\n\n"],
    },
];

fn answer(bytes: &[u8]) -> Option<()> {
    let found = mdns::addresses(u16::from_be_bytes(*b"ID"), bytes)?;
    assert!(bytes.starts_with(b"ID") && found.len() * 11 <= bytes.len());
    Some(())
}

/// The host that is approved is the one that is dialled.
fn host(bytes: &[u8]) -> Option<()> {
    let target = Target::parse(&text(bytes), Some(80))?;
    assert_eq!(Target::parse(&target.to_string(), None).as_ref(), Some(&target));
    assert_eq!(Origin::of_url(&format!("http://{target}/"), ["http", "https"]).ok()?.1.target, target);
    Some(())
}

/// The address that is shown is the one that is checked, and is safe in a request's first line.
fn url(bytes: &[u8]) -> Option<()> {
    let url = Url::parse("https://a.org/b/c?d")?.join(&text(bytes))?;
    let shown = url.to_string();
    assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()), "{shown}");
    assert_eq!(Url::parse(&shown)?, url);
    Some(())
}

/// How the bytes are cut makes no difference.
fn events(bytes: &[u8]) -> Option<()> {
    let read = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let (mut decoder, mut items) = (sse::Decoder::new(200), Vec::new());
        pieces.for_each(|mut piece| items.extend(std::iter::from_fn(|| decoder.next(&mut piece))));
        (items, decoder.last_id, decoder.retry)
    };
    let whole = read(&mut [bytes].into_iter());
    assert_eq!(read(&mut pieces(bytes)), whole);
    whole.0.first().map(drop)
}
