//! The Telegram channel: its faults, its limits and its kinds of chat.

use std::time::Duration;

use crate::support::*;

/// An exchange that shows that everything said before it has been read.
#[track_caller]
fn round_trip(rig: &Rig, tag: &str) {
    rig.say(OWNER, &format!("ping-{tag}"));
    rig.expect(OWNER, &format!("pong-{tag}."));
}

fn status(rig: &Rig) -> String {
    rig.cli(&["status"]).stdout
}

/// Starts a turn whose answer is `text`, and returns the gate that holds it back.
fn held_answer(rig: &Rig, text: &str) -> Gate {
    let gate = Gate::new();
    rig.model.script([Reply::text(text).held(&gate)]);
    rig.say(OWNER, "hello");
    gate.wait_reached();
    gate
}

#[test]
fn a_message_is_answered_over_tls_and_then_confirmed() {
    let rig = Rig::over(Scheme::Https).started();
    round_trip(&rig, "a");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    let polls = rig.telegram.calls("getUpdates");
    assert_eq!([&polls[0].params["timeout"], &polls[1].params["timeout"]], [0, 50]);
    assert!(polls.iter().all(|poll| poll.params["allowed_updates"]
        == json!(["message", "edited_message", "message_reaction", "callback_query", "my_chat_member"])));
    assert_eq!(rig.telegram.calls("sendMessage")[0].params["link_preview_options"]["is_disabled"], true);
}

#[test]
fn f02_calls_that_hang_hold_up_neither_polls_nor_answers() {
    let rig = Rig::new();
    for method in ["getMe", "setMyCommands", "deleteWebhook", "sendChatAction"] {
        rig.telegram.fail(method, Fault::hang().always());
    }
    rig.start();
    round_trip(&rig, "a");
    let first_poll = rig.telegram.calls("getUpdates").remove(0);
    let menu = wait_for(|| rig.telegram.calls("setMyCommands").pop());
    assert_eq!(first_poll.connection, 0);
    assert!(first_poll.at < menu.at && rig.telegram.calls("getMe").is_empty());
}

#[test]
fn the_menu_is_registered_once_and_retried_until_then() {
    let rig = Rig::new().with("[telegram]\npoll_timeout = '1s'");
    rig.telegram.fail("setMyCommands", Fault::retry_after(1));
    rig.start();
    let menu = wait_for(|| rig.telegram.calls("setMyCommands").get(1).cloned());
    for name in ["help", "status", "new", "stop", "whoami"] {
        assert!(menu.params["commands"].as_array().unwrap().iter().any(|entry| entry["command"] == name), "{name}");
    }
    let polls = rig.telegram.calls("getUpdates").len();
    wait_until(|| rig.telegram.calls("getUpdates").len() > polls + 2);
    assert_eq!(rig.telegram.calls("setMyCommands").len(), 2);
}

#[test]
fn f06_a_start_before_the_network_is_up_answers_what_waited() {
    let rig = Rig::new();
    rig.telegram.server.go_down();
    rig.say(OWNER, "ping-early");
    rig.spawn();
    wait_until(|| rig.log().contains("cannot connect"));
    assert!(status(&rig).contains("cannot connect"));
    rig.telegram.server.come_up();
    rig.expect(OWNER, "pong-early");
    assert!(status(&rig).contains("listening"));
}

#[test]
fn f06_a_reply_waits_out_an_outage() {
    let rig = Rig::new().started();
    let gate = held_answer(&rig, "worth the wait");
    rig.telegram.server.go_down();
    gate.open();
    wait_until(|| rig.log().contains("cannot send"));
    rig.telegram.fail("sendMessage", Fault::raw(502, "<html>Bad Gateway</html>").times(2));
    rig.telegram.server.come_up();
    round_trip(&rig, "a");
    assert_eq!(rig.telegram.showing(OWNER, "worth the wait").len(), 1);
}

#[test]
fn f09_a_dead_poll_gives_way_to_a_new_connection() {
    let rig = Rig::new().with("[telegram]\npoll_timeout = '1s'").started();
    round_trip(&rig, "a");
    let gate = Gate::new();
    rig.telegram.fail("getUpdates", Fault::hold(&gate));
    gate.wait_reached();
    let (polls, connections) = (rig.telegram.calls("getUpdates").len(), rig.telegram.server.connections());
    round_trip(&rig, "b");
    let next = &rig.telegram.calls("getUpdates")[polls];
    assert!(next.connection >= connections && next.params["timeout"] == 0, "{next:?}");
    assert!(rig.log().contains("sent nothing"));
}

