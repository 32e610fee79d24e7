//! The OpenAI-compatible API, and `/tools/invoke`.

use super::*;

const CHAT: &str = "/v1/chat/completions";

fn says(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn events(answer: &Answer) -> Vec<Value> {
    assert!(answer.body.ends_with("data: [DONE]\n\n"), "{answer:?}");
    answer.body.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
}

#[test]
fn usage_counts_every_call_and_a_user_has_a_lasting_session() {
    let open = Open::new("");
    let answer = open.post(CHAT, json!({"model": "openclaw", "user": "anna", "messages": [says("run-a")]})).json();
    assert!(answer["choices"][0]["message"]["content"].as_str().unwrap().contains("pong-a"), "{answer}");
    let calls = open.rig.model.requests();
    assert_eq!(
        (calls.len(), &answer["usage"]["prompt_tokens"]),
        (2, &json!(calls.iter().map(Request::tokens).sum::<usize>()))
    );

    open.rig.restart();
    open.wait_opened(2);
    let messages = json!([says("only-the-client-has-this"), {"role": "assistant", "content": "so"}, says("ping-b")]);
    for (user, remembers) in [(json!("anna"), true), (Value::Null, false)] {
        assert_eq!(open.post(CHAT, json!({"user": user, "messages": messages})).status, 200);
        let raw = open.rig.model.last().raw;
        assert_eq!((raw.contains("run-a"), raw.contains("only-the-client-has-this")), (remembers, !remembers));
    }
    assert_eq!(open.post(CHAT, json!({"model": "gpt-5", "messages": messages})).status, 404);
    assert!(open.rig.telegram.showing(OWNER, "pong").is_empty());
}

#[test]
fn both_dialects_stream_and_a_response_can_be_continued() {
    let open = Open::new("");
    let request = json!({"messages": [says("ping-a")], "stream": true, "stream_options": {"include_usage": true}});
    let chunks = events(&open.post(CHAT, request));
    let text: String = chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect();
    assert_eq!(text, "pong-a.");
    assert_eq!(chunks.last().unwrap()["usage"]["prompt_tokens"], open.rig.model.last().tokens());

    let streamed = events(&open.post("/v1/responses", json!({"input": "ping-b", "stream": true})));
    let response = &streamed.last().unwrap()["response"];
    assert_eq!(response["output"][0]["content"][0]["text"], "pong-b.");
    let next = open.post("/v1/responses", json!({"input": "/status", "previous_response_id": response["id"]}));
    assert_eq!(next.json()["status"], "completed");
    let last = open.rig.model.last();
    assert!(last.raw.contains("pong-b") && last.said.contains("/status"), "a program's text is never a command");
}

#[test]
fn a_failed_turn_is_an_error_that_clients_do_not_repeat() {
    let open = Open::new("");
    open.rig.model.set_brain(|_| Reply::error(400, "no such thing"));
    let answer = open.post(CHAT, json!({"messages": [says("hello")]}));
    assert!(answer.status == 502 && answer.head.contains("x-should-retry: false"), "{answer:?}");
    let chunks = events(&open.post(CHAT, json!({"messages": [says("hello")], "stream": true})));
    assert_eq!(chunks.last().unwrap()["error"]["type"], "api_error");
}

#[test]
fn tools_pass_the_gate_and_a_question_goes_to_the_owner() {
    let open = Open::new("[exec]\nask = 'always'\n[tools.senders.api]\ndeny = 'write'");
    open.rig.write("note", "peas");
    let invoke = |tool: &str, args: Value| open.post("/tools/invoke", json!({"tool": tool, "args": args}));
    assert!(invoke("read", json!({"path": "note"})).body.contains("peas"));
    assert_eq!(invoke("write", json!({"path": "note", "content": "x"})).status, 403);
    assert_eq!(invoke("nothing", json!({})).status, 404);
    assert_ne!(invoke("read", json!({"path": open.rig.settings_path()})).status, 200);

    let (stream, body) =
        (open.connect(), json!({"tool": "exec", "args": {"command": "echo out-$((6*7))"}}).to_string());
    let call = std::thread::spawn(move || exchange(stream, "POST /tools/invoke", &[BEARER], &body));
    open.rig.telegram.press(&open.rig.expect(OWNER, "Allow this command"), "Allow once", OWNER);
    assert!(call.join().unwrap().body.contains("out-42"));
    assert!(open.rig.model.requests().is_empty());
}
