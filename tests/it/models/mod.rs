//! The model APIs, their failures, and failover.

mod wire;

use std::time::Duration;

use crate::support::{
    Api, Gate, MODEL_KEY, OWNER, Reply, Rig, Scheme, Server, Step, Value, in_full, json, pong, wait_until,
};

pub const ALL: [Api; 3] = [Api::OpenAi, Api::Responses, Api::Anthropic];

/// A string stands for itself, so that `[DONE]` can be sent.
fn events(events: &[Value]) -> Reply {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    Reply::raw(events.iter().map(|event| format!("data: {}\n\n", data(event))))
}

fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": finish}]})
}

fn message(blocks: &[Value], stop: &str) -> Reply {
    let start = |(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block});
    let end = [json!({"type": "message_delta", "delta": {"stop_reason": stop}}), json!({"type": "message_stop"})];
    events(&blocks.iter().enumerate().map(start).chain(end).collect::<Vec<_>>())
}

fn thinks_then_writes() -> Reply {
    let thinking = json!({"type": "thinking", "thinking": "private thought", "signature": "SIGNED"});
    let input = json!({"path": "a.txt", "content": "a"});
    message(&[thinking, json!({"type": "tool_use", "id": "toolu_1", "name": "write", "input": input})], "tool_use")
}

/// `spare/spare` is behind Anthropic's API on the same fake server.
fn with_fallback(rig: Rig) -> Rig {
    let url = rig.model.server.url.clone();
    rig.with(&format!("[agent]\nfallbacks = ['spare/spare']\n[providers.spare]\napi = 'anthropic'\nbase_url = '{url}'"))
}

fn models_asked(rig: &Rig) -> Vec<String> {
    rig.model.requests().into_iter().map(|request| request.model).collect()
}

#[test]
fn each_api_carries_the_key_a_call_and_its_result() {
    for api in ALL {
        let rig = Rig::new().with_api(api).started();
        rig.write("note.txt", "the note");
        rig.model.script([Reply::call("read", json!({"path": "note.txt"})), Reply::text("done é🫛")]);
        assert_eq!(rig.ask(OWNER, "read it").text, "done é🫛");
        let last = rig.model.last();
        assert_eq!((last.api, last.key.as_str()), (api, MODEL_KEY));
        assert!(last.results[0].contains("the note"));
    }
}

#[test]
fn f12_a_retry_replaces_the_partial_text() {
    for api in ALL {
        let rig = Rig::new().with_api(api).started();
        rig.model.script([Reply::text("partial ".repeat(40)).cut(), Reply::text("the whole answer")]);
        rig.say(OWNER, "hello");
        assert_eq!(rig.expect(OWNER, "whole").text, "the whole answer");
        rig.say(OWNER, "ping-1");
        rig.expect(OWNER, "pong-1.");
        assert!(rig.telegram.showing(OWNER, "partial").is_empty() && !rig.model.last().raw.contains("partial"));
        assert_eq!(rig.telegram.showing(OWNER, "whole").len(), 1);
    }
}

#[test]
fn f18_a_stop_between_a_call_and_its_result_leaves_a_history_that_is_accepted() {
    for api in ALL {
        let rig = Rig::new().with_api(api).with("[exec]\nask = 'always'").started();
        rig.model.script([Reply::exec("echo one").and_call("exec", json!({"command": "echo two"}))]);
        rig.say(OWNER, "go");
        rig.expect(OWNER, "echo one");
        rig.ask(OWNER, "/stop");
        rig.say(OWNER, "ping-1");
        rig.expect(OWNER, "pong-1.");
        let steps = rig.model.last().steps;
        assert_eq!(steps.iter().filter(|step| matches!(step, Step::Result { .. })).count(), 2, "{steps:?}");
    }
}

#[test]
fn f19_two_calls_at_index_0_without_ids_and_ending_in_stop_both_run() {
    let rig = Rig::new().started();
    let write = |name: &str| {
        let function = json!({"name": "write", "arguments": json!({"path": name, "content": name}).to_string()});
        chunk(json!({"tool_calls": [{"index": 0, "id": "", "function": function}]}), None)
    };
    rig.model.script([events(&[write("a"), write("b"), chunk(json!({}), Some("stop"))]), Reply::text("done")]);
    assert_eq!(rig.ask(OWNER, "go").text, "done");
    assert_eq!(["a", "b"].map(|name| rig.read(name).unwrap()), ["a", "b"]);
}

