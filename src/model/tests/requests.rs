use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::types::Thinking;

const CLAUDE: &str = "anthropic/claude-sonnet-4-5";

fn signed(signature: &str) -> Block {
    Block::Thinking(Thinking::Signed { text: "hm".to_owned(), signature: signature.to_owned() })
}

fn encrypted(content: &str) -> Block {
    Block::Thinking(Thinking::Encrypted { id: "rs_1".into(), summary: String::new(), content: content.into() })
}

fn round(by: &str, thinking: Block) -> Vec<Message> {
    vec![user("go"), assistant(by, &[thinking, call("a", "exec", "{}")]), result("a", "out")]
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn any_history(random: &mut fastrand::Rng) -> Vec<Message> {
    let ids = ["a", "b", "", "functions.exec:0", "é", "an-id-that-is-much-longer-than-forty-characters"];
    let texts = ["", " \n", "words"];
    let arguments = ["", "{}", "{\"a\":", "[1]", "{\"a\":\"\\ud800\"}"];
    let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
    let mut message = || match pick(&["user", "assistant", "result"]) {
        "user" => user(pick(&texts)),
        "result" => result(pick(&ids), pick(&texts)),
        _ => {
            let mut block = || match pick(&["text", "thinking", "call"]) {
                "text" => text(pick(&texts)),
                "thinking" => signed("s"),
                _ => call(pick(&ids), pick(&["exec", "", "two words"]), pick(&arguments)),
            };
            let blocks = [block(), block()];
            assistant(pick(&[CLAUDE, "moonshot/kimi"]), &blocks)
        }
    };
    (0..8).map(|_| message()).collect()
}

fn is_plain(value: &Value, longest: usize) -> bool {
    let text = value.as_str().unwrap();
    (1..=longest).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
}

#[test]
fn f18_any_history_is_mended_into_one_that_anthropic_takes() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..300 {
        let body = Scene::new(CLAUDE, &any_history(&mut random)[random.usize(..=8)..]).body();
        let (mut open, mut seen) = (Vec::new(), BTreeSet::new());
        for (index, message) in list(&body["messages"]).iter().enumerate() {
            assert_eq!(message["role"], ["user", "assistant"][index % 2], "{body}");
            let blocks = list(&message["content"]);
            let answered: Vec<_> = blocks.iter().map_while(|block| block.get("tool_use_id")).collect();
            assert!(!blocks.is_empty() && answered == std::mem::take(&mut open), "{body}");
            for block in &blocks[answered.len()..] {
                assert!(block["type"] != "tool_result" && block["text"].as_str().is_none_or(|t| !t.trim().is_empty()));
                if block["type"] == "tool_use" {
                    assert!(is_plain(&block["id"], 40) && is_plain(&block["name"], 64) && block["input"].is_object());
                    assert!(seen.insert(block["id"].to_string()), "{body}");
                    open.push(&block["id"]);
                }
            }
        }
        assert_eq!(list(&body["messages"]).len() % 2, 1, "{body}");
    }
}

#[test]
fn f18_any_history_is_mended_into_one_that_mistral_takes() {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..300 {
        let body = Scene::new("mistral/large", &any_history(&mut random)).body();
        let (mut open, mut last) = (Vec::new(), "");
        for message in list(&body["messages"]) {
            let role = message["role"].as_str().unwrap();
            if role == "tool" {
                assert_eq!(open.remove(0), &message["tool_call_id"]);
            } else {
                assert!(open.is_empty() && role != last && (last, role) != ("tool", "user"), "{body}");
            }
            for call in list(&message["tool_calls"]) {
                assert!(is_plain(&call["id"], 9) && call["id"].as_str().unwrap().len() == 9);
                assert!(
                    serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap()).unwrap().is_object()
                );
                open.push(&call["id"]);
            }
            assert!(message["content"].is_string() || !open.is_empty(), "null content only beside calls");
            last = role;
        }
        assert!(open.is_empty() && last != "assistant", "{body}");
    }
}

#[test]
fn f24_a_longer_history_begins_with_the_shorter_one() {
    let mut random = fastrand::Rng::with_seed(24);
    for _ in 0..100 {
        let mut scene = Scene::new("mistral/large", &any_history(&mut random));
        let before = scene.body();
        scene.messages.extend([assistant(CLAUDE, &[call("a", "exec", "{}")]), result("a", "out"), user("more")]);
        assert!(list(&scene.body()["messages"]).starts_with(list(&before["messages"])));
    }
}

