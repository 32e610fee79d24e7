//! The long connection's frames, which are one small protobuf message, and the events that come cut into several.

use std::collections::VecDeque;

use prost::Message;

const MOST_FRAGMENTS: usize = 64;
const MOST_FRAGMENT_BYTES: usize = 1 << 20;

/// `pbbp2.Frame` of Feishu's SDKs.
#[derive(Clone, Message)]
pub struct Frame {
    #[prost(uint64, required, tag = "1")]
    sequence: u64,
    #[prost(uint64, required, tag = "2")]
    log: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes, tag = "8")]
    pub payload: Vec<u8>,
    #[prost(string, optional, tag = "9")]
    new_log: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).ok()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|header| header.key == name).map_or("", |header| &header.value)
    }

    /// The same frame, saying that it was taken.
    pub fn receipt(&self) -> Vec<u8> {
        Self { payload: br#"{"code":200}"#.into(), ..self.clone() }.encode_to_vec()
    }
}

pub fn ping(service: i32) -> Vec<u8> {
    Frame { service, headers: vec![Header { key: "type".into(), value: "ping".into() }], ..Frame::default() }
        .encode_to_vec()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn required_fields_are_written_even_when_zero_and_a_receipt_names_its_frame() {
        assert_eq!(ping(7), b"\x08\0\x10\0\x18\x07\x20\0\x2a\x0c\x0a\x04type\x12\x04ping");
        let frame =
            Frame::read(b"\x08\x01\x10\x02\x18\x03\x20\x01\x2a\x06\x12\x01v\x0a\x01k\x42\x01p\x4a\x01n").unwrap();
        assert_eq!((frame.header("k"), &frame.payload[..]), ("v", &b"p"[..]), "a header's fields in any order");
        let receipt = b"\x08\x01\x10\x02\x18\x03\x20\x01\x2a\x06\x0a\x01k\x12\x01v\x42\x0c{\"code\":200}\x4a\x01n";
        assert_eq!(frame.receipt(), receipt);
    }

    #[test]
    fn fragments_are_joined_in_any_order_within_a_bound() {
        let mut fragments = Fragments::default();
        let mut add = |id: &str, sum: &str, seq: &str, payload: &[u8]| {
            let headers = [("message_id", id), ("sum", sum), ("seq", seq)]
                .map(|(k, v)| Header { key: k.into(), value: v.into() });
            fragments.add(&Frame { headers: headers.to_vec(), payload: payload.into(), ..Frame::default() })
        };
        assert_eq!([add("a", "2", "1", b"end"), add("b", "2", "0", b"other")], [None, None]);
        assert_eq!(add("a", "2", "0", b"start ").unwrap(), b"start end");
        for place in 0..100 {
            assert_eq!(add("c", "100", &place.to_string(), &[0; 20_000]), None);
        }
        assert_eq!(fragments.0.len(), MOST_FRAGMENT_BYTES / 20_001);
    }
}
