//! JSON5, read by spelling it as JSON. Lines keep their numbers.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

pub fn parse(text: &str) -> Result<Value, String> {
    let (mut chars, mut json, mut comma) = (text.chars().peekable(), String::new(), false);
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('/', Some('/')) => while chars.next_if(|c| *c != '\n').is_some() {},
            ('/', Some('*')) => {
                chars.next();
                while let Some(c) = chars.next().filter(|c| *c != '*' || chars.next_if_eq(&'/').is_none()) {
                    json.extend((c == '\n').then_some(c));
                }
            }
            (',', _) if !comma => comma = true,
            _ if c.is_whitespace() => json.push(if c == '\n' { c } else { ' ' }),
            _ => {
                json.extend((std::mem::take(&mut comma) && !"]}".contains(c)).then_some(','));
                match c {
                    '"' | '\'' => string(c, &mut chars, &mut json),
                    _ if is_word(c) => json += &word(c, &mut chars),
                    _ => json.push(c),
                }
            }
        }
    }
    serde_json::from_str(&json).map_err(|error| format!("line {} is not valid JSON5", error.line()))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "_$+-.".contains(c)
}

fn word(first: char, chars: &mut Peekable<Chars>) -> String {
    let word: String = [first].into_iter().chain(std::iter::from_fn(|| chars.next_if(|c| is_word(*c)))).collect();
    if chars.clone().find(|c| !c.is_whitespace()) == Some(':') {
        return format!("\"{word}\"");
    }
    let (sign, digits) = word.strip_prefix('-').map_or(("", word.trim_start_matches('+')), |rest| ("-", rest));
    match digits.to_lowercase().strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
        Some(number) => format!("{sign}{number}"),
        None if ["Infinity", "NaN"].contains(&digits) => "null".to_owned(),
        None if digits.starts_with('.') => format!("{sign}0{digits}"),
        None => format!("{sign}{}", digits.trim_end_matches('.')),
    }
}

fn string(quote: char, chars: &mut Peekable<Chars>, json: &mut String) {
    json.push('"');
    while let Some(c) = chars.next().filter(|c| *c != quote) {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('\n')) => {}
            (_, Some('x')) => json.push_str("\\u00"),
            (_, Some('0')) => json.push_str("\\u0000"),
            (_, Some('v')) => json.push_str("\\u000b"),
            (_, Some(known @ ('b' | 'f' | 'n' | 'r' | 't' | 'u' | '\\' | '"'))) => json.extend(['\\', known]),
            (_, Some(itself)) => json.push(itself),
            ('"', _) => json.push_str("\\\""),
            ('\t', _) => json.push_str("\\t"),
            _ => json.push(c),
        }
    }
    json.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_liberty_is_understood_and_a_mistake_is_placed() {
        let text = "// a\n{ $a: 'it\\'s \"//x\"\\x41\\\n.', /** b */ 'c': [+1, -.5, 2., 0x1F, NaN, true,], }";
        let json = serde_json::json!({"$a": "it's \"//x\"A.", "c": [1, -0.5, 2, 31, null, true]});
        assert_eq!(parse(text), Ok(json));
        assert_eq!(parse("{\n/*\n*/a: oops\n}"), Err("line 3 is not valid JSON5".to_owned()));
    }
}