#[test]
fn f18_an_open_call_is_closed_as_interrupted_and_a_late_result_is_kept() {
    let calls = assistant("groq/m", &[call("x:0", "exec", "{}"), call("x:1", "exec", "{}")]);
    let body = Scene::new("groq/m", &[user("go"), calls, user("hurry"), result("x:1", "late")]).body();
    let expected = [
        json!({"role": "tool", "tool_call_id": "x:0", "content": "Interrupted, outcome unknown."}),
        json!({"role": "tool", "tool_call_id": "x:1", "content": "late"}),
        json!({"role": "user", "content": "hurry"}),
    ];
    assert_eq!(list(&body["messages"])[3..], expected);
}

#[test]
fn f24_markers_sit_on_the_system_prompt_and_where_this_request_and_the_last_end() {
    let messages = [vec![user("hi"), assistant(CLAUDE, &[text("yes")])], round(CLAUDE, signed("s"))].concat();
    let body = Scene::new(CLAUDE, &messages).body();
    for place in ["/system/0", "/messages/2/content/0", "/messages/4/content/0"] {
        assert_eq!(body.pointer(place).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
    assert!(Scene::new("openrouter/anthropic/claude", &[]).body()["cache_control"].is_object());
    let key = Scene::new("openai/gpt-5", &[]).body()["prompt_cache_key"].clone();
    assert!(key.is_string() && !key.to_string().contains("direct"));
}

#[test]
fn f20_thinking_goes_back_verbatim_and_only_to_its_maker() {
    let mark = || "MARK".to_owned();
    let gemini = ToolCall { id: "g".into(), name: "exec".into(), arguments: "{}".into(), signature: Some(mark()) };
    for (maker, block, place) in [
        (CLAUDE, signed("MARK"), "/messages/1/content/0/signature"),
        (CLAUDE, Block::Thinking(Thinking::Redacted { data: mark() }), "/messages/1/content/0/data"),
        ("deepseek/m", Block::Thinking(Thinking::ReasoningContent(mark())), "/messages/2/reasoning_content"),
        ("ollama/m:cloud", Block::Thinking(Thinking::Reasoning(mark())), "/messages/2/reasoning"),
        ("ollama/m", Block::Thinking(Thinking::Reasoning(mark())), "/messages/2/thinking"),
        ("openai/m", encrypted("MARK"), "/input/1/encrypted_content"),
        ("openrouter/m", Block::Thinking(Thinking::Details("[\"MARK\"]".into())), "/messages/2/reasoning_details/0"),
        ("gemini/m", Block::Call(gemini), "/messages/2/tool_calls/0/extra_content/google/thought_signature"),
    ] {
        let messages = round(maker, block);
        assert_eq!(Scene::new(maker, &messages).body().pointer(place), Some(&json!("MARK")), "{maker}");
        assert!(!Scene::new("groq/m", &messages).body().to_string().contains("MARK"), "{maker}");
    }
}

#[test]
fn f20_voided_and_refused_signatures_are_left_out_and_later_ones_are_not() {
    let mut scene = Scene::new(CLAUDE, &[round(CLAUDE, signed("ONE")), round(CLAUDE, signed("TWO"))].concat());
    let sent = |scene: &Scene| ["ONE", "TWO", "THREE"].map(|word| scene.body().to_string().contains(word));
    scene.fresh_from = 3;
    assert_eq!(sent(&scene), [false, true, false]);
    scene.fresh_from = 0;
    let refusal = "Invalid `signature` in `thinking` block. The block is bound to a different conversation";
    assert!(scene.refuse(refusal) && !scene.refuse(refusal));
    scene.messages.extend(round(CLAUDE, signed("THREE")));
    assert_eq!(sent(&scene), [false, false, true]);
}

#[test]
fn another_models_calls_get_the_stand_ins_that_gemini_and_deepseek_demand() {
    let messages = [user("go"), assistant(CLAUDE, &[call("a", "exec", "{}"), call("b", "exec", "{}")])];
    let calls = Scene::new("gemini/m", &messages).body()["messages"][2]["tool_calls"].clone();
    assert_eq!(calls[0]["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator");
    assert!(calls[1].get("extra_content").is_none());
    assert!(Scene::new("deepseek/m", &messages).body()["messages"][2]["reasoning_content"].is_string());
}

#[test]
fn each_server_gets_the_fields_that_it_reads() {
    for (name, think, expected) in [
        (
            "openai/gpt-5",
            Think::Low,
            json!({"max_output_tokens": 16384, "store": false, "reasoning": {"effort": "low", "summary": "auto"}}),
        ),
        ("openai/gpt-5", Think::Default, json!({"include": ["reasoning.encrypted_content"], "reasoning": null})),
        (
            "openai-chat/gpt-5",
            Think::Low,
            json!({"max_completion_tokens": 16384, "max_tokens": null, "reasoning_effort": "low"}),
        ),
        ("ollama/m", Think::Off, json!({"truncate": false, "shift": false, "think": false})),
        ("anthropic/claude-opus-4-6", Think::XHigh, json!({"output_config": {"effort": "max"}})),
        ("anthropic/claude-sonnet-5", Think::XHigh, json!({"output_config": {"effort": "xhigh"}})),
        (
            "ollama/m:cloud",
            Think::Off,
            json!({"max_tokens": 16384, "max_completion_tokens": null, "reasoning_effort": "none"}),
        ),
        (
            "groq/m",
            Think::Default,
            json!({"stream_options": {"include_usage": true}, "reasoning_effort": null, "tools": null}),
        ),
        ("mistral/m", Think::Default, json!({"stream_options": null, "prompt_cache_key": null})),
        ("deepseek/m", Think::Off, json!({"thinking": {"type": "disabled"}})),
        ("llamacpp/m", Think::Off, json!({"chat_template_kwargs": {"enable_thinking": false}})),
        ("openrouter/m", Think::High, json!({"reasoning": {"effort": "high"}})),
        (CLAUDE, Think::Default, json!({"max_tokens": 16384, "thinking": null})),
        (CLAUDE, Think::XHigh, json!({"thinking": {"type": "enabled", "budget_tokens": 12288}})),
        (
            "anthropic/claude-opus-4-20250514",
            Think::Low,
            json!({"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ),
        (
            "anthropic/claude-opus-4-6",
            Think::Low,
            json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}}),
        ),
    ] {
        let body = Scene { think, ..Scene::new(name, &[user("hi")]) }.body();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(body.get(field), Some(value).filter(|value| !value.is_null()), "{name} {field}");
        }
    }
}

#[test]
fn a_round_of_tools_that_began_without_thinking_ends_without_it() {
    let thinks =
        |by| Scene { think: Think::Low, ..Scene::new(CLAUDE, &round(by, signed("s"))) }.body()["thinking"].is_object();
    assert!(thinks(CLAUDE) && !thinks("groq/m"));
}

#[test]
fn gemini_gets_plain_schemas_and_others_the_whole() {
    let whole = json!({"type": "object", "additionalProperties": false, "properties": {"default": {"type": "string", "default": "x"}}});
    let plain = json!({"type": "object", "properties": {"default": {"type": "string"}}});
    for (name, schema) in [("gemini/m", &plain), ("groq/m", &whole)] {
        let tools = vec![ToolSpec { name: "t".into(), description: "d".into(), parameters: whole.to_string() }];
        let expected = json!({"type": "function", "function": {"name": "t", "description": "d", "parameters": schema}});
        assert_eq!(Scene { tools, ..Scene::new(name, &[]) }.body()["tools"][0], expected);
    }
}

#[test]
fn a_refusal_of_form_is_answered_once_by_rewording() {
    for (refusal, place, expected) in [
        ("Unrecognized request argument: stream_options", "/stream_options", None),
        ("'max_tokens' is not supported. Use 'max_completion_tokens'", "/max_completion_tokens", Some(json!(16384))),
        ("max_tokens is too large: 16384", "/max_tokens", Some(json!(4096))),
        ("\"m\" does not support thinking", "/reasoning_effort", None),
        ("'messages.2': property 'reasoning' is unsupported", "/messages/2/reasoning", None),
        ("The reasoning_content must be passed back to the API", "/messages/2/reasoning_content", Some(json!(" "))),
        ("Conversation roles must alternate", "/messages/4/role", Some(json!("assistant"))),
        (
            "Function call is missing a thought_signature",
            "/messages/2/tool_calls/0/extra_content/google/thought_signature",
            Some(json!("skip_thought_signature_validator")),
        ),
    ] {
        let messages =
            [round("groq/m", Block::Thinking(Thinking::Reasoning("hm".into()))), vec![user("and?")]].concat();
        let mut scene = Scene { think: Think::Low, ..Scene::new("groq/m", &messages) };
        assert_ne!(scene.body().pointer(place), expected.as_ref(), "{refusal}");
        assert!(scene.refuse(refusal), "{refusal}");
        assert_eq!(scene.body().pointer(place), expected.as_ref(), "{refusal}");
        assert!((0..2).any(|_| !scene.refuse(refusal)), "{refusal}");
    }
    assert!(!Scene::new("groq/m", &[]).refuse("something else"));
}

#[test]
fn sealed_reasoning_is_left_out_whatever_the_status_or_the_words() {
    let details = || Block::Thinking(Thinking::Details("[\"MARK\"]".into()));
    for (maker, sealed) in [("openrouter/auto", details()), ("openai/m", encrypted("MARK")), (CLAUDE, signed("MARK"))] {
        for (status, words) in [
            (404, "Your request contains reasoning that was produced under a different model"),
            (400, "The encrypted content for item rs_1 could not be verified"),
            (403, "reasoning `encrypted_content` was not issued to this caller"),
            (502, "Corrupted thought signature"),
            (422, "words that nobody has seen before"),
        ] {
            let mut scene = Scene::new(maker, &round(maker, sealed.clone()));
            assert!(scene.body().to_string().contains("MARK"));
            assert!(scene.fail(status, words) && !scene.fail(status, words), "{maker} {words}");
            assert!(!scene.body().to_string().contains("MARK"), "{maker} {words}");
        }
        assert!(!Scene::new(maker, &round(maker, sealed)).fail(503, "try later"));
    }
}

#[test]
fn what_a_responses_server_refuses_is_left_out() {
    for (refusal, place) in [
        ("Unsupported parameter: max_output_tokens", "/max_output_tokens"),
        ("Encrypted content is not supported with this model.", "/include"),
        ("Your organization must be verified to generate reasoning summaries.", "/reasoning/summary"),
        ("Unsupported parameter: 'reasoning.effort' is not supported with this model.", "/reasoning"),
        ("Unknown parameter: 'input[1].phase'.", "/input/1/phase"),
    ] {
        let messages = [user("hi"), assistant("openai/m", &[text("yes")]), user("and?")];
        let mut scene = Scene { think: Think::Low, ..Scene::new("openai/m", &messages) };
        assert!(scene.body().pointer(place).is_some() && scene.refuse(refusal), "{refusal}");
        assert_eq!((scene.body().pointer(place), scene.dialect.wire), (None, Wire::Responses), "{refusal}");
    }
}

#[test]
fn a_level_that_a_model_lacks_gives_way_to_the_nearest() {
    let mut scene = Scene { think: Think::XHigh, ..Scene::new("openai/m", &[]) };
    assert!(scene.refuse("Unsupported value: 'xhigh' for 'reasoning.effort'"));
    assert_eq!(scene.body()["reasoning"]["effort"], "high");
}

#[test]
fn deepseek_gets_reasoning_content_on_every_message_of_the_assistant() {
    let body = Scene::new("deepseek/m", &[user("hi"), assistant(CLAUDE, &[text("yes")]), user("and?")]).body();
    assert!(body["messages"][2]["reasoning_content"].is_string());
}

#[test]
fn a_bare_object_can_be_filled_in_and_an_enum_has_a_type() {
    let written = json!({"type": "object", "properties": {"any": {"type": "object"}, "one": {"enum": ["a"]}}});
    for (name, any) in [
        ("gemini/m", json!({"type": "string", "description": "A JSON object, written as a string."})),
        ("llamacpp/m", json!({"type": "object"})),
        ("lmstudio/m", json!({"type": "object", "additionalProperties": true})),
    ] {
        let tools = vec![ToolSpec { name: "t".into(), description: "d".into(), parameters: written.to_string() }];
        let sent = &Scene { tools, ..Scene::new(name, &[]) }.body()["tools"][0]["function"]["parameters"];
        assert_eq!(sent["properties"], json!({"any": any, "one": {"type": "string", "enum": ["a"]}}));
    }
}
