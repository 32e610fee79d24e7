use serde_json::json;

use super::streams::{play, read};
use super::*;
use crate::{
    model::{Stop, failure::Class},
    types::{Thinking, Usage},
};

const GPT: &str = "openai/m";

fn event(name: &str, mut fields: Value) -> Value {
    fields["type"] = format!("response.{name}").into();
    fields
}

#[test]
fn items_are_assembled_whichever_events_a_server_leaves_out() {
    let items = [
        json!({"type": "reasoning", "id": "rs", "summary": [{"text": "hm"}], "encrypted_content": "sealed"}),
        json!({"type": "message", "id": "msg", "content": [{"type": "output_text", "text": "yes"}]}),
        json!({"type": "function_call", "id": "fc_a", "call_id": "a", "name": "exec", "arguments": "{\"n\":1}"}),
        json!({"type": "function_call", "id": "fc_b", "call_id": "b", "name": "exec", "arguments": "{\"n\":2}"}),
    ];
    let deltas = [
        ("reasoning_summary_text", "hm"),
        ("output_text", "yes"),
        ("function_call_arguments", "{\"n\":1}"),
        ("function_call_arguments", "{\"n\":2}"),
    ];
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}});
    let sealed = Thinking::Encrypted { id: "rs".into(), summary: "hm".into(), content: "sealed".into() };
    let expected =
        [Block::Thinking(sealed), text("yes"), call("a", "exec", "{\"n\":1}"), call("b", "exec", "{\"n\":2}")];
    // Whether there are indexes, deltas and a closing list, and how often each item is said to be done.
    for (indexed, streamed, listed, done) in [
        (true, true, true, 1),
        (false, true, false, 1),
        (true, true, true, 0),
        (true, false, true, 2),
        (false, false, true, 0),
    ] {
        let mut events = Vec::new();
        for (index, (item, (kind, delta))) in items.iter().zip(deltas).enumerate() {
            let index = indexed.then_some(index);
            if streamed {
                let begun = json!({"type": item["type"], "id": item["id"], "call_id": item["call_id"], "encrypted_content": "sea"});
                events.push(event("output_item.added", json!({"output_index": index, "item": begun})));
                events.push(event(
                    &format!("{kind}.delta"),
                    json!({"output_index": index, "item_id": "other", "delta": delta}),
                ));
            }
            events.extend(vec![event("output_item.done", json!({"output_index": index, "item": item})); done]);
        }
        events.push(event("something_new", json!({"delta": {"of": "another shape"}})));
        events.push(event("completed", json!({"response": {"output": listed.then_some(&items), "usage": usage}})));
        let (reply, shown) = play(&Scene::new(GPT, &[]), &events).unwrap();
        assert_eq!((reply.message.blocks.as_slice(), shown.as_str()), (&expected[..], "yes"), "{events:?}");
        assert_eq!(reply.usage, Usage { input: 10, output: 7, cache_read: 60, cache_write: 30 });
    }
    assert_eq!(read(GPT, &[json!({"status": "completed", "output": items})]).unwrap().message.blocks, expected);
}

#[test]
fn each_ending_is_understood() {
    let incomplete = |reason| event("incomplete", json!({"response": {"incomplete_details": {"reason": reason}}}));
    let failed = |code| event("failed", json!({"response": {"error": {"code": code, "message": "x"}}}));
    let completed = || event("completed", json!({"response": {"error": null}}));
    for (rest, outcome) in [
        (vec![completed()], Ok(Stop::Done)),
        (vec![incomplete("max_output_tokens")], Ok(Stop::Length)),
        (vec![incomplete("content_filter")], Ok(Stop::Refusal)),
        (vec![event("refusal.delta", json!({"delta": "no"})), completed()], Ok(Stop::Refusal)),
        (vec![failed("server_error")], Err(Class::Outage)),
        (vec![failed("rate_limit_exceeded")], Err(Class::RateLimit)),
        (vec![failed("context_length_exceeded")], Err(Class::Overflow(None))),
        (vec![json!("[DONE]")], Err(Class::Outage)),
        (vec![], Err(Class::Outage)),
    ] {
        let reply = read(GPT, &[vec![event("output_text.delta", json!({"delta": "half"}))], rest.clone()].concat());
        assert_eq!(reply.map(|reply| reply.stop).map_err(|failure| failure.class), outcome, "{rest:?}");
    }
}
