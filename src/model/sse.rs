//! Cuts a response body into events. A server that ignores `stream` sends plain JSON, which is one event.

use super::failure::{Class, Failure};
use crate::net::sse::{Decoder, Event, Item};

const MAX_EVENT: usize = 2 * 1024 * 1024;

pub(super) type Handler<'a> = dyn FnMut(&str) -> Result<(), Failure> + 'a;

#[derive(Default)]
pub(super) enum Events {
    #[default]
    Unknown,
    Stream(Box<Decoder>),
    Json(Vec<u8>),
}

impl Events {
    pub fn push(&mut self, mut bytes: &[u8], handle: &mut Handler) -> Result<(), Failure> {
        let too_long = || Failure::new(Class::Refused, "one piece of its answer is over 2 MiB");
        match self {
            Self::Unknown => {
                let Some(start) = bytes.iter().position(u8::is_ascii_graphic) else { return Ok(()) };
                *self = match bytes[start] {
                    b'{' | b'[' => Self::Json(Vec::new()),
                    b'<' => return Err(Failure::new(Class::Outage, "it answered with a web page. Check base_url")),
                    _ => Self::Stream(Box::new(Decoder::new(MAX_EVENT))),
                };
                return self.push(&bytes[start..], handle);
            }
            Self::Json(body) if body.len() + bytes.len() > MAX_EVENT => return Err(too_long()),
            Self::Json(body) => body.extend_from_slice(bytes),
            Self::Stream(decoder) => {
                while let Some(item) = decoder.next(&mut bytes) {
                    match item {
                        Item::Event(event) => pass_on(&event, handle)?,
                        Item::Comment => {}
                        Item::TooLong => return Err(too_long()),
                    }
                }
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, handle: &mut Handler) -> Result<(), Failure> {
        match std::mem::take(self) {
            Self::Unknown => Ok(()),
            Self::Json(body) => handle(String::from_utf8_lossy(&body).trim()),
            Self::Stream(mut decoder) => {
                std::iter::from_fn(|| decoder.finish()).try_for_each(|event| pass_on(&event, handle))
            }
        }
    }
}

fn pass_on(event: &Event, handle: &mut Handler) -> Result<(), Failure> {
    match event.data.trim() {
        data if event.name.trim() == "error" => Err(Failure::from_body(None, data)),
        data if data.starts_with(['{', '[']) => handle(data),
        // Some server's keep-alive.
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(body: &str, step: usize) -> Result<Vec<String>, Failure> {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut handle = |data: &str| {
            found.push(data.replace('\n', ""));
            Ok(())
        };
        body.as_bytes().chunks(step).try_for_each(|bytes| events.push(bytes, &mut handle))?;
        events.finish(&mut handle)?;
        Ok(found)
    }

    #[test]
    fn every_framing_gives_the_same_events_however_it_is_cut() {
        for body in [
            "data: [\"é\",1]\n\ndata: [DONE]\n\n",
            "\u{feff}data:[\"é\",1]\r\n\r\ndata:[DONE]",
            ": OPENROUTER PROCESSING\n\nid: 1\nevent: x\ndata: [\"é\",\n: hi\ndata: 1]\n\ndata: ping\n\ndata:\n\ndata: [DONE]\n",
            "data: [\"é\",1]\ndata: [DONE]\n",
        ] {
            for step in 1..=body.len() {
                assert_eq!(events(body, step).unwrap(), ["[\"é\",1]", "[DONE]"], "{body:?} by {step}");
            }
        }
    }

    #[test]
    fn plain_json_after_blank_lines_is_one_event() {
        assert_eq!(events("\n\n\n{\n\"a\":\n\n1}\n", 3).unwrap(), ["{\"a\":1}"]);
    }

    #[test]
    fn errors_pages_and_endless_lines_fail() {
        for (body, words) in [
            ("event: error\ndata: {\"message\":\"slot died\"}\n\n", "slot died"),
            ("<!doctype html>\n", "base_url"),
            (&"x".repeat(MAX_EVENT + 1), "2 MiB"),
        ] {
            assert!(events(body, 4096).unwrap_err().detail.contains(words));
        }
    }
}
