//! What each server needs of a request, and what models really send back.

use std::sync::{Arc, Mutex};

use super::{ALL, chunk, events};
use crate::support::{Api, Exchange, OWNER, Reply, Rig, Scheme, Server, Value, in_full, json, pong};

const CALL_AS_TEXT: &str = "<tool_call><function=write><parameter=path>a.txt</parameter></function></tool_call>";

/// A built-in provider, with the fake model in its place.
fn built_in(name: &str, model: &str) -> Rig {
    let rig = Rig::new();
    let url = rig.model.server.url.clone();
    rig.with(&format!(
        "[agent]\nmodel = '{name}/{model}'\n[providers.{name}]\napi_key = 'the-key'\nbase_url = '{url}/v1'"
    ))
}

/// A tool call, its answer and a second message.
#[track_caller]
fn converse(rig: &Rig) {
    assert_eq!(["run-1", "ping-2"].map(|said| rig.ask(OWNER, said).text), ["pong-1.", "pong-2."]);
}

fn apis_asked(rig: &Rig) -> Vec<Api> {
    rig.model.requests().iter().map(|request| request.api).collect()
}

#[test]
fn openai_gets_responses_with_nothing_stored_and_its_reasoning_back_after_a_restart() {
    let rig = built_in("openai", "gpt-6").started();
    converse(&rig);
    rig.terminate();
    rig.start();
    assert_eq!(rig.ask(OWNER, "ping-3").text, "pong-3.");
    assert_eq!(apis_asked(&rig), [Api::Responses; 4]);
    let sealed: Vec<_> = rig.model.requests().iter().map(|request| request.raw.matches("sealed-").count()).collect();
    assert_eq!(sealed, [0, 1, 2, 3]);
    assert!(rig.model.requests().iter().all(|request| request.body["store"] == false));
}

