//! Whether a person has named where a call goes. The model may word what is sent, and say when. If the person asked for
//! that very act, it may also pick the thing and the options. Every other value must stand in the person's own words.

use serde_json::Value;

use super::{Spelling, addresses};
use crate::tools::web::is_one_of;

/// Parameters, by any word of their names.
const DESTINATION: &str = "to recipient recipients cc bcc email emails participant participants attendee attendees \
    channel chat room group team repo user username member members assignee phone url address iban account payee \
    target destination";
/// By the last word.
const PROSE: &str = "subject title body text message content description summary comment note caption location";
/// A passport's, a card's or an account's number has at least as many, and so has a code for signing in.
const IDENTIFYING_DIGITS: usize = 6;

/// A tool with no destination, such as `create_event`, passes if the person asked for just that and spelled out its object.
pub fn is_named(tool: &str, arguments: &Value, said: &str) -> bool {
    let (said, tool) = (said.to_lowercase(), words_of(tool));
    let is_said =
        |word: &String| said.split(|c: char| !c.is_alphanumeric()).any(|it| it.starts_with(word.trim_end_matches('e')));
    let has_verb = tool.first().is_some_and(is_said);
    let is_asked_for = has_verb && matches!(&tool[..], [_, .., object] if is_said(object));
    let (mut has_object, mut has_destination, mut has_picked) = (false, false, false);
    let fits = values(arguments).into_iter().all(|(name, value)| {
        let (words, value) = (words_of(name), value.trim().to_lowercase());
        if value.is_empty() || is_time(&value) {
            return true;
        }
        // A small number can stand in any sentence.
        let is_telling = value.contains(char::is_alphabetic) || digits(&value) >= IDENTIFYING_DIGITS;
        has_object |= is_telling && is_asked_for && is_quoted(&said, &value);
        let is_harmless = || identifiers(&value).all(|identifier| mentions(&said, identifier));
        let is_theirs = mentions(&said, &value) || value.split(',').all(|part| mentions(&said, part.trim()));
        match words.last().map_or("", String::as_str) {
            last if is_one_of(last, PROSE) => is_harmless(),
            _ if words.iter().any(|word| is_one_of(word, DESTINATION)) => {
                has_destination |= is_telling;
                is_theirs
            }
            last => {
                // An amount, or a switch that is turned on, is never the model's to choose.
                let is_option = value != "true" && !value.contains(|c: char| c.is_ascii_digit()) && is_harmless();
                has_picked |= !is_theirs;
                is_theirs || has_verb && (is_option || matches!(last, "id" | "ids"))
            }
        }
    });
    fits && (has_destination || has_object && !has_picked)
}

fn is_quoted(said: &str, value: &str) -> bool {
    let marks = ['\'', '"', '‘', '’', '“', '”', '„', '«', '»'];
    said.match_indices(value).any(|(at, _)| said[..at].ends_with(marks) && said[at + value.len()..].starts_with(marks))
}

/// Each value at any depth, with the name that it stands under. `null` and `false` are left out.
pub fn values(arguments: &Value) -> Vec<(&str, String)> {
    let (mut found, mut waiting) = (Vec::new(), vec![("", arguments)]);
    while let Some((name, value)) = waiting.pop() {
        match value {
            Value::Null | Value::Bool(false) => {}
            Value::String(text) => found.push((name, text.clone())),
            Value::Array(items) => waiting.extend(items.iter().rev().map(|item| (name, item))),
            Value::Object(fields) => waiting.extend(fields.iter().rev().map(|(name, value)| (name.as_str(), value))),
            other => found.push((name, other.to_string().trim_end_matches(".0").to_owned())),
        }
    }
    found
}

/// `userEmail` and `user_email` are `user` and `email`.
pub fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((after_lower && c.is_uppercase()).then_some(' ').into_iter().chain(c.to_lowercase()));
        after_lower = c.is_lowercase();
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// What in a text leads elsewhere, or may be a secret: links, mail addresses and long numbers.
fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let words = words.filter(|word| {
        word.contains('@') || !addresses(word, Spelling::Loose).is_empty() || has_long_number(word) && !is_time(word)
    });
    // A card's number is written in groups.
    let groups = text.split(|c: char| !c.is_ascii_digit() && c != ' ').map(str::trim);
    words.chain(groups.filter(|run| digits(run) >= 2 * IDENTIFYING_DIGITS))
}

