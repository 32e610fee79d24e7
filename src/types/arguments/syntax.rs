//! Slips in a call's JSON that have only one possible meaning. Nothing that is missing is ever made up.

use serde_json::{Deserializer, Map, Value};

/// Some servers send the object itself where its text belongs.
pub fn as_text(arguments: Value) -> String {
    match arguments {
        Value::String(text) => text,
        whole => whole.to_string(),
    }
}

/// The one object that `written` can mean, if it is not valid as it stands.
pub fn mended(written: &str) -> Option<String> {
    if serde_json::from_str::<serde::de::IgnoredAny>(written).is_ok() {
        return None;
    }
    let fenced = written.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let strict = strict(fenced.map_or(written, |inside| inside.trim_start_matches("json")));
    // A server may send the arguments twice, or after an empty object.
    let mut objects: Vec<Map<String, Value>> =
        Deserializer::from_str(&strict).into_iter().collect::<Result<_, _>>().ok()?;
    let last = objects.pop()?;
    objects.iter().all(|earlier| earlier.is_empty() || *earlier == last).then(|| Value::Object(last).to_string())
}

/// With raw line breaks and tabs in strings escaped, and no comma before a closing bracket.
fn strict(loose: &str) -> String {
    let (mut strict, mut in_string, mut escaped) = (String::new(), false, false);
    for (at, c) in loose.char_indices() {
        match c {
            ..' ' if in_string && !escaped => strict.push_str(&format!("\\u{:04x}", u32::from(c))),
            ',' if !in_string && loose[at + 1..].trim_start().starts_with(['}', ']']) => {}
            _ => strict.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
    }
    strict
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f35_a_slip_with_one_meaning_is_mended() {
        for (written, meant) in [
            ("{\"a\":\"1\n\t2\r\n\"}", r#"{"a":"1\n\t2\r\n"}"#),
            ("{\n\"a\": \"\\\\\n\\\",}\",\n}", r#"{"a":"\\\n\",}"}"#),
            ("```json\n{\"a\":[1,]}\n```", r#"{"a":[1]}"#),
            (r#"{}{"a":1} {"a": 1}"#, r#"{"a":1}"#),
        ] {
            assert_eq!(mended(written).as_deref(), Some(meant), "{written}");
        }
    }

    #[test]
    fn f35_what_is_cut_off_or_has_two_meanings_is_left_alone() {
        for written in [
            "{\"a\":\"1\n2",
            "{\"a\":\"1\n2\"",
            r#"{"a":1}{"a":2}"#,
            r#"{"a":1}{"a""#,
            r#"{"a":"C:\dir"}"#,
            "{\"a\":\"\\\n\"}",
        ] {
            assert_eq!(mended(written), None, "{written}");
        }
    }
}