#[test]
fn polls_that_are_answered_at_once_are_paced() {
    let rig = Rig::new();
    rig.telegram.fail("getUpdates", Fault::raw(200, r#"{"ok":true,"result":[]}"#).always());
    rig.start();
    let polls = wait_for(|| Some(rig.telegram.calls("getUpdates")).filter(|polls| polls.len() > 3));
    assert!(polls[3].at - polls[0].at >= Duration::from_secs(2));
}

#[test]
fn f10_a_leftover_webhook_is_removed_and_its_queue_kept() {
    let rig = Rig::new();
    rig.telegram.set_webhook("https://old.invalid/hook");
    rig.say(OWNER, "ping-queued");
    rig.start();
    rig.expect(OWNER, "pong-queued");
    rig.telegram.set_webhook("https://new.invalid/hook");
    wait_until(|| rig.telegram.calls("deleteWebhook").len() == 2);
    round_trip(&rig, "a");
}

#[test]
fn f10_a_rival_poller_is_named_once_and_outlasted() {
    let rig = Rig::new();
    let conflict = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running";
    rig.telegram.fail("getUpdates", Fault::api(409, conflict).always().when(|poll| poll["timeout"] != 0));
    rig.start();
    wait_until(|| rig.telegram.calls("getUpdates").len() >= 5);
    assert!(status(&rig).contains("second copy"));
    rig.telegram.heal();
    round_trip(&rig, "a");
    assert_eq!(rig.log().matches("second copy").count(), 1);
    assert!(rig.telegram.calls("deleteWebhook").is_empty());
}

#[test]
fn update_ids_may_start_again_lower() {
    let rig = Rig::new().started();
    round_trip(&rig, "high");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    rig.telegram.set_next_update(5);
    round_trip(&rig, "low");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    assert_eq!(rig.telegram.sent().len(), 2);
}

#[test]
fn f12_a_send_whose_answer_is_lost_is_repeated_once_at_most() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::accept_then_drop().always().when(|send| send["text"] == "pong-a."));
    round_trip(&rig, "a");
    round_trip(&rig, "b");
    assert_eq!(rig.telegram.showing(OWNER, "pong-a").len(), 2);
}

#[test]
fn f12_a_send_that_is_cut_before_it_counts_still_arrives() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::drop());
    round_trip(&rig, "a");
    round_trip(&rig, "b");
    assert_eq!(rig.telegram.sent().len(), 2);
}

#[test]
fn f12_a_crash_in_the_middle_of_a_long_reply_repeats_only_the_part_in_flight() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    let is_second = |send: &Value| send["text"].as_str().unwrap().starts_with("second");
    rig.telegram.fail("sendMessage", Fault::accept_then_hold(&gate).when(is_second));
    let words = ["first ", "second ", "third "];
    rig.model.script([Reply::text(words.map(|word| word.repeat(500)).join("\n\n"))]);
    rig.say(OWNER, "hello");
    gate.wait_reached();
    rig.restart();
    rig.expect(OWNER, "third third");
    assert_eq!(words.map(|word| rig.telegram.showing(OWNER, &word.repeat(2)).len()), [1, 2, 1]);
}

#[test]
fn f13_a_long_reply_with_awkward_markup_arrives_whole() {
    let rig = Rig::new().started();
    let code: String = (0..300).map(|line| format!("if a < {line} && b {{}}\n")).collect();
    rig.model.script([Reply::text(format!("*crossed **emphasis* here** <name@host>\n```rust\n{code}```\nThe end."))]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "The end.");
    let parts = rig.telegram.sent();
    assert_eq!(parts.len(), 2);
    assert!(parts.iter().all(|part| part.source.contains("<pre><code class=\"language-rust\">")));
    let whole = format!("crossed emphasis here <name@host>\n\n{code}\nThe end.");
    assert_eq!(format!("{}\n{}", parts[0].text, parts[1].text), whole);
}

#[test]
fn f13_refused_markup_is_sent_again_as_plain_text() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::api(400, "Bad Request: can't parse entities: Unsupported start tag"));
    rig.model.script([Reply::text("**1 < 2** says [this](https://example.com/a)")]);
    assert_eq!(rig.ask(OWNER, "hello").source, "1 < 2 says this (https://example.com/a)");
}

