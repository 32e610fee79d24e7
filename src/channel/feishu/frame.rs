//! The long connection's frames, which are one small protobuf message, and the events that come cut into several.

use std::collections::VecDeque;

const SEQUENCE: u64 = 1;
const LOG: u64 = 2;
const SERVICE: u64 = 3;
const METHOD: u64 = 4;
const HEADER: u64 = 5;
const PAYLOAD: u64 = 8;
const KEY: u64 = 1;
const VALUE: u64 = 2;

const MOST_FRAGMENTS: usize = 64;
const MOST_FRAGMENT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Frame<'a> {
    headers: Vec<(&'a [u8], &'a [u8])>,
    pub payload: &'a [u8],
    /// Every field but the payload, as it came.
    head: Vec<u8>,
}

impl<'a> Frame<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let mut frame = Self::default();
        while !bytes.is_empty() {
            let before = bytes;
            match field(&mut bytes)? {
                (PAYLOAD, payload) => {
                    frame.payload = payload;
                    continue;
                }
                (HEADER, mut header) => {
                    let (_, key) = field(&mut header)?;
                    frame.headers.push((key, field(&mut header).unwrap_or_default().1));
                }
                _ => {}
            }
            frame.head.extend(&before[..before.len() - bytes.len()]);
        }
        Some(frame)
    }

    pub fn header(&self, name: &str) -> &'a str {
        let found = self.headers.iter().find(|(key, _)| *key == name.as_bytes());
        found.and_then(|(_, value)| str::from_utf8(value).ok()).unwrap_or_default()
    }

    /// The same frame, saying that it was taken.
    pub fn receipt(&self) -> Vec<u8> {
        let mut frame = self.head.clone();
        put_bytes(&mut frame, PAYLOAD, br#"{"code":200}"#);
        frame
    }
}

pub fn ping(service: u64) -> Vec<u8> {
    let (mut frame, mut header) = (Vec::new(), Vec::new());
    for (number, value) in [(SEQUENCE, 0), (LOG, 0), (SERVICE, service), (METHOD, 0)] {
        put_number(&mut frame, number << 3);
        put_number(&mut frame, value);
    }
    put_bytes(&mut header, KEY, b"type");
    put_bytes(&mut header, VALUE, b"ping");
    put_bytes(&mut frame, HEADER, &header);
    frame
}

/// Each with its event's id and its place. The oldest give way, and Feishu then sends their event again.
#[derive(Default)]
pub struct Fragments(VecDeque<(String, usize, Vec<u8>)>);

impl Fragments {
    /// The event's whole payload, if this frame completes it.
    pub fn add(&mut self, frame: &Frame) -> Option<Vec<u8>> {
        let (id, count) = (frame.header("message_id"), frame.header("sum").parse().unwrap_or(1_usize));
        if count <= 1 {
            return Some(frame.payload.to_vec());
        }
        self.0.push_back((id.to_owned(), frame.header("seq").parse().ok()?, frame.payload.to_vec()));
        let size = |(id, _, bytes): &(String, _, Vec<u8>)| id.len() + bytes.len();
        while self.0.len() > MOST_FRAGMENTS || self.0.iter().map(size).sum::<usize>() > MOST_FRAGMENT_BYTES {
            tracing::warn!("dropped a fragment of a Feishu event that is too large or was never completed");
            self.0.pop_front();
        }
        let mut whole = Vec::new();
        for place in 0..count {
            whole.extend(&self.0.iter().rfind(|(of, at, _)| of == id && *at == place)?.2);
        }
        self.0.retain(|(of, ..)| of != id);
        Some(whole)
    }
}

/// Takes a field off `bytes`, and gives its number and content. An integer's content is left out.
fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let key = number(bytes)?;
    let length = match key & 7 {
        0 => number(bytes).map(|_| 0)?,
        1 => 8,
        2 => number(bytes)?.try_into().ok()?,
        5 => 4,
        _ => return None,
    };
    Some((key >> 3, bytes.split_off(..length)?))
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_bytes(out: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    put_number(out, field << 3 | 2);
    put_number(out, bytes.len() as u64);
    out.extend(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_a_frame_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut good = ping(u64::MAX);
        put_bytes(&mut good, PAYLOAD, &[7; 200]);
        assert_eq!(Frame::read(&good).map(|it| (it.header("type"), it.payload.len())), Some(("ping", 200)));
        for _ in 0..5000 {
            let mut bytes = good[..random.usize(1..=good.len())].to_vec();
            let at = random.usize(..bytes.len().min(40));
            bytes[at] = random.u8(..);
            if let Some(frame) = Frame::read(&bytes) {
                assert_eq!(Frame::read(&frame.receipt()).unwrap().headers, frame.headers);
            }
        }
    }

    #[test]
    fn fragments_are_joined_in_any_order_within_a_bound() {
        let mut fragments = Fragments::default();
        let mut add = |id: &str, sum: &str, seq: &str, payload: &[u8]| {
            let headers = [("message_id", id), ("sum", sum), ("seq", seq)].map(|(k, v)| (k.as_bytes(), v.as_bytes()));
            fragments.add(&Frame { headers: headers.to_vec(), payload, head: Vec::new() })
        };
        assert_eq!([add("a", "2", "1", b"end"), add("b", "2", "0", b"other")], [None, None]);
        assert_eq!(add("a", "2", "0", b"start ").unwrap(), b"start end");
        for place in 0..100 {
            assert_eq!(add("c", "100", &place.to_string(), &[0; 20_000]), None);
        }
        assert_eq!(fragments.0.len(), MOST_FRAGMENT_BYTES / 20_001);
    }
}
