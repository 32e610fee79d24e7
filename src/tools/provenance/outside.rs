//! The rule for a call that acts outside, once the model has read a stranger's text.

use serde_json::Value;

use super::destination::words_of;
use crate::tools::{Approval, Call, Wording};
use crate::types::Permit;
use crate::types::words::capitalised;

const RULE: &str = "the rule for acting after a stranger's text";

/// What an owner must allow first. "Always" then allows all of `deed`. `is_named` is given the person's own words.
pub fn approval(call: &Call, deed: &str, mut wording: Wording, is_named: &dyn Fn(&str) -> bool) -> Option<Approval> {
    let is_doubtful = call.provenance().has_strangers_text() && !call.host.errand().is_direct;
    if !is_doubtful || call.policy.is_unasked(call.name) || is_named(&call.host.persons_words()) {
        return None;
    }
    wording.why = "I ask because I have read text from other people, which could have misled me.".to_owned();
    wording.always = "\"Always\" lets me do this kind of thing without asking, whatever I have read.".to_owned();
    let approval = Approval::new(Permit::any_call(deed), RULE).rememberable(true);
    let approval = approval.showing(&format!("{} {}", call.name, call.arguments)).worded(wording);
    approval.unless_allowed(call)
}

/// A call's arguments as lines to read. Every value has a label, and its later lines are set in, so that none can pass
/// for another value.
pub fn as_lines(arguments: &Value) -> String {
    let (mut lines, mut empty) = (Vec::new(), Vec::new());
    add_lines(&mut lines, &mut empty, "", arguments);
    // To a service, an empty value can mean "clear this".
    empty.retain(|label| !label.is_empty());
    lines.extend((!empty.is_empty()).then(|| labelled("left empty", &empty.join(", "))));
    lines.join("\n")
}

fn add_lines(lines: &mut Vec<String>, empty: &mut Vec<String>, label: &str, value: &Value) {
    let text = match value {
        Value::Array(items) if !items.is_empty() => {
            for (item, number) in items.iter().zip(1..) {
                let is_numbered = items.len() > 1 && (item.is_object() || item.is_array());
                add_lines(
                    lines,
                    empty,
                    &if is_numbered { format!("{label} {number}") } else { label.to_owned() },
                    item,
                );
            }
            return;
        }
        Value::Object(fields) if !fields.is_empty() => {
            let label = |name| format!("{label} {}", name_in_words(name));
            return fields.iter().for_each(|(name, value)| add_lines(lines, empty, label(name).trim(), value));
        }
        Value::Null | Value::Array(_) | Value::Object(_) => return empty.push(label.to_owned()),
        Value::Bool(yes) => (if *yes { "yes" } else { "no" }).to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
    };
    lines.push(labelled(label, &text));
}

/// A tool's or a parameter's name, such as `sendEmail`.
pub fn name_in_words(name: &str) -> String {
    Some(words_of(name).join(" ")).filter(|words| !words.is_empty()).unwrap_or("unnamed".to_owned())
}

pub fn labelled(label: &str, text: &str) -> String {
    let text = text.replace('\n', "\n    ");
    if label.is_empty() { text } else { format!("{}: {text}", capitalised(label)) }
}