#[test]
fn f31_no_fault_shows_the_token() {
    let rig = Rig::new();
    let url = format!("/bot{TOKEN}/getUpdates");
    rig.telegram.fail("getUpdates", Fault::raw(502, &format!("cannot reach {url}")));
    rig.telegram.fail("getUpdates", Fault::drop());
    rig.telegram.fail("getUpdates", Fault::api(500, &format!("echo {}", url.replace(':', "%3A"))));
    rig.telegram.fail("sendMessage", Fault::api(400, &format!("Bad Request: {url}")));
    rig.say(OWNER, "hello");
    rig.start();
    let notice = in_full(&rig, &rig.expect(OWNER, "could not deliver"));
    let log = rig.log();
    assert!(log.contains("HTTP 502") && log.contains("echo /bot"));
    assert!(!(log + &notice + &status(&rig)).contains(TOKEN.split_once(':').unwrap().1));
}

#[test]
fn a_rejected_token_names_the_remedy() {
    let rig = Rig::new().with("[telegram]\ntoken = '123456789:AArevokedTokenForLoopbackOnly_00002'");
    rig.spawn();
    wait_until(|| rig.log().contains("@BotFather"));
    assert!(status(&rig).contains("telegram.token") && rig.running());
}

#[test]
fn a_429_is_obeyed() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::retry_after(2));
    round_trip(&rig, "a");
    let sends = rig.telegram.calls("sendMessage");
    assert!(sends.len() == 2 && sends[1].at - sends[0].at >= Duration::from_secs(2));
}

#[test]
fn a_429_in_one_chat_delays_no_other() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::retry_after(600));
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-group");
    wait_until(|| !rig.telegram.calls("sendMessage").is_empty());
    round_trip(&rig, "a");
    assert_eq!(rig.telegram.calls("sendMessage").len(), 2);
}

#[test]
fn a_chat_that_refuses_a_reply_gets_the_next_one() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::api(403, "Forbidden: bot was kicked from the supergroup chat"));
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-a");
    assert!(details(&rig, &rig.expect(OWNER, "could not deliver")).contains("bot was kicked"));
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-b");
    rig.expect(GROUP, "pong-b");
    assert!(rig.telegram.showing(GROUP, "pong-a").is_empty());
}

#[test]
fn f15_each_topic_has_its_own_session_and_general_gets_no_thread_id() {
    let rig = Rig::new().started();
    let forum = json!({"id": GROUP, "type": "supergroup", "is_forum": true});
    let topic =
        json!({"chat": forum, "text": "@sim_bot ping-topic", "message_thread_id": 55, "is_topic_message": true});
    rig.telegram.post(GROUP, OWNER, topic);
    assert_eq!(rig.expect(GROUP, "pong-topic").thread, Some(55));
    rig.telegram.post(GROUP, OWNER, json!({"chat": forum, "text": "@sim_bot ping-general"}));
    assert_eq!(rig.expect(GROUP, "pong-general").thread, None);
    assert!(!rig.model.last().raw.contains("ping-topic"));
    let sessions = rig.cli(&["sessions", "list"]).ok();
    assert!(sessions.contains("group:-4001:topic:55") && sessions.contains("group:-4001:topic:1"), "{sessions}");
}

#[test]
fn in_a_group_only_what_is_addressed_to_the_bot_is_answered() {
    let rig = Rig::new().started();
    for text in ["ping-chatter", "@other_bot ping-other", "/whoami@other_bot", "@Sim_Bot ping-mention"] {
        rig.telegram.say_in(GROUP, STRANGER, text);
    }
    let answer = rig.expect(GROUP, "pong-mention");
    rig.telegram.post(GROUP, STRANGER, json!({"text": "ping-reply", "reply_to_message": answer.to_json()}));
    rig.expect(GROUP, "pong-reply");
    rig.telegram.say_in(GROUP, STRANGER, "/whoami@sim_bot");
    rig.expect(GROUP, &STRANGER.to_string());
    assert_eq!((rig.telegram.sent().len(), answer.text.as_str()), (3, "pong-mention."));
    assert_eq!(rig.telegram.calls("getMe").len(), 1);
}

#[test]
fn a_mention_is_answered_even_while_the_bots_name_cannot_be_learned() {
    let rig = Rig::new().started();
    rig.telegram.fail("getMe", Fault::api(500, "Internal Server Error: restart"));
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-a");
    rig.expect(GROUP, "pong-a");
    rig.telegram.say_in(GROUP, OWNER, "@other_bot ping-b");
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-c");
    rig.expect(GROUP, "pong-c");
    assert!(rig.telegram.showing(GROUP, "pong-b").is_empty());
}