#[test]
fn a_server_named_openai_with_only_chat_completions_keeps_working() {
    for refusal in [
        Reply::status(404, r#"{"detail":"Not Found"}"#),
        Reply::status(405, ""),
        Reply::error(501, "Not implemented"),
        Reply::error(403, "Missing Authentication Token"),
        Reply::error(400, "'messages' is required"),
        Reply::error(500, "KeyError: 'messages'"),
        events(&[chunk(json!({"content": "to no question"}), Some("stop"))]),
    ] {
        let brain = move |request: &crate::support::Request| match request.api {
            Api::Responses => refusal.clone(),
            _ => pong(request),
        };
        let rig = built_in("openai", "local").with_brain(brain).started();
        converse(&rig);
        assert_eq!(apis_asked(&rig), [Api::Responses, Api::OpenAi, Api::OpenAi, Api::OpenAi]);
    }
}

#[test]
fn a_model_that_refuses_tools_on_chat_completions_gets_responses_or_else_no_reasoning() {
    for has_responses in [true, false] {
        let rig = Rig::new().with_brain(move |request| match request.api {
            Api::Responses if !has_responses => Reply::error(404, "no such route"),
            Api::OpenAi if request.body["reasoning_effort"] != "none" => Reply::error(
                400,
                "Function tools with reasoning_effort are not supported for gpt-6 in /v1/chat/completions. To use \
                 function tools, use /v1/responses or set reasoning_effort to 'none'.",
            ),
            _ => pong(request),
        });
        rig.start();
        converse(&rig);
        let settled = if has_responses { (Api::Responses, 4) } else { (Api::OpenAi, 6) };
        assert_eq!((rig.model.last().api, rig.model.requests().len()), settled);
    }
}

#[test]
fn reasoning_sealed_by_another_model_of_a_router_is_left_out_after_a_404() {
    let rig = built_in("openrouter", "openrouter/auto").with_brain(|request| match request.raw.contains("SEALED") {
        true => Reply::error(404, "Your request contains encrypted reasoning produced under a different model"),
        false => pong(request),
    });
    let details = json!([{"type": "reasoning.encrypted", "data": "SEALED"}]);
    rig.model.script([events(&[chunk(json!({"content": "first", "reasoning_details": details}), Some("stop"))])]);
    rig.start();
    assert_eq!(rig.ask(OWNER, "hello").text, "first");
    converse(&rig);
    assert_eq!(rig.model.requests().iter().filter(|request| request.raw.contains("SEALED")).count(), 1);
}

#[test]
fn a_providers_headers_are_sent_and_its_secret_ones_are_never_shown() {
    for api in ALL {
        let headers = "[providers.sim.headers]\nX-Title = 'Home'\nAuthorization = { env = 'GATE' }";
        let rig = Rig::new().with_api(api).with(headers).with_env("GATE", "Bearer the-gates-secret").started();
        rig.model.script([Reply::error(401, "the-gates-secret is wrong")]);
        let told = in_full(&rig, &rig.ask(OWNER, "hello"));
        let sent = rig.model.last().headers;
        assert_eq!([&sent["x-title"], &sent["authorization"]], ["Home", "Bearer the-gates-secret"]);
        assert!(told.contains("is wrong") && !(told + &rig.log()).contains("the-gates-secret"));
    }
}

#[test]
fn the_line_that_the_owner_is_given_for_anthropics_workspace_works() {
    let rig = Rig::new().with_api(Api::Anthropic).with_brain(|request| {
        match request.headers.get("anthropic-workspace-id").is_some_and(|id| id == "wrkspc_01Ab") {
            true => pong(request),
            false => Reply::error(
                400,
                "anthropic-workspace-id is required when authenticating with an identity-linked API key",
            ),
        }
    });
    rig.start();
    let told = rig.ask(OWNER, "hello").text;
    assert!(told.contains("Settings, then Workspaces"), "{told}");
    rig.say(OWNER, "wrkspc_01Ab");
    rig.expect(OWNER, "and it works");
    rig.say(OWNER, "ping-1");
    rig.expect(OWNER, "pong-1.");
}

#[test]
fn gemini_gets_the_key_in_its_own_header_if_it_refuses_the_usual_one() {
    let rig = built_in("gemini", "flash").with_brain(|request| {
        match (request.headers.get("x-goog-api-key").map(String::as_str), request.key.as_str()) {
            (Some("the-key"), "") => pong(request),
            _ => Reply::error(401, "Request had invalid authentication credentials. Expected OAuth 2 access token"),
        }
    });
    converse(&rig.started());
}

#[test]
fn a_limit_that_counts_the_output_cap_is_kept_to() {
    for settings in ["", "[agent]\nmax_output_tokens = 7900\ncontext_tokens = 8000"] {
        let rig = built_in("groq", "free").with(settings).with_brain(|request| {
            match request.tokens() as u64 + request.body["max_tokens"].as_u64().unwrap() {
                ..=8000 => pong(request),
                asked => Reply::error(
                    413,
                    &format!("Request too large on tokens per minute (TPM): Limit 8000, Requested {asked}"),
                ),
            }
        });
        converse(&rig.started());
    }
}

/// An Ollama that gives the model `own_window` by itself, and whose model thinks without end when told to muse.
fn ollama(own_window: u32) -> (Rig, Server, Arc<Mutex<Vec<Value>>>) {
    let (chats, loaded) = (Arc::<Mutex<Vec<Value>>>::default(), Mutex::new(Vec::new()));
    let seen = chats.clone();
    let server = Server::new(Scheme::Http, move |exchange: &mut Exchange| {
        if exchange.path == "/api/generate" {
            loaded.lock().unwrap().push(json!({"name": "small:latest", "context_length": own_window}));
        }
        if exchange.path != "/api/chat" {
            return exchange.answer_json(200, &json!({"models": *loaded.lock().unwrap()}));
        }
        let body: Value = serde_json::from_slice(&exchange.body).unwrap();
        seen.lock().unwrap().push(body.clone());
        let last = body["messages"].as_array().unwrap().last().unwrap();
        let (message, reason) = match last["content"].as_str().unwrap() {
            said if said.contains("muse") && body["think"] != false => (json!({"thinking": "hm"}), "length"),
            said if said.contains("run-1") => {
                (json!({"tool_calls": [{"function": {"name": "exec", "arguments": {"command": "echo ran"}}}]}), "stop")
            }
            said => (json!({"content": if last["role"] == "tool" { said } else { "brief" }}), "stop"),
        };
        let lines = format!("{}\n{}\n", json!({"message": message}), json!({"done": true, "done_reason": reason}));
        exchange.answer(200, &[], &lines);
    });
    (Rig::new().with("[agent]\nmodel = 'ollama/small'").with_env("OLLAMA_HOST", &server.url).started(), server, chats)
}

#[test]
fn ollama_may_cut_nothing_and_keeps_a_larger_window_of_its_own() {
    for (own_window, asked) in [(4096, 8192), (32768, 32768)] {
        let (rig, _server, chats) = ollama(own_window);
        assert!(rig.ask(OWNER, "run-1").text.contains("ran"));
        let chats = chats.lock().unwrap();
        assert_eq!(chats.len(), 2);
        for chat in chats.iter() {
            assert_eq!([&chat["truncate"], &chat["shift"]], [false, false]);
            assert_eq!(chat["options"], json!({"num_ctx": asked, "num_predict": asked}));
        }
    }
}

#[test]
fn a_local_model_that_thinks_its_window_away_is_asked_again_without_thinking() {
    let (rig, _server, chats) = ollama(4096);
    assert_eq!(["muse", "hello"].map(|said| rig.ask(OWNER, said).text), ["brief", "brief"]);
    let levels: Vec<_> = chats.lock().unwrap().iter().map(|chat| chat["think"].as_bool()).collect();
    assert_eq!(levels, [None, Some(false), None]);
}

#[test]
fn a_server_named_ollama_with_only_chat_completions_keeps_working() {
    converse(&built_in("ollama", "small").started());
}

#[test]
fn f33_thinking_in_the_text_is_neither_shown_nor_kept() {
    for api in ALL {
        let rig = Rig::new().with_api(api).started();
        for written in ["<thought>MUSING</thought>It is Lisbon.", "MUSING, and at some length</think>It is Lisbon."] {
            rig.model.script([Reply::text(written)]);
            assert_eq!(rig.ask(OWNER, "Which city?").text, "It is Lisbon.");
        }
        rig.model.script([Reply::text("Write `</think>` there.")]);
        assert_eq!(rig.ask(OWNER, "And the tag?").text, "Write </think> there.");
        assert!(!rig.model.last().raw.contains("MUSING"));
    }
}

#[test]
fn f34_a_call_as_text_never_runs_and_the_model_is_asked_again_once() {
    for api in ALL {
        let rig = Rig::new().with_api(api).started();
        rig.model.script([Reply::text(CALL_AS_TEXT)]);
        assert_eq!(rig.ask(OWNER, "run-1").text, "pong-1.");
        assert!(
            rig.model.request(1).said.contains("written as text") && !rig.model.last().raw.contains("written as text")
        );
        rig.model.script(vec![Reply::text(format!("On it.\n{CALL_AS_TEXT}")); 2]);
        assert!(rig.ask(OWNER, "again").text.contains("that step was not done"));
        rig.model.script([Reply::text(format!("It says:\n```\n{CALL_AS_TEXT}\n```"))]);
        assert!(rig.ask(OWNER, "quote it").text.contains(CALL_AS_TEXT));
        assert_eq!((rig.read("a.txt"), rig.model.requests().len()), (None, 6));
    }
}

fn call(tool: &str, arguments: &str) -> Value {
    chunk(json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": tool, "arguments": arguments}}]}), None)
}

#[test]
fn f35_a_raw_line_break_is_read_and_a_call_that_was_cut_off_does_not_run() {
    let rig = Rig::new().started();
    for (name, finish, written) in [("whole", "tool_calls", Some("one\ntwo")), ("cut", "length", None)] {
        let arguments = format!("{{\"path\":\"{name}\",\"content\":\"one\ntwo\"}}");
        rig.model.script([events(&[call("write", &arguments), chunk(json!({}), Some(finish))]), Reply::text("done")]);
        rig.ask(OWNER, "go");
        assert_eq!(rig.read(name).as_deref(), written);
    }
    assert!(rig.model.last().results[0].contains("cut off"));
}

#[test]
fn f36_a_chunk_that_arrives_twice_runs_its_command_once() {
    let rig = Rig::new().started();
    let once = call("exec", r#"{"command":"echo x >> count"}"#);
    rig.model.script([events(&[once.clone(), once, chunk(json!({}), Some("tool_calls"))]), Reply::text("done")]);
    rig.ask(OWNER, "go");
    assert_eq!(rig.read("count").unwrap(), "x\n");
}

#[test]
fn f37_an_empty_answer_after_a_result_is_asked_for_once_more() {
    for api in ALL {
        let rig = Rig::new().with_api(api).started();
        rig.model.script([Reply::exec("echo out-1"), Reply::text("")]);
        assert_eq!(rig.ask(OWNER, "run-1").text, "pong-1.");
        rig.model.script([Reply::exec("true"), Reply::text(""), Reply::text(" ")]);
        assert!(rig.ask(OWNER, "again").text.contains("without saying anything"));
        assert_eq!(rig.model.requests().len(), 6);
    }
}

#[test]
fn f38_an_overflow_inside_a_stream_leads_to_compaction() {
    let rig = Rig::new().started();
    for _ in 0..6 {
        rig.model.script([Reply::text("words ".repeat(600))]);
        rig.ask(OWNER, &"more ".repeat(700));
    }
    let before = rig.model.last().tokens();
    let error = json!({"choices": null, "error_type": "context_length_exceeded", "error_message": "too much"});
    rig.model.script([events(&[error, json!("[DONE]")])]);
    rig.say(OWNER, "ping-1");
    rig.expect(OWNER, "pong-1.");
    assert!(
        rig.model.last().tokens() < before && rig.model.requests().iter().any(|it| it.said.contains("<conversation>"))
    );
}

#[test]
fn the_cost_that_a_server_names_wins_over_a_price_and_counts_against_the_budget() {
    let rig =
        Rig::new().with("[providers.sim.prices]\nsim = { input = 1, output = 1 }\n[budget]\ndaily_usd = 2").started();
    for (cost, total) in [(0.0, "$1.00"), (1.5, "$2.50")] {
        let usage = json!({"usage": {"prompt_tokens": 999_999, "completion_tokens": 1, "cost": cost}});
        rig.model.script([events(&[chunk(json!({"content": total}), Some("stop")), usage, json!("[DONE]")])]);
        rig.say(OWNER, "hello");
        rig.expect(OWNER, total);
        assert!(rig.cli(&["usage"]).ok().contains(&format!("out, {total}")));
    }
    rig.ask(OWNER, "hello");
    assert_eq!(rig.model.requests().len(), 2);
}