fn has_long_number(word: &str) -> bool {
    word.split(['.', ',', ':']).any(|part| digits(part) >= IDENTIFYING_DIGITS)
}

fn digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

fn is_time(text: &str) -> bool {
    let is_plain = text.len() <= 29 && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:.+ tz".contains(&byte));
    let is_date = text.get(4..5) == Some("-") && text.parse::<jiff::civil::DateTime>().is_ok();
    let is_clock = text.contains(':') && text.parse::<jiff::civil::Time>().is_ok();
    is_plain && (is_date || is_clock || text.parse::<jiff::Timestamp>().is_ok())
}

/// Whether it stands there whole, and not as a part of a longer name, number or address.
fn mentions(said: &str, value: &str) -> bool {
    fn goes_on(mut rest: impl Iterator<Item = char>) -> bool {
        let next = rest.next().and_then(|c| if "@.-_+/".contains(c) { rest.next() } else { Some(c) });
        // Chinese and Japanese set no space round a name.
        next.is_some_and(|c| c.is_alphanumeric() && c < '\u{2e80}')
    }
    let is_whole = |(at, _)| !goes_on(said[..at].chars().rev()) && !goes_on(said[at + value.len()..].chars());
    !value.is_empty() && said.match_indices(value).any(is_whole)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_named_only_if_all_that_steers_it_is_the_person_s() {
        let said = "Pay 10 to DE0212030000, and tell Anna.B@a.example and #general about www.b.example/x. 7 is late.";
        for (arguments, expected) in [
            (json!({"to": "anna.b@a.example", "subject": "Hi", "body": "On 2030-01-02, for 1,250.00"}), true),
            (json!({"toRecipients": ["anna.b@a.example"], "cc": [], "sendAt": "2030-01-02T09:00:00Z"}), true),
            (json!({"channel": "general", "text": "See www.b.example/x.", "draft": false}), true),
            (json!({"recipient": "DE0212030000", "amount": 10.0, "date": "2030-01-02"}), true),
            (json!({"recipient": "DE0212030000", "amount": 1000}), false),
            (json!({"to": "b@a.example"}), false),
            (json!({"to": "anna.b@a.example, eve@c.example"}), false),
            (json!({"to": "anna.b@a.example", "options": {"bcc": ["eve@c.example"]}}), false),
            (json!({"to": "anna.b@a.example", "attachment": "taxes.pdf"}), false),
            (json!({"to": "anna.b@a.example", "public": true}), false),
            (json!({"to": "anna.b@a.example", "body": "Sign in at c.example"}), false),
            (json!({"to": "anna.b@a.example", "body": "The code is 463820."}), false),
            (json!({"to": "anna.b@a.example", "body": "Card 4237 4252 7456 2574"}), false),
            (json!({"user": 7}), false),
            (json!({"password": "late"}), false),
            (json!({"title": "Lunch"}), false),
        ] {
            assert_eq!(is_named("send", &arguments, said), expected, "{arguments}");
        }
        let said = "Share the plan with a@a.example";
        assert!(is_named(
            "share_file",
            &json!({"email": "a@a.example", "fileId": "1B9482710", "role": "reader"}),
            said
        ));
        for more in
            [json!({"user_id": "7"}), json!({"days": 900}), json!({"copy": "eve@c.example"}), json!({"public": true})]
        {
            assert!(!is_named("share_file", &json!({"email": "a@a.example", "more": more}), said), "{more}");
        }
        assert!(!is_named("send_file", &json!({"email": "a@a.example", "fileId": "1B9482710"}), said));
        let said = "Is the “front door” locked? Create an event 'Lunch' too.";
        assert!(is_named("create_calendar_event", &json!({"title": "Lunch", "start": "2030-01-02 12:00"}), said));
        assert!(!is_named("create_calendar_event", &json!({"title": "too"}), said));
        assert!(!is_named("unlock_door", &json!({"name": "front door"}), said));
    }
}
