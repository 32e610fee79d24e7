//! YAML as a tree whose leaves are all text.

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 16;

/// The first document. An alias is not followed, so no text can expand.
pub fn parse(text: &str) -> Option<Value> {
    // Each open collection's items. Those of a mapping are keys and values in turn.
    let mut open: Vec<Vec<Value>> = vec![Vec::new()];
    for event in Parser::new_from_str(text) {
        let value = match event.ok()?.0 {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() > MAX_DEPTH => return None,
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                open.push(Vec::new());
                continue;
            }
            Event::SequenceEnd => Value::Array(open.pop()?),
            Event::MappingEnd => {
                let (mut items, mut map) = (open.pop()?.into_iter(), Map::new());
                while let (Some(key), Some(value)) = (items.next(), items.next()) {
                    map.insert(key.as_str()?.to_owned(), value);
                }
                Value::Object(map)
            }
            Event::Scalar(text, ScalarStyle::Plain, ..) if ["", "~", "null"].contains(&text.as_ref()) => Value::Null,
            Event::Scalar(text, ..) => Value::String(text.into_owned()),
            Event::Alias(_) => Value::Null,
            Event::DocumentEnd => break,
            _ => continue,
        };
        open.last_mut()?.push(value);
    }
    open.pop()?.pop()
}
