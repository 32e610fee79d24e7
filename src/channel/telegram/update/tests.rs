use serde_json::{Value, json};

use super::*;

const US: i64 = 42;

fn read_json(json: &str, name: Option<&str>) -> Option<Inbound> {
    read(json.as_bytes(), &Bot::new(ChannelId::Telegram, US, &|| name.map(str::to_owned)))
}

fn update(chat: i64, fields: Value) -> String {
    let mut message = json!({"message_id": 5, "chat": {"id": chat}, "from": {"id": 7, "first_name": "A\nB"}});
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"update_id": 1, "message": message}).to_string()
}

fn heard(chat: i64, fields: Value) -> Inbound {
    read_json(&update(chat, fields), Some("Our_bot")).unwrap()
}

fn text(text: &str, quoted: Option<&str>) -> Content {
    let extras = Extras { message: Some("5".into()), ..Extras::default() };
    Content::Text { text: text.into(), quoted: quoted.map(str::to_owned), extras }
}

#[test]
fn commands_lose_our_name_and_those_for_other_bots_are_not_ours() {
    for (said, addressed, read) in [
        ("/new@our_BOT now", true, "/new now"),
        ("/model@our_bot: x", true, "/model: x"),
        ("/new", true, "/new"),
        ("@our_bot  /new now", true, "/new now"),
        ("@her_bot /new", false, "@her_bot /new"),
        ("/new@our_bot2", false, "/new@our_bot2"),
        ("/usr/bin is full", false, "/usr/bin is full"),
        ("/", false, "/"),
    ] {
        let message = heard(-1, json!({"text": said}));
        assert_eq!((message.addressed, message.content), (addressed, text(read, None)));
    }
}

#[test]
fn mentions_are_found_by_utf16_offsets() {
    let mention =
        |text, offset| json!({"text": text, "entities": [{"type": "mention", "offset": offset, "length": 8}]});
    assert!(heard(-1, mention("😀😀 @our_bot", 5)).addressed);
    assert!(!heard(-1, mention("😀😀 @her_bot", 5)).addressed);
    assert!(!heard(-1, mention("@our_bot", usize::MAX)).addressed);
    let nameless = |text| read_json(&update(-1, mention(text, 0)), None).unwrap().addressed;
    assert!(nameless("@our_bot") && !nameless("@someone"));
}

#[test]
fn a_reply_brings_its_quote_but_a_topics_root_is_no_reply() {
    let ours = json!({"message_id": 3, "from": {"id": US}, "text": "one two"});
    let reply =
        heard(-1, json!({"text": "x", "message_thread_id": 3, "reply_to_message": ours, "quote": {"text": "two"}}));
    assert_eq!((reply.addressed, reply.address.thread, reply.content), (true, None, text("x", Some("you: two"))));
    let topic =
        heard(-1, json!({"text": "x", "message_thread_id": 3, "is_topic_message": true, "reply_to_message": ours}));
    assert_eq!((topic.addressed, topic.address.thread, topic.content), (false, Some("3".into()), text("x", None)));
}

#[test]
fn a_stand_in_sender_is_never_a_user() {
    assert_eq!(heard(-1, json!({"text": "x"})).sender, Sender { id: "7".into(), name: "A B".into() });
    assert_eq!(heard(-1, json!({"text": "x", "sender_chat": {"id": 7, "title": "T"}})).sender.id, "chat:7");
    assert_eq!(heard(7, json!({"text": "x", "from": null})).sender.id, "chat:7");
}

#[test]
fn someone_elses_words_are_marked_and_are_no_command() {
    let link = json!([{"type": "text_link", "offset": 0, "length": 1, "url": "https://x.org"}]);
    let party = json!({"id": 9, "first_name": "C"});
    let forwarded = heard(-1, json!({"text": "/new", "entities": link, "forward_origin": {"sender_user": party}}));
    assert!(!forwarded.addressed);
    assert_eq!(forwarded.content, text("[Forwarded from C]\n/new\n[Link: https://x.org]", None));
    assert_eq!(heard(7, json!({"text": "!ls", "via_bot": party})).content, text("[Forwarded from C]\n!ls", None));
    let odd = heard(7, json!({"text": "!ls", "forward_origin": 1}));
    assert_eq!(odd.content, text("[Forwarded from someone]\n!ls", None));
}