#[test]
fn f20_signed_thinking_survives_a_restart_and_a_refused_signature_costs_one_retry() {
    let rig = Rig::new().with_api(Api::Anthropic).started();
    rig.model.script([thinks_then_writes(), Reply::text("done")]);
    rig.ask(OWNER, "go");
    rig.terminate();
    rig.start();
    rig.model.script([Reply::error(400, "Invalid `signature`. The block is bound to a different conversation")]);
    for turn in ["1", "2"] {
        rig.say(OWNER, &format!("ping-{turn}"));
        rig.expect(OWNER, &format!("pong-{turn}."));
    }
    let signed: Vec<_> = rig.model.requests().iter().map(|request| request.raw.contains("SIGNED")).collect();
    assert_eq!(signed, [false, true, true, false, false]);
    assert!(rig.telegram.showing(OWNER, "private thought").is_empty());
}

#[test]
fn f20_reasoning_content_goes_back_with_its_call() {
    let rig = Rig::new().started();
    let call = json!({"index": 0, "id": "a", "function": {"name": "read", "arguments": "{\"path\":\"none\"}"}});
    let delta = json!({"reasoning_content": "private thought", "tool_calls": [call]});
    rig.model.script([events(&[chunk(delta, Some("tool_calls"))]), Reply::text("done")]);
    assert_eq!(rig.ask(OWNER, "go").text, "done");
    assert_eq!(rig.model.last().body["messages"][2]["reasoning_content"], "private thought");
}

#[test]
fn f21_passing_failures_are_retried_and_none_passes_for_an_answer() {
    let rig = Rig::new().started();
    let half = || chunk(json!({"content": "half"}), None);
    let failures = [
        Reply::error(529, "Overloaded"),
        Reply::status(502, "<html>Bad Gateway</html>"),
        events(&[half()]),
        events(&[half(), json!({"error": {"message": "died"}}), json!("[DONE]")]),
        Reply::raw(["error: {\"message\":\"died\"}\n\n", "data: [DONE]\n\n"]),
        Reply::text(""),
    ];
    for (turn, failure) in failures.into_iter().enumerate() {
        rig.model.script([failure]);
        rig.say(OWNER, &format!("ping-{turn}"));
        assert_eq!(rig.expect(OWNER, &format!("pong-{turn}")).text, format!("pong-{turn}."));
        assert_eq!(rig.model.requests().len(), 2 * (turn + 1));
    }
}

#[test]
fn f21_a_wait_is_honoured() {
    let rig = Rig::new().started();
    rig.model.script([Reply::error(429, "slow down").header("retry-after", "2")]);
    assert_eq!(rig.ask(OWNER, "ping-1").text, "pong-1.");
    assert!(rig.model.request(1).at - rig.model.request(0).at >= Duration::from_secs(2));
}

#[test]
fn f21_a_lasting_refusal_is_told_with_its_true_cause_and_blocks_nothing() {
    let rig = Rig::new().started();
    let busy = Reply::error(529, "Overloaded").header("retry-after", "90");
    for (refusal, attempts, words) in [
        (Reply::error(401, &format!("bad key {MODEL_KEY}")), 1, "refused the API key"),
        (Reply::error(429, "insufficient_quota"), 1, "out of credit"),
        (Reply::error(429, "slow down").header("retry-after", "600"), 1, "a wait of 10 minutes"),
        (busy, 1, "is overloaded"),
        (Reply::error(404, "no such model"), 1, "was not found"),
        (Reply::status(307, "").header("location", "/elsewhere"), 1, "redirects to /elsewhere"),
        (Reply::text(""), 3, "the answer was empty"),
    ] {
        let before = rig.model.requests().len();
        rig.model.script(vec![refusal; attempts]);
        let told = in_full(&rig, &rig.ask(OWNER, "hello"));
        assert!(told.contains(words) && !told.contains(MODEL_KEY), "{told}");
        assert_eq!(rig.model.requests().len() - before, attempts, "{told}");
    }
    assert_eq!(rig.ask(OWNER, "ping-1").text, "pong-1.");
    assert!(!rig.log().contains(MODEL_KEY));
}

#[test]
fn f21_an_outage_is_waited_out() {
    let rig = Rig::new().started();
    rig.model.server.go_down();
    rig.say(OWNER, "ping-1");
    wait_until(|| rig.log().matches("connection refused").count() >= 2);
    rig.model.server.come_up();
    rig.expect(OWNER, "pong-1.");
    assert_eq!(rig.telegram.sent().len(), 1);
}

