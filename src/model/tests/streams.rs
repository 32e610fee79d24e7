use serde_json::json;

use super::*;
use crate::{
    model::{Stop, call::Stream, failure::Class},
    types::{Thinking, Usage},
};

const CLAUDE: &str = "anthropic/claude";

/// A reply, with what the server said that it took.
#[derive(Debug)]
pub struct Reply {
    pub message: Assistant,
    pub stop: Stop,
    pub usage: Usage,
    cost: Option<f64>,
}

/// The reply, and the text that was shown on the way.
pub fn play(scene: &Scene, events: &[Value]) -> Result<(Reply, String), Failure> {
    scene.with_call(|call| {
        let (mut stream, mut shown) = (Stream::new(call.dialect.wire), String::new());
        let mut show = |text: String| shown = if text.starts_with(&shown) { text } else { format!("{shown}|{text}") };
        for event in events {
            let data = event.as_str().map_or_else(|| event.to_string(), str::to_owned);
            stream.push(format!("data: {data}\n\n").as_bytes())?;
            show(stream.draft.preview(&scene.tools));
        }
        stream.finish()?;
        let mut draft = stream.draft;
        let whole = call.judge(draft.take_blocks(&scene.tools), draft.stop)?;
        let reply = Reply { message: whole.message, stop: whole.stop, usage: draft.usage, cost: draft.cost };
        show(reply.message.text());
        Ok((reply, shown))
    })
}

pub fn read(name: &str, events: &[Value]) -> Result<Reply, Failure> {
    Ok(play(&Scene::new(name, &[user("hi")]), events)?.0)
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}], "obfuscation": "x"})
}

fn says(text: &str) -> Value {
    delta(json!({"role": null, "content": text, "refusal": null, "tool_calls": null}))
}

fn ends(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

#[test]
fn f19_calls_are_told_apart_whatever_a_server_leaves_out() {
    let (a, b) = ("{\"n\":1}", "{\"n\":2}");
    let piece = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let exec = Some("exec");
    for (style, pieces) in [
        (
            "interleaved",
            vec![
                piece(Some(0), Some("a"), exec, &a[..3]),
                piece(Some(1), Some("b"), exec, ""),
                piece(Some(0), None, None, &a[3..]),
                piece(Some(1), None, None, b),
            ],
        ),
        ("index always 0", vec![piece(Some(0), Some("a"), exec, a), piece(Some(0), Some("b"), exec, b)]),
        (
            "index 0, in pieces",
            vec![
                piece(Some(0), Some("a"), exec, ""),
                piece(Some(0), None, None, a),
                piece(Some(0), Some("b"), exec, ""),
                piece(Some(0), None, None, b),
            ],
        ),
        (
            "no index or id",
            vec![
                piece(None, Some(""), exec, &a[..3]),
                piece(None, Some(""), None, &a[3..]),
                piece(None, None, exec, &b[..3]),
                piece(None, None, Some(""), &b[3..]),
            ],
        ),
        ("one id for all", vec![piece(None, Some("a"), exec, a), piece(None, Some("a"), exec, b)]),
        (
            "everything repeated",
            vec![
                piece(Some(0), Some("a"), exec, &a[..3]),
                piece(Some(0), Some("a"), exec, &a[3..]),
                piece(Some(0), Some("a"), exec, ""),
                piece(Some(1), Some("b"), exec, b),
            ],
        ),
        (
            "objects",
            vec![
                json!({"function": {"name": "exec", "arguments": {"n": 1}}}),
                json!({"function": {"name": "exec", "arguments": {"n": 2}}}),
            ],
        ),
    ] {
        let deltas = pieces.iter().map(|piece| delta(json!({"tool_calls": [piece]})));
        let reply = read("gemini/m", &deltas.chain([ends("stop")]).collect::<Vec<_>>()).unwrap();
        let calls: Vec<_> = reply.message.calls().collect();
        let made: Vec<_> = calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
        assert_eq!(made, [("exec", a), ("exec", b)], "{style}");
        assert!(calls[0].id != calls[1].id && calls.iter().all(|call| !call.id.is_empty()), "{style}");
    }
}

#[test]
fn the_old_function_call_and_invalid_arguments_are_kept_for_the_tool_to_judge() {
    let old = delta(json!({"function_call": {"name": "exec", "arguments": "{oops"}}));
    let reply = read("groq/m", &[old, ends("function_call")]).unwrap();
    assert_eq!(reply.message.calls().next().unwrap().arguments, "{oops");
}

#[test]
fn f20_reasoning_is_kept_by_its_field_and_never_shown() {
    let details = |detail: Value| delta(json!({"reasoning_details": [detail]}));
    let merged = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"},
        {"type": "reasoning.encrypted", "data": "x"}, {"type": "reasoning.encrypted", "data": "y"}]);
    let thinks = |field: &str| ["a", "b"].map(|piece| delta(json!({field: piece, "content": ""}))).to_vec();
    for (events, kept) in [
        (thinks("reasoning_content"), Thinking::ReasoningContent("ab".into())),
        (thinks("reasoning"), Thinking::Reasoning("ab".into())),
        (
            vec![
                details(json!({"type": "reasoning.text", "index": 0, "text": "a", "signature": ""})),
                details(json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"})),
                details(merged[1].clone()),
                details(merged[2].clone()),
            ],
            Thinking::Details(merged.to_string()),
        ),
    ] {
        let (reply, shown) =
            play(&Scene::new("groq/m", &[]), &[events, vec![says("yes"), ends("stop")]].concat()).unwrap();
        assert_eq!((reply.message.blocks, shown.as_str()), (vec![Block::Thinking(kept), text("yes")], "yes"));
    }
}