#[test]
fn what_is_not_text_is_put_into_words() {
    let place = json!({"latitude": 52.5, "longitude": 13.4});
    for (fields, words) in [
        (json!({"sticker": {"emoji": "😀", "file_id": "s"}}), "[Sticker: 😀]"),
        (json!({"location": place}), "[Location: latitude 52.5, longitude 13.4]"),
        (
            json!({"location": place, "venue": {"title": "Zoo", "address": "1\nWay"}}),
            "[Location: latitude 52.5, longitude 13.4 Zoo 1 Way]",
        ),
        (json!({"contact": {"first_name": "Al", "phone_number": "+1"}}), "[Contact: Al +1]"),
        (json!({"poll": {"question": "Tea?", "options": [{"text": "a"}, {"text": "b"}]}}), "[Poll: Tea? (a / b)]"),
        (json!({"dice": {"emoji": "🎲", "value": 4}}), "[Dice: 🎲 shows 4]"),
        (json!({"game": {"title": "Go", "description": "Stones"}}), "[Game: Go Stones]"),
        (
            json!({"checklist": {"title": "Shop", "tasks": [{"text": "a", "completion_date": 9}]}}),
            "[Checklist: Shop (a, done)]",
        ),
        (json!({"hologram": {}, "caption": "look"}), "[With something of a kind that is not shown]\nlook"),
        (
            json!({"text": "x", "reply_markup": {"inline_keyboard": [[{"text": "More", "url": "https://x.org"}]]}}),
            "x\n[Link: https://x.org (More)]",
        ),
    ] {
        assert_eq!(heard(7, fields).content, text(words, None));
    }
}

#[test]
fn a_photo_is_taken_at_the_largest_size_that_a_model_uses() {
    let sizes = [90, 1280, 2560].map(|side| json!({"file_id": side.to_string(), "width": side / 2, "height": side}));
    let photo = json!({"photo": sizes, "from": {"id": 8}});
    let files = |fields| match heard(7, fields).content {
        Content::Text { extras, .. } => extras.files.into_iter().map(|file| file.handle).collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    assert_eq!(files(json!({"text": "and this?", "reply_to_message": photo})), ["1280"]);
    assert!(files(json!({"text": "/status", "reply_to_message": photo})).is_empty());
    assert_eq!(files(photo), ["1280"]);
}

#[test]
fn broken_text_is_read_and_notices_are_ignored() {
    let content = |json: &str| read_json(json, None).map(|message| message.content);
    let half_a_pair = update(7, json!({"text": "HALF"})).replace("HALF", "\\ud83d");
    assert_eq!(content(&half_a_pair), Some(text("\u{fffd}", None)));
    assert_eq!(content(&update(7, json!({"hologram": {}}))), Some(Content::UNKNOWN_KIND));
    assert_eq!(content(&update(7, json!({"pinned_message": {"text": "x"}}))), None);
    assert_eq!(content(&update(7, json!({"text": "x"})).replace("\"message\"", "\"edited_message\"")), None);
    assert_eq!(content("[]"), None);
}

#[test]
fn f39_a_rich_message_keeps_its_words_shape_and_files() {
    let paragraph = |text: Value| json!({"type": "paragraph", "text": text});
    let blocks = json!([
        {"type": "heading", "size": 1, "text": "Plan"},
        paragraph(json!([{"type": "mention", "text": "@our_bot", "username": "our_bot"}, " ",
            {"type": "url", "url": "https://x.org", "text": {"type": "bold", "text": "see"}}])),
        {"type": "list", "items": [{"label": "1.", "has_checkbox": true, "blocks": [paragraph(json!("eggs"))]}]},
        {"type": "table", "cells": [[{"text": "a"}, {}], [{"text": "b"}, {"text": ["c"]}]], "caption": "T"},
        {"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "cat", "credit": "Al"}},
        {"type": "not_invented_yet", "blocks": [paragraph(json!("new"))]},
    ]);
    let message = heard(-1, json!({"rich_message": {"blocks": blocks}}));
    let Content::Text { text: words, extras, .. } = message.content else { panic!("{message:?}") };
    let meant = "# Plan\n\n@our_bot see (https://x.org)\n\n1. [ ] eggs\n\n| a |  |\n| b | c |\nT\n\n[photo.jpg]\ncat\nAl\n\nnew";
    assert_eq!((message.addressed, words.as_str(), extras.files[0].handle.as_str()), (true, meant, "p"));

    let secret = json!({"rich_message": {"blocks": [{"type": "pre", "text": "/secret K v"}]}});
    assert_eq!(heard(7, secret.clone()).content, text("/secret K v", None));
    let reply = heard(7, json!({"text": "x", "reply_to_message": secret}));
    assert_eq!(reply.content, text("x", Some("[a secret, which is not shown]")));
}