#[test]
fn keep_alive_comments_are_not_progress() {
    let stalling = Server::new(Scheme::Http, |exchange| {
        exchange.start_events();
        while !exchange.client_gone() {
            exchange.send_piece(b": keep-alive\n\ndata: {\"choices\":[]}\n\n");
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    let slow = format!("[providers.sim]\nbase_url = '{}'\ntimeout = '3s'", stalling.url);
    let rig = with_fallback(Rig::new()).with(&slow).started();
    rig.say(OWNER, "ping-1");
    rig.expect(OWNER, "pong-1.");
    assert!(rig.log().contains("it wrote nothing for 3 s"));
}

#[test]
fn a_whole_answer_does_not_wait_for_a_stream_that_stays_open() {
    let rig = Rig::new().started();
    let whole = events(&[chunk(json!({"content": "whole"}), Some("stop")), json!("[DONE]")]);
    rig.model.script([whole.held_midway(&Gate::new())]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "whole");
    wait_until(|| rig.model.request(0).abandoned());
    assert_eq!(rig.ask(OWNER, "ping-1").text, "pong-1.");
    assert_eq!(rig.model.requests().len(), 2);
}

#[test]
fn a_paused_turn_is_sent_back_to_go_on() {
    // A server of its own, since the usual fake refuses a request that ends with the assistant.
    let pausing = Server::new(Scheme::Http, |exchange| {
        let body: Value = serde_json::from_slice(&exchange.body).unwrap();
        let resumed = body["messages"][1]["content"][0]["text"] == "first";
        let (text, stop) = if resumed { ("second", "end_turn") } else { ("first", "pause_turn") };
        let content = [json!({"type": "text", "text": text})];
        exchange.answer_json(200, &json!({"type": "message", "content": content, "stop_reason": stop}));
    });
    let rig = Rig::new().with(&format!("[providers.sim]\napi = 'anthropic'\nbase_url = '{}'", pausing.url)).started();
    rig.say(OWNER, "hello");
    assert_eq!(rig.expect(OWNER, "second").text, "first\n\nsecond");
}

#[test]
fn a_refused_field_is_left_out_from_then_on() {
    let rig = Rig::new().started();
    rig.model.script([Reply::error(400, "Unrecognized request argument: stream_options")]);
    assert_eq!(["ping-1", "ping-2"].map(|ping| rig.ask(OWNER, ping).text), ["pong-1.", "pong-2."]);
    let sent: Vec<_> = rig.model.requests().iter().map(|request| request.raw.contains("stream_options")).collect();
    assert_eq!(sent, [true, false, false]);
}

#[test]
fn keys_rotate_and_a_failed_one_rests() {
    let rig = Rig::new().with("[providers.sim]\napi_key = ['key-revoked', 'key-limited', 'key-good']");
    rig.model.set_brain(|request| match request.key.as_str() {
        "key-revoked" => Reply::error(401, "no"),
        "key-limited" => Reply::error(429, "slow down").header("retry-after", "600"),
        _ => pong(request),
    });
    rig.start();
    assert_eq!(["ping-1", "ping-2"].map(|ping| rig.ask(OWNER, ping).text), ["pong-1.", "pong-2."]);
    let keys: Vec<_> = rig.model.requests().into_iter().map(|request| request.key).collect();
    assert_eq!(keys, ["key-revoked", "key-limited", "key-good", "key-good"]);
}

#[test]
fn history_moves_to_the_other_api_between_a_call_and_its_result() {
    let rig = with_fallback(Rig::new()).started();
    let call = json!({"index": 0, "id": "functions.read:0", "function": {"name": "read", "arguments": "{oops"}});
    let delta = json!({"reasoning_content": "private thought", "tool_calls": [call]});
    let down = Reply::error(503, "down").header("retry-after", "600");
    rig.model.script([events(&[chunk(delta, Some("tool_calls"))]), down]);
    for turn in ["1", "2"] {
        rig.say(OWNER, &format!("ping-{turn}"));
        rig.expect(OWNER, &format!("pong-{turn}."));
    }
    assert_eq!(models_asked(&rig), ["sim", "sim", "spare", "spare"]);
    let moved = rig.model.request(2);
    assert_eq!((moved.api, moved.key.as_str(), moved.results.len()), (Api::Anthropic, "", 1));
    assert!(!moved.raw.contains("functions.read:0") && !moved.raw.contains("private thought"));
}

#[test]
fn f22_an_overflow_never_falls_back() {
    let rig = with_fallback(Rig::new()).started();
    rig.model.set_window(10);
    rig.ask(OWNER, "hello");
    let asked = models_asked(&rig);
    assert!(!asked.is_empty() && asked.iter().all(|model| model == "sim"), "{asked:?}");
}
