use super::{Origin, Target, mdns};
use crate::types::fuzz::{Check, text};

pub const CHECKS: &[Check] = &[
    Check {
        name: "mdns",
        run: answer,
        samples: &[b"ID\x84\0\0\x01\0\x01\0\0\0\0\x02pi\x05local\0\0\x01\0\x01\xc0\x0c\0\x01\0\x01\0\0\0\x78\0\x04\x0a\0\0\x07"],
    },
    Check { name: "host", run: host, samples: &[b"A.example.org.:8080", b"[::ffff:10.0.0.1]", b"192.168.1.1"] },
    Check {
        name: "websocket",
        run: websocket,
        samples: &[b"\x01\x02he\x89\x01p\x80\x83mask\x01\x0d\x1c\x82\x7e\0\x02ab\x81\x7f\0\0\0\0\0\0\0\x01c\x88\x02\x03\xe8"],
    },
];

fn answer(bytes: &[u8]) -> Option<()> {
    let found = mdns::addresses(*b"ID", bytes)?;
    assert!(bytes.starts_with(b"ID") && found.len() * 15 <= bytes.len());
    Some(())
}

/// The host that is approved is the one that is dialled.
fn host(bytes: &[u8]) -> Option<()> {
    let target = Target::parse(&text(bytes), Some(80))?;
    assert_eq!(Target::parse(&target.to_string(), None).as_ref(), Some(&target));
    let origin = Origin::parse(&format!("http://{target}/"))?;
    assert_eq!((origin.host, origin.port), (target.host, target.port));
    Some(())
}

fn websocket(bytes: &[u8]) -> Option<()> {
    use super::frames::{self, Frames, Received};
    use crate::types::fuzz;

    let read = |pieces: &mut dyn Iterator<Item = &[u8]>, longest| {
        let (mut frames, mut messages) = (Frames::default(), Vec::new());
        for piece in pieces {
            frames.unread.extend(piece);
            loop {
                match frames.next(longest) {
                    Received::Message(message) => messages.push(message),
                    Received::Nothing => break,
                    Received::Closed(code) => return (messages, frames.unsent, Some(Ok(code))),
                    Received::TooLong => return (messages, frames.unsent, Some(Err(()))),
                }
            }
        }
        (messages, frames.unsent, None)
    };
    let whole = read(&mut [bytes].into_iter(), 200);
    assert_eq!(read(&mut fuzz::pieces(bytes), 200), whole);
    assert!(whole.0.iter().all(|message| message.len() <= 200));
    let mut client = Frames::default();
    client.is_client = true;
    client.queue(frames::TEXT, bytes);
    assert_eq!(read(&mut fuzz::pieces(&client.unsent), bytes.len()).0, [bytes]);
    Some(())
}