#[test]
fn f20_a_thought_signature_in_a_delta_of_its_own_joins_its_call() {
    let made = delta(json!({"tool_calls": [{"id": "", "function": {"name": "exec", "arguments": "{}"}}]}));
    let signature = delta(json!({"tool_calls": [{"extra_content": {"google": {"thought_signature": "s"}}}]}));
    let reply = read("gemini/m", &[made.clone(), signature, made, ends("stop")]).unwrap();
    assert_eq!(reply.message.calls().map(|call| call.signature.as_deref()).collect::<Vec<_>>(), [Some("s"), None]);
}

#[test]
fn f20_thinking_in_tags_or_parts_is_not_shown() {
    for (written, visible) in
        [("\n<think>é hm</think>\n\nyes <think>", "yes <think>"), ("<thin ice", "<thin ice"), ("<", "<")]
    {
        for step in 1..written.len() + 1 {
            let letters: Vec<char> = written.chars().collect();
            let events: Vec<_> =
                letters.chunks(step).map(|piece| says(&String::from_iter(piece))).chain([ends("stop")]).collect();
            let (reply, shown) = play(&Scene::new("groq/m", &[]), &events).unwrap();
            assert_eq!([reply.message.text(), shown], [visible, visible]);
        }
    }
    let parts = delta(
        json!({"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "yes"}]}),
    );
    assert_eq!(read("mistral/m", &[parts, ends("stop")]).unwrap().message.text(), "yes");
}

#[test]
fn usage_is_found_wherever_a_server_puts_it() {
    let counts = json!({"prompt_tokens": 100, "completion_tokens": 7});
    for (last, input, output, cache_read) in [
        (json!({"choices": [], "usage": counts}), 100, 7, 0),
        (json!({"choices": [{"delta": {}}], "x_groq": {"usage": counts}}), 100, 7, 0),
        (json!({"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}}}), 40, 0, 60),
        (json!({"usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 600}}), 0, 0, 100),
        (json!({"usage": {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 150}}), 100, 50, 0),
    ] {
        let reply = read("groq/m", &[says("yes"), ends("stop"), last, json!("[DONE]")]).unwrap();
        assert_eq!(reply.usage, Usage { input, output, cache_read, cache_write: 0 });
    }
}

#[test]
fn f21_only_a_proper_ending_is_an_answer() {
    let done = || json!("[DONE]");
    for (rest, outcome) in [
        (vec![ends("stop")], Ok(Stop::Done)),
        (vec![done()], Ok(Stop::Done)),
        (vec![ends("tool_calls"), done()], Ok(Stop::Done)),
        (vec![ends("length"), done()], Ok(Stop::Length)),
        (vec![ends("content_filter"), done()], Ok(Stop::Refusal)),
        (vec![delta(json!({"refusal": "no"})), ends("stop")], Ok(Stop::Refusal)),
        (vec![], Err(Class::Outage)),
        (vec![json!("{\"choices\":[{\"del")], Err(Class::Outage)),
        (vec![json!({"choices": 7}), done()], Err(Class::NoAnswer)),
        (vec![json!({"error": {"message": "x"}}), done()], Err(Class::Outage)),
        (vec![json!([{"error": {"code": 429}}])], Err(Class::RateLimit)),
        (vec![json!({"error": {"code": "402"}, "choices": [{"finish_reason": "error"}]})], Err(Class::Billing)),
        (vec![ends("error"), done()], Err(Class::Outage)),
        (vec![ends("insufficient_system_resource"), done()], Err(Class::Busy)),
        (vec![json!({"choices": [], "x_groq": {"error": "over_capacity"}}), done()], Err(Class::Outage)),
    ] {
        let reply = read("groq/m", &[vec![says("half")], rest.clone()].concat());
        assert_eq!(reply.map(|reply| reply.stop).map_err(|failure| failure.class), outcome, "{rest:?}");
    }
}

#[test]
fn f21_an_empty_answer_fails_except_right_after_tool_results() {
    let empty = [says(" \n"), ends("stop")];
    assert_eq!(read("groq/m", &empty).unwrap_err().class, Class::NoAnswer);
    assert_eq!(play(&Scene::new("groq/m", &[result("a", "out")]), &empty).unwrap().0.message.blocks, []);
    let spent = read("groq/m", &[delta(json!({"reasoning": "hm"})), ends("length")]).unwrap_err();
    assert!(spent.detail.contains("max_output_tokens"));
    for silence in [&empty[..], &[]] {
        assert_eq!(read("lmstudio/m", silence).unwrap_err().class, Class::Overflow(None));
    }
}

#[test]
fn a_server_that_does_not_stream_is_understood() {
    let openai = json!({"choices": [{"message": {"content": "yes"}}]});
    let anthropic = json!({"type": "message", "content": [{"type": "text", "text": "yes"}], "stop_reason": "end_turn"});
    for (name, whole) in [("groq/m", openai), (CLAUDE, anthropic)] {
        assert_eq!(read(name, &[whole]).unwrap().message.text(), "yes");
    }
}

#[test]
fn an_endless_answer_is_cut_off() {
    let words = vec![says(&"x".repeat(100_000)); 11];
    let calls: Vec<_> =
        (0..200).map(|n| delta(json!({"tool_calls": [{"index": n, "function": {"name": "x"}}]}))).collect();
    for events in [words, calls] {
        assert_eq!(read("groq/m", &events).unwrap_err().class, Class::NoAnswer);
    }
}

fn start(index: u8, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn more(index: u8, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

fn stops(reason: &str) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 30}})
}

#[test]
fn anthropics_blocks_are_assembled_by_index_and_counts_overwritten() {
    let counts =
        json!({"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 8});
    let events = [
        json!({"type": "message_start", "message": {"content": [], "usage": counts}}),
        json!({"type": "ping"}),
        json!({"type": "something_new", "delta": "of another shape"}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        more(0, json!({"type": "thinking_delta", "thinking": "hm"})),
        more(0, json!({"type": "signature_delta", "signature": "s"})),
        start(1, json!({"type": "redacted_thinking", "data": "d"})),
        start(2, json!({"type": "text", "text": "ye"})),
        more(2, json!({"type": "citations_delta", "citation": {}})),
        more(2, json!({"type": "text_delta", "text": "s"})),
        start(3, json!({"type": "server_tool_use", "id": "x", "input": {}})),
        more(3, json!({"type": "input_json_delta", "partial_json": "ignored"})),
        start(4, json!({"type": "tool_use", "id": "a", "name": "exec", "input": {}})),
        start(5, json!({"type": "tool_use", "id": "b", "name": "exec", "input": {"n": 2}})),
        more(4, json!({"type": "input_json_delta", "partial_json": "{\"n\""})),
        more(5, json!({"type": "input_json_delta", "partial_json": ""})),
        more(4, json!({"type": "input_json_delta", "partial_json": ":1}"})),
        start(6, json!({"type": "text", "text": "and"})),
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 20}}),
        stops("tool_use"),
        json!({"type": "message_stop"}),
    ];
    let (reply, shown) = play(&Scene::new(CLAUDE, &[]), &events).unwrap();
    let expected = [
        Block::Thinking(Thinking::Signed { text: "hm".into(), signature: "s".into() }),
        Block::Thinking(Thinking::Redacted { data: "d".into() }),
        text("yes"),
        call("a", "exec", "{\"n\":1}"),
        call("b", "exec", "{\"n\":2}"),
        text("and"),
    ];
    assert_eq!((reply.message.blocks.as_slice(), shown), (&expected[..], reply.message.text()));
    assert_eq!(reply.usage, Usage { input: 5, output: 30, cache_read: 90, cache_write: 8 });
}

#[test]
fn f21_each_of_anthropics_endings_is_understood() {
    for (last, outcome) in [
        (stops("end_turn"), Ok(Stop::Done)),
        (stops("stop_sequence"), Ok(Stop::Done)),
        (stops("max_tokens"), Ok(Stop::Length)),
        (stops("model_context_window_exceeded"), Ok(Stop::Length)),
        (stops("refusal"), Ok(Stop::Refusal)),
        (json!({"type": "content_block_stop", "index": 0}), Err(Class::Outage)),
        (json!({"type": "error", "error": {"type": "overloaded_error"}}), Err(Class::Busy)),
    ] {
        let reply = read(CLAUDE, &[start(0, json!({"type": "text", "text": "half"})), last]);
        assert_eq!(reply.map(|reply| reply.stop).map_err(|failure| failure.class), outcome);
    }
}

fn arguments(reply: &Reply) -> Vec<&str> {
    reply.message.calls().map(|call| call.arguments.as_str()).collect()
}

#[test]
fn f35_a_call_that_was_cut_off_cannot_run_even_if_the_server_closed_its_json() {
    for last in ["", "{\"n\":\"rm -r /tmp", "{\"n\":\"rm -r /tmp\"}", "{}", "{\"n\":{}}"] {
        let piece = |n, arguments| {
            delta(json!({"tool_calls": [{"index": n, "function": {"name": "exec", "arguments": arguments}}]}))
        };
        let chat = read("groq/m", &[piece(0, "{}"), piece(1, last), ends("length")]);
        let begin = |n| start(n, json!({"type": "tool_use", "id": n.to_string(), "name": "exec", "input": {}}));
        let anthropic =
            read(CLAUDE, &[begin(0), begin(1), more(1, json!({"partial_json": last})), stops("max_tokens")]);
        for reply in [chat.unwrap(), anthropic.unwrap()] {
            let valid: Vec<_> = arguments(&reply).iter().map(|it| serde_json::from_str::<Value>(it).is_ok()).collect();
            assert_eq!(valid, [true, false], "{last}");
        }
    }
}

#[test]
fn f36_a_call_that_arrives_twice_is_console() {
    let whole = "{\"n\":1}";
    let piece = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str| {
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}))
    };
    let full = |index, id| piece(index, id, Some("exec"), whole);
    let (zero, a) = (Some(0), Some("a"));
    for chunks in [
        vec![full(zero, a); 3],
        vec![full(None, a); 2],
        vec![full(zero, None); 2],
        vec![full(zero, a), full(Some(1), a)],
        vec![full(zero, a), piece(zero, None, None, whole)],
        vec![
            piece(zero, a, Some("exec"), "{\"n\""),
            piece(zero, None, None, ":1}"),
            piece(zero, a, Some("exec"), "{\"n\": 1}"),
        ],
    ] {
        assert_eq!(
            arguments(&read("groq/m", &[chunks.clone(), vec![ends("stop")]].concat()).unwrap()),
            [whole],
            "{chunks:?}"
        );
    }
    let block = |n| start(n, json!({"type": "tool_use", "id": "a", "name": "exec", "input": {"n": 1}}));
    assert_eq!(arguments(&read(CLAUDE, &[block(0), block(1), stops("tool_use")]).unwrap()), [whole]);
    let two = read("groq/m", &[full(zero, a), full(zero, Some("b")), ends("stop")]).unwrap();
    assert_eq!(arguments(&two), [whole, whole]);
}

#[test]
fn f38_an_error_in_a_stream_is_known_in_any_shape_on_any_wire() {
    let words = "The input is longer than the model's context length";
    for event in [
        json!({"choices": null, "error_type": "context_length_exceeded", "error_message": "no"}),
        json!({"object": "error", "message": words}),
        json!({"type": "error", "code": "context_length_exceeded", "message": "no"}),
        json!({"code": "InvalidParameter", "message": words}),
        json!({"detail": words}),
        json!({"error": words}),
        json!({"choices": null, "base_resp": {"status_code": 2013, "status_msg": "context window exceeds limit"}}),
    ] {
        for name in ["groq/m", "openai/m", CLAUDE] {
            let failure = read(name, &[event.clone(), json!("[DONE]")]).unwrap_err();
            assert!(failure.class == Class::Overflow(None) && !failure.detail.contains('{'), "{name} {event}");
        }
    }
    let fine =
        json!({"error": null, "error_type": "", "code": 0, "message": "Success", "base_resp": {"status_code": 0}});
    assert!(read("groq/m", &[says("yes"), fine, ends("stop")]).is_ok());
}

#[test]
fn a_cost_is_taken_only_if_it_is_the_whole_cost() {
    for (usage, cost) in [
        (json!({"cost": 0.25, "is_byok": false, "cost_details": {"upstream_inference_cost": 0.25}}), Some(0.25)),
        (json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 1}}), Some(1.25)),
        (json!({"cost": 0.25, "is_byok": true}), None),
        (json!({"cost": {"total_cost": 2}}), Some(2.0)),
        (json!({"cost": -1}), None),
        (json!({"cost": "dear"}), None),
    ] {
        assert_eq!(read("openrouter/m", &[says("yes"), ends("stop"), json!({"usage": usage})]).unwrap().cost, cost);
    }
}
