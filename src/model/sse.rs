//! Cuts a response body into events. A server that ignores `stream` sends plain JSON, which is one event.

use super::failure::{Class, Failure};

const MAX_EVENT: usize = 2 * 1024 * 1024;

pub(super) type Handler<'a> = dyn FnMut(&str) -> Result<(), Failure> + 'a;

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    data: String,
    data_lines: usize,
    is_error: bool,
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Form {
    #[default]
    Unknown,
    Stream,
    Json,
}

impl Events {
    pub fn push(&mut self, bytes: &[u8], handle: &mut Handler) -> Result<(), Failure> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() + self.data.len() > MAX_EVENT {
                return Err(Failure::new(Class::Refused, "one piece of its answer is over 2 MiB"));
            }
            if piece.ends_with(b"\n") {
                self.end_line(handle)?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, handle: &mut Handler) -> Result<(), Failure> {
        self.end_line(handle)?;
        self.end_event(handle)
    }

    fn end_line(&mut self, handle: &mut Handler) -> Result<(), Failure> {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if self.form == Form::Unknown {
            self.form = match line.trim_start().chars().next() {
                None => Form::Unknown,
                Some('{' | '[') => Form::Json,
                Some('<') => return Err(Failure::new(Class::Outage, "it answered with a web page. Check base_url")),
                Some(_) => Form::Stream,
            };
        }
        if self.form == Form::Json {
            self.data.push_str(line);
            return Ok(());
        }
        match line.split_once(':').unwrap_or((line, "")) {
            ("", _) if line.is_empty() => self.end_event(handle)?,
            ("event", name) => {
                self.end_whole_event(handle)?;
                self.is_error = name.trim() == "error";
            }
            ("data", data) => {
                self.end_whole_event(handle)?;
                self.data.push_str(data.trim());
                self.data_lines += usize::from(!self.data.is_empty());
            }
            // Older llama.cpp.
            ("error", error) => return Err(Failure::from_body(None, error.trim())),
            _ => {}
        }
        Ok(())
    }

    /// Some servers leave out the blank line between events, while the standard lets one event have several lines.
    /// No server does both, and trying after each of many lines would take quadratic time.
    fn end_whole_event(&mut self, handle: &mut Handler) -> Result<(), Failure> {
        let whole = self.data_lines == 1 && serde_json::from_str::<serde::de::IgnoredAny>(&self.data).is_ok();
        if whole { self.end_event(handle) } else { Ok(()) }
    }

    fn end_event(&mut self, handle: &mut Handler) -> Result<(), Failure> {
        let data = std::mem::take(&mut self.data);
        self.data_lines = 0;
        if std::mem::take(&mut self.is_error) {
            return Err(Failure::from_body(None, &data));
        }
        // Anything else is some server's keep-alive.
        if data.trim_start().starts_with(['{', '[']) { handle(data.trim()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(body: &str, step: usize) -> Result<Vec<String>, Failure> {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut handle = |data: &str| {
            found.push(data.to_owned());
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
            ("error: {\"message\":\"slot died\"}\n\ndata: [DONE]\n\n", "slot died"),
            ("event: error\ndata: {\"message\":\"slot died\"}\n\n", "slot died"),
            ("<!doctype html>\n", "base_url"),
            (&"x".repeat(MAX_EVENT + 1), "2 MiB"),
        ] {
            assert!(events(body, 4096).unwrap_err().detail.contains(words));
        }
    }
}
