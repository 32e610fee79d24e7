//! Whether a person has asked for a call, and named where it goes. The model may word what is sent, and say when. If they
//! used its very verb, it may also pick the thing and the options. Every other value must stand in their own words.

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
const SENDING: &str = "send post mail email message reply forward notify";
/// Words in a tool's name, and the verbs with which people ask for such a tool.
const SYNONYMS: [(&str, &str); 5] = [
    (
        SENDING,
        "send post mail email message reply forward notify tell write text answer ask inform remind share invite",
    ),
    ("pay payment transfer transaction money", "pay transfer send refund"),
    ("create add schedule book reserve invite", "create add schedule book reserve invite make put set arrange"),
    ("move archive", "move archive file put sort trash bin"),
    ("share", "share send give"),
];
/// After one of these, "post" or "mail" is a thing.
const DETERMINERS: &str = "a an the this that these those my your his her its our their which what any each every \
    last latest new unread blog";
/// After one of these, or after the verb, a plain word can be a recipient.
const LEADING_TO: &str = "to in into on with and cc channel group room user";

/// A tool with no destination, such as `create_event`, passes if the person asked for just that and spelled out its object.
pub fn is_named(tool: &str, arguments: &Value, said: &str) -> bool {
    let (said, tool) = (said.to_lowercase(), words_of(tool));
    let is_said =
        |word: &String| said.split(|c: char| !c.is_alphanumeric()).any(|it| it.starts_with(word.trim_end_matches('e')));
    let has_verb = tool.first().is_some_and(|verb| asks_to(&said, verb));
    let is_like = |names: &str| tool.iter().any(|word| is_one_of(word, names));
    let has_synonym = SYNONYMS.iter().any(|(names, verbs)| is_like(names) && asks_to(&said, verbs));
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
                has_destination |= is_telling && (!is_like(SENDING) || is_addressed(&said, &value));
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
    fits && (has_destination && (has_verb || has_synonym) || has_object && !has_picked)
}

/// Whether a person has asked for anyone to be told anything.
pub fn asks_to_send(said: &str) -> bool {
    asks_to(&said.to_lowercase(), SYNONYMS[0].1)
}

/// Whether a parameter holds text for people to read.
pub fn is_prose(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| is_one_of(last, PROSE))
}

/// An address stays one word, so that nothing in its path passes for a verb.
fn plain_words(text: &str) -> Vec<&str> {
    text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect()
}

/// Whether one of `verbs` is used as an order. "Tell me" only asks for an answer.
fn asks_to(said: &str, verbs: &str) -> bool {
    let words = [vec![""], plain_words(said), vec![""]].concat();
    words
        .windows(3)
        .any(|it| is_one_of(it[1], verbs) && !is_one_of(it[0], DETERMINERS) && !is_one_of(it[2], "me us from by"))
}

/// "General" is a channel in "post it to general", and none in "write a general summary".
fn is_addressed(said: &str, value: &str) -> bool {
    let verbs = SYNONYMS[0].1;
    let leads_to_it = |line: &str| {
        let words: Vec<_> = plain_words(line).into_iter().filter(|word| !is_one_of(word, "the my our")).collect();
        let is_led =
            words.windows(2).any(|it| it[1] == value && (is_one_of(it[0], LEADING_TO) || is_one_of(it[0], verbs)));
        // Alone, it answers "Where to?".
        words == [value] || is_led && asks_to(line, verbs)
    };
    !value.chars().all(char::is_alphabetic)
        || is_quoted(said, value)
        || ['#', '@'].iter().any(|sign| mentions(said, &format!("{sign}{value}")))
        || said.lines().any(leads_to_it)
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
        let post = json!({"channel": "general", "text": "Hi"});
        for (said, expected) in [
            ("Post a summary to the general channel", true),
            ("Tell general that I am late", true),
            ("What is the general idea of a.example/post/1", false),
            ("Tell me in general what it says", false),
            ("What does this post say, in general?", false),
            ("Write a general summary", false),
        ] {
            assert_eq!(is_named("slack_post_message", &post, said), expected, "{said}");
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
