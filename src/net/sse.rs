//! Server-sent events, as the HTML standard has them, with one liberty: some servers leave out the blank line after an
//! event of JSON.

use std::io::{self, BufRead};
use std::mem::take;
use std::time::Duration;

/// An id goes back to the server in a header.
const LONGEST_ID: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Item {
    Event(Event),
    /// Servers send these to show that they are alive.
    Comment,
    /// An event was over the limit and is left out. Those after it can still be read.
    TooLong,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    /// Empty if it has none.
    pub name: String,
    /// Its lines, joined by `\n`.
    pub data: String,
}

/// Takes bytes however they are cut, through `next` or `read`.
#[derive(Default)]
pub struct Decoder {
    /// Of the last whole event that had one, for `Last-Event-ID`.
    pub last_id: Option<String>,
    /// How long the server wants us to wait before connecting again.
    pub retry: Option<Duration>,
    longest: usize,
    line: Vec<u8>,
    after_return: bool,
    /// Set from `TooLong` to the end of that event. Of each line, only the first byte is then kept.
    skipping: bool,
    data: Vec<u8>,
    data_lines: usize,
    fields: Fields,
    /// Those that follow the data. If no blank line comes, they are the next event's.
    late_fields: Fields,
}

#[derive(Default)]
struct Fields {
    name: Option<String>,
    id: Option<String>,
}

impl Decoder {
    /// `longest` bounds an event, in bytes.
    pub fn new(longest: usize) -> Self {
        Self { longest, ..Self::default() }
    }

    /// Blocks until the next item. `None` is the end of the stream, where an event that was cut off is dropped.
    pub fn read(&mut self, source: &mut dyn BufRead) -> io::Result<Option<Item>> {
        loop {
            let mut bytes = source.fill_buf()?;
            let length = bytes.len();
            if length == 0 {
                let last_id = self.last_id.clone();
                let last = self.finish().filter(|event| is_json(event.data.as_bytes()));
                if last.is_none() {
                    self.last_id = last_id;
                }
                return Ok(last.map(Item::Event));
            }
            let item = self.next(&mut bytes);
            let used = length - bytes.len();
            source.consume(used);
            if item.is_some() {
                return Ok(item);
            }
        }
    }

    /// Takes from `bytes` up to the next item. `None` once they are used up.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<Item> {
        while !bytes.is_empty() {
            if take(&mut self.after_return) && bytes[0] == b'\n' {
                *bytes = &bytes[1..];
                continue;
            }
            let end = bytes.iter().position(|byte| matches!(byte, b'\r' | b'\n')).unwrap_or(bytes.len());
            if !self.skipping && self.data.len() + self.line.len() + end > self.longest {
                (self.data, self.data_lines, self.skipping) = (Vec::new(), 0, true);
                return Some(Item::TooLong);
            }
            self.line.extend_from_slice(bytes.split_off(..end)?);
            if self.skipping {
                self.line.truncate(1);
            }
            self.after_return = *bytes.split_off_first()? == b'\r';
            if let Some(item) = self.end_line() {
                return Some(item);
            }
        }
        None
    }

    /// At the end of the stream, gives each event that no blank line has ended, whole or not.
    pub fn finish(&mut self) -> Option<Event> {
        if !self.line.is_empty()
            && let Some(Item::Event(event)) = self.end_line()
        {
            return Some(event);
        }
        self.end_event()
    }

    fn end_line(&mut self) -> Option<Item> {
        let line = take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            self.skipping = false;
            return self.end_event().map(Item::Event);
        } else if self.skipping {
            return None;
        }
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        let fields = if self.data_lines == 0 { &mut self.fields } else { &mut self.late_fields };
        match field {
            b"" => return Some(Item::Comment),
            b"data" => return self.add_data(value).map(Item::Event),
            b"event" => fields.name = Some(text()),
            b"id" if value.len() <= LONGEST_ID && !value.contains(&0) => fields.id = Some(text()),
            b"retry" => self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry),
            _ => {}
        }
        None
    }

    fn add_data(&mut self, line: &[u8]) -> Option<Event> {
        // Trying after each of many lines would take quadratic time.
        let earlier = (self.data_lines == 1 && is_json(&self.data)).then(|| self.dispatch()).flatten();
        self.data.extend((self.data_lines > 0).then_some(b'\n'));
        self.data.extend_from_slice(line);
        self.data_lines += 1;
        earlier
    }

    fn end_event(&mut self) -> Option<Event> {
        let (early, late) = (take(&mut self.fields), take(&mut self.late_fields));
        self.fields = Fields { name: late.name.or(early.name), id: late.id.or(early.id) };
        self.dispatch()
    }

    fn dispatch(&mut self) -> Option<Event> {
        let Fields { name, id } = std::mem::replace(&mut self.fields, take(&mut self.late_fields));
        self.last_id = id.or(self.last_id.take()).filter(|id| !id.is_empty());
        let data = String::from_utf8_lossy(&take(&mut self.data)).into_owned();
        (take(&mut self.data_lines) > 0).then(|| Event { name: name.unwrap_or_default(), data })
    }
}

fn is_json(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().first().is_some_and(|first| b"{[".contains(first))
        && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    /// Each item as `id/name/data`, which must not depend on how the bytes are cut.
    fn read(stream: &str) -> (Vec<String>, Decoder) {
        let by = |step| {
            let (mut source, mut decoder) = (BufReader::with_capacity(step, stream.as_bytes()), Decoder::new(40));
            let mut items = Vec::new();
            while let Some(item) = decoder.read(&mut source).unwrap() {
                items.push(match item {
                    Item::Event(Event { name, data }) => {
                        format!("{}/{name}/{data}", decoder.last_id.as_deref().unwrap_or_default())
                    }
                    other => format!("{other:?}"),
                });
            }
            (items, decoder)
        };
        let whole = by(stream.len());
        (1..stream.len()).for_each(|step| assert_eq!(by(step).0, whole.0, "{stream:?} by {step}"));
        whole
    }

    #[test]
    fn fields_are_read_with_any_line_ending() {
        let stream =
            "\u{feff}: hi\nid: 1\nevent: a\ndata:  é\ndata\ndata:b\n\nother: c\n\ndata: {}\nevent: d\n\nid\ndata:\n\n";
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(read(&stream.replace('\n', ending)).0, ["Comment", "1/a/ é\n\nb", "1/d/{}", "//"]);
        }
    }

    #[test]
    fn json_needs_no_blank_line() {
        assert_eq!(read("id: 1\ndata: [1]\nid: 2\nevent: a\ndata: [2]\ndata: [3]").0, ["1//[1]", "2/a/[2]", "2//[3]"]);
    }

    #[test]
    fn a_stream_that_breaks_resumes_after_its_last_whole_event() {
        let (items, decoder) = read("id: 1\nretry: 500\nretry: soon\n\nid: 2\ndata: {\"a\":");
        assert_eq!(items, [""; 0]);
        assert_eq!((decoder.last_id.as_deref(), decoder.retry), (Some("1"), Some(Duration::from_millis(500))));
    }

    #[test]
    fn an_event_over_the_limit_costs_no_other() {
        for long in [format!("data: {}\ndata: rest\n", "x".repeat(100)), "data: x\n".repeat(30)] {
            assert_eq!(read(&format!("data: a\n\n{long}\ndata: b\n\n")).0, ["//a", "TooLong", "//b"]);
        }
    }
}