#[test]
fn a_reply_follows_a_group_that_became_a_supergroup() {
    let (rig, new) = (Rig::new().started(), -1_001_234_567_890);
    rig.telegram.migrate(GROUP, new);
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-a");
    rig.expect(new, "pong-a");
    assert!(details(&rig, &rig.expect(OWNER, "has moved")).contains(&new.to_string()));
}

#[test]
fn f42_a_supergroup_has_the_groups_rights_history_notes_and_jobs() {
    let (rig, new) = (Rig::new().with("tools.groups.-4001.deny = 'web_fetch'").started(), -1_001_234_567_890);
    rig.model.script([Reply::call("write", json!({"path": "list.md", "content": "oat milk"}))]);
    rig.telegram.say_in(GROUP, STRANGER, "@sim_bot ping-before");
    rig.expect(GROUP, "pong-before");
    rig.cli(&["cron", "add", "--at", "1h", "--reminder", "the bins", "--to", "telegram:-4001"]).ok();
    // Nobody can claim a group that we do not work in, and a repeat changes nothing.
    rig.telegram.post(-77, STRANGER, json!({"migrate_from_chat_id": -76}));
    rig.telegram.migrate(GROUP, new);
    rig.telegram.post(new, OWNER, json!({"migrate_from_chat_id": GROUP}));
    rig.telegram.post(GROUP, OWNER, json!({"migrate_to_chat_id": new}));
    rig.expect(OWNER, "nothing to do");
    wait_until(|| rig.telegram.unconfirmed() == 0 && crate::support::status(&rig)["unsent"] == 0);
    rig.kill();
    rig.start();

    rig.model.script([Reply::call("read", json!({"path": "list.md"}))]);
    rig.telegram.say_in(-77, STRANGER, "@sim_bot ping-strange");
    rig.telegram.say_in(new, STRANGER, "@sim_bot ping-after");
    rig.expect(new, "pong-after");
    let request = rig.model.last();
    assert!(request.raw.contains("ping-before") && request.results.last().unwrap().contains("oat milk"));
    assert!(!request.tools.contains(&"web_fetch".to_owned()) && request.tools.contains(&"read".to_owned()));
    let jobs: Value = serde_json::from_str(&rig.cli(&["cron", "list", "--json"]).ok()).unwrap();
    rig.cli(&["cron", "run", jobs[0]["id"].as_str().unwrap()]).ok();
    rig.expect(new, "the bins");
    assert_eq!((rig.telegram.showing(OWNER, "has moved").len(), rig.telegram.showing(-77, "").len()), (1, 0));
}

#[test]
fn f40_a_question_and_its_forwards_get_one_answer() {
    let rig = Rig::new().with("session.queue = 'followup'").started();
    let origin = json!({"type": "hidden_user", "sender_user_name": "Someone"});
    for chat in [OWNER, GROUP] {
        // The question is not held back, so the model has it before the forwards come.
        let gate = Gate::new();
        rig.model.script([Reply::text("too soon").held(&gate)]);
        rig.telegram.say_in(chat, OWNER, "@sim_bot which is cheaper?");
        gate.wait_reached();
        for text in ["the train", "the bus ping-both"] {
            rig.telegram.post(chat, OWNER, json!({"text": text, "forward_origin": origin}));
        }
        rig.expect(chat, "pong-both");
        let request = rig.model.last().raw;
        assert!(request.contains("cheaper") && request.contains("the train") && !request.contains("(not addressed"));
        assert_eq!(rig.telegram.showing(chat, "").len(), 1);
    }
}

#[test]
fn f40_a_paste_that_was_cut_up_gets_one_answer() {
    let rig = Rig::new().started();
    for chat in [OWNER, GROUP] {
        let calls = rig.model.requests().len();
        rig.telegram.say_in(chat, OWNER, &format!("@sim_bot {}", "a".repeat(4087)));
        wait_until(|| rig.telegram.unconfirmed() == 0);
        rig.telegram.say_in(chat, OWNER, &format!("{} ping-whole", "a".repeat(489)));
        rig.expect(chat, "pong-whole");
        assert!(rig.model.last().said.contains(&"a".repeat(4087)));
        assert_eq!((rig.model.requests().len() - calls, rig.telegram.showing(chat, "").len()), (1, 1));
    }
}

