//! A strict reader of `multipart/form-data`.

use serde_json::{Value, json};

use super::Exchange;

#[derive(Clone, Debug, PartialEq)]
pub struct Upload {
    pub field: String,
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The fields and the one file of a form. A field that is a number is given as one.
pub fn read_form(exchange: &Exchange) -> Option<(Value, Upload)> {
    let boundary = exchange.headers.get("content-type")?.strip_prefix("multipart/form-data; boundary=")?;
    // One character a byte, so that the file survives being split as text.
    let body: String = exchange.body.iter().map(|byte| char::from(*byte)).collect();
    let bytes = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let parts = body.strip_prefix(&format!("--{boundary}\r\n"))?.strip_suffix(&format!("\r\n--{boundary}--\r\n"))?;
    let (mut fields, mut file) = (json!({}), None);
    for part in parts.split(&format!("\r\n--{boundary}\r\n")) {
        let (head, content) = part.split_once("\r\n\r\n")?;
        let head = String::from_utf8(bytes(head)).ok()?;
        match head.lines().next()?.split('"').collect::<Vec<_>>()[..] {
            ["Content-Disposition: form-data; name=", name, ""] => {
                fields[name] = content.parse::<i64>().map_or_else(|_| content.into(), Value::from);
            }
            ["Content-Disposition: form-data; name=", field, "; filename=", name, ""] => {
                file = Some(Upload { field: field.into(), name: name.into(), bytes: bytes(content) });
            }
            _ => return None,
        }
    }
    Some((fields, file?))
}
