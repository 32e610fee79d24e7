//! The rule for a call that acts outside, once the model has read a stranger's text.

use serde_json::Value;

use super::destination::words_of;
use crate::tools::{Approval, Call, Wording};
use crate::types::Permit;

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

/// A call's arguments as lines to read. A value's later lines are set in, so that none can pass for another value.
pub fn as_lines(arguments: &Value) -> String {
    let mut lines = Vec::new();
    add_lines(&mut lines, "", arguments);
    lines.join("\n")
}

fn add_lines(lines: &mut Vec<String>, label: &str, value: &Value) {
    let text = match value {
        Value::Null => return,
        Value::Array(items) => return items.iter().for_each(|item| add_lines(lines, label, item)),
        Value::Object(fields) => {
            let label = |name| format!("{label} {}", words_of(name).join(" "));
            return fields.iter().for_each(|(name, value)| add_lines(lines, label(name).trim(), value));
        }
        Value::Bool(yes) => (if *yes { "yes" } else { "no" }).to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
    };
    lines.push(labelled(label, &text));
}

pub fn labelled(label: &str, text: &str) -> String {
    let (mut letters, text) = (label.chars(), text.replace('\n', "\n    "));
    letters.next().map_or(text.clone(), |first| format!("{}{}: {text}", first.to_uppercase(), letters.as_str()))
}