#[test]
fn f16_what_cannot_be_read_gets_one_short_reply_and_blocks_nothing() {
    let rig = Rig::new().started();
    rig.telegram.push(json!({"message": {"chat": "no such shape"}}));
    rig.telegram.push(json!({"edited_message": {"text": "ping-edit"}}));
    rig.telegram.post(OWNER, OWNER, json!({"pinned_message": {"text": "ping-pin"}}));
    rig.telegram.post(OWNER, OWNER, json!({"story": {"id": 1}}));
    round_trip(&rig, "a");
    let sent = rig.telegram.sent();
    assert!(sent.len() == 2 && sent[0].text.contains("stories"), "{sent:?}");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn f39_a_rich_message_is_read_and_an_unknown_kind_gets_a_sentence() {
    let rig = Rig::new().started();
    let table = json!({"type": "table", "cells": [[{"text": "milk"}, {"text": {"type": "bold", "text": "2"}}]]});
    let blocks = json!([{"type": "paragraph", "text": ["ping", "-rich"]}, table]);
    rig.telegram.post(OWNER, OWNER, json!({"rich_message": {"blocks": blocks}}));
    rig.expect(OWNER, "pong-rich");
    assert!(rig.model.last().said.contains("| milk | 2 |"));
    rig.telegram.post(OWNER, OWNER, json!({"hologram": {"file_id": "h"}}));
    rig.expect(OWNER, "I cannot read messages of this kind");
}

#[test]
fn a_table_is_a_rich_message_or_text_if_the_server_refuses_that() {
    let rig = Rig::new().started();
    let ask = |day: &str| {
        rig.model.script([Reply::text(format!("|day|sky|\n|-|-|\n|{day}|wet<br>cold|"))]);
        rig.ask(OWNER, "the weather").text
    };
    assert_eq!(ask("Mon"), "day | sky\nMon | wet\ncold");
    assert!(rig.telegram.calls("sendMessage").is_empty());
    for refusal in [Fault::api(404, "Not Found"), Fault::api(400, "Bad Request: no"), Fault::raw(403, "<html>")] {
        rig.telegram.fail("sendRichMessage", refusal);
        assert_eq!(ask("Tue"), "day: Tue\nsky: wet\ncold");
    }
}

#[test]
fn f46_what_a_proxy_refuses_is_given_up_unless_it_refuses_everything() {
    let rig = Rig::new().started();
    rig.write("a.bin", "data");
    for status in [302, 403, 413] {
        rig.telegram.fail("sendDocument", Fault::raw(status, "<html>No.</html>").always());
        rig.model.script([Reply::text("MEDIA:a.bin")]);
        rig.say(OWNER, "send it");
        rig.expect(OWNER, &format!("(HTTP {status})"));
        rig.telegram.heal();
    }
    for method in ["sendMessage", "getMe"] {
        rig.telegram.fail(method, Fault::raw(403, "<html>Please log in.</html>").times(2));
    }
    round_trip(&rig, "unblocked");
}

#[test]
fn forwarded_text_is_never_a_command() {
    let rig = Rig::new().started();
    let origin = json!({"type": "hidden_user", "sender_user_name": "Someone"});
    rig.telegram.post(OWNER, OWNER, json!({"text": "!touch made ping-a", "forward_origin": origin}));
    rig.expect(OWNER, "pong-a");
    assert!(rig.model.last().said.contains("[Forwarded from Someone]\n!touch"));
    assert_eq!(rig.read("made"), None);
}

#[test]
fn typing_is_shown_and_renewed_while_the_model_works() {
    let rig = Rig::new().started();
    let gate = held_answer(&rig, "done");
    let renewal = wait_for(|| rig.telegram.calls("sendChatAction").get(1).cloned());
    assert_eq!(renewal.params, json!({"chat_id": OWNER, "action": "typing"}));
    gate.open();
    rig.expect(OWNER, "done");
}

#[test]
fn a_pressed_button_is_obeyed_and_its_spinner_ended() {
    let rig = Rig::new().with("[exec]\nask = 'always'").started();
    rig.model.script([Reply::exec("echo '<b>*x*</b>'"), Reply::text("as you wish")]);
    let question = rig.ask(OWNER, "hello");
    assert!(question.source.contains("<pre>echo '&lt;b&gt;*x*&lt;/b&gt;'</pre>"), "{question:?}");
    rig.telegram.press(&question, "Deny", OWNER);
    rig.expect(OWNER, "as you wish");
    wait_until(|| rig.telegram.calls("answerCallbackQuery").len() == 1);
}
